// Builds the page from nodes. A string always becomes a text node: nothing in the console parses markup,
// and the Content-Security-Policy makes any attempt to do so throw.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...nodes(children));
  return element;
}

const nodes = children => [children].flat(Infinity).filter(child => child != null && child !== false && child !== '');

/** h('td.number', {title}, ...children) */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(' ');
  return fill(element, attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/**
 * Gives parent these children, keeping each old node that looks the same, so that a refresh takes away neither focus nor
 * selected text. A kept node keeps its old listeners: one that acts on a row must name that row in an attribute.
 */
export function show(parent, ...children) {
  const wanted = nodes(children).map(child => (child instanceof Node ? child : document.createTextNode(child)));
  const present = [...parent.childNodes];
  wanted.forEach((node, i) => {
    const old = present[i];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old instanceof Element && !old.matches('button') && old.cloneNode().isEqualNode(node.cloneNode())) show(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
  present.slice(wanted.length).forEach(old => old.remove());
}
