"""The targets for what surrounds a JSON value: Connect's envelope, headers, and patterns."""

import functools
import json
from contextlib import suppress

from enforcer.engine.faults import Unchecked
from enforcer.formats.base import SchemaError
from enforcer.formats.json.connect import from_connect
from enforcer.formats.json.patterns import backtracking_search
from tests.support import envelopes, headers
from tests.support.formats import judge_of
from tests.support.judging import NOW

SEPARATOR = b"\xfe\xfe"
NAMES = ("ce_type", "CE_TYPE", "id", "Id", "time", "count", "who", "gone", "other")
HEADERS = {
    "id": {"required": True, "format": "uuid"},
    "time": {"max_age": "1h"},
    "count": {"min": 1, "max_length": 3},
    "who": {"mask": "hash", "pattern": "^[a-z]+$"},
    "gone": {"mask": "remove", "in": ["a", "b"]},
}
ROW = envelopes.struct(
    "Row",
    {
        "n": envelopes.column("int8", default=1),
        "email": envelopes.column("string", default="a"),
        "sum": envelopes.decimal(2),
    },
)
PATTERNS = (
    r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d{0,2}$",
    r"(?<=(a|é)\1)\b(?<n>[^\W]+?)(?:\k<n>|b{2,3})*(?<!x)",
    r"(?:(a)|(?=(b+))\2|\1)+$",
)


def _checked(judge, value, own_headers):
    ruling = judge.judge(value, None, own_headers, NOW)
    json.dumps(judge.show(value, None, own_headers), allow_nan=False)
    if ruling.value is not None:
        assert judge.judge(ruling.value, None, own_headers, NOW).readable
    return ruling


@functools.cache
def _connect_judge():
    fields = {"email": {"mask": "hash"}, "sum": {"mask": "redact"}, "n": {"min": 0}}
    clauses = {"wire": "connect", "on_violation": "warn", "unlisted_fields": "remove"}
    return judge_of("json", from_connect(ROW), fields=fields, **clauses)


def envelope(data: bytes) -> None:
    """The second time, the framing knows the envelope by its bytes, and must rule alike."""
    first, second = (_checked(_connect_judge(), data, None) for _ in range(2))
    assert (first.action, first.value) == (second.action, second.value)
    if first.readable:
        assert json.loads(data).keys() == {"schema", "payload"}


@functools.cache
def _topic():
    rules = {"r": {"check": "header('other') != 'x'"}}
    return headers.Topic("json", "bare", headers=HEADERS, rules=rules, on_violation="warn")


def header_list(data: bytes) -> None:
    """The first byte of each part chooses a header's name, and whether its value is null."""
    parts = filter(None, data.split(SEPARATOR))
    own = [(NAMES[one[0] % len(NAMES)], one[1:] if one[0] < 0xF0 else None) for one in parts]
    for value in (_topic().value("Placed"), None):
        ruling = _checked(_topic().judge, value, own)
        if ruling.action in ("forward", "warn"):
            assert "gone" not in dict(own if ruling.headers is None else ruling.headers)


def pattern(data: bytes) -> None:
    """The empty look-ahead keeps the pattern from the linear engine."""
    written, _, text = (part.decode(errors="replace") for part in data.partition(SEPARATOR))
    with suppress(SchemaError, Unchecked):
        if search := backtracking_search(f"{written}(?=)"):
            assert search(text) in (True, False)


def seeds(target: str) -> list[bytes]:
    if target == "pattern":
        texts = ("12.50", "ééaa bbbb", "abbab")
        return [one.encode() + SEPARATOR + text.encode() for one in PATTERNS for text in texts]
    if target == "envelope":
        payload = {"n": 5, "email": "ann@example.com", "sum": "A7Y="}
        return [
            envelopes.enveloped(schema, payload, schema_first=first)
            for schema in (ROW, None)
            for first in (True, False)
        ]
    id = b"123e4567-e89b-12d3-a456-426614174000"
    values = [b"shop.placed"] * 2 + [id, id, b"2026-01-02T12:00:00.5+01:00", b"12", b"ann", b"a"]
    return [SEPARATOR.join(bytes([at]) + one for at, one in enumerate([*values, b"to ann"]))]


TARGETS = {one.__name__: one for one in (envelope, header_list, pattern)}
