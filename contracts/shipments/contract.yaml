enforcer: 1
contract: shipments
version: 1.0.0
owner: team-payments
purpose: Every change to the table public.shipments, as Debezium captures it.
grain: one change to one row
tier: 2
layer: bronze
cdc: debezium
topics: {ingress: shop.public.shipments.in, published: shop.public.shipments, partitions: 3}
schema: shipments.avsc
key: {format: avro, schema: shipments.key.avsc}
unlisted_fields: remove  # a new column is blank until `enforcer pull` brings it in

fields:
  after.status: {in: [packed, sent, delivered]}
  after.weight_kg: {greater_than: 0}
  after.sent_at: {max_future: 5m}
  after.recipient: {mask: redact}
  after.address: {mask: redact}
  after.phone: {mask: remove}

service:
  freshness: {field: source.ts_ms, within: 15m}

consumers:
  delivery_times:
    team: team-finance
    reads: [op, after.id, after.status, after.sent_at]
    accepts: 1.0.0
