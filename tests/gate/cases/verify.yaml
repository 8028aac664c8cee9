# As lint.yaml. `expects` is short for finance_mart's expected fields, and it then reads them all.
verify.reader:
  fires:
    - {consumers/finance_mart: &reader {team: team-finance, schema: reader.avsc}, reader.avsc: {vat: {type: int}}}
    - {consumers/finance_mart: *reader, reader.avsc: {email: {type: string}}}
    - {consumers/finance_mart: *reader, reader.avsc: {}, history: [old.avsc], old.avsc: {currency: null}}
    - consumers/finance_mart: *reader
      reader.avsc: {total: {type: {type: bytes, logicalType: decimal, precision: 18, scale: 4}}}
  quiet:
    - {consumers/finance_mart: *reader, reader.avsc: {vat: {type: int, default: 0}, lines: null}}
    - {consumers/finance_mart: *reader, reader.avsc: {channel: null, via: {type: string, aliases: [channel]}}}
verify.reads:
  fires:
    - {consumers/finance_mart/reads: [totl]}
    - {consumers/finance_mart/expects/fields/vat: {min: 0}}
  quiet: [{consumers/finance_mart/reads: [lines, lines.*.quantity]}]
verify.undeclared:
  fires:
    - {consumers/finance_mart/expects/fields/lines.*.quantity: {min: 1}}
    - {consumers/finance_mart/schema: reader.avsc, reader.avsc: {lines: null}}
  quiet:
    - {consumers/finance_mart/schema: orders.avsc}
    - consumers/finance_mart/schema: reader.avsc
      reader.avsc: {lines: null, email: null, status: null, coupon: null, placed_at: null}
verify.expects:
  fires:
    - {expects: {total: {greater_than: 0}}}
    - {expects: {total: {max: 1000}}}
    - {expects: {total: {pattern: x}}}
    - {expects: {currency: {in: [USD]}}}
    - {expects: {currency: {not_in: [EUR]}}}
    - {expects: {currency: {min_length: 4}}}
    - {expects: {status: {in: [PAID]}}}
    - {expects: {lines: {min_length: 2}}}
    - {expects: {email: {required: true}}}
    - {expects: {coupon: {pattern: ^a}}, fields/coupon/pattern: ^ab}
    - {expects: {placed_at: {max_future: 1m}}, fields/placed_at/max_future: 5m}
    - {expects: {total: {min: 0}}, fields/total/action: warn}
    - {expects: {total: {min: 0}}, on_violation: warn}
    - {expects: {total: {min: 0}}, mode: observe}
    - {expects: {total: {min: 0}}, waivers: [{rule: "total:min", until: today+0, by: team-ml, why: refunds}]}
    - {expects: {email: {format: email}}, fields/email/mask: hash}
    - {expects: {email: {format: email}}, views/a: {topic: a, mask: {email: hash}}, consumers/finance_mart/view: a}
    - {expects: {email: {required: true}}, fields/email: {required: true, mask: remove}}
    - {expects: {lines: {min_length: 1}}, rules/has_lines/action: warn}
    - {expects: {lines: {min_length: 1}}, rules/has_lines/rollout: 99%}
    - {expects: {total: {max: 9}}, rules/cap/check: "total <= 9 || currency == 'USD'"}
    - {expects: {coupon: {required: true}}, rules/cap/check: "coupon == null || coupon != null"}
    - {expects: {total: {max: 9}}, rules/cap/check: "coupon == null || total <= 9"}
  quiet:
    - {expects: {total: {min: 0, greater_than: -0.01, not_in: [-1]}}}
    - {expects: {total: {min: 0.01}}, fields/total: {greater_than: 0}}
    - {expects: {email: {format: email}}, views/a: {topic: a, mask: {email: hash}}}
    - {expects: {email: {format: email}}, fields/email/mask: hash, views/a: {topic: a, unmask: [email]}, consumers/finance_mart/view: a}
    - {expects: {lines.*.quantity: {greater_than: 0, max: 2147483647}}}
    - {expects: {lines.*.quantity: {in: [1, 2, 3]}}, fields/lines.*.quantity/less_than: 4}
    - {expects: {currency: {in: [EUR, GBP, USD], not_in: [CHF], max_length: 3, pattern: "^[A-Z]+$"}}}
    - {expects: {status: {in: [PAID, PLACED]}, order_id: {required: true}}}
    - {expects: {email: {required: true, format: email}}, fields/email/required: true}
    - {expects: {placed_at: {max_future: 1h}}, fields/placed_at/max_future: 5m}
    - {expects: {total: {min: 0}}, on_violation: warn, fields/total/action: halt}
    - {expects: {total: {min: 0}}, waivers: [{rule: "total:min", until: today-1, by: team-ml, why: refunds}]}
    - {expects: {lines: {min_length: 1}}}
    - {expects: {total: {max: 9.5}, coupon: {required: true}}, rules/cap/check: "9.5 >= message.total && coupon != null"}
    - {expects: {coupon: {in: [a, b]}}, rules/cap/check: "coupon == null || coupon in ['a']"}
verify.freshness:
  fires:
    - {consumers/finance_mart/expects/freshness: 4m}
    - {consumers/finance_mart/expects/freshness: 1h, service/freshness: {max_silence: 1m}}
  quiet: [{consumers/finance_mart/expects/freshness: 5m}]
