"""`pii`, masks, `unlisted_fields` and `cdc`."""

import hmac
from base64 import b64decode
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

from tests.clauses.rows.schemas import NAMELESS
from tests.clauses.shapes import List, Maybe, rec
from tests.clauses.table import FINE, GOOD, MASK_KEY, SMALL, TODAY, Row, Sent, order, small

REDACTED, PLACEHOLDER = "[redacted]", "__debezium_unavailable_value"


def hashed(text):
    return hmac.new(MASK_KEY, text.encode(), "sha256").hexdigest()


def masks(mask, *paths):
    return {path: {"mask": mask} for path in paths}


EMAIL = {"email": hashed(GOOD["email"])}
HASHED_EMAIL = {"email": {"mask": "hash"}}
ZEROS = {"id": REDACTED, "paid": False, "at": datetime(1970, 1, 1, tzinfo=UTC)}
ZEROS |= {"count": 0, "cents": 0, "ratio": 0.0, "rate": 0.0, "total": Decimal(0)}
ZEROS |= {"day": date(1970, 1, 1), "blob": REDACTED.encode()}
WIDER, WITH_PHONE = SMALL.but(phone=Maybe("string")), FINE | {"phone": "555-0100"}
# Without a writer's schema, a field that the contract lacks is just bytes that don't belong.
UNNAMED = {
    "avro-bare": ("avro.trailing_bytes",),
    "protobuf-bare": ("protobuf.unknown_field",),
    "single_object": ("wire.unknown_schema",),
}


def unlisted_fields(name, clauses, **outcome):
    # Where no schema declares it, its name is the record's own text, which no path may hold.
    differs = {NAMELESS: {"breaks": ("schema.unlisted",)}} if "breaks" in outcome else {}
    unknown = Sent(WITH_PHONE, type=WIDER, instead=UNNAMED, differs=differs, **outcome)
    return small(name, {"fields": HASHED_EMAIL, **clauses}, [Sent(FINE, publishes=EMAIL), unknown])


ROW = rec("Value", id="int", email="string", total="decimal", note=Maybe("string"))
SOURCE = rec("Source", ts_ms="long", query=Maybe("string"))
CHANGE = rec("Envelope", before=Maybe(ROW), after=Maybe(ROW), source=SOURCE, op="string")
OLD = {"id": 1, "email": "old@example.com", "total": Decimal("1.00"), "note": "a"}
NEW = OLD | {"email": "new@example.com"}


def change(before=OLD, op="u", **after):
    row = None if op in "dt" else NEW | after
    return {"before": before, "after": row, "source": {"ts_ms": 5, "query": None}, "op": op}


IN_BOTH_ROWS = [
    f"schema.{way} at {row}.id" for way in ("backward", "forward") for row in ("before", "after")
]
RETYPED = ROW.but(id="string")
BOTH_ROWS = {"before.email": hashed(OLD["email"]), "after.email": hashed(NEW["email"])}

