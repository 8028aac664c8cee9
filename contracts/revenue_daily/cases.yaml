at: 2027-01-15T10:00:00Z
base:
  day: 2027-01-14
  currency: EUR
  segment: CONSUMER
  orders: 12
  gross: 480.00
  cancelled: 19.99
  computed_at: 2027-01-15T10:00:00Z
cases:
  - {name: a day's revenue, breaks: []}
  - {name: a day without orders, record: {orders: 0, gross: 0, cancelled: 0}, breaks: []}
  - {name: Swiss francs, record: {currency: CHF}, breaks: ["currency:in"]}
  - {name: a segment in lower case, record: {segment: consumer}, breaks: ["segment:in"]}
  - {name: cancellations as negatives, record: {orders: -1, cancelled: -19.99}, breaks: ["orders:min", "cancelled:min"]}
  - {name: net for gross, record: {gross: -5}, breaks: ["gross:min", cancelled_within_gross]}
  - {name: a fast clock, record: {computed_at: 2027-01-15T10:06:00Z}, breaks: ["computed_at:max_future"]}
  - {name: a deleted row, record: null, breaks: [wire.tombstone]}
