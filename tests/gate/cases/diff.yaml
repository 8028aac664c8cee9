# As lint.yaml. `was` edits both sides first. `affects` is the consumers that the finding names,
# and `also` the other rules that the edit sets off. A near miss may set off other rules.
contract.added:
  fires: [{another: {}}]
  quiet: [{contract: purchases}]
contract.retired:
  fires:
    - {was: {customers: {deprecated: {sunset: today+0}}}, customers: null}
    - {was: {customers: {consumers/crm/leaving: true}}, customers: null}
  quiet: [{customers: null}]
contract.removed:
  fires:
    - {customers: null, affects: [crm]}
    - {was: {customers: {deprecated: {sunset: today+1}}}, customers: null}
  quiet: [{customers: {contract: clients}}]
waiver.added:
  fires:
    - {waivers: [&pilot {rule: "currency:in", until: today+90, by: team-finance, why: pilot}], affects: [finance_mart]}
    - {was: {waivers: [&long {rule: "currency:in", until: today+200, by: team-ml, why: a}]}, waivers/0/why: b}
  quiet: [{waivers: [*long]}]
waiver.removed:
  fires: [{was: {waivers: [*pilot]}, waivers: null}]
  quiet: [{was: {waivers: [*pilot]}, waivers/0/until: today+5}]
waiver.beyond_policy:
  fires:
    - {waivers: [*long], affects: [finance_mart]}
    - {waivers: [*long], policy: {max_waiver: 365d}}
  quiet: [{was: {policy: {max_waiver: 365d}}, waivers: [*long]}]
mode.paused:
  fires: [{mode: paused}, {was: {mode: paused}, mode: null}, {was: {mode: observe}, mode: paused}]
  quiet: [{was: {mode: paused}, mode: observe}]
draft.corrected:
  fires:
    - {was: {mode: observe}, fields/total/min: null, affects: [finance_mart]}
    - {was: {mode: observe}, wire: glue}
  quiet:
    - {fields/total/min: null, mode: observe}
    - {was: {mode: paused}, fields/total/min: null}
    - {was: {mode: observe, version: 2.0.0}, fields/total/min: null}
mode.observe:
  fires: [{mode: observe, affects: [finance_mart, ml_churn]}, {was: {mode: paused}, mode: observe}]
  quiet: [{was: {mode: observe}, mode: enforce}]
halt.softened:
  fires:
    - {was: {on_violation: halt}, on_violation: quarantine}
    - {was: {fields/total/action: halt}, fields/total/action: null}
    - {was: {on_violation: halt}, rules/has_lines/action: quarantine}
    - {was: {service/breaker: {violations: 20%}}, service/breaker/violations: 50%}
    - {was: {service/breaker: {violations: 20%}}, service/breaker: null}
  quiet: [{was: {on_violation: halt}, on_violation: warn}]
consumer.accepted:
  fires: [{consumers/ml_churn/accepts: 1.2.3, affects: [ml_churn]}]
  quiet: [{consumers/ml_churn/leaving: true}]
contract.described:
  fires:
    - {purpose: Orders.}
    - {owner: team-ml}
    - {contract: purchases}
    - {upstream: null}
    - {fields/currency/means: ISO 4217}
    - {fields/currency/in: [EUR, USD]}
    - {fields/lines.*.quantity: {greater_than: 0}}
    - {rules/has_lines/check: "size( lines )>0 // never empty"}
    - {rules: {not_empty: {check: size(lines) > 0}}}
    - {rules/has_lines/message: An order has lines.}
    - {stream/reference_wait: 1s}
    - {avro/order_id: {type: string, doc: The key.}}
    - {grain: "one event\nper state change"}
  quiet: [{}, {tombstones: forward}]
topics.changed:
  fires: [{topics/ingress: orders.raw}, {topics/dead_letter: dead}, {topics/partitions: 6}]
  quiet: [{topics/dead_letter: orders.dlq}]
