"""Seeded Avro schemas, values that fit them, and damage to their bytes."""

import array
import itertools
import random
import struct

PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]
_CHARACTERS = "aZ0 \0\x7f\x80é\u07ff\u0800€\ud7ff\ue000\uffff\U00010000😀\U0010ffff"


def schema(chance: random.Random, depth: int = 3, names=None, *, in_union: bool = False):
    names = names or itertools.count()
    kinds = [*PRIMITIVES, "enum", "fixed"]
    if depth:
        kinds += ["record", "array", "map"] * 4 + ["union"] * 4 * (not in_union)
    kind = chance.choice(kinds)
    named = {"type": kind, "name": f"N{next(names)}"}
    if kind == "enum":
        return named | {"symbols": [f"S{i}" for i in range(chance.choice([1, 3, 70]))]}
    if kind == "fixed":
        return named | {"size": chance.choice([0, 1, 9])}
    if kind == "record":
        members = [schema(chance, depth - 1, names) for _ in range(chance.randrange(6))]
        return named | {"fields": [{"name": f"f{i}", "type": t} for i, t in enumerate(members)]}
    if kind in ("array", "map"):
        part = "items" if kind == "array" else "values"
        return {"type": kind, part: schema(chance, depth - 1, names)}
    if kind == "union":
        branches = [schema(chance, depth - 1, names, in_union=True) for _ in range(3)]
        return list({_kind(branch): branch for branch in branches}.values())
    return kind


def _kind(node) -> str:
    return node if isinstance(node, str) else node["type"]


def value(chance: random.Random, node):
    if isinstance(node, list):
        return value(chance, chance.choice(node))
    match _kind(node):
        case "null":
            return None
        case "boolean":
            return chance.random() < 0.5
        case "int" | "long" as kind:
            bits = chance.choice([3, 14, 31] if kind == "int" else [3, 31, 40, 63])
            return chance.choice([-(2**bits), 2**bits - 1, chance.randrange(-(2**bits), 2**bits)])
        case "float":
            return struct.unpack("f", struct.pack("f", chance.uniform(-1e9, 1e9)))[0]
        case "double":
            return chance.choice([float("inf"), chance.uniform(-1e30, 1e30)])
        case "bytes":
            return chance.randbytes(chance.choice([0, 2, 70]))
        case "string":
            return "".join(chance.choices(_CHARACTERS, k=chance.choice([0, 2, 40])))
        case "enum":
            return chance.choice(node["symbols"])
        case "fixed":
            return chance.randbytes(node["size"])
        case "record":
            return {field["name"]: value(chance, field["type"]) for field in node["fields"]}
        case "array":
            return [value(chance, node["items"]) for _ in range(chance.randrange(4))]
    return {f"é{i}": value(chance, node["values"]) for i in range(chance.randrange(4))}


def damaged(chance: random.Random, data: bytes) -> bytes:
    changed = bytearray(data)
    for _ in range(chance.choice([1, 1, 3])):
        at = chance.randrange(len(changed) + 1)
        noise = chance.choice([b"", b"\1", b"\xff" * 9 + b"\1", b"\x80", chance.randbytes(1)])
        changed[at : at + chance.choice([0, 1, 1, 1, 1000])] = noise
    return bytes(changed)


def unterminated(data: bytes) -> array.array:
    """A buffer that ends with its data. A `bytes` has a NUL there, which would hide an overrun."""
    buffer = array.array("B", [0]) * len(data)
    memoryview(buffer)[:] = data
    return buffer
