"""Small contracts made in memory, and their judges."""

import io
import json
from pathlib import Path

import fastavro

from enforcer.contract.loading import load_bundle
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import compile_problems

NOW = 1_790_000_000_000  # 2026-09-21T14:13:20Z
PREFIX = b"\0\0\0\0\1"


def record(name: str = "R", /, **fields) -> dict:
    """A field is given as its type, or as a tuple of its type and its other attributes."""
    spelt = {key: one if isinstance(one, tuple) else (one, {}) for key, one in fields.items()}
    members = [{"name": key, "type": kind, **more} for key, (kind, more) in spelt.items()]
    return {"type": "record", "name": name, "fields": members}


def array(items) -> dict:
    return {"type": "array", "items": items}


def map_of(values) -> dict:
    return {"type": "map", "values": values}


def logical(base: str, name: str, **more) -> dict:
    return {"type": base, "logicalType": name, **more}


def bundle(schema, *, history=(), key_schema=None, **clauses) -> dict[str, str]:
    files = {"s.avsc": schema} | {f"h{i}.avsc": old for i, old in enumerate(history)}
    document = {
        "enforcer": 1,
        "contract": "c",
        "version": "1.0.0",
        "owner": "team-a",
        "topics": {"ingress": "c.in", "published": "c"},
        "schema": "s.avsc",
        "history": list(files)[1:],
        **clauses,
    }
    if key_schema is not None:
        files["k.avsc"] = key_schema
        document["key"] = {"format": "avro", "schema": "k.avsc", **document.get("key", {})}
    texts = {"contract.yaml": document, **files}
    return {name: json.dumps(content, ensure_ascii=False) for name, content in texts.items()}


def contract(schema, **clauses):
    return load_bundle(bundle(schema, **clauses), check=compile_problems)


def contract_file(folder: Path, schema, **clauses) -> Path:
    for name, text in bundle(schema, **clauses).items():
        (folder / name).write_text(text)
    return folder / "contract.yaml"


def encode(schema, value) -> bytes:
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, value)
    return body.getvalue()


def decode(schema, body: bytes):
    stream = io.BytesIO(body)
    value = fastavro.schemaless_reader(stream, schema)
    assert stream.read() == b""
    return value


class Court:
    """A judge that knows `writer`, the contract's own schema by default, as id 1."""

    def __init__(self, schema, *, writer=None, mask_key=None, **clauses):
        self.writer = schema if writer is None else writer
        self.judge = ContractJudge(contract(schema, **clauses), mask_key=mask_key)
        self.admitted = self.judge.learn("value", 1, (self.writer, []))

    def framed(self, value) -> bytes:
        return PREFIX + encode(self.writer, value)

    def __call__(self, value, key=None, headers=None, now=NOW):
        return self.judge.judge(self.framed(value), key, headers, now)

    def body(self, body: bytes):
        return self.judge.judge(PREFIX + body, None, None, NOW)


def rules(ruling) -> list[str]:
    return [violation.rule for violation in ruling.violations]
