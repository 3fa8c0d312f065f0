import {get, path} from './api.js';
import {h, show} from './dom.js';
import {looksDead} from './figures.js';
import {count, moment, plural} from './format.js';
import {askToDelete, browser} from './messages.js';
import {order} from './operations.js';
import {may, mayOnQueue, mayWriteAny} from './rights.js';
import {ask, button, card, column, facts, field, heading, linkTo, rowsOf} from './widgets.js';

const MAX_QUEUES = 20;
/** Grouping reads a whole queue. It is done again only once the queue has changed, and for at most a tenth of the time. */
const REST_FACTOR = 10;

function askToReplay(queue, title, group) {
  const text = `Each goes back to ${group?.origin ?? 'where it came from'}. If the cause is not mended, they will fail again.`;
  ask({title, text, verb: 'Replay'}, () => order('replay', queue, group));
}

function groupActions(queue, {cause, origin}) {
  const [group, subject] = [{cause, origin}, JSON.stringify([queue, origin, cause])];
  return mayOnQueue(queue, 'admin') && h('div.row', null,
    mayWriteAny() && button('Replay', () => askToReplay(queue, `Replay the dead letters with “${cause}”?`, group), {subject}),
    button('Delete', () => askToDelete(queue, `the dead letters from ${origin} with “${cause}”`, group), {look: '.danger', subject}));
}

function groupsCard({name, depth}, {groups, ungrouped, complete}) {
  const columns = [
    column.number('Count', g => g.count),
    column.text('Cause', g => g.example, g => h('a', {href: linkTo('dead-letters', name, g.origin, g.cause)}, g.cause), '.wrap'),
    column.text('Came from', g => g.origin),
    column.plain('Latest', g => moment(g.last)),
    column.plain('', g => groupActions(name, g)),
  ];
  return card([h('a', {href: linkTo('queues', name)}, name), h('span.muted', null, ` · ${plural(depth, 'message')}`)],
    groups.length > 0 && mayOnQueue(name, 'admin') && mayWriteAny() && button('Replay all', () => askToReplay(name, `Replay every dead letter in ${name}?`), {subject: name}),
    groups.length > 0 ? rowsOf(columns, groups) : h('p.empty', null, 'This queue holds no dead letters.'),
    ungrouped > 0 && h('p.note', null, `Not in any group: ${plural(ungrouped, 'message')}.`),
    !complete && h('p.note', null, 'The queue is too deep to read at once, so these counts are of its first part.'));
}

function oneGroup(signal, queue, origin, cause) {
  const actions = h('div');
  const summary = card('Group', actions, facts([['Cause', cause], ['Came from', origin], ['Now in', queue]]));
  return {title: 'Dead letters', element: [heading('Dead letters'), summary, browser(queue, signal, {cause, origin})], refresh: () => show(actions, groupActions(queue, {cause, origin}))};
}

export function deadLetters({signal}, only, origin, cause) {
  if (cause != null) return oneGroup(signal, only, origin, cause);
  const cards = h('div.stack');
  const known = new Map();

  async function groupsOf(queue) {
    const [version, last, began] = [`${queue.enqueued} ${queue.depth}`, known.get(queue.name), Date.now()];
    if (last && (last.version === version || began < last.restUntil)) return last.groups;
    const groups = await get(path`/queues/${queue.name}/dead-letters`);
    known.set(queue.name, {version, groups, restUntil: Date.now() + REST_FACTOR * (Date.now() - began)});
    return groups;
  }

  async function refresh({queues}) {
    const dead = queues.filter(q => (only == null ? looksDead(q) && q.depth > 0 && may(q, 'browse') : q.name === only)).sort((a, b) => b.depth - a.depth);
    const content = [];
    for (const queue of dead.slice(0, MAX_QUEUES)) content.push(groupsCard(queue, await groupsOf(queue)));
    const none = only == null ? 'No queue with "DLQ" or "dead" in its name holds a message that you may see.' : `There is no queue ${only}.`;
    show(cards, content.length > 0 ? content : h('section.card', null, h('p.empty', null, none)),
      dead.length > MAX_QUEUES && h('p.muted', null, `The ${MAX_QUEUES} deepest of ${count(dead.length)} dead-letter queues.`));
  }

  const choose = () => ask({title: 'Group another queue by cause', verb: 'Show', fields: field('Queue', 'name', {required: true})}, ({name}) => {
    location.hash = linkTo('dead-letters', name.trim());
  });
  addEventListener('messageschange', () => known.clear(), {signal});
  return {title: 'Dead letters', element: [heading('Dead letters', button('Another queue', choose)), cards], refresh};
}
