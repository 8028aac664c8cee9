"""The target for embedded records: a damaged carrier, or a damaged record in a sound one."""

import functools
import json

from tests.support import embeds, generated
from tests.support.judging import NOW

OUTERS = ("avro-bytes", "json", "protobuf-bytes", "any")
ORDER = embeds.ORDER | {"lines": [{"sku": "S", "note": "é\n"}], "extra": '["a", "\\u00e9"]'}


@functools.cache
def _judge(outer: str):
    at = "body.extra" if outer == "any" else "payload"
    fields = {
        at: {"embeds": "payload.json", "max_length": 400},
        f"{at}.total": {"min": 0},
        f"{at}.email": {"format": "email", "mask": "hash"},
        f"{at}.lines.*.note": {"mask": "remove"},
        f"{at}.extra": {"embeds": "tags.json"},
        f"{at}.extra.*": {"max_length": 1, "mask": "redact"},
    }
    clauses = {
        "on_violation": "warn",
        "unlisted_fields": "remove",
        "cdc": "debezium",
        "rules": {"r": {"check": f"{at}.total < 20 && {at}.lines.all(one, one.sku != '')"}},
        "embedded": {"tags.json": {"type": "array", "items": {"type": "string"}}},
    }
    if outer == "any":
        return embeds.bus_judge(fields, **clauses)
    return embeds.judge(outer, fields, **clauses)


def _record(outer: str, text: bytes) -> bytes:
    if outer.endswith("bytes"):
        return embeds.write(outer, text)
    decoded = text.decode(errors="replace")
    return embeds.packed(extra=decoded) if outer == "any" else embeds.write(outer, decoded)


def embedded_record(data: bytes) -> None:
    """The last byte chooses the outer format, and whether the rest is the record or its payload."""
    is_payload, index = divmod(sum(data[-1:]) % 8, 4)
    judge = _judge(OUTERS[index])
    value = _record(OUTERS[index], data[:-1]) if is_payload else data[:-1]
    ruling = judge.judge(value, None, None, NOW)
    json.dumps(judge.show(value, None, None), allow_nan=False)
    if ruling.value is not None:
        assert judge.judge(ruling.value, None, None, NOW).readable
    scanner = judge.writers.framing.find(value, None).scanner
    assert (scanner.scan(generated.unterminated(value), 0, NOW) >= 0) == ruling.readable


def seeds() -> list[bytes]:
    text = json.dumps(ORDER).encode()
    whole = [_record(outer, text) + bytes([index]) for index, outer in enumerate(OUTERS)]
    return whole + [text + bytes([4 + index]) for index in range(len(OUTERS))]


TARGETS = {"embedded_record": embedded_record}
