"""One event with a JSON payload, in each outer format. The libraries alone write and read it."""

import json

from enforcer.contract.loading import load_bundle
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import compile_problems
from tests.support import judging
from tests.support.formats import files_of, message_class, obj, proto

PAYLOAD = obj(
    "id",
    id="string",
    total="number",
    email=["string", "null"],
    at={"type": "string", "format": "date-time"},
    lines={"type": "array", "items": obj(sku="string", note="string")},
    extra="string",
) | {"title": "Order"}
ORDER = {"id": "o-1", "total": 12.5, "email": "ann@example.com"}


def _avro(kind):
    return judging.record(
        "Event", id="string", payload=["null", kind], more=judging.array(kind), tail="string"
    )


def _proto(kind):
    fields = f"string id = 1; {kind} payload = 2; repeated {kind} more = 3; string tail = 4;"
    return proto(f"message Event {{ {fields} }}")


_TEXTS = {"type": "array", "items": {"type": "string"}}
_JSON = obj(id="string", payload=["string", "null"], more=_TEXTS, tail="string")
OUTER = {
    "avro": _avro("string"),
    "avro-bytes": _avro("bytes"),
    "json": _JSON,
    "json-connect": _JSON,
    "protobuf": _proto("string"),
    "protobuf-bytes": _proto("bytes"),
}


def files(outer, fields=(), *, schema=None, embedded=(), **clauses):
    """`embedded` adds or replaces schema files, by name."""
    fields = dict(fields)
    if schema is None:
        fields["payload"] = {"embeds": "payload.json", **fields.get("payload", {})}
    wire = {"wire": "connect"} if outer.endswith("connect") else {}
    own = OUTER[outer] if schema is None else schema
    texts = files_of(outer.partition("-")[0], own, fields=fields, **wire | clauses)
    inner = {"payload.json": PAYLOAD, **dict(embedded)}
    return texts | {
        k: v if isinstance(v, str) else json.dumps(v, indent=1) for k, v in inner.items()
    }


def contract(outer, fields=(), **more):
    return load_bundle(files(outer, fields, **more), check=compile_problems)


def judge(outer, fields=(), **more):
    return ContractJudge(contract(outer, fields, **more), mask_key=b"k")


def write(outer, payload, more=()):
    """A payload that is not text yet is dumped as JSON."""

    def carried(value):
        text = value if isinstance(value, str | bytes | None) else json.dumps(value)
        return text.encode() if outer.endswith("bytes") and isinstance(text, str) else text

    event = {"id": "e", "payload": carried(payload), "more": [*map(carried, more)], "tail": "end"}
    if outer.startswith("avro"):
        return judging.encode(OUTER[outer], event)
    if outer.startswith("protobuf"):
        return message_class(OUTER[outer], "shop.Event")(**event).SerializeToString()
    return json.dumps(event if outer == "json" else {"schema": None, "payload": event}).encode()


def read(outer, body):
    if outer.startswith("avro"):
        return judging.decode(OUTER[outer], body)
    if outer.startswith("protobuf"):
        event = message_class(OUTER[outer], "shop.Event").FromString(body)
        return {"id": event.id, "payload": event.payload, "more": event.more, "tail": event.tail}
    return json.loads(body) if outer == "json" else json.loads(body)["payload"]


BUS = proto(
    """
    message Login { string device = 1; string email = 2; int32 tries = 3; string extra = 4; }
    message Logout { string device = 1; }
    message Bus { string id = 1; google.protobuf.Any body = 2; }
    """,
    "google/protobuf/any.proto",
)


def bus_files(fields=(), *, schema=BUS, **clauses):
    fields = {"body": {"embeds": "Login"}, **dict(fields)}
    return files("protobuf", fields, schema=schema, root="Bus", **clauses)


def bus_judge(fields=(), **more):
    loaded = load_bundle(bus_files(fields, **more), check=compile_problems)
    return ContractJudge(loaded, mask_key=b"k")


def packed(kind="Login", schema=BUS, **values):
    event = message_class(schema, "shop.Bus")(id="e")
    event.body.Pack(message_class(schema, f"shop.{kind}")(**values))
    return event.SerializeToString()


def unpacked(body, schema=BUS):
    event = message_class(schema, "shop.Bus").FromString(body)
    login = message_class(schema, "shop.Login")()
    assert event.body.Unpack(login)
    return login
