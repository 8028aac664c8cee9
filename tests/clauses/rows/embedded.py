"""`embeds`, alone and together with the other clauses."""

from dataclasses import replace

from tests.clauses.rows.masks import PLACEHOLDER, SOURCE, hashed
from tests.clauses.shapes import BACKTRACKING, STALLING, JsonText, List, Maybe, Packed, rec
from tests.clauses.table import Row, Sent

INNER = rec("Inner", ref="string", qty="int", email=Maybe("string"), at=Maybe("timestamp"))
TEXT = JsonText(INNER)
OUTBOX = rec("Outbox", id="string", payload=Maybe(TEXT), more=List(TEXT))
FILES, EMBEDS = {"inner.json": INNER}, {"embeds": "inner.json"}
HELD = {"ref": "r", "qty": 5, "email": "ann@example.com"}
HASHED = hashed(HELD["email"])
MASKED = {"payload": EMBEDS, "payload.email": {"mask": "hash"}}
NAIVE = "2026-01-02T12:00:00"

WRAPPED, BARE = rec("Wrapped", id="string", payload=TEXT), rec("Bare", id="string", size="int")
KIND = {"kind": "Wrapped"}
DOCUMENT = rec("Value", id="int", doc=Maybe(TEXT))
CHANGE = rec("Envelope", before=Maybe(DOCUMENT), after=Maybe(DOCUMENT), source=SOURCE, op="string")


def outbox(*more, **changes):
    return {"id": "e", "payload": HELD | changes, "more": list(more)}


def change(after):
    rows = {"before": {"id": 1, "doc": HELD}, "after": {"id": 1, "doc": after}}
    return rows | {"source": {"ts_ms": 5, "query": None}, "op": "u"}


def row(name, clauses, *records, types=(OUTBOX,), **more):
    return Row(name, clauses, list(records), types=types, embedded=FILES, **more)


def in_a_headed_type(union):
    common = {"union": union, "headers": KIND}
    return row(
        "embeds-masked-under-type_header" + "-union" * union,
        {
            "type_header": {"name": "kind"},
            "fields": {
                "Wrapped.payload": EMBEDS,
                "Wrapped.payload.email": {"mask": "hash"},
                "Wrapped.payload.qty": {"min": 1},
            },
        },
        Sent({"id": "w", "payload": HELD}, publishes={"payload.email": HASHED}, **common),
        Sent({"id": "b", "size": 1}, type=BARE, union=union, headers={"kind": "Bare"}),
        Sent(
            {"id": "w", "payload": HELD | {"qty": -5}},
            ("Wrapped.payload.qty:min at Wrapped.payload.qty",),
            withheld=("payload.email",),
            set=("Wrapped.payload.qty=-this",),
            mended={"payload.qty": 5},
            **common,
        ),
        Sent(
            {"id": "w", "payload": HELD | {"at": NAIVE}},
            ("Wrapped.payload:embeds at Wrapped.payload.at",),
            withheld=("payload.email",),
            advice="""payload.at=this + "Z"' --dry-run""",
            set=('payload.at=this + "Z"',),
            mended={"payload.at": f"{NAIVE}Z"},
            **common,
        ),
        types=(WRAPPED, BARE),
    )


