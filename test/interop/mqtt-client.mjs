// Drives a broker with MQTT.js, and prints "ok". A test in internal/protocol/mqtt runs it.
//
//   node mqtt-client.mjs URL PROTOCOL_LEVEL USER PASSWORD
import assert from "node:assert/strict";
import { on, once } from "node:events";
import mqtt from "mqtt";

const [url, level, username, password] = process.argv.slice(2);
const five = level === "5";
const root = `js${level}`;

async function connect(options) {
  const client = mqtt.connect(url, { protocolVersion: Number(level), username, password, reconnectPeriod: 0, ...options });
  const messages = on(client, "message");
  const [connack] = await once(client, "connect");
  return { client, connack, receive: async () => (await messages.next()).value[2] };
}

const stored = { clientId: root, clean: false, properties: { sessionExpiryInterval: 600 } };
let subscriber = await connect(stored);
assert.equal(subscriber.connack.sessionPresent, false);
await subscriber.client.subscribeAsync(`${root}/#`, { qos: 2 });

const publisher = await connect({ will: { topic: `${root}/will`, payload: "gone", qos: 1 } });
const properties = five ? { userProperties: { colour: "red" } } : undefined;
for (const [qos, bytes] of [[0, 0], [1, 1 << 20], [2, 100]]) {
  const payload = Buffer.alloc(bytes, 0xff);
  await publisher.client.publishAsync(`${root}/a`, payload, { qos, properties });
  const packet = await subscriber.receive();
  assert.deepEqual([packet.topic, packet.qos, packet.properties?.userProperties.colour], [`${root}/a`, qos, five ? "red" : undefined]);
  assert.ok(payload.equals(packet.payload));
}
await subscriber.client.unsubscribeAsync("never/subscribed");
await subscriber.client.endAsync();

await publisher.client.publishAsync(`${root}/b`, "waited", { qos: 1 });
await publisher.client.endAsync(true);
subscriber = await connect(stored);
assert.equal(subscriber.connack.sessionPresent, true);
for (const payload of ["waited", "gone"]) {
  assert.equal(String((await subscriber.receive()).payload), payload);
}
await subscriber.client.endAsync();
console.log("ok");
