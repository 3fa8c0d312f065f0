import {get} from './api.js';
import {h, show} from './dom.js';
import {bytes, count, duration, moment, NONE} from './format.js';
import {badge, card, column, facts, heading, notice, rowsOf, sentence} from './widgets.js';

/** A node says where its own console is, so only a web address becomes a link. */
export const consoleLink = (url, text) => (/^https?:\/\//.test(url ?? '') ? h('a', {href: `${url}/${location.hash}`}, text) : text);

function roleOf(member, cluster) {
  if (member.name === cluster.leader) return 'leader';
  if (member.learner) return 'learner';
  return cluster.leader && member.connected ? 'follower' : 'voter';
}

function stateOf({connected, progress}) {
  if (!connected) return badge('bad', 'unreachable');
  if (!progress) return badge('good', 'in touch');
  if (progress.snapshot) return badge('warn', 'copying a snapshot');
  if (!progress.active) return badge('warn', 'not answering');
  return progress.caughtUp ? badge('good', 'up to date') : badge('warn', 'catching up');
}

function membersCard(cluster) {
  const columns = [
    column.plain('Node', m => [consoleLink(m.http, m.name), cluster.clustered && m.id === cluster.id && h('span.muted', null, ' (this one)')], '.wide'),
    column.plain('Role', m => roleOf(m, cluster)),
    column.plain('State', stateOf),
    column.plain('Address', m => m.address || NONE),
    column.number('Synced entry', m => m.progress?.match),
    column.number('Behind by', m => m.progress?.lagBytes, n => (n == null ? NONE : bytes(n))),
  ];
  return card('Nodes', h('span.muted', null, `term ${count(cluster.term)}, committed to entry ${count(cluster.commit)}`), rowsOf(columns, cluster.members),
    !cluster.clustered && h('p.note', null, 'This broker runs alone: its messages are on one disk.'));
}

function watchdogCard({watchdog, health}) {
  let [state, text] = [badge('good', 'watching'), 'The journal, the store, routing and every queue are making progress or are idle.'];
  if (!watchdog) [state, text] = [badge('plain', 'off'), 'Nothing will notice if this node gets stuck. The setting watchdog-policy turns it on.'];
  else if (health.status !== 'ok' && health.status !== 'degraded') [state, text] = [badge('bad', health.status), sentence(health.reason)];
  return card('Watchdog', state, h('p.note', null, text));
}

function usageCard(broker) {
  const meter = (used, most, format) => h('span.row', null, h('progress', {value: used, max: most}), `${format(used)} of ${format(most)}`);
  return card('Limits', broker.diskFull && badge('bad', 'disk full'), facts([
    ['Message cache', meter(broker.cacheBytes, broker.maxCacheBytes, bytes)],
    ['Unsettled', meter(broker.unsettled, broker.maxUnsettled, count)],
  ]));
}

export function cluster() {
  const content = h('div.stack');

  async function refresh({node, broker}) {
    const status = await get('/cluster');
    show(content, status.problem && notice('warn', sentence(status.problem)), membersCard(status), h('div.pair', null,
      card('This node', null, facts([
        ['Broker', node.brokerName], ['Id', node.brokerId], ['Version', node.version], ['Started', moment(node.started)],
        ['Up for', duration((Date.now() - new Date(node.started)) / 1000)], ['Counting since', broker && moment(broker.countedSince)],
      ])),
      h('div.stack', null, watchdogCard(node), broker && usageCard(broker))));
  }

  return {title: 'Cluster', element: [heading('Cluster'), content], refresh, needsNoLeader: true};
}
