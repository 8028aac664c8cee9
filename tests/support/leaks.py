"""Seeded schemas that use one type, Person, in many ways, with a record that fills every use."""

import itertools
import json
from dataclasses import dataclass

from tests.support import judging
from tests.support.formats import DRAFT_2020, contract_of, files_of, message_class, obj, proto

FORMATS = ("avro", "json", "protobuf")
MARKER = "zqx7marker"
PERSON = {"secret": MARKER, "city": "Lyon"}
QUERY = f"UPDATE people SET secret = '{MARKER}'"


@dataclass
class Case:
    format: str
    schema: object
    clauses: dict
    value: bytes

    def contract(self):
        return contract_of(self.format, self.schema, **self.clauses)

    def files(self, **clauses):
        return files_of(self.format, self.schema, **self.clauses | clauses)


def generated_case(chance, format, *, debezium):
    """Its record breaks a constraint and a rule that read the marker, and both only warn."""
    row = "after." * debezium
    mask = chance.choice(["hash", "redact"])
    clauses = {
        "fields": {f"{row}first.secret": {"mask": mask, "max_length": 3, "action": "warn"}},
        "rules": {"short": {"check": f"size({row}first.secret) < 3", "action": "warn"}},
        "unlisted_fields": chance.choice(["quarantine", "remove", "forward"]),
    }
    clauses |= {"cdc": "debezium"} if debezium else {}
    schema, value, more = {"avro": _avro, "json": _json, "protobuf": _protobuf}[format](
        chance, debezium
    )
    return Case(format, schema, clauses | more, value)


def _change(before, after):
    return {"before": before, "after": after, "source": {"query": QUERY}, "op": "u"}


def _avro(chance, debezium):
    names = itertools.count()

    def use(depth):
        if not depth:
            return "Person", PERSON
        inner, value = use(depth - 1)
        kind = chance.choice(["array", "map", "record", "union"])
        if kind == "array":
            return judging.array(inner), [value, value]
        if kind == "map":
            return judging.map_of(inner), {"k": value}
        inner = ["null", "int", inner] if kind == "union" else inner
        return judging.record(f"N{next(names)}", part=inner), {"part": value}

    uses = {f"use{n}": use(chance.randrange(4)) for n in range(chance.randint(1, 3))}
    person = judging.record("Person", secret="string", city="string")
    schema = judging.record("Row", first=person, **{name: one for name, (one, _) in uses.items()})
    value = {"first": PERSON} | {name: one for name, (_, one) in uses.items()}
    if debezium:
        after = "Row"
        if chance.random() < 0.7:  # every type of the second row has another name
            text = json.dumps(schema)
            for name in ('"Row"', '"Person"', *(f'"N{n}"' for n in range(next(names)))):
                text = text.replace(name, f'"New{name[1:]}')
            after = json.loads(text)
        source = judging.record("Source", query=chance.choice(["string", ["null", "string"]]))
        rows = {"before": ["null", schema], "after": ["null", after]}
        schema = judging.record("Envelope", **rows, source=source, op="string")
        value = _change(value, value)
    return schema, judging.encode(schema, value), {}


_JSON_USES = [
    (lambda s: {"allOf": [s], "title": "T"}, lambda v: v),
    (lambda s: s | {"minProperties": 0}, lambda v: v),
    (lambda s: {"anyOf": [{"type": "null"}, s]}, lambda v: v),
    (lambda s: {"if": True, "then": s}, lambda v: v),
    (lambda s: {"type": "array", "items": s}, lambda v: [v, v]),
    (lambda s: {"type": "array", "prefixItems": [{}, s]}, lambda v: [0, v]),
    (lambda s: {"type": "object", "additionalProperties": s}, lambda v: {"k": v}),
    (lambda s: {"patternProperties": {"^k": s}}, lambda v: {"k": v}),
    (lambda s: obj(part=s), lambda v: {"part": v}),
    (lambda s: {"anyOf": [obj(other="string"), obj(part=s)]}, lambda v: {"part": v}),
]


def _json(chance, debezium):
    def use(depth):
        schema, value = {"$ref": "#/$defs/Person"}, PERSON
        for around_schema, around_value in chance.choices(_JSON_USES, k=depth):
            schema, value = around_schema(schema), around_value(value)
        return schema, value

    uses = {f"use{n}": use(chance.randrange(4)) for n in range(chance.randint(1, 3))}
    uses["first"] = use(0)
    schema = obj(**{name: one for name, (one, _) in uses.items()})
    value = {name: one for name, (_, one) in uses.items()}
    person = obj(secret="string", city="string")
    if debezium:
        twice = json.loads(json.dumps(schema).replace("$defs/Person", "$defs/Earlier"))
        before = chance.choice([{}, {"type": ["object", "null"]}, schema, twice])
        source = chance.choice([{}, obj(db="string"), obj(query=["string", "null"])])
        schema = obj(before=before, after=schema, source=source, op="string")
        value = _change(value, value)
    wire = chance.choice(["bare", "connect"])
    value = {"schema": None, "payload": value} if wire == "connect" else value
    schema = {"$schema": DRAFT_2020, "$defs": {"Person": person, "Earlier": person}, **schema}
    return schema, json.dumps(value).encode(), {"wire": wire}


def _protobuf(chance, debezium):
    messages = {"Person": "string secret = 1; string city = 2;"}

    def use(depth):
        """A message's name, and what fills one."""
        if not depth:
            return "Person", lambda message: _assign(message, **PERSON)
        inner, fill = use(depth - 1)
        name = f"N{len(messages)}"
        kind, fill_part = chance.choice(
            [
                (inner, lambda part: fill(part)),
                (f"repeated {inner}", lambda part: fill(part.add())),
                (f"map<string, {inner}>", lambda part: fill(part["k"])),
                ("google.protobuf.Any", lambda part: part.Pack(filled(inner, fill))),
            ]
        )
        messages[name] = f"{kind} part = 1;"
        return name, lambda message: fill_part(message.part)

    def filled(name, fill):
        message = message_class(schema, f"shop.{name}")()
        fill(message)
        return message

    uses = {f"use{n}": use(chance.randrange(4)) for n in range(chance.randint(1, 3))}
    uses["first"] = use(0)
    messages["Row"] = " ".join(
        f"{kind} {name} = {number};" for number, (name, (kind, _)) in enumerate(uses.items(), 1)
    )
    before = chance.choice(["Row", "Earlier"])
    messages["Earlier"], messages["Source"] = messages["Row"], "string query = 1;"
    messages["Envelope"] = f"{before} before = 1; Row after = 2; Source source = 3; string op = 4;"
    body = "\n".join(f"message {name} {{ {fields} }}" for name, fields in messages.items())
    schema = proto(body, *["google/protobuf/any.proto"] * ("protobuf.Any" in body))

    def fill_row(row):
        for name, (_, fill) in uses.items():
            fill(getattr(row, name))

    def fill_change(change):
        fill_row(change.before)
        fill_row(change.after)
        change.source.query, change.op = QUERY, "u"

    root = "Envelope" if debezium else "Row"
    value = filled(root, fill_change if debezium else fill_row).SerializeToString()
    return schema, value, {"root": root}


def _assign(message, **values):
    for name, value in values.items():
        setattr(message, name, value)
