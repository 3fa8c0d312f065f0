import {get, path, remove} from './api.js';
import {oldest} from './figures.js';
import {duration} from './format.js';
import {askToSend} from './messages.js';
import {may} from './rights.js';
import {ask, badge, button, column, heading, table} from './widgets.js';

function unsubscribe({clientId, name}) {
  ask({title: `Delete the subscription ${clientId}:${name}?`, text: 'Its messages go with it. This cannot be undone.', verb: 'Delete', danger: true},
    () => remove(path`/subscriptions/${clientId}/${name}`));
}

/**
 * MQTT's shared subscriptions end only with their sessions.
 * @param {{kind: string, consumers: number}} subscription
 * @returns {boolean}
 */
function removable({kind, consumers}) {
  return consumers === 0 && kind !== 'mqtt-shared';
}

export function topics() {
  const all = table('Topics', [
    column.text('Name', t => t.name, t => t.name, '.wide'),
    column.number('Published', t => t.enqueued),
    column.number('Subscribers', t => t.consumers),
    column.number('Backlog', t => t.depth),
    column.number('Oldest', oldest, duration),
    column.number('Dropped', t => t.dropped),
    column.plain('', t => may(t, 'write') && button('Send', () => askToSend('topics', t.name), {subject: t.name})),
  ], {empty: 'No topics yet. One appears when a client first uses it.'});
  const durable = table('Durable and shared subscriptions', [
    column.text('Client id', s => s.clientId),
    column.text('Name', s => s.name),
    column.text('Kind', s => s.kind),
    column.text('Topic', s => s.topic),
    column.text('Selector', s => s.selector ?? '', s => s.selector, '.wide.mono'),
    column.plain('State', s => (s.consumers > 0 ? badge('good', 'online') : badge('warn', `offline for ${duration(s.offlineSeconds)}`))),
    column.number('Consumers', s => s.consumers),
    column.number('Depth', s => s.depth),
    column.number('Oldest', oldest, duration),
    column.plain('', s => may(s, 'admin') && button('Delete', () => unsubscribe(s), {look: '.danger', subject: JSON.stringify([s.clientId, s.name]), disabled: !removable(s)})),
  ], {empty: 'There are no durable or shared subscriptions.'});

  async function refresh() {
    const [listed, subscriptions] = await Promise.all([get('/topics'), get('/subscriptions')]);
    all.draw(listed.items.filter(topic => !topic.name.startsWith('ActiveMQ.Advisory.')));
    durable.draw(subscriptions.items);
  }

  return {title: 'Topics', element: [heading('Topics'), all.element, durable.element], refresh};
}
