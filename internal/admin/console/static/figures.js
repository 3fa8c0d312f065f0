// What the overview and the pages about queues have in common.

import {chart, sparkline} from './chart.js';
import {h} from './dom.js';
import {count, duration, NONE, rate} from './format.js';
import {badge, column, linkTo, table} from './widgets.js';

/** The broker does not mark dead-letter queues, so they are known by the names that people give them. */
export const looksDead = queue => /(^|[^a-z])(dlq|dead)/i.test(queue.name);

export const oldest = item => (item.depth > 0 ? item.oldestAgeSeconds : null);
export const perSecond = n => (n == null ? NONE : `${rate(n)}/s`);

const isFull = queue => queue.depth >= queue.maxMessages || queue.bytes >= queue.maxBytes;

export function stateOf(queue, latest) {
  if (queue.paused) return badge('warn', 'paused');
  if (isFull(queue)) return badge('bad', 'full');
  if (queue.depth > 0 && looksDead(queue)) return badge('bad', 'dead letters');
  if (queue.depth > 0 && queue.consumers === 0) return badge('warn', 'no consumer');
  if (latest.out > 0) return badge('good', 'flowing');
  return badge('plain', queue.depth > 0 ? 'waiting' : 'empty');
}

export function charts() {
  const both = [
    chart('Throughput', [{key: 'in', label: 'In', tone: 'in', format: perSecond}, {key: 'out', label: 'Out', tone: 'out', format: perSecond}]),
    chart('Depth', [{key: 'depth', label: 'Messages', tone: 'depth', format: count}]),
  ];
  return {element: h('div.pair', null, both.map(c => c.element)), draw: series => both.forEach(c => c.draw(series.points))};
}

export function queueTable(history, options) {
  const latest = queue => history.of(queue.name).latest;
  return table('Queues', [
    column.text('Name', q => q.name, q => h('a', {href: linkTo('queues', q.name)}, q.name), '.wide'),
    column.plain('State', q => stateOf(q, latest(q)), '.state'),
    column.plain('Trend', q => sparkline(history.of(q.name).points, 'depth', 'depth')),
    column.number('Depth', q => q.depth),
    column.number('Oldest', oldest, duration),
    column.number('In/s', q => latest(q).in, rate),
    column.number('Out/s', q => latest(q).out, rate),
    column.number('Consumers', q => q.consumers),
  ], {empty: 'No queues yet. One appears when a client first uses it.', ...options});
}
