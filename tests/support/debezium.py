"""Change events shaped as Debezium's PostgreSQL connector writes them."""

from tests.support.judging import record


def named(base, name, **more):
    return {"type": base, "connect.name": f"io.debezium.{name}", **more}


def optional(kind):
    return ["null", kind], {"default": None}


ZONED = named("string", "time.ZonedTimestamp")
NUMERIC = record("VariableScaleDecimal", scale="int", value="bytes") | {
    "connect.name": "io.debezium.data.VariableScaleDecimal"
}
KEY = record("Key", id="int")


def envelope(*, source=None, more=None, **columns):
    return record(
        "Envelope",
        before=optional(record("Value", id="int", **columns)),
        after=optional("Value"),
        source=record("Source", connector="string", name="string", ts_ms="long", **source or {}),
        op="string",
        **more or {},
    )


def change(op="c", source=None, **row):
    origin = {"connector": "postgresql", "name": "shop", "ts_ms": 1, **(source or {})}
    side = {} if op == "t" else {"before" if op == "d" else "after": {"id": 1, **row}}
    return {"source": origin, "op": op, **side}
