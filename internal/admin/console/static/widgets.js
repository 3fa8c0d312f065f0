import {h, show} from './dom.js';
import {count} from './format.js';

export const linkTo = (...segments) => `#/${segments.map(encodeURIComponent).join('/')}`;
export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? '' : '.');

export const badge = (tone, text) => h(`span.badge.${tone}`, null, text);
export const notice = (tone, title, ...detail) => h(`div.notice.${tone}`, null, h('b', null, title), detail.some(Boolean) && h('span.muted', null, detail));
export const heading = (title, ...rest) => h('div.heading', null, h('h1', null, title), rest);
export const card = (title, extra, ...body) => h('section.card', null, h('header', null, h('h2', null, title), extra), body);
export const tile = (label, value, detail) => h('section.card.tile', null, h('h2', null, label), h('strong', null, value), h('p', null, detail));
export const facts = pairs => h('dl', null, pairs.filter(([, value]) => value != null && value !== '').map(([name, value]) => [h('dt', null, name), h('dd', null, value)]));

const TOAST_MS = 8000;

export function toast(tone, text) {
  const element = notice(tone, sentence(text));
  document.getElementById('toasts').append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/** Asks the page to fetch its figures again now. */
export const refreshNow = () => dispatchEvent(new Event('refresh'));

/** A button whose action may fail. subject names what it acts on, for show() and for screen readers. */
export function button(label, action, {look = '', subject, disabled} = {}) {
  async function onclick() {
    try {
      await action();
    } catch (error) {
      toast('bad', error.message);
    }
    refreshNow();
  }
  return h(`button${look}`, {type: 'button', onclick, disabled, 'aria-label': subject && `${label}: ${subject}`}, label);
}

export function openDialog(look, ...content) {
  const dialog = h(`dialog${look}`, {onclose: () => dialog.remove()}, content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const field = (label, name, attributes, tag = 'input') => h('label', null, label, h(tag, {name, autocomplete: 'off', spellcheck: 'false', ...attributes}));

/** Asks before acting. submit gets the fields' values; if it throws, the dialog stays open and says why. */
export function ask({title, text, fields, verb, danger}, submit) {
  const problem = h('div', {role: 'alert'});
  const go = h(danger ? 'button.primary.danger' : 'button.primary', {type: 'submit'}, verb);
  async function onsubmit(event) {
    event.preventDefault();
    go.disabled = true;
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      show(problem, notice('bad', sentence(error.message)));
      go.disabled = false;
    }
    refreshNow();
  }
  const dialog = openDialog('', h('form.stack', {onsubmit}, h('h2', null, title), h('p.muted', null, text), fields, problem,
    h('div.row', null, h('button.end', {type: 'button', onclick: () => dialog.close()}, 'Cancel'), go)));
}

/** Columns of a table. One with a value can be sorted by it. */
export const column = {
  text: (title, value, cell = value, look = '.clip') => ({title, value, cell, look, hint: value}),
  number: (title, value, format = count) => ({title, value, cell: row => format(value(row)), look: '.number', descending: true}),
  plain: (title, cell, look = '') => ({title, cell, look}),
};

export function rowsOf(columns, rows, head = c => h(`th${c.look}`, null, c.title)) {
  return h('div.scroll', null, h('table', null,
    h('thead', null, h('tr', null, columns.map(head))),
    h('tbody', null, rows.map(row => h('tr', null, columns.map(c => h(`td${c.look}`, {title: c.hint?.(row)}, c.cell(row))))))));
}

/** A card with a table that can be filtered by its text columns and sorted. */
export function table(title, columns, {empty, sortBy = columns[0].title, maxRows = 200}) {
  const body = h('div');
  const filter = h('input', {type: 'search', placeholder: 'Filter', 'aria-label': `Filter ${title}`, oninput: () => draw(all)});
  let sorted = columns.find(c => c.title === sortBy);
  let descending = Boolean(sorted.descending);
  let all = [];

  function head(c) {
    if (!c.value) return h(`th${c.look}`, null, c.title);
    const onclick = () => {
      [sorted, descending] = [c, c === sorted ? !descending : Boolean(c.descending)];
      draw(all);
    };
    return h(`th${c.look}`, {'aria-sort': c === sorted && (descending ? 'descending' : 'ascending')}, h('button', {type: 'button', onclick}, c.title));
  }

  function compare(a, b) {
    const [x, y] = [sorted.value(a) ?? -1, sorted.value(b) ?? -1];
    return (x < y ? -1 : Number(x > y)) * (descending ? -1 : 1);
  }

  function draw(rows) {
    all = rows;
    const wanted = filter.value.trim().toLowerCase();
    const found = rows.filter(row => columns.some(c => c.hint?.(row)?.toLowerCase().includes(wanted))).sort(compare);
    filter.hidden = rows.length === 0 && !wanted;
    show(body,
      found.length === 0 ? h('p.empty', null, rows.length === 0 ? empty : 'Nothing matches the filter.') : rowsOf(columns, found.slice(0, maxRows), head),
      found.length > maxRows && h('p.note', null, `The first ${count(maxRows)} of ${count(found.length)}. Filter or sort to see others.`));
  }

  return {element: card(title, filter, body), draw};
}