check.tightened:
  fires:
    - {fields/total/min: 5, affects: [finance_mart]}
    - {fields/coupon/required: true, affects: []}
    - {fields/currency/in: [USD]}
    - {was: {fields/coupon/pattern: ^a}, fields/coupon: {in: [ab, ac]}}
    - {fields/order_id/references: customers.customer_id}
    - {rules/cheap/check: total < 100, affects: [finance_mart]}
    - {rules/has_lines/check: size(lines) > 0 && total < 100}
    - {was: {rules/has_lines/rollout: 10%}, rules/has_lines/rollout: null}
    - {stream/unique/fields: [order_id]}
    - {stream/unique/within: 2h}
    - {key/order: strict}
    - {was: {key/order: latest}, key/order: strict}
    - {stream/transitions: &steps {field: status, within: 1d, allow: {PLACED: [PAID]}}}
    - {on_violation: halt}
    - {was: {mode: observe}, mode: enforce}
    - {was: {key: null}, key: {format: string}}
    - {key/partitioner: murmur2}
    - {was: {compatibility: backward}, compatibility: full}
    - {tombstones: quarantine}
    - {unlisted_schemas: warn}
    - {service/breaker: {violations: 20%}}
  quiet: [{fields/total/min: -5}]
promise.strengthened:
  fires:
    - {service/freshness/within: 1m}
    - {service/volume: {min: 50%}}
    - {service/null_rate/coupon: 90%}
    - {service/distribution: [total]}
    - {service/invariants/basket: &basket {mean: total, window: 1h, min: 20}}
    - {retention: 60d}
    - {layer: gold}
    - {fields/coupon/pii: true}
    - {retired: [voucher]}
  quiet: [{retention: 7d}]
consumer.changed:
  fires:
    - {consumers/audit: {team: team-ml}, affects: [audit]}
    - {consumers/ml_churn/leaving: true}
    - {was: {consumers/ml_churn/leaving: true}, consumers/ml_churn: null}
    - {was: {consumers/ml_churn/schema: reader.avsc, reader.avsc: {}}, reader.avsc: {coupon: null}}
  quiet: [{consumers/ml_churn: null}]
consumer.deleted:
  fires: [{consumers/ml_churn: null, affects: [ml_churn]}]
  quiet: [{was: {consumers/ml_churn/leaving: true}, consumers/ml_churn: null}]
sunset.changed:
  fires:
    - {deprecated: {sunset: today+30}}
    - {was: {deprecated: {sunset: today+2}}, deprecated/sunset: today+3}
    - {was: {deprecated: {sunset: today+2}}, deprecated: null}
  quiet: [{deprecated: {sunset: today+29}}]
sunset.hastened:
  fires:
    - {deprecated: {sunset: today+29}}
    - {was: {deprecated: {sunset: today+200}}, deprecated/sunset: today+100}
  quiet: [{deprecated: {sunset: today+30}}]
schema.changed:
  fires:
    - {avro/note: {type: string, default: ""}}
    - {avro/coupon: null}
    - {was: {fields/coupon: {max_length: 9, pii: true}}, avro/coupon: null, fields/coupon: null, also: [contract.described]}
    - {avro/currency: {type: string, default: USD}}
    - {was: {compatibility: backward}, avro/coupon: {type: ["null", string, int], default: null}}
  quiet: [{avro/order_id: {type: string, doc: The key.}}]
type.added:
  fires:
    - was: {consumers/ml_churn/reads: null}
      note.avsc: {type: record, name: Note, fields: []}
      schema: [note.avsc, orders.avsc]
      root: [Order, Note]
      rules/has_lines/for: Order
      affects: [ml_churn]
      also: [schema.changed, contract.described]
  quiet:
    - note.avsc: {type: record, name: Note, fields: []}
      schema: [note.avsc, orders.avsc]
      root: [Order, Note]
      rules/has_lines/for: Order
field.removed:
  fires:
    - {avro/channel: null, affects: [finance_mart], also: [schema.changed]}
    - avro/channel: null
      consumers/finance_mart/reads: [total]
      affects: [finance_mart]
      also: [schema.changed, consumer.changed]
    - {was: {consumers/ml_churn/reads: null}, avro/coupon: null, affects: [ml_churn], also: [schema.changed]}
    - was: {compatibility: backward}
      avro/currency: null
      avro/unit: {type: string, aliases: [currency]}
      fields/currency: null
      fields/unit: {in: [USD, EUR]}
      also: [schema.changed, contract.described]
  quiet: [{avro/coupon: null}]
