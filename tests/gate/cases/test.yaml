# As lint.yaml, for `enforcer test`. Model-labelled.
test.passed:
  fires:
    - cases: &plain
        base: &order {order_id: a, status: PLACED, currency: EUR, total: 1, placed_at: 0, lines: [{quantity: 1}]}
        cases: [{name: plain, breaks: []}]
  quiet: [{cases: &wrong {base: *order, cases: [{name: wrong, breaks: [has_lines]}]}}]
test.failed:
  fires:
    - {cases: *wrong}
    - {cases: *plain, fields/currency/in: [USD]}
  quiet: [{cases: *plain}]
test.invalid:
  fires:
    - {cases: {base: *order, cases: []}}
    - {cases: {base: *order, cases: [{name: forgot what it breaks}]}}
    - {cases: {base: *order, cases: [{name: misspelt, record: {curency: X}, breaks: []}]}}
    - {cases: {base: *order, cases: [{name: when, at: noon, breaks: []}]}}
    - {cases: {base: *order, references: {total: [1]}, cases: [{name: plain, breaks: []}]}}
  quiet: [{cases: *plain}]
test.uncovered:
  fires: [{cases: *plain}]
  quiet:
    - cases: {base: *order, cases: [{name: empty, record: {lines: []}, breaks: [has_lines]}]}
      fields: null
      key: null
      stream: null
test.missing:
  fires: [{}]
  quiet: [{cases: *plain}]
