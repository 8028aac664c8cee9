# cython: language_level=3
"""`key.exposes`: a masked value must not leave in the key, which is never rewritten."""

import json
import re
from functools import partial
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.contract.masked_keys import masked_key_fields, masked_paths
from enforcer.judge.checks import Checks
from enforcer.judge.verdict import Violation
from enforcer.schema.varint import encode_long, varint

RULE = "key.exposes"
SHORTEST_BYTES = 4  # a shorter value would be found in keys by chance
SMALLEST_NUMBER = 10 ** (SHORTEST_BYTES - 1)


class Exposure:
    """Gives violations whose action is yet to be settled. None of them quotes the key."""

    def __init__(self, contract: Contract, checks: Checks) -> None:
        self._slots: list[tuple[int, Violation]] = []
        for path in masked_paths(contract):
            checks.watch.capture_path(path, checks.slots)
            self._slots.append((checks.slots, _violation(contract, path, "that value in clear")))
            checks.slots += 1
        # A tombstone has no value to look for, so only the key's schema can tell.
        self.of_tombstones = [
            _violation(contract, path, "a field of that name")
            for path in masked_key_fields(contract, columns_only=True)[:1]
        ]

    def find(self, key: bytes, slots: list[Any]) -> Violation | None:
        for slot, violation in self._slots:
            value = slots[slot]
            if value is not None and _holds(key, value):
                return violation
        return None


def _violation(contract: Contract, path: str, held: str) -> Violation:
    expected = f"a key without {path}, which is masked"
    return Violation(RULE, path, expected, f"a key with {held}", contract.read_by(path))


def _holds(key: bytes, value: Any) -> bool:
    """Avro and Protobuf keep text as it is, so one search serves text keys and framed ones."""
    if type(value) is str:
        text = value.encode(errors="surrogatepass")
        if len(text) < SHORTEST_BYTES:
            return False
        return _within(key, text) or (
            _within(key, b"\\") and _within(key, json.dumps(value)[1:-1].encode())
        )
    if type(value) is bytes:
        return len(value) >= SHORTEST_BYTES and _within(key, value)
    if type(value) is int:
        return SMALLEST_NUMBER <= abs(value) < 2**63 and _holds_number(key, value)
    if isinstance(value, dict):
        return any(map(partial(_holds, key), value.values()))
    return isinstance(value, list | tuple) and any(map(partial(_holds, key), value))


def _within(key: bytes, part: bytes) -> bool:
    # `in` first tries `part` as a number, at the price of an exception.
    return key.find(part) >= 0


def _holds_number(key: bytes, number: int) -> bool:
    digits = b"%d" % number
    if _within(key, digits) and re.search(rb"(?<![0-9a-f])%s(?![0-9a-f])" % digits, key):
        return True
    if len(key) in (4, 8) and int.from_bytes(key, "big", signed=True) == number:
        return True
    forms = encode_long(number), varint(number % 2**64)  # Avro's, Protobuf's
    return any(len(form) >= SHORTEST_BYTES and _within(key, form) for form in forms)