field.widened:
  fires:
    - was: {compatibility: backward}
      avro/status: &shipped {type: {type: enum, name: Status, symbols: [PLACED, PAID, SHIPPED]}}
      affects: [ml_churn]
      also: [schema.changed]
    - {was: {compatibility: backward}, avro/currency: {type: ["null", string]}, also: [schema.changed]}
  quiet: [{avro/status: *shipped}]
field.default:
  fires:
    - {avro/channel: {type: string, default: app}, affects: [finance_mart], also: [schema.changed]}
    - {avro/channel: {type: string}, also: [schema.changed]}
    - was: {avro/status: {type: &lenient {type: enum, name: Status, symbols: [PLACED, PAID], default: PAID}}}
      avro/status: {type: {<<: *lenient, default: PLACED}}
      affects: [ml_churn]
      also: [schema.changed]
  quiet:
    - {avro/currency: {type: string, default: USD}}
    - was: {avro/status: {type: {type: enum, name: Status, symbols: [PLACED, PAID]}, default: PAID}}
      avro/status: {type: *lenient, default: PAID}
constraint.loosened:
  fires:
    - {fields/total/min: -0.01, affects: [finance_mart]}
    - {fields/lines.*.quantity: null, affects: [ml_churn]}
    - {fields/currency/in: [USD, EUR, CHF]}
    - {fields/currency/in: [USD, CHF], also: [check.tightened]}
    - {was: {fields/currency: {pattern: ^U}}, fields/currency/pattern: ^E, also: [check.tightened]}
    - {was: {fields/email/required: true}, fields/email/required: null}
    - {was: {fields/order_id/references: customers.customer_id}, fields/order_id: null}
  quiet: [{fields/total: {greater_than: 0, means: gross}}]
rule.weakened:
  fires:
    - {rules: null, affects: [ml_churn]}
    - {rules/has_lines/check: size(lines) >= 0, also: [check.tightened]}
    - {rules/has_lines/rollout: 50%}
  quiet: [{rules/has_lines/rollout: 100%}]
stream.weakened:
  fires:
    - {stream: null}
    - {stream/unique/within: 1m}
    - {stream/unique/fields: [order_id, status, currency]}
    - {was: {stream/transitions: *steps}, stream/transitions/allow/PAID: [PLACED], affects: [ml_churn]}
  quiet: [{stream/unique/fields: [status, order_id]}]
key.loosened:
  fires:
    - {key: null}
    - {key/equals: null}
    - {key/partitioner: custom}
    - {was: {key/partitioner: crc32}, key/partitioner: null}
    - {was: {key/order: strict}, key/order: any}
    - {was: {key/order: strict}, key/order: null}
  quiet: [{key/equals: currency}]
key.changed:
  fires:
    - {key/equals: currency}
    - {was: {key/partitioner: crc32}, key/partitioner: murmur2}
    - {key: {format: avro, schema: key.avsc, equals: order_id}, key.avsc: string}
    - {was: {key: {format: avro, schema: key.avsc}, key.avsc: int}, key.avsc: long}
  quiet: [{was: {key/equals: null}, key/equals: order_id}]
meaning.changed:
  fires: [{fields/total/means: net, affects: [finance_mart]}, {grain: one per order}, {grain: null}]
  quiet: [{was: {grain: null}, grain: one per order}]
pii.dropped:
  fires:
    - {fields/email/pii: null, affects: [ml_churn]}
    - {was: {fields/lines/pii: true}, fields/lines: null, fields/lines.*.quantity/pii: true}
  quiet: [{was: {fields/lines.*.quantity/pii: true}, fields/lines.*.quantity/pii: null, fields/lines/pii: true}]
view.added:
  fires:
    - {views/partners: {topic: orders.partners}, affects: []}
    - {was: {fields/email/mask: hash}, views/partners: {topic: orders.partners, mask: {email: remove}}}
  quiet: [{was: {views/a/topic: orders.a}, views: {b: {topic: orders.a}}}]
