// The message browser. Whatever a message holds is shown as text.

import {getMessages, path, post, urlOf} from './api.js';
import {h, show} from './dom.js';
import {bytes, moment} from './format.js';
import {order} from './operations.js';
import {mayOnQueue, mayWriteAny} from './rights.js';
import {ask, badge, button, card, column, facts, field, notice, openDialog, rowsOf, sentence, toast} from './widgets.js';

const PAGE_SIZE = 25;
const PREVIEW_BYTES = 240;
const MAX_DUMP_BYTES = 4096;

export function preview(message) {
  if (message.bodyError) return h('span.muted', null, message.bodyError);
  if (message.bodyEncoding === 'base64' || message.body === '') return h('span.muted', null, `${message.bodyType}, ${bytes(message.bodyBytes)}`);
  return h('code', null, message.body);
}

function hexDump(data) {
  const lines = [];
  for (let at = 0; at < data.length; at += 16) {
    const part = data.slice(at, at + 16);
    const hex = [...part].map(c => c.charCodeAt(0).toString(16).padStart(2, '0')).join(' ');
    lines.push(`${at.toString(16).padStart(6, '0')}  ${hex.padEnd(47)}  ${part.replace(/[^ -~]/g, '.')}`);
  }
  return lines.join('\n');
}

function bodyOf(message) {
  if (message.bodyError) return notice('warn', sentence(message.bodyError));
  const binary = message.bodyEncoding === 'base64';
  const cut = message.bodyTruncated || (binary && message.bodyBytes > MAX_DUMP_BYTES);
  return [h('pre', null, binary ? hexDump(atob(message.body).slice(0, MAX_DUMP_BYTES)) : message.body), cut && h('p.muted', null, 'Only the start of the body is shown.')];
}

/** actions is given a function that closes the dialog. */
export function showMessage(m, actions = () => null) {
  const close = () => dialog.close();
  const properties = Object.entries(m.properties).map(([name, value]) =>
    [name, [typeof value === 'string' ? value : JSON.stringify(value), h('span.muted', null, `  ${m.propertyTypes[name]}`)]]);
  const dialog = openDialog('.large', h('div.stack', null,
    h('div.row', null, h('h2', null, 'Message'), m.unsettled && badge('in', 'with a consumer'), h('button.end', {type: 'button', onclick: close}, 'Close')),
    facts([
      ['Id', m.id], ['Destination', m.destination], ['Original destination', m.originalDestination], ['Reply to', m.replyTo],
      ['Correlation id', m.correlationId], ['Type', m.type], ['Group', m.group], ['User', m.user], ['Encoding', m.encoding],
      ['Sent', m.timestamp && moment(m.timestamp)], ['Expires', m.expires && moment(m.expires)],
      ['Delivery', `${m.persistent ? 'persistent' : 'non-persistent'}, priority ${m.priority}, redeliveries ${m.redeliveries}`],
    ]),
    properties.length > 0 && [h('h3', null, 'Properties'), facts(properties)],
    h('h3', null, 'Body ', h('span.muted', null, `${m.bodyType}, ${bytes(m.bodyBytes)}`)),
    bodyOf(m),
    h('div.row', null, actions(close))));
}

export function askToMove(queue, what, conditions, then) {
  ask({title: `Move ${what}`, text: `From ${queue}.`, verb: 'Move', fields: field('To the queue', 'to', {required: true})},
    ({to}) => order('move', queue, {...conditions, to}).then(then));
}

export function askToDelete(queue, what, conditions, then) {
  ask({title: `Delete ${what}?`, text: `From ${queue}. This cannot be undone.`, verb: 'Delete', danger: true},
    () => order('delete', queue, conditions).then(then));
}

async function openMessage(queue, position) {
  const route = path`/queues/${queue}/messages/${position}`;
  const message = await getMessages(route);
  const [only, disabled] = [{positions: [position]}, message.unsettled];
  showMessage(message, close => [
    h('a', {href: urlOf(`${route}/body`), download: true}, 'Download the body'),
    h('span.end'),
    mayOnQueue(queue, 'admin') && [
      'dlqDeliveryFailureCause' in message.properties && mayWriteAny() && button('Replay', () => order('replay', queue, only).then(close), {disabled}),
      mayWriteAny() && button('Move', () => askToMove(queue, 'this message', only, close), {disabled}),
      button('Delete', () => askToDelete(queue, 'this message', only, close), {look: '.danger', disabled}),
    ],
  ]);
}

