import {get} from './api.js';
import {h, show} from './dom.js';
import {count, moment} from './format.js';
import {badge, button, card, column, heading, notice, refreshNow, rowsOf, sentence} from './widgets.js';

/**
 * @typedef {{id: string, time: string, node?: string, user?: string, userSource?: string, address?: string, via?: string,
 *   action: string, target?: string, outcome: string, detail?: string, omitted?: number}} Entry
 */

const PAGE_SIZE = 50;

/** The choices of the menu, with their parameters. */
const VIEWS = {
  Everything: {},
  Orders: {outcome: 'done,started,failed'},
  Purges: {action: 'purge'},
  Settings: {action: 'settings'},
  Logins: {action: 'login'},
  Refusals: {outcome: 'refused'},
};

/** @type {Record<string, string>} */
const TONES = {done: 'good', refused: 'warn', failed: 'bad'};

/** @param {Entry} entry */
const originOf = ({address, via}) => [address, via].filter(Boolean).join(' by ');

const COLUMNS = [
  column.plain('Time', e => moment(e.time)),
  column.text('User', e => e.user ?? '', e => [e.user, e.userSource && e.userSource !== 'local' && badge('plain', e.userSource)]),
  column.text('From', originOf),
  column.plain('Action', e => e.action),
  column.text('Target', e => e.target ?? ''),
  column.plain('Outcome', e => [badge(TONES[e.outcome] ?? 'plain', e.outcome), e.omitted > 0 && badge('plain', `${count(e.omitted)} more`)]),
  column.text('Detail', e => e.detail ?? '', e => e.detail, '.wide'),
];

export function audit() {
  /** @param {string} label */
  const search = label => h('input', {type: 'search', placeholder: label, 'aria-label': label, spellcheck: 'false', oninput: () => turn([''])});
  const [target, user] = [search('Target contains'), search('User')];
  const view = h('select', {'aria-label': 'Which entries', onchange: () => turn([''])}, Object.keys(VIEWS).map(name => h('option', null, name)));
  const [warning, body] = [h('div'), h('div')];
  let cursors = [''];
  let latest = 0;
  let denied = false;

  /** @param {string[]} to */
  function turn(to) {
    [cursors, denied] = [to, false];
    refreshNow();
  }

  async function refresh() {
    if (denied) return; // each refusal would be recorded
    const request = ++latest;
    const asked = cursors;
    /** @type {{items: Entry[], next?: string, stored: boolean}} */
    let page;
    try {
      page = await get('/audit', {...VIEWS[view.value], target: target.value.trim(), user: user.value.trim(), cursor: asked.at(-1), limit: PAGE_SIZE});
    } catch (error) {
      if (error.code !== 'denied') throw error;
      denied = true;
      show(body, h('p.empty', null, sentence(error.message)));
      return;
    }
    if (request !== latest || asked !== cursors) return;
    const all = !target.value && !user.value && view.value === 'Everything' && asked.length === 1;
    body.dataset.next = page.next ?? '';
    warning.hidden = page.stored;
    show(warning, !page.stored && notice('warn', 'This trail ends with the next restart or failover.', 'The data is in format 1. Run "keelmq upgrade" to have the trail stored.'));
    show(body,
      page.items.length > 0 ? rowsOf(COLUMNS, page.items) : h('p.empty', null, all ? 'Nothing has been recorded.' : 'No entry matches.'),
      (page.next || asked.length > 1) && h('div.note.row', null, h('span.end', null, `Page ${asked.length}`),
        button('Newer', () => cursors.length > 1 && turn(cursors.slice(0, -1)), {disabled: asked.length === 1}),
        button('Older', () => body.dataset.next !== cursors.at(-1) && turn([...cursors, body.dataset.next]), {disabled: !page.next})));
  }

  warning.hidden = true;
  return {title: 'Audit trail', element: [heading('Audit trail'), warning, card('Newest first', h('div.row', null, target, user, view), body)], refresh};
}