view.retired:
  fires:
    - {was: {views/a/topic: orders.a}, views: null}
    - was: {views/a/topic: orders.a, consumers/desk: {team: team-ml, view: a, leaving: true}}
      views: null
      consumers/desk: null
      also: [consumer.changed]
  quiet: [{was: &read {views/a/topic: orders.a, consumers/ml_churn/view: a}, views: null, consumers/ml_churn/view: null}]
view.removed:
  fires: [{was: *read, views: null, consumers/ml_churn/view: null, affects: [ml_churn], also: [consumer.changed]}]
  quiet: [{was: *read, views: {b: {topic: orders.a}}, consumers/ml_churn/view: b}]
view.topic:
  fires: [{was: *read, views/a/topic: orders.b, affects: [ml_churn]}]
  quiet: [{was: {views/a/topic: orders.a}, views/a/topic: orders.b}]
mask.changed:
  fires:
    - {was: {fields/email/mask: hash, views/a/topic: orders.a}, views/a/unmask: [email], affects: [ml_churn]}
    - {was: {fields/email/mask: hash}, views/a: {topic: orders.a, unmask: [email]}, also: [view.added]}
    - {was: *read, views/a/mask: {email: hash}, affects: [ml_churn]}
    - {was: {views/a: {topic: orders.a, mask: {email: hash}}}, views/a/mask: null, affects: [ml_churn]}
    - was: {fields/email/mask: hash, views/a: {topic: orders.a, unmask: [email]}}
      consumers/desk: {team: team-ml, view: a}
      affects: [ml_churn]
      also: [consumer.changed]
    - {fields/email/mask: hash, affects: [ml_churn]}
    - {was: {fields/email/mask: hash}, fields/email/mask: redact}
    - {was: {fields/email/mask: hash}, fields/email/mask: null}
    - was:
        avro/billing: {type: {type: record, name: Address, fields: [{name: street, type: string}]}}
        avro/shipping: {type: Address}
        consumers/ml_churn/reads: [shipping]
        fields/billing.street/pii: true
      fields/billing.street/mask: redact
      affects: [ml_churn]
  quiet: [{fields/coupon/pii: true}]
freshness.relaxed:
  fires: [{service/freshness/within: 6m}, {service: null}, {service/freshness/field: null}]
  quiet: [{service/freshness/max_silence: 1h}]
service.weakened:
  fires:
    - {was: {views/a/topic: orders.a, consumers/ml_churn/view: a}, views/a/retention: 7d, affects: [ml_churn]}
    - {tier: 2}
    - {layer: bronze}
    - {retention: 7d}
    - {was: {service/volume: {max: 200%}}, service/volume/max: 300%}
    - {was: {service/null_rate/email: 1%}, service/null_rate/email: 2%, affects: [ml_churn]}
    - {was: {service/distribution: [total]}, service/distribution: null, affects: [finance_mart]}
    - {was: {service/invariants/basket: *basket}, service/invariants/basket/min: 10}
    - {was: {service/invariants/basket: *basket}, service/invariants/basket/window: 1d}
  quiet: [{was: {tier: 2}, tier: 1}]
compatibility.weakened:
  fires:
    - {compatibility: full}
    - {was: {compatibility: backward}, compatibility: forward}
    - {was: {retired: [voucher]}, retired: null}
    - {was: {history: [old.avsc], old.avsc: {coupon: null}}, history: null}
  quiet: [{was: {compatibility: backward}, compatibility: backward_transitive}]
action.weakened:
  fires:
    - {on_violation: warn}
    - {fields/total/action: warn, affects: [finance_mart]}
    - {rules/has_lines/action: warn, affects: [ml_churn]}
    - {was: {unlisted_schemas: quarantine}, unlisted_schemas: warn}
    - {was: {tombstones: quarantine}, tombstones: null}
  quiet: [{fields/coupon: {max_length: 9, action: warn}}]
schema.agreed_break: # see test_breaks.py
  fires:
    - avro/vat: {type: int}
      version: 2.0.0
      breaking: {version: 2.0.0, why: VAT is law.}
      affects: [finance_mart, ml_churn]
      also: [contract.described]
  quiet: [{was: {breaking: {version: 1.0.0, why: Long ago.}}, avro/vat: {type: int}, version: 2.0.0}]
