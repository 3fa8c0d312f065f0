import {get, path} from './api.js';
import {h, show} from './dom.js';
import {charts, looksDead, oldest, perSecond, queueTable} from './figures.js';
import {bytes, count, duration, NONE, plural} from './format.js';
import {sum} from './history.js';
import {badge, heading, linkTo, notice, sentence, tile} from './widgets.js';

/** The few queues that have waited longest without moving are explained on the overview. */
const SUSPECT = {count: 3, ageSeconds: 10};

async function explainSuspects(queues, history) {
  const suspects = queues.filter(q => oldest(q) > SUSPECT.ageSeconds && !looksDead(q) && !(history.of(q.name).latest.out > 0));
  const answers = await Promise.allSettled(suspects.slice(0, SUSPECT.count).map(async q => get(path`/queues/${q.name}/explanation`)));
  return answers.map(answer => answer.value).filter(explanation => explanation?.state === 'stuck').map(({queue, summary, findings}) =>
    h('div.notice.warn', null, h('span', null,
      h('a', {href: linkTo('queues', queue.name)}, queue.name), h('b', null, ' is not draining. '), sentence(findings[0]?.text ?? summary))));
}

export function overview({history}) {
  const [status, tiles, notices] = [h('div.row'), h('div.tiles'), h('div.notices')];
  const [graphs, list] = [charts(), queueTable(history, {sortBy: 'Depth', maxRows: 12})];

  async function refresh({node, broker, queues}) {
    const byAge = queues.filter(q => q.depth > 0 && !looksDead(q)).sort((a, b) => oldest(b) - oldest(a));
    const {latest} = history.broker;
    show(status, h('span.muted', null, `${plural(broker.connections, 'connection')}, ${plural(broker.consumers, 'consumer')}`),
      node.health.status === 'ok' && !broker.diskFull ? badge('good', 'Broker healthy') : badge('bad', 'Needs attention'));
    show(tiles,
      tile('Queued', count(sum(queues, 'depth')), `${bytes(sum(queues, 'bytes'))} in ${plural(queues.length, 'queue')}`),
      tile('In', perSecond(latest.in), `${count(broker.enqueued)} so far`),
      tile('Out', perSecond(latest.out), `${count(broker.unsettled)} with consumers`),
      tile('Oldest message', byAge.length > 0 ? duration(oldest(byAge[0])) : NONE, byAge.length > 0 ? `in ${byAge[0].name}` : 'nothing is waiting'),
      tile('Dead letters', count(sum(queues.filter(looksDead), 'depth')), h('a', {href: linkTo('dead-letters')}, 'By cause')));
    graphs.draw(history.broker);
    list.draw(queues);
    show(notices,
      broker.blockedProducers > 0 && notice('warn', `Sends from ${plural(broker.blockedProducers, 'producer')} are waiting for room.`),
      await explainSuspects(byAge, history));
  }

  return {title: 'Overview', element: [heading('Overview', status), tiles, graphs.element, notices, list.element], refresh};
}
