// Drives a broker on loopback with rhea, and prints "ok". Usage: node amqp-client.mjs AMQP_PORT WEBSOCKET_ADDRESS
import assert from 'node:assert/strict';
import {on, once} from 'node:events';
import rhea from 'rhea';
import WebSocket from 'ws';

const [port, webSocketAddress] = process.argv.slice(2);

/** All connections of the process have one container id, as rhea's users have by default. @param {object} [options] */
async function connect(options = {host: '127.0.0.1', port: Number(port)}) {
  const connection = rhea.connect({reconnect: false, ...options});
  await once(connection, 'connection_open');
  return connection;
}

/** Waits until each message is accepted. @param {import('rhea').Connection} connection @param {string} address @param {import('rhea').Message[]} messages */
async function send(connection, address, ...messages) {
  const sender = connection.open_sender(address), accepted = on(sender, 'accepted');
  for (const message of messages) {
    if (!sender.sendable()) await once(sender, 'sendable');
    sender.send({durable: true, ...message});
  }
  for (const _ of messages) await accepted.next();
  await accepted.return();
}

/** @param {import('rhea').Connection} connection @param {import('rhea').ReceiverOptions} options */
async function subscribe(connection, options) {
  const receiver = connection.open_receiver(options), messages = on(receiver, 'message');
  await once(receiver, 'receiver_open');
  return {receiver, next: async () => (await messages.next()).value[0]};
}

const first = await connect(), second = await connect({host: '127.0.0.1', port: Number(port), username: 'guest', password: 'guest'});

// More messages than rhea's credit and its session's window hold.
const stream = await subscribe(second, {source: 'stream'}), numbers = [...Array(3000).keys()];
await send(first, 'stream', ...numbers.map(body => ({body})));
for (const n of numbers) assert.equal((await stream.next()).message.body, n);

// rhea sends a positive number as an unsigned one, which a selector must still compare.
await send(first, 'selected', {body: 'small', application_properties: {size: 1}}, {body: {nested: [1, 2]}, application_properties: {size: 9}});
const selected = await subscribe(second, {source: {address: 'selected', filter: rhea.filter.selector('size > 5')}, autoaccept: false});
(await selected.next()).delivery.modified({delivery_failed: true});
const again = await selected.next();
assert.deepEqual([again.message.body, again.message.delivery_count], [{nested: [1, 2]}, 1]);
again.delivery.reject({condition: 'app:unusable'});
const dead = await (await subscribe(first, {source: 'ActiveMQ.DLQ'})).next();
assert.equal(dead.message.message_annotations['x-opt-dlqDeliveryFailureCause'].includes('app:unusable'), true);

const polled = await subscribe(second, {source: 'selected', credit_window: 0});
polled.receiver.add_credit(5);
polled.receiver.drain_credit();
await once(polled.receiver, 'receiver_drained');
assert.equal((await polled.next()).message.body, 'small');

const inbox = await subscribe(first, {source: {dynamic: true}});
await send(second, inbox.receiver.source.address, {body: 'reply'});
assert.equal((await inbox.next()).message.body, 'reply');

const subscription = {name: 'news', source: {address: 'topic://news', durable: 2, expiry_policy: 'never'}};
const away = await subscribe(first, subscription);
away.receiver.detach();
await send(first, 'topic://news', {body: 'kept'});
assert.equal((await (await subscribe(second, subscription)).next()).message.body, 'kept');

const browser = await connect({connection_details: rhea.websocket_connect(WebSocket)(`ws://${webSocketAddress}`, ['binary', 'AMQPWSB10', 'amqp'])});
const large = Buffer.alloc(1 << 20, 'large');
await send(browser, 'large', {body: rhea.message.data_section(large)});
assert.equal((await (await subscribe(browser, {source: 'large'})).next()).message.body.content.equals(large), true);

for (const connection of [first, second, browser]) {
  connection.close();
  await once(connection, 'connection_close');
}
console.log('ok');
