at: 2027-01-15T10:00:00Z
base: {parcel_id: P-000001, at: 2027-01-15T09:59:00Z}
cases:
  - {name: on its way, record: {-type: Dispatched, carrier: DHL, grams: 800}, breaks: []}
  - name: too heavy
    record: {-type: Dispatched, carrier: DHL, grams: 40000}
    breaks: ["Dispatched.grams:max"]
  - {name: delivered, record: {-type: Delivered}, breaks: []}
  - {name: delivered twice, record: {-type: Delivered}, breaks: [stream.unique]}
  - {name: a claim, record: {-type: Returned, damaged: true, claim_cents: 900}, breaks: []}
  - name: a claim with no damage
    record: {-type: Returned, damaged: false, claim_cents: 900}
    breaks: [claim_needs_damage]
  - name: an order's number
    record: {-type: Delivered, parcel_id: "17"}
    breaks: ["parcel_id:pattern"]
  - name: an empty box, tomorrow
    record: {-type: Dispatched, carrier: DHL, grams: 0, at: 2027-01-16T10:00:00Z}
    breaks: ["at:max_future", "Dispatched.grams:min"]
  - {name: keyed by order, record: {-type: Returned, damaged: false}, key: o-17, breaks: [key.equals]}
  - {name: no key, record: {-type: Returned, damaged: false}, key: null, breaks: [key.missing]}