function parseProperties(text) {
  return Object.fromEntries(text.split(/\r?\n/).filter(line => line.trim() !== '').map(line => {
    const at = line.indexOf('=');
    if (at < 1) throw new Error(`write each property as name=value, not as "${line}"`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  }));
}

/** kind is "queues" or "topics". */
export function askToSend(kind, name) {
  const fields = [field('Body', 'body', {rows: 7}, 'textarea'), field('String properties', 'properties', {rows: 2, placeholder: 'name=value, one on each line'}, 'textarea')];
  ask({title: 'Send a message', text: `A persistent text message to ${name}.`, verb: 'Send', fields}, async ({body, properties}) => {
    // A send takes one prefix off the name, so a name that looks as if it had one needs another.
    const to = name.includes('://') ? `${kind.slice(0, -1)}://${name}` : name;
    await post(path`/${kind}/${to}/messages`, {body, properties: parseProperties(properties)});
    toast('good', 'The message is stored');
    dispatchEvent(new Event('messageschange'));
  });
}

const BY_SELECTOR = {parameter: 'selector', label: 'Selector', example: "region = 'EU'"};

/**
 * A card that pages through route by cursor, with a selector or another search. It stays still while someone reads it,
 * and loads again only when asked or after a change made from this page.
 */
export function pager({title, route, query, columns, empty, actions, signal, search = BY_SELECTOR}) {
  const input = h('input', {type: 'search', placeholder: `${search.label}, such as ${search.example}`, 'aria-label': search.label, spellcheck: 'false'});
  const body = h('div');
  let selector = '';
  let cursors = [''];
  let latest = 0;

  async function load() {
    const request = ++latest;
    const turn = to => () => {
      cursors = to;
      return load();
    };
    let content;
    try {
      const page = await getMessages(route(), {...query, [search.parameter]: selector, cursor: cursors.at(-1), limit: PAGE_SIZE, maxBodyBytes: PREVIEW_BYTES});
      const nothing = selector ? 'No message matches.' : empty;
      content = [
        page.items.length > 0 ? rowsOf(columns, page.items) : h('p.empty', null, page.next ? 'No match yet. Next searches further.' : nothing),
        h('div.note.row', null, selector && page.items.length > 0 && actions?.(selector, page.items), h('span.end', null, `Page ${cursors.length}`),
          button('Previous', turn(cursors.slice(0, -1)), {disabled: cursors.length === 1}),
          button('Next', turn([...cursors, page.next]), {disabled: !page.next})),
      ];
    } catch (error) {
      content = [h('p.empty.bad.toned', null, sentence(error.message))];
    }
    if (request === latest) body.replaceChildren(...content);
  }

  function onsubmit(event) {
    event.preventDefault();
    [selector, cursors] = [input.value.trim(), ['']];
    load();
  }

  addEventListener('messageschange', load, {signal});
  load();
  return card(title, h('form.row', {onsubmit}, input, h('button', {type: 'submit'}, 'Search')), body);
}

/** group, if given, is the cause and origin of some dead letters. */
export function browser(queue, signal, group) {
  const columns = [
    column.plain('Arrived', m => moment(m.arrival)),
    column.plain('Body', preview, '.wide'),
    column.plain('', m => (m.unsettled ? badge('in', 'with a consumer') : m.redeliveries > 0 && badge('warn', 'redelivered'))),
    column.number('Priority', m => m.priority),
    column.number('Size', m => m.bodyBytes, bytes),
    column.plain('', m => button('Open', () => openMessage(queue, m.position), {subject: m.id})),
  ];
  const actions = selector => mayOnQueue(queue, 'admin') && [
    mayWriteAny() && button('Move all that match', () => askToMove(queue, `every message where ${selector}`, {...group, selector})),
    button('Delete all that match', () => askToDelete(queue, `every message where ${selector}`, {...group, selector}), {look: '.danger'}),
  ];
  return pager({title: 'Messages', route: () => path`/queues/${queue}/messages`, query: group, columns, empty: 'There are no messages.', actions, signal});
}