ROWS = [
    Row(
        "pii",
        {"fields": {"email": {"pii": True, "format": "email"}, "address.street": {"pii": True}}},
        [
            Sent(GOOD),
            Sent(
                order(email="ann at home"),
                ("email:format at email",),
                withheld=("email", "address.street"),
                set=("email='ann@example.com'",),
                mended={"email": "ann@example.com"},
            ),
        ],
    ),
    Row(
        "mask-hash",
        {"fields": masks("hash", "email", "lines.*.sku", "tags.*") | {"count": {"max": 5}}},
        [
            Sent(
                GOOD,
                headers={"to": "<ann@example.com>"},
                publishes=EMAIL
                | {"lines.0.sku": hashed("a-1"), "lines.1.sku": hashed("b-2")}
                | {"tags.via": hashed("web"), "tags.app": hashed("ios")},
                publishes_headers={"to": f"<{EMAIL['email']}>"},
            ),
            Sent(
                order(count=6),
                ("count:max at count",),
                withheld=("email", "lines.0.sku", "lines.1.sku", "tags"),
                set=("count=5",),
                mended={"count": 5},
            ),
            Sent(
                order(lines=[], tags={}),
                ("key.exposes at email",),
                key=b"ann@example.com",
                withheld=("email", "tags"),
            ),
        ],
    ),
    Row("mask-redact", {"fields": masks("redact", *ZEROS)}, [Sent(GOOD, publishes=ZEROS)]),
    Row(
        "mask-remove",
        {"fields": masks("remove", "note", "tip", "address")},
        [Sent(GOOD, publishes=dict.fromkeys(["note", "tip", "address"]))],
    ),
    Row(
        "mask-redact-in-collections",
        {"fields": masks("redact", "days.*", "ref")},
        [
            Sent(
                {"days": [TODAY], "ref": str(UUID(int=7))},
                publishes={"days.0": ZEROS["day"], "ref": str(UUID(int=0))},
                # Protobuf has no type for a UUID.
                differs={"protobuf": {"publishes": {"days.0": ZEROS["day"], "ref": REDACTED}}},
            )
        ],
        types=(rec("Stay", days=List("date"), ref="uuid"),),
    ),
    Row(
        "mask-bytes-hash",
        {"fields": masks("hash", "blob")},
        [
            Sent(
                GOOD,
                publishes={"blob": hashed("abc").encode()},
                # In JSON it is a string of base64 that is hashed, and the digits are base64 too.
                differs={"json": {"publishes": {"blob": b64decode(hashed("YWJj"))}}},
            )
        ],
    ),
    unlisted_fields(
        "unlisted_fields-quarantine",
        {"unlisted_fields": "quarantine"},
        breaks=("schema.unlisted at phone",),
        withheld=("email", "phone"),
    ),
    unlisted_fields(
        "unlisted_fields-remove", {"unlisted_fields": "remove"}, publishes=EMAIL | {"phone": None}
    ),
    unlisted_fields("unlisted_fields-forward", {"unlisted_fields": "forward"}, publishes=EMAIL),
    unlisted_fields(
        "unlisted_fields-waived",
        {"waivers": [{"rule": "schema.unlisted", "until": str(TODAY), "by": "a", "why": "new"}]},
        breaks=("schema.unlisted at phone",),
        action="warn",
        publishes=EMAIL | {"phone": None},
    ),
    Row(
        "cdc",
        {
            "cdc": "debezium",
            "key": {"equals": "after.id"},
            "fields": {
                "after.email": {"mask": "hash"},
                "after.note": {"max_length": 3},
                "after.total": {"min": 0},
            },
        },
        [
            Sent(change(), key={"id": 1}, publishes=BOTH_ROWS),
            Sent(change(note=PLACEHOLDER), key={"id": 1}, publishes=BOTH_ROWS),
            Sent(change(op="d"), key={"id": 1}, publishes={"before.email": hashed(OLD["email"])}),
            Sent(change(None, op="t"), key=None),
            Sent(None, key={"id": 1}),
            Sent(
                change(total=Decimal("-9.50")),
                ("after.total:min at after.total",),
                key={"id": 1},
                withheld=("before.email", "after.email", "source.query"),
                set=("after.total=-this",),
                mended={"after.total": Decimal("9.50")},
            ),
        ],
        types=(CHANGE,),
        key=rec("Key", id="int"),
    ),
    Row(
        "cdc-migration",
        {"cdc": "debezium", "fields": {"after.id": {"min": 1}}},
        [
            Sent(change()),
            Sent(
                change(None, id="1"),
                ("schema.backward at after.id", "schema.forward at after.id"),
                "halt",
                type=CHANGE.but(before=Maybe(RETYPED), after=Maybe(RETYPED)),
                # JSON Schema's comparison goes by place, and so names both rows.
                differs={"connect": {}, "json": {"breaks": tuple(IN_BOTH_ROWS)}},
                instead={
                    "avro-bare": ("avro.malformed at after.email",),
                    "protobuf-bare": ("protobuf.unknown_field at after.id",),
                    NAMELESS: ("json.schema at after.id",),
                    "single_object": ("wire.unknown_schema",),
                },
            ),
        ],
        types=(CHANGE,),
    ),
]
