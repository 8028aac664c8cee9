enforcer: 1
contract: orders
version: 1.0.0
owner: team-shop
topics: {ingress: orders.in, published: orders}
schema: ../change.json
format: json
wire: bare
cdc: debezium
fields:
  after.total: {min: 0}
stream:
  transitions:
    allow:
      paid: [shipped]
      placed: [paid]
      shipped: [delivered]
    field: after.status
    within: 7d
  unique:
    fields: [after.ref]
    within: 1h
