"""A record in a file that carries its own headers, as `kcat -J` writes it."""

import json
from decimal import Decimal
from typing import Any

from enforcer.contract.headers.values import header_bytes
from enforcer.judge.verdict import Headers
from enforcer.ops.check.json_records import NotJson

_SHAPE = 'write {"headers": {"NAME": "VALUE"}, "value": RECORD}, or pipe in `kcat -J`'


def with_headers(line: int, envelope: Any) -> tuple[Any, Headers]:
    """The record, which is None for a tombstone, and its headers."""
    if not isinstance(envelope, dict) or envelope.keys().isdisjoint(("value", "payload")):
        raise NotJson(f"line {line} has no record beside its headers; {_SHAPE}")
    record = envelope["value"] if "value" in envelope else _unquoted(line, envelope["payload"])
    given = envelope.get("headers") or {}
    if isinstance(given, dict):
        lists = {name: one if isinstance(one, list) else [one] for name, one in given.items()}
        pairs = [(name, value) for name, values in lists.items() for value in values]
    elif isinstance(given, list) and len(given) % 2 == 0:
        pairs = list(zip(given[::2], given[1::2], strict=True))  # kcat's names and values alternate
    else:
        raise NotJson(f"line {line} has headers that are not names with values; {_SHAPE}")
    if any(not isinstance(name, str) or isinstance(value, dict | list) for name, value in pairs):
        raise NotJson(f"line {line} has a header that is not a name with a plain value")
    return record, [(name, None if one is None else header_bytes(one)) for name, one in pairs]


def _unquoted(line: int, payload: Any) -> Any:
    """kcat gives a record that it has not decoded as one string."""
    try:
        return json.loads(payload, parse_float=Decimal) if isinstance(payload, str) else payload
    except (ValueError, RecursionError):
        raise NotJson(f"line {line} has a payload that is not JSON") from None
