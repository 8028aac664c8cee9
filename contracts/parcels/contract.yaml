enforcer: 1
contract: parcels
version: 1.0.0
owner: team-payments
purpose: What happens to each parcel, in order.
tier: 2
layer: silver
topics: {ingress: parcels.in, published: parcels, partitions: 3}
schema: events/
root: [Dispatched, Delivered, Returned]
registry: {subjects: topic_record}
key: {format: string, equals: parcel_id}

fields:
  parcel_id: {pattern: '^P-\d{6}$'}
  at: {max_future: 5m}
  Dispatched.grams: {min: 1, max: 31500}
  Delivered.signed_by: {pii: true}

rules:
  claim_needs_damage:
    for: Returned
    check: damaged || claim_cents == 0
    message: Only a damaged parcel is claimed for.

stream:
  unique: {fields: [Delivered.parcel_id], within: 1d}

service:
  freshness: {field: at, within: 1h}

consumers:
  claims:
    team: team-finance
    reads: [Returned, Dispatched.carrier]
    accepts: 1.0.0
