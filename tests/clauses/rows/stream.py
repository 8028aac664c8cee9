"""The clauses that read a record's fields after the judge has passed it."""

from decimal import Decimal

from tests.clauses.rows.event_types import PLACING, REFUND, REFUNDED, TYPES
from tests.clauses.table import DAY, GOOD, HOUR, NOW, TODAY, Row, Sent, order

HOUR_MS = 3_600_000
UNIQUE = ["id", "blob", "paid", "status", "at", "day", "cents", "rate", "total"]


def references(parent, *paths):
    fields = {path: {"references": f"{parent}.{path}"} for path in (*paths, "lines.*.sku")}
    other = order(id="x", cents=6, total=Decimal("5.01"), at=NOW - HOUR, lines__1__sku="x")
    breaks = [f"{path}:references at {path}" for path in paths]
    breaks.append("lines.*.sku:references at lines[1].sku")
    return Row(f"references-{parent}", {"fields": fields}, [Sent(GOOD), Sent(other, tuple(breaks))])


def invariant(kind, path):
    return {kind: path, "window": "1h", "min": 0}


ROWS = [
    Row(
        "unique",
        {"stream": {"unique": {"fields": UNIQUE, "within": "1h"}}},
        [
            Sent(GOOD),
            Sent(order(total=Decimal("5.01"))),
            Sent(order(at=NOW - HOUR)),
            Sent(
                order(note="again"),
                ("stream.unique at at",),
                set=("total=this * 2",),
                mended={"total": Decimal(10)},
            ),
        ],
    ),
    Row(
        "transitions",
        {
            "stream": {
                "transitions": {
                    "field": "status",
                    "within": "1h",
                    "allow": {"NEW": ["PAID"], "PAID": ["SENT"]},
                }
            }
        },
        [
            Sent(order(status="NEW")),
            Sent(order(status="SENT"), ("stream.transitions at status",)),
            Sent(order(status="PAID")),
            Sent(None),
            Sent(order(status="NEW")),
        ],
    ),
    references("twin", "id", "cents", "total", "at"),
    references("avro", "id", "cents", "total", "at"),
    Row(
        "service",
        {
            "service": {
                "freshness": {"field": "at", "within": "1h"},
                "null_rate": {"note": "1%", "address.street": "1%"},
                "distribution": ["status", "paid", "tags.*"],
                "invariants": {
                    "total": invariant("sum", "total"),
                    "rate": invariant("mean", "rate"),
                    "items": invariant("sum", "lines.*.qty"),
                },
            }
        },
        [
            Sent(GOOD),
            Sent(order(at=NOW - 2 * HOUR, note=None, status="NEW", paid=False, rate=0.5)),
            Sent(order(total=Decimal("0.25"), address__street=None, day=TODAY - DAY)),
        ],
        measures={
            (f"late:at:{HOUR_MS}", "hits"): 1,
            (f"late:at:{HOUR_MS}", "age"): 2 * HOUR_MS,
            ("null:note", "hits"): 1,
            ("null:address.street", "hits"): 1,
            ("mix:status", "=NEW"): 1,
            ("mix:status", "=PAID"): 2,
            ("mix:paid", "=false"): 1,
            ("mix:tags.*", "=web"): 3,
            ("total:total", "x"): 10.25,
            ("total:rate", "x"): 10.5,
            ("total:lines.*.qty", "x"): 30,
        },
    ),
    Row(
        "stream-under-type_header",
        {
            "type_header": {"name": "kind"},
            "stream": {"unique": {"fields": ["cents"], "within": "1h"}},
            "service": {"invariants": {"total": invariant("sum", "total")}},
        },
        [
            Sent(PLACING, headers={"kind": "Placed"}),
            Sent(PLACING, headers={"kind": "Placed"}, union=True),
            Sent(REFUND, type=REFUNDED, headers={"kind": "Refunded"}),
            Sent(
                REFUND,
                ("stream.unique at Refunded.cents",),
                type=REFUNDED,
                headers={"kind": "Refunded"},
                union=True,
            ),
        ],
        types=TYPES,
        measures={("total:total", "x"): 19},
    ),
]
