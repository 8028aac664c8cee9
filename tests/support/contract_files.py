"""Small contracts over the reference order, written as text so that lines can be asserted."""

import json
from pathlib import Path

from enforcer.contract.loading import load_bundle
from enforcer.contract.problems import ContractError
from tests.support import orders

EXAMPLES = Path(__file__).parents[2] / "contracts"

HEAD = """\
enforcer: 1
contract: orders
version: 1.0.0
owner: team-payments
topics: {ingress: orders.in, published: orders}
schema: orders.avsc
"""

VIEWS = """\
fields:
  email: {mask: hash}
headers:
  <b>"user: {pii: true}
views:
  support: {topic: orders.support, unmask: [email], retention: 3d}
  partners:
    topic: orders.partners
    mask: {customer_id: remove, email: redact, 'headers.<b>"user': remove}
consumers:
  mart: {team: team-payments}
  helpdesk: {team: team-payments, view: support}
"""

EVERY_CLAUSE = """\
purpose: "Every état of an order: 100% of them."
grain: one event per order state change
tier: 1
layer: silver
upstream: [customers]
mode: paused
retention: 4w
history: [history/0.9.0.avsc]
retired: [discount_code]
compatibility: backward
unlisted_schemas: warn
wire: confluent
key: {format: string, equals: order_id}
tombstones: quarantine
on_violation: halt
fields:
  email: {format: email, pii: true, mask: hash, action: warn}
  currency: {in: [USD, NO, "1e3"], not_in: [XXX], min_length: 2, max_length: 3}
  total: {min: 0.10, less_than: 1e6, means: "gross, includes tax"}
  discount_pct: {greater_than: -1, max: 100}
  customer_id: {required: true, references: customers.customer_id}
  placed_at: {max_future: 5m, max_age: 1h30m, required: true}
  status: {in: [PLACED, PAID, SHIPPED, CANCELLED]}
  lines.*.sku: {pattern: '^SKU-\\d{5}$'}
  tags: {max_length: 5}
  tags.*: {max_length: 20}
rules:
  shipped_has_time:
    check: status != "SHIPPED" || shipped_at != null
    message: A shipped order carries its time.
    action: warn
  big_orders: {check: "total < 1000 || customer_id != null", rollout: 10%}
stream:
  unique: {fields: [order_id, status], within: 1h}
  transitions: {field: status, within: 7d, allow: {PLACED: [PAID, CANCELLED], PAID: [SHIPPED]}}
  reference_wait: 30s
service:
  freshness: {field: placed_at, within: 5m, max_silence: 15m}
  volume: {min: 50%, max: 300%, of: same_hour_last_4_weeks, min_per_hour: 10}
  null_rate: {customer_id: 0.5%}
  distribution: [total, currency]
  invariants: {basket_size: {mean: total, window: 1h, min: 20, max: 200}}
  breaker: {violations: 20%, window: 5m, min_records: 100}
consumers:
  finance_mart:
    team: team-finance
    reads: [order_id, total, lines.*.sku]
    group: finance-mart
    schema: consumers/finance.avsc
    expects: {fields: {total: {min: 0}}, freshness: 10m}
    accepts: 1.0.0
    leaving: false
  archive: {team: team-data}
waivers:
  - {rule: "currency:in", until: 2027-01-15, by: team-finance, why: CHF pilot}
deprecated: {sunset: 2027-06-01, successor: orders_v3}
"""


def bundle(clauses="", schema=None, head=HEAD, **files):
    """Clauses start on line 7."""
    text = json.dumps(orders.schema() if schema is None else schema, indent=1)
    return {"contract.yaml": head + clauses, "orders.avsc": text, **files}


def full_bundle():
    schema = bundle()["orders.avsc"]
    return bundle(EVERY_CLAUSE) | {"history/0.9.0.avsc": schema, "consumers/finance.avsc": schema}


def contract(clauses="", schema=None, **more):
    return load_bundle(bundle(clauses, schema, **more))


def problems(clauses="", schema=None, **more):
    try:
        contract(clauses, schema, **more)
    except ContractError as error:
        return error.problems
    return []


def write(folder: Path, files) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / "contract.yaml"


def record(name="R", **fields):
    members = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": members}
