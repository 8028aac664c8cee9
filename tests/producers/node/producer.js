// A producer of JSON orders, with kafkajs and the JSON Schema that zod writes.
//
// Usage: node producer.js BOOTSTRAP REGISTRY TOPIC [with-coupon], with one order on each input line.
import { createInterface } from "node:readline";

import { SchemaRegistry, SchemaType } from "@kafkajs/confluent-schema-registry";
import Ajv from "ajv/dist/2020.js";
import { Kafka, Partitioners, logLevel } from "kafkajs";
import { z } from "zod";

const [bootstrap, host, topic, withCoupon] = process.argv.slice(2);

const first = z.object({
  id: z.string(),
  email: z.email(),
  cents: z.int(),
  shop: z.hostname(),
  placed_at: z.iso.datetime(),
  deliver_within: z.iso.duration(),
});
const Order = withCoupon ? first.extend({ coupon: z.string().optional() }) : first;

const ajvInstance = new Ajv({ validateFormats: false });
const registry = new SchemaRegistry({ host }, { [SchemaType.JSON]: { ajvInstance } });

// `registry.register` insists on a level of its own, which Apicurio 2.3 can't check in this draft.
const answer = await fetch(`${host}/subjects/${topic}-value/versions`, {
  method: "POST",
  headers: { "Content-Type": "application/json" },
  body: JSON.stringify({ schemaType: "JSON", schema: JSON.stringify(z.toJSONSchema(Order)) }),
});
if (!answer.ok) throw new Error(await answer.text());
const { id } = await answer.json();

const kafka = new Kafka({ brokers: [bootstrap], logLevel: logLevel.ERROR });
const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
await producer.connect();
for await (const line of createInterface({ input: process.stdin })) {
  const order = Order.parse(JSON.parse(line));
  await producer.send({ topic, messages: [{ key: order.id, value: await registry.encode(id, order) }] });
}
await producer.disconnect();
