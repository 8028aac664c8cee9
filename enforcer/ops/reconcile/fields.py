"""Digests of a record's fields that are equal when the values mean the same.

A new major version often changes a decimal's scale or a timestamp's unit, so raw values won't do.
"""

import hashlib
import math
from collections.abc import Sequence
from fractions import Fraction

from confluent_kafka import Message

from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.kafka.reading import place_of
from enforcer.ops.offline import OfflineJudge
from enforcer.registry.client import Registry
from enforcer.schema.kinds import describe, unit_of
from enforcer.schema.model import Array, Map, Record
from enforcer.schema.paths import PathError, resolve

DIGEST_BYTES = 8


class Digester:
    def __init__(self, contract: Contract, registry: Registry | None, paths: Sequence[str]) -> None:
        self._units = [_unit(contract, path) for path in paths]
        self._judge = OfflineJudge(contract, registry)
        self._read = self._judge.judge.reader(list(paths))

    def digests(self, message: Message) -> bytes:
        if (value := message.value()) is None:
            return _digest("tombstone") * len(self._units)
        try:
            headers = headers_of(message)
        except UnreadableHeaders:
            headers = []
        if not self._judge.rule(value, message.key(), headers, message.timestamp()[1]).readable:
            # Equal to nothing, since values that cannot be read cannot be shown to agree.
            return _digest(("unreadable", message.topic(), place_of(message))) * len(self._units)
        values = zip(self._read(value, headers), self._units, strict=True)
        return b"".join(_digest(_meaning(found, unit)) for found, unit in values)


def _unit(contract: Contract, path: str) -> Fraction:
    """What one step of the field's raw number is worth."""
    try:
        nodes = resolve(contract.schema.parsed, path).nodes
    except PathError as error:
        raise EnforcerError(f"--field, in {contract.name}: {error}") from None
    if len(nodes) != 1 or isinstance(nodes[0], Record | Array | Map):
        kinds = " or ".join(map(describe, nodes)) or "null"
        raise EnforcerError(
            f"--field {path} is {kinds} in {contract.name}; "
            "name a value of one simple type, such as address.city or lines.*.sku"
        )
    return unit_of(nodes[0])


def _meaning(value: object, unit: Fraction) -> object:
    if isinstance(value, list):
        return [_meaning(item, unit) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return Fraction(repr(value))  # the double 19.99 is the decimal 19.99
    return value * unit if type(value) is int else value


def _digest(meaning: object) -> bytes:
    return hashlib.blake2b(repr(meaning).encode(), digest_size=DIGEST_BYTES).digest()
