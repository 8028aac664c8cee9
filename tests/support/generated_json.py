"""Seeded JSON Schemas, values that mostly fit them, and the ways in which producers spell those."""

import json
import random
from decimal import Decimal

from tests.support import generated

NO_JSON = object()
NAMES = ["a", "b", "c", "id", "née", "long_name_of_a_property"]
TEXTS = ["", "a", "ab", "SKU-1", "é€😀", 'q"\\/\n', "ann@example.com", "x" * 40]
TIMES = ["2026-09-21T14:13:20Z", "1969-12-31t23:59:59.123456789+05:30", "9999-01-01T00:00:00Z"]
NUMBERS = [0, 1, -1, 2, 7, 0.5, -0.25, 2.0, 1e21, 1e-7, 2**63, -(2**63), 0.1234567890123456]
_SCALARS = [
    *({"type": kind} for kind in ("string", "integer", "number", "boolean")),
    {"type": "string", "format": "date-time"},
    {"type": "string", "minLength": 1, "maxLength": 5},
    {"type": "string", "pattern": "^[a-z]+$"},
    {"type": "integer", "minimum": 0, "exclusiveMaximum": 7},
    {"type": "number", "maximum": 0.5},
    {"type": "number", "multipleOf": 0.25},
    {"type": ["string", "null"]},
    {"type": ["integer", "string"]},
    {"enum": ["a", "ab", None]},
    {"enum": ["a", 1]},
    {"const": "a"},
    {"not": {"type": "string"}},
    {},
]
_TOKENS = [bytes([one]) for one in b'{}[],:"\\ 01-.eEanbu\n']


def schema(chance: random.Random, depth: int = 3) -> dict:
    return _object(chance, depth) | {"definitions": {"Part": _object(chance, 1)}}


def _object(chance, depth):
    members = {name: _any(chance, depth - 1) for name in chance.sample(NAMES, chance.randint(1, 4))}
    required = [name for name in members if chance.random() < 0.4]
    more = chance.choice([{}, {}, {"additionalProperties": False}, {"minProperties": 1}])
    return {"type": "object", "properties": members, "required": required, **more}


def _any(chance, depth):
    roll = chance.randrange(16) if depth > 0 else 0
    if roll < 7:
        return chance.choice(_SCALARS)
    if roll < 9:
        return _object(chance, depth)
    if roll < 11:
        more = chance.choice([{}, {"maxItems": 2}, {"minItems": 1}, {"uniqueItems": True}])
        return {"type": "array", "items": _any(chance, depth - 1), **more}
    if roll == 11:
        return {"type": "object", "additionalProperties": _any(chance, depth - 1)}
    if roll == 12:
        return {"$ref": "#/definitions/Part"}
    other = chance.choice([{"type": "null"}, _object(chance, 1), _any(chance, 0)])
    return {chance.choice(["anyOf", "oneOf"]): [other, _any(chance, depth - 1)]}


def value(chance: random.Random, node: dict, root: dict | None = None):
    root = root or node
    if chance.random() < 0.01:
        node = {}
    if "$ref" in node:
        return value(chance, root["definitions"]["Part"], root)
    if branches := node.get("anyOf") or node.get("oneOf"):
        return value(chance, chance.choice(branches), root)
    if "enum" in node or "const" in node:
        return chance.choice(node.get("enum", [node.get("const")]))
    kinds = node.get("type", ["null", "string", "number", "array", "object"])
    kind = kinds if isinstance(kinds, str) else chance.choice(kinds)
    if kind == "array":
        return [value(chance, node.get("items", {}), root) for _ in range(chance.randrange(3))]
    if kind == "object":
        return _members(chance, node, root)
    integers = [one for one in NUMBERS if one == int(one)]
    texts = TIMES if "format" in node else TEXTS
    pool = {"string": texts, "number": NUMBERS, "integer": integers, "boolean": [True, False]}
    return chance.choice(pool.get(kind, [None])[: 4 if len(node) > 1 else None])


def _members(chance, node, root):
    members, others = dict(node.get("properties", {})), node.get("additionalProperties", {})
    if not members or chance.random() < 0.1:
        members = {chance.choice([*NAMES, "ID", "A"]): others or {"type": "string"}} | members
    kept = [name for name in members if name in node.get("required", ()) or chance.random() < 0.8]
    chance.shuffle(kept)
    return {name: value(chance, members[name], root) for name in kept}


def spelled(chance: random.Random, datum) -> bytes:
    layout = chance.choice([{}, {"indent": 1}, {"separators": (",", ":")}])
    return json.dumps(datum, ensure_ascii=chance.random() < 0.5, **layout).encode()


def damaged(chance: random.Random, body: bytes) -> bytes:
    if chance.random() < 0.3:
        return generated.damaged(chance, body)
    at = chance.randrange(len(body))
    flipped = bytes([body[at] ^ 1 << chance.randrange(8)])
    new = chance.choice([b"", chance.choice(_TOKENS), flipped])
    return body[:at] + new + body[at + chance.randrange(2) :]


def parsed(body: bytes):
    """By the standard library, held to RFC 8259 and to each key once. `NO_JSON` if it refuses."""

    def members(pairs):
        if len(dict(pairs)) < len(pairs):
            raise ValueError
        return dict(pairs)

    def refuse(_constant):
        raise ValueError

    options = {"object_pairs_hook": members, "parse_constant": refuse, "parse_float": Decimal}
    try:
        datum = json.loads(body.decode(), **options)
        json.dumps(datum, default=str, ensure_ascii=False).encode()  # refuses a lone surrogate
    except (ValueError, ArithmeticError, RecursionError):
        return NO_JSON
    return datum
