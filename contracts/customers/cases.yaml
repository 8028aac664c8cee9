at: 2027-01-15T10:00:00Z
base:
  customer_id: c-17
  email: ada@example.com
  country: DE
  segment: CONSUMER
  created_at: 2026-03-01T08:00:00Z
  updated_at: 2027-01-15T09:59:00Z
cases:
  - {name: a consumer, breaks: []}
  - {name: an erased account, record: null, key: c-17, breaks: []}
  - {name: an erasure of nobody, record: null, key: null, breaks: [key.missing]}
  - {name: keyed by email, key: ada@example.com, breaks: [key.equals]}
  - {name: a business, record: {segment: BUSINESS, vat_number: DE123456789}, breaks: []}
  - {name: a business without VAT, record: {segment: BUSINESS}, breaks: [business_has_vat_number]}
  - {name: no id, record: {customer_id: ""}, breaks: ["customer_id:min_length"]}
  - name: a token for an id
    record: {customer_id: c-0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef}
    breaks: ["customer_id:max_length"]
  - name: a note for a name
    record:
      full_name: >
        Please leave the parcel with the neighbour on the second floor if nobody answers, and if she
        is out too then at the bakery across the road, which is open until six on weekdays but only
        until noon on Saturdays.
    breaks: ["full_name:max_length"]
  - {name: a mistyped address, record: {email: ada.example.com}, breaks: ["email:format"]}
  - {name: a three-letter country, record: {country: DEU}, breaks: ["country:pattern"]}
  - {name: a fast clock, record: {updated_at: 2027-01-15T11:00:00Z}, breaks: ["updated_at:max_future"]}
  - {name: an unset time, record: {updated_at: 0}, breaks: [updated_after_created]}
