enforcer: 1
contract: addresses
version: 1.0.0
owner: team-shop
topics: {ingress: addresses.in, published: addresses}
schema: ../change.json
format: json
wire: bare
cdc: debezium
fields:
  after.customer_id: {references: customers.after.id}
stream: {reference_wait: 2s}
