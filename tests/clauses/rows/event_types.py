"""Several types on one topic. Producers write each under its own schema, or all under a union."""

from decimal import Decimal

from tests.clauses.rows.masks import hashed
from tests.clauses.rows.schemas import NAMELESS
from tests.clauses.shapes import Maybe, rec
from tests.clauses.table import Row, Sent

PLACED = rec("Placed", id="string", email="string", total="decimal")
REFUNDED = rec("Refunded", id="string", cents="long")
LOST = rec("Lost", id="string", where="string")
# Its records are also valid as Refunded, so only a schema or a header can tell the two apart.
CHARGED = rec("Charged", id="string", cents="long")
TYPES = (PLACED, REFUNDED)
PLACING = {"id": "p", "email": "ann@example.com", "total": Decimal("9.50")}
REFUND = {"id": "r", "cents": 5}
CLAUSES = {
    "fields": {"id": {"max_length": 1}, "Placed.total": {"min": 0}, "email": {"mask": "hash"}},
    "rules": {"small": {"for": "Refunded", "check": "cents < 100"}},
    "consumers": {"refunds": {"team": "team-b", "reads": ["Refunded"]}},
}
NO_TYPE_NAME = {"protobuf-bare": "a Protobuf record doesn't name its own type"}


def records(union, placed, refunded):
    """`placed` and `refunded` are the headers for each type."""
    a, b = {"union": union, "headers": placed}, {"union": union, "headers": refunded}
    b["type"] = REFUNDED
    return [
        Sent(PLACING, publishes={"email": hashed(PLACING["email"])}, **a),
        Sent(REFUND, **b),
        Sent(
            PLACING | {"total": Decimal("-9.50")},
            ("Placed.total:min at Placed.total",),
            read_by=(),
            withheld=("email",),
            set=("Placed.total=-this",),
            mended=PLACING,
            **a,
        ),
        Sent(
            {"id": "rr", "cents": 500},
            ("id:max_length at Refunded.id", "small at Refunded.cents"),
            read_by=("refunds",),
            set=("id='r'", "cents=this / 100"),
            mended=REFUND,
            **b,
        ),
    ]


def headed(union):
    placed, refunded = {"kind": "placed"}, {"kind": "refunded"}
    mend = {"union": union, "set_header": ("kind='refunded'",), "type": REFUNDED}
    types = {"placed": "Placed", "refunded": "Refunded"}
    return Row(
        "type_header" + "-union" * union,
        CLAUSES | {"type_header": {"name": "kind", "types": types}},
        [
            *records(union, placed, refunded),
            Sent(REFUND, ("type_header.missing at headers.kind",), **mend),
            Sent(REFUND, ("type_header.unknown at headers.kind",), headers={"kind": "x"}, **mend),
            Sent(None),
        ],
        types=TYPES,
    )


ROWS = [
    Row("event-types", CLAUSES, records(False, {}, {}), types=TYPES, refused=NO_TYPE_NAME),
    Row("event-types-union", CLAUSES, records(True, {}, {}), types=TYPES, refused=NO_TYPE_NAME),
    Row(
        "event-types-unlisted",
        {"unlisted_schemas": "quarantine"},
        [
            Sent(PLACING),
            Sent(REFUND, type=REFUNDED),
            Sent(
                REFUND,
                ("schema.unlisted at Refunded",),
                type=REFUNDED.but(why=Maybe("string")),
                reencode=True,
                instead={
                    "avro-bare": ("avro.malformed at Refunded.id",),
                    NAMELESS: (),
                    "single_object": ("wire.unknown_schema",),
                },
            ),
            Sent(
                {"id": "l", "where": "sea"},
                ("schema.unlisted at [Lost]",),
                type=LOST,
                differs={"protobuf": {"breaks": ("schema.unlisted at [shop.Lost]",)}},
                # A connector names its structs freely, so an unknown name says nothing.
                instead={
                    "avro-bare": ("avro.malformed at Refunded.id",),
                    "json-bare, connect": ("json.schema",),
                    "single_object": ("wire.unknown_schema",),
                },
            ),
        ],
        types=TYPES,
        refused=NO_TYPE_NAME,
    ),
    Row(
        "event-types-that-look-alike",
        {"fields": {"Refunded.cents": {"max": 1}}},
        [
            Sent(REFUND, type=CHARGED, ambiguous=True, instead={NAMELESS: ("json.schema",)}),
            Sent(
                REFUND,
                ("Refunded.cents:max at Refunded.cents",),
                type=REFUNDED,
                ambiguous=True,
                instead={NAMELESS: ("json.schema",)},
            ),
        ],
        types=(CHARGED, REFUNDED),
        refused=NO_TYPE_NAME,
    ),
    headed(False),
    headed(True),
    Row(
        "type_header-between-twins",
        {"type_header": {"name": "__TypeId__"}, "fields": {"Refunded.cents": {"max": 1}}},
        [
            Sent(REFUND, type=CHARGED, headers={"__TypeId__": "Charged"}),
            Sent(
                REFUND,
                ("Refunded.cents:max at Refunded.cents",),
                type=REFUNDED,
                headers={"__TypeId__": "Refunded"},
                set=("Refunded.cents=1",),
                mended={"cents": 1},
            ),
            Sent(
                REFUND,
                ("type_header.mismatch at headers.__TypeId__",),
                type=REFUNDED,
                headers={"__TypeId__": "Charged"},
                ambiguous=True,
                instead={"bare, connect-null": ()},  # the header is the only sign of a type
            ),
        ],
        types=(CHARGED, REFUNDED),
    ),
]
