at: 2027-01-15T10:00:00Z
base:
  order_id: 3f2c1a9e-7b4d-4c58-9a10-5e6f7a8b9c0d
  email: ada@example.com
  status: PLACED
  currency: EUR
  total: 19.99
  discount_pct: 0
  placed_at: 2027-01-15T09:59:00Z
  address: {street: 1 Main St, city: Berlin, country: DE}
  lines: [{sku: SKU-00001, quantity: 1, unit_cents: 1999}]
cases:
  - {name: a plain order, breaks: []}
  - {name: a free order, record: {total: 0, discount_pct: 100}, breaks: []}
  - {name: Swiss francs, record: {currency: CHF}, breaks: ["currency:in"]}
  - {name: a refund is no order, record: {total: -0.01}, breaks: ["total:min"]}
  - {name: a surcharge, record: {discount_pct: -5}, breaks: ["discount_pct:min"]}
  - {name: basis points, record: {discount_pct: 1500}, breaks: ["discount_pct:max"]}
  - {name: no address to write to, record: {email: ada}, breaks: ["email:format"]}
  - {name: a country's name, record: {address: {country: Germany}}, breaks: ["address.country:pattern"]}
  - {name: local time as UTC, record: {placed_at: 2027-01-15T10:59:00Z}, breaks: ["placed_at:max_future"]}
  - {name: an empty basket, record: {lines: []}, breaks: ["lines:min_length"]}
  - name: a removed line that was kept
    record: {lines: [{sku: "1", quantity: 0, unit_cents: 0}]}
    breaks: ["lines.*.sku:pattern", "lines.*.quantity:min"]
  - {name: shipped with no time, record: {status: SHIPPED}, breaks: [shipped_has_time]}
  - {name: shipped too soon, record: {shipped_at: 2027-01-14T00:00:00Z}, breaks: [shipped_after_placed]}
  - {name: keyed by customer, key: c-17, breaks: [key.equals]}
  - {name: no key, key: null, breaks: [key.missing]}
  - {name: a deletion, record: null, breaks: [wire.tombstone]}
