enforcer: 1
contract: customers
version: 1.0.0
owner: team-shop
topics: {ingress: customers.in, published: customers}
schema: ../change.json
format: json
wire: bare
cdc: debezium
