import {get, path, remove} from './api.js';
import {h, show} from './dom.js';
import {bytes, count, duration, plural} from './format.js';
import {has, isUser} from './rights.js';
import {ask, badge, button, card, column, facts, heading, notice, openDialog, rowsOf, sentence} from './widgets.js';

/**
 * @typedef {{filter: string, qos: number}} Filter
 * @typedef {{clientId: string, user?: string, connected: boolean, address?: string, persistent: boolean, expirySeconds: number, offlineSeconds: number,
 *   filters: Filter[], filterCount: number, depth: number, bytes: number, inFlight: number, discarded: number, hasWill: boolean}} Session
 */

const PAGE_SIZE = 50;

/** The choices of the menu, with their parameters. */
const VIEWS = {All: {}, Connected: {state: 'connected'}, Offline: {state: 'offline'}, 'With messages': {minDepth: 1}};

/** @param {Session} session */
function removeSession({clientId, connected, depth}) {
  const text = `Its filters and its ${plural(depth, 'message')} are deleted${connected ? ', and its client loses its connection' : ''}. Its will, if it has one, is published.`;
  ask({title: `Remove the session of ${clientId}?`, text, verb: 'Remove', danger: true}, () => remove(path`/mqtt/sessions/${clientId}`));
}

/** @param {string} clientId */
async function showSession(clientId) {
  /** @type {[Session, {summary: string, findings: {text: string, advice: string}[]}]} */
  const [s, explanation] = await Promise.all([get(path`/mqtt/sessions/${clientId}`), get(path`/mqtt/sessions/${clientId}/explanation`)]);
  const dialog = openDialog('.large', h('div.stack', null,
    h('div.row', null, h('h2', null, s.clientId), h('button.end', {type: 'button', onclick: () => dialog.close()}, 'Close')),
    notice('plain', sentence(explanation.summary)),
    explanation.findings.map(finding => notice('warn', sentence(finding.text), sentence(finding.advice))),
    facts([
      ['User', s.user], ['Address', s.address], ['Outlives a connection by', s.persistent ? duration(s.expirySeconds) : null],
      ['Size', bytes(s.bytes)], ['Will', s.hasWill ? 'yes' : 'no'],
    ]),
    s.filterCount > 0 && rowsOf([column.text('Filter', f => f.filter, f => f.filter, '.wide.mono'), column.number('QoS', f => f.qos)], s.filters)));
}

/** @param {Session} session */
function filtersOf({filters, filterCount}) {
  return filters.map(f => f.filter).join(', ') + (filterCount > filters.length ? `, and ${count(filterCount - filters.length)} more` : '');
}

const COLUMNS = [
  column.text('Client id', s => s.clientId),
  column.text('User', s => s.user ?? ''),
  column.plain('State', s => [s.connected ? badge('good', 'connected') : badge('plain', `away ${duration(s.offlineSeconds)}`), !s.persistent && badge('plain', 'clean')]),
  column.text('Filters', filtersOf, filtersOf, '.wide.mono'),
  column.number('Messages', s => s.depth),
  column.number('In flight', s => s.inFlight),
  column.number('Discarded', s => s.discarded),
  column.plain('', s => h('div.row', null,
    button('Open', () => showSession(s.clientId), {subject: s.clientId}),
    (isUser(s.user) || has('everyTopic', 'admin')) && button('Remove', () => removeSession(s), {look: '.danger', subject: s.clientId}))),
];

/** The broker may have 100,000 sessions, so it does the searching and the paging. */
export function sessions() {
  const prefix = h('input', {type: 'search', placeholder: 'Client id starts with', 'aria-label': 'Client id starts with', spellcheck: 'false', oninput: () => turn([''])});
  const view = h('select', {'aria-label': 'Which sessions', onchange: () => turn([''])}, Object.keys(VIEWS).map(name => h('option', null, name)));
  const body = h('div');
  let cursors = [''];
  let latest = 0;

  /** @param {string[]} to */
  function turn(to) {
    cursors = to;
    dispatchEvent(new Event('refresh'));
  }

  async function refresh() {
    const request = ++latest;
    const asked = cursors;
    /** @type {{items: Session[], next?: string}} */
    const page = await get('/mqtt/sessions', {...VIEWS[view.value], prefix: prefix.value, cursor: asked.at(-1), limit: PAGE_SIZE});
    if (request !== latest || asked !== cursors) return;
    const all = !prefix.value && view.value === 'All' && asked.length === 1;
    body.dataset.next = page.next ?? '';
    show(body,
      page.items.length > 0 ? rowsOf(COLUMNS, page.items) : h('p.empty', null, all ? 'No MQTT client has a session.' : 'No session matches.'),
      (page.next || asked.length > 1) && h('div.note.row', null, h('span.end', null, `Page ${asked.length}`),
        button('Previous', () => cursors.length > 1 && turn(cursors.slice(0, -1)), {disabled: asked.length === 1}),
        button('Next', () => body.dataset.next !== cursors.at(-1) && turn([...cursors, body.dataset.next]), {disabled: !page.next})));
  }

  return {title: 'MQTT sessions', element: [heading('MQTT sessions'), card('Sessions', h('div.row', null, prefix, view), body)], refresh};
}
