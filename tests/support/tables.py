"""A small table's change events in Connect's JSON, in an envelope or flattened."""

import json
from itertools import count
from pathlib import Path

import yaml

from tests.support.kafka import Record

COLUMNS = {"id": "integer", "ref": "string", "status": "string", "boss": "integer", "n": "integer"}
SOURCE = {"name": "string", "ts_ms": "integer", "snapshot": "string"}
SOURCE |= {"txId": "integer", "lsn": "integer"}
_positions = count(1)


def _object(kinds, **more):
    properties = {name: {"type": [kind, "null"]} for name, kind in kinds.items()}
    return {"type": ["object", "null"], "properties": properties | more}


ENVELOPE = {
    "type": "object",
    "required": ["op"],
    "properties": {
        "before": _object(COLUMNS),
        "after": _object(COLUMNS),
        "source": _object(SOURCE),
        "op": {"type": "string"},
    },
}


def write_table(file: Path):
    """Turns the contract of a `Flow` into that of a table."""
    (file.parent / "table.json").write_text(json.dumps(ENVELOPE))
    document = yaml.safe_load(file.read_text())
    document |= {"schema": "table.json", "format": "json", "cdc": "debezium"}
    file.write_text(yaml.safe_dump(document))


def row(id, op="c", snapshot="false", source=None, partition=0, **columns) -> Record:
    position = next(_positions)
    origin = {"name": "shop", "ts_ms": position, "txId": position, "lsn": position}
    origin |= {"snapshot": snapshot, **(source or {})}
    event = {"before": None, "after": {"id": id, **columns}, "source": origin, "op": op}
    return Record(json.dumps(event).encode(), b"%d" % id, partition=partition)


def read(id, marker="true", lsn=0, **more) -> Record:
    """A row of the snapshot that was taken at `lsn`."""
    source = {"ts_ms": lsn, "txId": lsn, "lsn": lsn, **more.pop("source", {})}
    return row(id, "r", marker, source, **more)


def story_clauses(name):
    """Those that `story_steps` are judged by, for the contract of this name."""
    allow = {"placed": ["paid"], "paid": ["shipped"], "shipped": ["delivered"]}
    return {
        "fields": {"after.n": {"min": 0}, "after.boss": {"references": f"{name}.after.id"}},
        "stream": {
            "unique": {"fields": ["after.ref"], "within": "1h"},
            "transitions": {"field": "after.status", "within": "1h", "allow": allow},
        },
    }


def story_steps():
    """Each step's name, its record, and the rules that it breaks."""
    file = Path(__file__).parents[1] / "cases" / "table_stories.yaml"
    for story, steps in yaml.safe_load(file.read_text()).items():
        for number, (op, id, columns, *breaks) in enumerate(steps, 1):
            name = f"{story} ({number})"
            record = change(op, id, **columns or {})
            yield name, record._replace(headers=[("step", name.encode())]), breaks


def change(op, id, before=None, **columns) -> Record:
    """Any kind of record. The op `x` is a tombstone, and an `id` of None leaves out the key."""
    record = row(id or 0, op, "last" if op == "r" else "false", **columns)
    event = json.loads(record.value) | {"before": before}
    event |= {"after": None} if op in "dt" else {}
    value = None if op == "x" else json.dumps(event).encode()
    return record._replace(value=value, key=None if id is None else record.key)
