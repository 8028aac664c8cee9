# Changes to a table with `unique` on ref, `transitions` on status, n at least 0, and a boss in the
# same table. Each step is [op, id, columns, the rule that it breaks]. The op `x` is a tombstone.
# The stories run one after another, in the relay and in `enforcer test`. Model-labelled.
an update or a snapshot is not its own duplicate:
  - [c, 1, {ref: a}]
  - [u, 1, {ref: a}]
  - [r, 1, {ref: a}]
another row is a duplicate, however it comes:
  - [c, 2, {ref: a}, stream.unique]
  - [r, 3, {ref: a}, stream.unique]
  - [c, 4, {ref: b}]
  - [u, 4, {ref: a}, stream.unique]
  - [c, 5, {ref: b}, stream.unique]
a row frees the value that it changes, nulls or deletes:
  - [u, 1, {ref: c}]
  - [u, 4, {ref: a}]
  - [u, 1, {ref: null}]
  - [c, 6, {ref: c}]
  - [d, 6, null]
  - [c, 7, {ref: c}]
  - [x, 7, null]
  - [c, 8, {ref: c}]
deleting a refused duplicate frees nothing:
  - [d, 2, null]
  - [c, 9, {ref: a}, stream.unique]
an unchanged large value stays taken:
  - [u, 8, {ref: __debezium_unavailable_value}]
  - [u, 4, {ref: __debezium_unavailable_value}]
  - [c, 10, {ref: c}, stream.unique]
a truncate frees every value:
  - [t, null, null]
  - [c, 11, {ref: c}]
  - [c, 12, {ref: c}, stream.unique]
the next update starts from a dead-lettered one:
  - [c, 20, {status: placed}]
  - [u, 20, {status: paid, n: -1}, "after.n:min"]
  - [u, 20, {status: shipped}]
  - [u, 20, {status: paid}, stream.transitions]
a dead letter is no excuse for skipping a state:
  - [c, 21, {status: placed}]
  - [u, 21, {status: paid, n: -1}, "after.n:min"]
  - [u, 21, {status: delivered}, stream.transitions]
a row goes on from a refused state:
  - [c, 22, {status: placed}]
  - [u, 22, {status: shipped}, stream.transitions]
  - [u, 22, {status: delivered}]
a row is put right after a refused state:
  - [c, 23, {status: placed}]
  - [u, 23, {status: delivered}, stream.transitions]
  - [u, 23, {status: paid}]
  - [u, 23, {status: delivered}, stream.transitions]
a snapshot repairs a row, and is the state from then on:
  - [c, 24, {status: delivered}]
  - [u, 24, {status: placed}, stream.transitions]
  - [r, 24, {status: paid}]
  - [u, 24, {status: placed}, stream.transitions]
a row that is inserted again starts afresh:
  - [c, 25, {status: delivered}]
  - [d, 25, null]
  - [c, 25, {status: placed}]
  - [u, 25, {status: paid}]
a boss is the row itself or a published one:
  - [c, 30, {boss: 30}]
  - [c, 31, {boss: 30}]
  - [c, 32, {boss: 99}, "after.boss:references"]
  - [c, 33, {boss: 32}, "after.boss:references"]
