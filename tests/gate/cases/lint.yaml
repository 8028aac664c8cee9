# For each rule, edits of base/ that set it off, and near misses that don't. tests/support/gate.py
# explains the edits. Model-labelled.
contract.invalid:
  fires:
    - {owner: null}
    - {rules/has_lines/check: "size(lnies) > 0"}
    - {fields/currency/pattern: "("}
  quiet: [{rules/has_lines/check: "size(lines) > 1"}]
identity.name:
  fires: [{contract: Orders}, {contract: customers}]
  quiet: [{contract: orders_v2}]
identity.version:
  fires: [{version: "1.10"}, {version: v1.0.0}]
  quiet: [{version: 1.10.0}]
identity.team:
  fires: [{owner: alice}, {consumers/ml_churn/team: team-ai}]
  quiet: [{owner: team-ml}]
contract.unenforced:
  fires: [{fields/order_id/references: carts.cart_id}]
  quiet: [{fields/order_id/references: customers.customer_id}]
complete.purpose:
  fires: [{purpose: null}]
  quiet: [{purpose: null, policy: {severity: {complete.purpose: "off"}}}]
complete.tier:
  fires: [{tier: null}]
  quiet: [{tier: 3}]
complete.layer:
  fires: [{layer: null}]
  quiet: [{layer: bronze}]
complete.consumers:
  fires: [{consumers: null}]
  quiet: [{consumers/ml_churn: null}, {consumers: null, deprecated: {sunset: today+5}}]
complete.quality:
  fires: [{fields: {total: {means: gross}, email: {pii: true}}, rules: null, stream: null}]
  quiet: [{fields: {total: {means: gross}}, stream: null}, {rules: null, stream: null}]
complete.freshness:
  fires: [{service: null}]
  quiet: [{service/freshness: {max_silence: 1h}}]
complete.grain:
  fires: [{grain: null}]
  quiet: [{grain: null, tier: 2}]
complete.means:
  fires:
    - {fields/total/means: null}
    - {avro/fees: {type: {type: array, items: &money {type: bytes, logicalType: decimal, precision: 9}}}}
  quiet:
    - {fields/total/means: null, tier: 2}
    - {avro/fees: {type: {type: array, items: *money}}, fields/fees/means: euros}
identity.accepts:
  fires: [{consumers/ml_churn/accepts: 99.0.0}]
  quiet: [{consumers/ml_churn/accepts: 1.2.3}]
identity.successor:
  fires: [{deprecated: {sunset: today+90, successor: orders_v3}}, {deprecated: {sunset: today+90, successor: orders}}]
  quiet: [{deprecated: {sunset: today+90, successor: customers}}]
schema.logical_type:
  fires:
    - {avro/paid_at: {type: long, logicalType: timestamp-millis}}
    - {avro/paid_at: {type: {type: int, logicalType: timestamp-millis}}}
  quiet:
    - {avro/paid_at: {type: {type: long, logicalType: timestamp-millis}, logicalType: timestamp-millis}}
    - {avro/code: {type: {type: string, logicalType: varchar}}}
schema.unenforced:
  fires:
    - &stating
      format: protobuf
      schema: s.proto
      s.proto: |
        syntax = "proto3";
        import "buf/validate/validate.proto";
        import "google/protobuf/timestamp.proto";
        message O {
          string order_id = 1;
          int32 total = 2 [(buf.validate.field).int32.gt = 0];
          google.protobuf.Timestamp placed_at = 3;
        }
      fields: {total: {min: 0}}
      rules: null
      stream: null
      consumers: {finance_mart: {team: team-finance}}
  quiet:
    - {<<: *stating, fields: {total: {greater_than: 0}}}
    - {<<: *stating, fields: {total: {min: 5}}}
constraint.contradiction:
  fires:
    - {fields/total/max: -1}
    - {fields/total/less_than: 0}
    - {fields/lines.*.quantity: {greater_than: 1, less_than: 2}}
    - {fields/lines.*.quantity: {min: 1, max: 2, not_in: [1, 2]}}
    - {fields/lines.*.quantity: {min: 3000000000}}
    - {fields/currency/not_in: [EUR]}
    - {fields/currency/pattern: ^U}
    - {fields/currency/max_length: 2}
    - {fields/status/not_in: [PLACED, PAID]}
    - {fields/coupon: {min_length: 5, max_length: 4}}
    - {fields/coupon: {format: uuid, max_length: 32}}
    - {service/volume: {min: 200%, max: 100%}}
    - {service/invariants/basket: {mean: total, window: 1h, min: 9, max: 1}}
  quiet:
    - {fields/total/max: 0}
    - {fields/total: {greater_than: 1, less_than: 2, means: gross}}
    - {fields/currency/pattern: "^[A-Z]{3}$"}
    - {fields/status/not_in: [PAID]}
rule.nullable:
  fires:
    - {rules/short/check: "size(coupon) < 9"}
    - {rules/short/check: "message.coupon.startsWith('X') || email == null"}
    - {rules/short/check: "ship.zip == 1", avro/ship: &ship {type: ["null", {type: record, name: S, fields: [{name: zip, type: int}]}]}}
    - {rules/short/check: "sizes.all(s, s > 0)", avro/sizes: &sizes {type: {type: array, items: ["null", int]}}}
  quiet:
    - {rules/short/check: "coupon == null || size(coupon) < 9"}
    - {rules/short/check: "has(message.coupon) ; size(message.coupon) < 9"}
    - {rules/short/check: "coupon != 'X' && !(email in ['a'])"}
    - {rules/short/check: "size(coupon) < 9", fields/coupon/required: true}
    - {rules/short/check: "!has(ship.zip) || ship.zip == 1", avro/ship: *ship}
    - {rules/short/check: "sizes.all(coupon, coupon == null || coupon > 0)", avro/sizes: *sizes}