ROWS = [
    row(
        "embeds",
        {
            "fields": {
                "payload": EMBEDS,
                "more.*": EMBEDS,
                "payload.qty": {"min": 1},
                "more.*.ref": {"in": ["r"]},
            },
            "rules": {"few": {"check": "payload == null || payload.qty < 10"}},
            "key": {"equals": "payload.ref"},
            "consumers": {"stock": {"team": "team-b", "reads": ["payload.qty"]}},
        },
        Sent(outbox(HELD), key=b"r"),
        Sent(outbox() | {"payload": None}),
        Sent(
            outbox(HELD, HELD | {"ref": "x"}, qty=-5),
            ("payload.qty:min at payload.qty", "more.*.ref:in at more[1].ref"),
            key=b"r",
            read_by=("stock",),
            set=("payload.qty=-this", "more.*.ref=payload.ref"),
            mended={"payload.qty": 5, "more.1.ref": "r"},
        ),
        Sent(outbox(qty=10), ("few at payload.qty", "key.equals at payload.ref")),
        Sent(
            outbox() | {"payload": '{"ref": "r", "qty": 1'},
            ("payload:embeds at payload",),
            key=b"r",
            advice="--set 'payload=YOUR EXPRESSION'",
            set=("payload=this + '}'",),
            mended={"payload": {"ref": "r", "qty": 1}},
        ),
        Sent(
            outbox(HELD | {"qty": "5"}),
            ("more.*:embeds at more[0].qty",),
            key=b"r",
            advice="--set 'more.*.qty=int(string(this))' --dry-run",
            set=("more.*.qty=int(string(this))",),
            mended={"more.0.qty": 5},
        ),
    ),
    row(
        "embeds-masked",
        {"fields": MASKED},
        Sent(outbox(), publishes={"payload.email": HASHED}),
        Sent(
            outbox(at=NAIVE),
            ("payload:embeds at payload.at",),
            withheld=("payload.email",),
            advice="""--set 'payload.at=this + "Z"' --dry-run""",
            set=('payload.at=this + "Z"',),
            mended={"payload.at": f"{NAIVE}Z"},
        ),
        Sent(
            outbox(phone="555-0100"),
            ("schema.unlisted at payload",),
            withheld=("payload.email", "payload.phone"),
            advice="add --set payload.phone=null",
            set=("payload.phone=null",),
            mended={"payload.phone": None},
        ),
    ),
    row(
        "embeds-unlisted_fields-remove",
        {"fields": MASKED, "unlisted_fields": "remove"},
        Sent(outbox(phone="555-0100"), publishes={"payload.email": HASHED, "payload.phone": None}),
    ),
    Row(
        "embeds-closed",
        {"fields": {"payload": EMBEDS}},
        [
            Sent(outbox()),
            Sent(
                outbox(phone="555-0100"),
                ('payload:embeds at payload["phone"]',),
                advice="add --set payload.phone=null",
                set=("payload.phone=null",),
                mended={"payload.phone": None},
            ),
        ],
        types=(OUTBOX,),
        embedded={"inner.json": replace(INNER, closed=True)},
    ),
    Row(
        "embeds-pattern-out-of-steps",
        {"fields": {"payload": EMBEDS}, "on_violation": "halt"},
        [
            Sent(outbox(ref="ab")),
            Sent(outbox(ref=STALLING), ("json.unchecked at payload",), advice="Simplify"),
        ],
        types=(OUTBOX,),
        embedded={"inner.json": INNER.but(ref=BACKTRACKING)},
    ),
    Row(
        "embeds-in-an-any",
        {"fields": MASKED | {"payload": {"embeds": "Inner"}, "payload.qty": {"min": 1}}},
        [
            Sent({"payload": HELD}, publishes={"payload.email": HASHED}),
            Sent(
                {"payload": HELD | {"qty": -5}},
                ("payload.qty:min at payload.qty",),
                withheld=("payload.email",),
                set=("payload.qty=-this",),
                mended={"payload.qty": 5},
            ),
        ],
        types=(rec("Bus", payload=Packed(INNER)),),
        refused={"avro, json": "Inner: no such file"},
    ),
    in_a_headed_type(False),
    in_a_headed_type(True),
    row(
        "embeds-under-cdc",
        {
            "cdc": "debezium",
            "fields": {
                "after.doc": EMBEDS,
                "after.doc.email": {"mask": "hash"},
                "after.doc.qty": {"min": 1},
            },
        },
        Sent(change(HELD), publishes={"before.doc.email": HASHED, "after.doc.email": HASHED}),
        Sent(change(PLACEHOLDER), publishes={"before.doc.email": HASHED}),
        Sent(
            change(HELD | {"qty": 0}),
            ("after.doc.qty:min at after.doc.qty",),
            withheld=("before.doc.email", "after.doc.email", "source.query"),
            set=("after.doc.qty=before.doc.qty",),
            mended={"after.doc.qty": 5},
        ),
        types=(CHANGE,),
    ),
    row(
        "embeds-in-the-stream",
        {
            "fields": {"payload": EMBEDS},
            "stream": {"unique": {"fields": ["payload.ref"], "within": "1h"}},
            "service": {"invariants": {"stock": {"sum": "payload.qty", "window": "1h", "min": 0}}},
        },
        Sent(outbox()),
        Sent(outbox(ref="s", qty=2)),
        Sent(outbox(qty=1), ("stream.unique at payload.ref",)),
        measures={("total:payload.qty", "x"): 7},
    ),
]
