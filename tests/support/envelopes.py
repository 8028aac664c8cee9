"""Change events as Connect's JsonConverter writes them, for a table whose columns a test picks."""

import json

DECIMAL = "org.apache.kafka.connect.data.Decimal"


def column(kind, optional=False, **more):
    return {"type": kind, "optional": optional, **more}


def decimal(scale, optional=False):
    return column("bytes", optional, name=DECIMAL, version=1, parameters={"scale": str(scale)})


def enum(allowed):
    return column("string", name="io.debezium.data.Enum", parameters={"allowed": allowed})


def struct(name, columns, optional=False):
    fields = [one | {"field": field} for field, one in columns.items()]
    return {"type": "struct", "fields": fields, "optional": optional, "name": name}


# Each column's schema, and its value in a good row.
TABLE = {
    "id": (column("int32", default=0), 1),
    "status": (enum("placed,paid"), "paid"),
    "qty": (column("int32", True), 2),
    "line": (column("int32"), 3),
    "total": (decimal(2), "A7Y="),  # 9.50
    "note": (column("string", True), "1234"),
    "channel": (column("string", default="web"), "app"),
    "email": (column("string"), "ada@example.com"),
}


def altered(table=TABLE, **changes):
    """None drops a column, and a name renames it."""
    renamed = {old: new for old, new in changes.items() if isinstance(new, str)}
    table = {renamed.get(name, name): one for name, one in table.items()}
    table |= {name: one for name, one in changes.items() if name not in renamed}
    return {name: one for name, one in table.items() if one is not None}


def schema_of(table):
    row = struct("shop.orders.Value", {name: one for name, (one, _) in table.items()}, True)
    source = struct("io.debezium.connector.postgresql.Source", {"ts_ms": column("int64")})
    parts = {"before": row, "after": row, "source": source, "op": column("string")}
    return struct("shop.orders.Envelope", parts)


def payload_of(table, **values):
    row = {name: value for name, (_, value) in table.items()} | values
    return {"before": None, "after": row, "source": {"ts_ms": 5}, "op": "u"}


def enveloped(schema, payload, *, schema_first=True):
    members = [("schema", schema), ("payload", payload)]
    ordered = dict(members if schema_first else reversed(members))
    return json.dumps(ordered, separators=(",", ":")).encode()


def event(table=TABLE, *, schema_first=True, **values):
    return enveloped(schema_of(table), payload_of(table, **values), schema_first=schema_first)


def key_schema(**columns):
    return struct("shop.orders.Key", columns or {"id": column("int32")})


def key(id=1):
    return enveloped(key_schema(), {"id": id})
