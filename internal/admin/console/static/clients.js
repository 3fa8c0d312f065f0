import {get, path, post, remove} from './api.js';
import {h} from './dom.js';
import {duration} from './format.js';
import {has} from './rights.js';
import {ask, badge, button, column, heading, table} from './widgets.js';

/** These tables share their pages with others. */
const MAX_ROWS = 15;

export function consumerTable() {
  return table('Consumers', [
    column.text('Destination', c => c.destination),
    column.text('Client id', c => c.clientId),
    column.text('Address', c => c.address),
    column.text('Selector', c => c.selector ?? '', c => c.selector, '.wide.mono'),
    column.number('Prefetch', c => c.prefetch),
    column.number('Holds', c => c.unsettled),
    column.number('Since last ack', c => (c.unsettled > 0 ? c.holdingSeconds : null), duration),
    column.number('Delivered', c => c.dispatched),
  ], {empty: 'There are no consumers.', maxRows: MAX_ROWS});
}

function disconnect({id, clientId, address}) {
  const text = `The client at ${address} loses its connection. What it holds returns to its queues, and its open transactions roll back.`;
  ask({title: `Disconnect ${clientId}?`, text, verb: 'Disconnect', danger: true}, () => remove(path`/connections/${id}`));
}

function decide({id}, verb, route) {
  const text = `This overrules the transaction manager of ${id}. If it decides otherwise, its other resources will disagree with the broker.`;
  return button(verb, () => ask({title: `${verb} this branch?`, text, verb, danger: true}, () => post(path`/transactions/${id}/${route}`)), {subject: id});
}

function forget({id}) {
  const text = `The transaction manager of ${id} will never learn how the branch ended. Do this only if the manager is gone for good.`;
  return button('Forget', () => ask({title: 'Forget this branch?', text, verb: 'Forget', danger: true}, () => post(path`/transactions/${id}/forget`)), {subject: id});
}

const TRANSACTION_BADGES = {
  open: ['plain', 'open'],
  prepared: ['warn', 'in doubt'],
  committed: ['warn', 'committed by an operator'],
  rolled_back: ['warn', 'rolled back by an operator'],
};

function transactionActions(t) {
  if (!has('everyQueue', 'admin')) return null;
  if (t.state === 'prepared') return h('div.row', null, decide(t, 'Commit', 'commit'), decide(t, 'Roll back', 'rollback'));
  return t.state !== 'open' && forget(t);
}

export function clients() {
  const consumers = consumerTable();
  const connections = table('Connections', [
    column.text('Client id', c => c.clientId, c => c.clientId, '.wide'),
    column.text('User', c => c.user ?? ''),
    column.text('Address', c => c.address),
    column.text('Protocol', c => c.protocol),
    column.plain('', c => [c.congested && badge('warn', 'not reading'), c.blockedBytes > 0 && badge('warn', 'sends wait')]),
    column.number('Age', c => c.ageSeconds, duration),
    column.number('Consumers', c => c.consumers),
    column.number('Producers', c => c.producers),
    column.plain('', c => has('everyQueue', 'admin') && button('Disconnect', () => disconnect(c), {look: '.danger', subject: c.id})),
  ], {empty: 'No client is connected.', maxRows: MAX_ROWS});
  const transactions = table('Transactions', [
    column.text('Id', t => t.id, t => t.id, '.wide.mono'),
    column.plain('State', t => badge(...TRANSACTION_BADGES[t.state])),
    column.number('Age', t => t.ageSeconds, duration),
    column.number('Sends', t => t.sends),
    column.number('Acks', t => t.acks),
    column.plain('', transactionActions),
  ], {empty: 'No transaction is open or in doubt.', sortBy: 'Age'});

  async function refresh() {
    const lists = await Promise.all([get('/connections'), get('/consumers'), get('/transactions')]);
    connections.draw(lists[0].items);
    // Every Java connection subscribes to two advisory topics.
    consumers.draw(lists[1].items.filter(consumer => !consumer.destination.startsWith('topic://ActiveMQ.Advisory.Temp')));
    transactions.draw(lists[2].items);
  }

  return {title: 'Clients', element: [heading('Clients'), connections.element, consumers.element, transactions.element], refresh};
}