schema.reverted:
  fires:
    - was: {compatibility: backward, avro/currency: {type: ["null", string]}, narrow.avsc: {}, history: [narrow.avsc]}
      avro/currency: {type: string}
      history: null
      affects: [finance_mart]
      also: [contract.described]
  quiet: [{was: {compatibility: backward, avro/currency: {type: ["null", string]}}, avro/currency: {type: string}}]
schema.backward:
  fires:
    - {avro/vat: {type: int}}
    - {avro/vat: {type: int}, compatibility: forward, also: [compatibility.weakened]}
  quiet: [{was: {compatibility: forward}, avro/vat: {type: int}}]
schema.forward:
  fires:
    - {avro/status: *shipped, affects: [ml_churn]}
    - {avro/currency: null, fields/currency: null, affects: [finance_mart], also: [contract.described]}
    - was:
        avro/before: {type: {type: record, name: Row, fields: [{name: id, type: int}]}}
        avro/after: {type: Row}
        consumers/finance_mart/reads: [after.id]
      avro/before: {type: {type: record, name: Row, fields: [{name: id, type: long}]}}
      affects: [finance_mart]
  quiet: [{was: {compatibility: backward}, avro/status: *shipped}]
schema.meaning:
  fires:
    - {avro/placed_at: {type: {type: long, logicalType: timestamp-micros}}}
    - {avro/total: {type: {type: bytes, logicalType: decimal, precision: 18, scale: 4}}, affects: [finance_mart]}
  quiet: [{avro/total: {type: {type: bytes, logicalType: decimal, precision: 20, scale: 2}}}]
schema.retired:
  fires:
    - {was: {retired: [note]}, avro/note: &note {type: string, default: ""}}
    - {was: {retired: [note]}, retired: null, avro/note: *note, also: [compatibility.weakened]}
    - {was: {history: [old.avsc], old.avsc: {note: *note}}, avro/note: *note}
  quiet: [{was: {retired: [remark]}, avro/note: *note}]
schema.undecided:
  fires:
    - was: &as_json
        <<: &unchecked {fields: null, rules: null, key: null, stream: null, service: null}
        format: json
        schema: s.json
        s.json: {type: object, properties: {total: {type: array, contains: {pattern: a}}}}
      s.json: {type: object, properties: {total: {type: array, contains: {pattern: b}}}}
      also: [schema.changed]
      affects: [finance_mart]
  quiet:
    - was: *as_json
      s.json: {type: object, properties: {total: {type: array, contains: {pattern: a}}, note: {}}}
field.unreserved:
  fires:
    - was: &as_protobuf
        <<: *unchecked
        format: protobuf
        schema: s.proto
        s.proto: 'syntax = "proto3"; message O { int32 total = 1; string note = 2; }'
      s.proto: 'syntax = "proto3"; message O { int32 total = 1; }'
      also: [schema.changed]
  quiet:
    - was: *as_protobuf
      s.proto: 'syntax = "proto3"; message O { int32 total = 1; reserved 2; reserved "note"; }'
schema.layout:
  fires: [{was: {wire: bare}, avro/note: *note, also: [schema.changed]}]
  quiet: [{was: {wire: bare}, avro/currency: {type: string, default: USD}}]
wire.changed:
  fires: [{wire: single_object}]
  quiet: [{wire: confluent}]
topics.published:
  fires: [{topics: {ingress: orders.in, published: sales, dead_letter: orders.dlq}}]
  quiet: [{topics/ingress: sales.in}]
version.bump:
  fires:
    - {purpose: Orders., also: [contract.described]}
    - {version: 1.2.2}
  quiet: [{purpose: Orders., version: 1.2.4}, {version: 1.10.0}]
version.history:
  fires: [{avro/note: *note, version: 1.3.0, also: [schema.changed]}]
  quiet: [{avro/note: *note, version: 1.3.0, history: [old.avsc], old.avsc: {}}]
diff.no_base:
  fires: [{was: {tier: 7}, tier: 1, git: true}]
  quiet: [{was: {owner: team-gone}, owner: team-ml, git: true}]
