"""A whole Kafka record in a file, as `kcat -J` or `rpk` prints it, or as a person writes it."""

import json
from decimal import Decimal
from typing import Any, NamedTuple

from enforcer.contract.headers.values import header_bytes
from enforcer.judge.verdict import Headers
from enforcer.ops.check.json_records import NotJson

KCAT_KEYS = frozenset({"topic", "partition", "offset", "payload"})
_OTHER_TOOLS = ({"topic", "partition", "offset", "value"}, {"key", "value", "headers"})
_SHAPE = 'write {"headers": {"NAME": "VALUE"}, "value": RECORD}, or pipe in `kcat -J`'


class Printed(NamedTuple):
    value: Any  # None is a tombstone
    key: Any
    headers: Headers
    is_text: bool  # true if `value` is the record's bytes, which the tool has not decoded


def is_printout(line: Any) -> bool:
    """Whether its keys tell it from a record's own value."""
    return isinstance(line, dict) and (_is_a_tools(line) or line.keys() == {"headers", "value"})


def printed(number: int, line: Any) -> Printed:
    """Raises `NotJson`."""
    if not isinstance(line, dict) or line.keys().isdisjoint(("value", "payload")):
        raise NotJson(f"line {number} has no record beside its headers; {_SHAPE}")
    value = line["value"] if "value" in line else line["payload"]
    is_text = isinstance(value, str) and ("value" not in line or _is_a_tools(line))
    return Printed(value, line.get("key"), _headers(number, line.get("headers") or {}), is_text)


def with_headers(number: int, line: Any) -> tuple[Any, Headers]:
    """The record, which is None for a tombstone, and its headers."""
    value, _, headers, is_text = printed(number, line)
    try:
        return json.loads(value, parse_float=Decimal) if is_text else value, headers
    except (ValueError, RecursionError):
        raise NotJson(f"line {number} has a payload that is not JSON") from None


def _is_a_tools(line: dict[str, Any]) -> bool:
    return any(line.keys() >= keys for keys in (KCAT_KEYS, *_OTHER_TOOLS))


def _headers(number: int, given: Any) -> Headers:
    """From an object, or from a list of names and values in turn, of pairs, or of objects."""
    match given:
        case dict():
            lists = {name: one if isinstance(one, list) else [one] for name, one in given.items()}
            pairs = [[name, value] for name, values in lists.items() for value in values]
        case [str(), *_]:
            pairs = [given[at : at + 2] for at in range(0, len(given), 2)]
        case list():
            pairs = [[h.get("key"), h.get("value")] if isinstance(h, dict) else h for h in given]
        case _:
            raise NotJson(f"line {number} has headers that are not names with values; {_SHAPE}")
    found: Headers = []
    for pair in pairs:
        match pair:
            case [str(name), value] if not isinstance(value, dict | list):
                found.append((name, None if value is None else header_bytes(value)))
            case _:
                raise NotJson(f"line {number} has a header that is not a name with a plain value")
    return found
