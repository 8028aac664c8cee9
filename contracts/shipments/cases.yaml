at: 2027-01-15T10:00:00Z
base:
  op: c
  source: {version: 3.7.1, connector: postgresql, name: shop, ts_ms: 1800007200000,
           db: shop, schema: public, table: shipments}
  after: &row {id: 7, status: sent, recipient: Ada Lovelace, address: '{"city": "London"}'}
cases:
  - {name: a new shipment, key: {id: 7}, breaks: []}
  - {name: a delete, record: {op: d, before: *row, after: null}, key: {id: 7}, breaks: []}
  - {name: a truncate, record: {op: t, after: null}, key: null, breaks: []}
  - {name: a row without its key, key: null, breaks: [key.missing]}
  - {name: a text for a key, key: {id: seven}, breaks: [key.format]}
  - {name: a new status, record: {after: {<<: *row, status: lost}}, breaks: ["after.status:in"]}
  - name: no weight
    record: {after: {<<: *row, weight_kg: {scale: 3, value: "\0"}}}
    breaks: ["after.weight_kg:greater_than"]
  - name: sent tomorrow
    record: {after: {<<: *row, sent_at: "2027-01-16T10:00:00Z"}}
    breaks: ["after.sent_at:max_future"]
