"""Which writers' schemas are admitted."""

from dataclasses import replace

from tests.clauses.shapes import Maybe, rec
from tests.clauses.table import Row, Sent

TEXT = Maybe("string")
# The current schema has dropped one required field, and added another.
EARLIER = replace(rec("Item", id="string", a="string", c=TEXT), proto2=True)
CURRENT = EARLIER.but(a=None, b="string")
WIDER, STRICTER, NARROWER = CURRENT.but(d=TEXT), CURRENT.but(d="string"), CURRENT.but(c=None)
ITEM = {"id": "i", "b": "b", "c": "c"}

# These records name no schema, so each is simply judged as one of the contract's own.
NAMELESS = "json-bare, connect-null"
UNKNOWN = {"single_object": ("wire.unknown_schema",)}
WITH_D = {NAMELESS: (), "avro-bare": ("avro.trailing_bytes",), **UNKNOWN}
WITH_D["protobuf-bare"] = ("protobuf.unknown_field",)


def wider(*breaks, **more):
    return Sent(ITEM | {"d": "d"}, breaks, type=WIDER, instead=WITH_D, **more)


def stricter(*breaks):
    return replace(wider(*breaks), type=STRICTER)


def row(name, clauses, *records, **more):
    return Row(name, clauses, [Sent(ITEM), *records], types=(CURRENT,), **more)


def compatibility(mode, *records):
    return row(f"compatibility-{mode}", {"compatibility": mode}, *records, history=(EARLIER,))


BACKWARD, FORWARD = "schema.backward at b", "schema.forward at a"

ROWS = [
    row("unlisted_schemas-allow", {"unlisted_schemas": "allow"}, wider()),
    row(
        "unlisted_schemas-warn",
        {"unlisted_schemas": "warn"},
        wider("schema.unlisted", action="warn"),
    ),
    row(
        "unlisted_schemas-quarantine",
        {"unlisted_schemas": "quarantine"},
        Sent(
            ITEM | {"d": None},
            ("schema.unlisted",),
            type=WIDER,
            instead=WITH_D | {"protobuf-bare": ()},
            reencode=True,
        ),
    ),
    row(
        "history",
        {"unlisted_schemas": "quarantine", "fields": {"id": {"max_length": 1}}},
        Sent(ITEM | {"c": None}, type=NARROWER, instead={"avro-bare": ("avro.malformed at c",)}),
        Sent(
            ITEM | {"id": "ii", "c": None},
            ("id:max_length at id",),
            type=NARROWER,
            instead={"avro-bare": ("avro.malformed at c",)},
            set=("id='i'", "c='c'"),
            reencode=True,
            mended=ITEM,
        ),
        history=(NARROWER,),
    ),
    row("retired", {"retired": ["d"]}, wider("schema.retired at d")),
    compatibility("backward", wider(), stricter("schema.backward at d")),
    compatibility("backward_transitive", wider(BACKWARD)),
    compatibility("forward", wider(), stricter()),
    compatibility("forward_transitive", wider(FORWARD)),
    compatibility("full", wider(), stricter("schema.backward at d")),
    compatibility("full_transitive", wider(BACKWARD, FORWARD)),
    row(
        "reads-of-a-dropped-field",
        {"consumers": {"mart": {"team": "team-b", "reads": ["c"]}}},
        Sent(
            ITEM | {"c": None},
            ("schema.dropped at c",),
            "warn",
            type=NARROWER,
            read_by=("mart",),
            instead={"avro-bare": ("avro.malformed at c",), "bare, connect-null": (), **UNKNOWN},
        ),
    ),
]
