import {get, path, post, put, Refusal, remove} from './api.js';
import {consumerTable} from './clients.js';
import {h, show} from './dom.js';
import {charts, looksDead, oldest, perSecond, queueTable, stateOf} from './figures.js';
import {bytes, count, duration, plural} from './format.js';
import {askToMove, askToSend, browser} from './messages.js';
import {order} from './operations.js';
import {has, may, mayWriteAny} from './rights.js';
import {ask, button, field, heading, linkTo, notice, sentence, tile} from './widgets.js';

export function queues({history}) {
  const list = queueTable(history);
  const create = () => ask({title: 'New queue', verb: 'Create', fields: field('Name', 'name', {required: true})}, ({name}) => put(path`/queues/${name.trim()}`));
  const actions = h('div.row');

  /**
   * @param {{queues: object[]}} state
   * @returns {void}
   */
  function refresh(state) {
    show(actions, has('someQueue', 'admin') && button('New queue', create));
    list.draw(state.queues);
  }

  return {title: 'Queues', element: [heading('Queues', actions), list.element], refresh};
}

function actionsFor(q) {
  const {name, paused} = q;
  const purge = () => ask({title: `Purge ${name}?`, text: 'This deletes every message that no consumer holds. It cannot be undone.', verb: 'Purge', danger: true},
    () => order('purge', name));
  const destroy = () => ask({title: `Delete ${name}?`, text: 'This deletes the queue and its messages. It cannot be undone.', verb: 'Delete', danger: true},
    async () => {
      await remove(path`/queues/${name}`);
      location.hash = linkTo('queues');
    });
  return [
    may(q, 'write') && button('Send', () => askToSend('queues', name)),
    may(q, 'admin') && [
      button(paused ? 'Resume' : 'Pause', () => post(path`/queues/${name}/${paused ? 'resume' : 'pause'}`)),
      may(q, 'browse') && mayWriteAny() && button('Move all', () => askToMove(name, 'every message')),
      button('Purge', purge, {look: '.danger'}),
      button('Delete queue', destroy, {look: '.danger'}),
    ],
  ];
}

function explained({state, summary, findings}) {
  if (findings.length === 0) return notice(state === 'draining' ? 'good' : 'plain', sentence(summary));
  return findings.map(finding => notice(state === 'stuck' ? 'warn' : 'plain', sentence(finding.text), sentence(finding.advice)));
}

function quota({bytes: size, maxBytes, maxMessages}) {
  return [bytes(size), maxBytes && ` of ${bytes(maxBytes)}`, maxMessages && `, at most ${plural(maxMessages, 'message')}`].filter(Boolean).join('');
}

export function queue({history, signal}, name) {
  const [state, actions, tiles, notices] = [h('div.row'), h('div.row'), h('div.tiles'), h('div.notices')];
  const [graphs, consumers] = [charts(), consumerTable()];
  const messages = h('div');
  let list;

  async function refresh({queues: all}) {
    const q = all.find(candidate => candidate.name === name);
    if (!q) throw new Refusal('not_found', `there is no queue ${name} that you may monitor`);
    const series = history.of(name);
    show(state, stateOf(q, series.latest), looksDead(q) && may(q, 'browse') && h('a', {href: linkTo('dead-letters', name)}, 'Group by cause'));
    show(actions, actionsFor(q));
    const content = may(q, 'browse') ? (list ??= browser(name, signal)) : notice('plain', 'You may see the figures of this queue, and not its messages.');
    if (messages.firstChild !== content && !messages.firstChild?.isEqualNode(content)) messages.replaceChildren(content);
    show(tiles,
      tile('Depth', count(q.depth), quota(q)),
      tile('In', perSecond(series.latest.in), `${count(q.enqueued)} so far`),
      tile('Out', perSecond(series.latest.out), `${count(q.dequeued)} so far`),
      tile('Oldest message', duration(oldest(q)), `${count(q.expired)} expired`),
      tile('Consumers', count(q.consumers), `holding ${plural(q.unsettled, 'message')}`));
    graphs.draw(series);
    const [explanation, listed] = await Promise.all([get(path`/queues/${name}/explanation`), get('/consumers', {destination: `queue://${name}`})]);
    show(notices, explained(explanation));
    consumers.element.hidden = listed.total === 0;
    consumers.draw(listed.items);
  }

  return {title: name, queue: name, element: [heading(name, state, actions), notices, tiles, graphs.element, consumers.element, messages], refresh};
}