pii.tagged:
  fires: [{avro/card: &card {type: string, "confluent:tags": [PII]}}]
  quiet:
    - {avro/card: *card, fields/card/pii: true}
    - {avro/card: {type: string, "confluent:tags": [Public]}}
history.compatibility:
  fires:
    - {history: [old.avsc], old.avsc: {currency: null}}
    - {history: [old.avsc, orders.avsc], old.avsc: {currency: null}, compatibility: backward}
    - {history: [old.avsc], old.avsc: {placed_at: {type: {type: long, logicalType: timestamp-micros}}}}
    - {retired: [coupon]}
  quiet:
    - {history: [old.avsc], old.avsc: {coupon: null}}
    - {history: [old.avsc], old.avsc: {currency: null}, compatibility: forward}
waiver.lapsed:
  fires: [{waivers: [{rule: "currency:in", until: today-1, by: team-finance, why: pilot}]}]
  quiet: [{waivers: [{rule: "currency:in", until: today+0, by: team-finance, why: pilot}]}]
waiver.too_long:
  fires:
    - {waivers: [{rule: "currency:in", until: today+91, by: team-finance, why: pilot}]}
    - {waivers: [{rule: "currency:in", until: today+8, by: team-finance, why: pilot}], policy: {max_waiver: 7d}}
  quiet: [{waivers: [{rule: "currency:in", until: today+90, by: team-finance, why: pilot}]}]
sunset.passed:
  fires: [{deprecated: {sunset: today-1}}]
  quiet: [{deprecated: {sunset: today+30}}]
sunset.notice:
  fires: [{deprecated: {sunset: today+29}}, {deprecated: {sunset: today+50}, policy: {min_sunset_notice: 60d}}]
  quiet:
    - {deprecated: {sunset: today+1}, consumers/ml_churn/leaving: true, consumers/finance_mart/leaving: true}
view.unread:
  fires: [{views/a/topic: orders.a}]
  quiet: [{views/a/topic: orders.a, consumers/ml_churn/view: a}]
view.republished:
  fires:
    - &fed
      fields/email/mask: hash
      views/a: {topic: another.in, unmask: [email]}
      consumers/another: {team: team-payments, view: a}
      another: {}
  quiet:
    - {<<: *fed, another: {fields/email/mask: redact}}
    - {<<: *fed, views/a: {topic: another.in}}
key.exposes:
  fires:
    - views/a: {topic: orders.a, mask: {email: hash}}
      consumers/ml_churn/view: a
      stream: null
      key: {format: avro, schema: key.avsc}
      key.avsc: {type: record, name: Key, fields: [{name: email, type: string}]}
    - fields/email/mask: hash
      stream: null
      key: {format: avro, schema: key.avsc}
      key.avsc: {type: record, name: Key, fields: [{name: email, type: string}]}
  quiet:
    - {fields/email/mask: hash, key: {equals: order_id}}
    - fields/email/mask: hash
      stream: null
      key: {format: avro, schema: key.avsc}
      key.avsc: {type: record, name: Key, fields: [{name: email, type: string}]}
      waivers: [{rule: key.exposes, until: today+5, by: team-ml, why: Partitions must stay.}]
key.untied:
  fires:
    - {key: null}
    - {key/equals: currency}
    - {key: {format: string, partitioner: custom}}
    - key: {format: avro, schema: key.avsc, equals: order_id}
      key.avsc: {type: record, name: Key, fields: [{name: order_id, type: string}, {name: shop, type: int}]}
  quiet:
    - {}
    - {key: null, topics/partitions: 1}
    - key: {format: avro, schema: key.avsc, equals: order_id}
      key.avsc: {type: record, name: Key, fields: [{name: order_id, type: string}, {name: status, type: string}]}
lineage.unknown:
  fires: [{upstream: [costumers]}]
  quiet: [{upstream: null}]
lineage.cycle:
  fires: [{upstream: [orders]}, {layer: bronze, customers: {upstream: [orders]}}]
  quiet: [{layer: bronze, upstream: null, customers: {upstream: [orders]}}]
lineage.depth:
  fires: [{another: {upstream: [orders]}, policy: {max_depth: 1}}]
  quiet: [{another: {upstream: [orders]}, policy: {max_depth: 2}}]
lineage.fan_out:
  fires: [{another: {upstream: [customers]}, policy: {max_fan_out: 1}}]
  quiet: [{another: {upstream: [customers]}, policy: {max_fan_out: 2}}]
lineage.layer:
  fires: [{layer: gold}]
  quiet: [{layer: gold, customers: {layer: silver}}, {layer: gold, policy: {may_read: {gold: [bronze]}}}]
policy.severity:
  fires: [{policy: {severity: {complete.porpose: "off"}}}, {policy: {severity: {schema.forward: "off"}}}]
  quiet: [{policy: {severity: {complete.purpose: warning}}}]
types.overlap:
  fires:
    - &alike
      format: json
      wire: bare
      schema: [a.json, b.json]
      root: [A, B]
      a.json:
        title: A
        type: object
        properties: &order {order_id: {type: string}, placed_at: {type: string, format: date-time}}
      b.json: {title: B, type: object, properties: *order}
      fields: {order_id: {min_length: 1}}
      rules: null
      stream: null
      consumers: {finance_mart: {team: team-finance}}
  quiet: [{<<: *alike, wire: confluent}]
