"""The Python API: the relay's own judge, with files, a clock and a registry around it."""

import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

from enforcer import clock
from enforcer.contract.contract import Contract
from enforcer.formats.base import MISSING, SchemaError
from enforcer.judge.judge import ContractJudge
from enforcer.judge.quick_check import QuickCheck
from enforcer.judge.unframed import UnframedJudge
from enforcer.judge.validation import load_checked_contract
from enforcer.judge.verdict import Headers, Ruling, Verdict
from enforcer.registry.client import Registry
from enforcer.registry.judging import judge_fetching

Data: TypeAlias = bytes | bytearray | memoryview | str | None

FORGET_UNKNOWN_IDS_SECONDS = 10.0

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Judge:
    """Gives the verdicts that the relay would give, but for the rules that need the stream.

    Threads may share one; their calls take turns. `now` is the record's time: a `datetime`
    (UTC if naive) or milliseconds since the epoch, as Kafka counts. It defaults to the clock.
    """

    def __init__(self, contract: Contract, registry: Registry | None = None) -> None:
        if not isinstance(contract, Contract):
            raise TypeError("make a judge with Judge.from_file(path)")
        self._judge = ContractJudge(contract)
        self._registry = registry
        self._turn = threading.Lock()
        self._forgot_at = time.monotonic()
        self._plainly_conforms = QuickCheck(self._judge.judge, self._turn, time).conforms
        self._conforms = Verdict("forward", (), self._judge.unchecked)

    @classmethod
    def from_file(cls, path: str | Path, registry: str | Registry | None = None) -> Self:
        """Raises `ContractError`. `registry`, a URL, is needed only to `check` Confluent bytes."""
        contract = load_checked_contract(path)
        return cls(contract, Registry(registry) if isinstance(registry, str) else registry)

    def check(
        self,
        value: bytes | bytearray | memoryview | None,
        key: Data = None,
        headers: Iterable[tuple[str, Data]] | Mapping[str, Data] | None = (),
        now: datetime | int | None = None,
    ) -> Verdict:
        """Judges a record as it is on the wire. Raises `RegistryUnavailable` in an outage."""
        if self._plainly_conforms(value, key, headers, now):
            return self._conforms
        if not isinstance(value, bytes | bytearray | memoryview | None):
            kind = type(value).__name__
            raise TypeError(f"check takes a record's bytes, not a {kind}; see check_record")
        record = _bytes(value), _bytes(key), _headers(headers)
        with self._turn:
            self._judge.expire_waivers(clock.now_ms())
            if time.monotonic() - self._forgot_at > FORGET_UNKNOWN_IDS_SECONDS:
                self._forgot_at = time.monotonic()
                self._judge.forget_unknown()
            ruling = judge_fetching(self._judge, self._registry, *record, _millis(now))
        return _verdict(ruling, self._judge.unchecked)

    def check_record(
        self,
        record: Any,
        now: datetime | int | None = None,
        *,
        key: Any = MISSING,
        headers: Iterable[tuple[str, Data]] | Mapping[str, Data] | None = None,
    ) -> Verdict:
        """Judges a record that a producer is about to serialize with the contract's schema.

        `key` is unserialized too. Rules that need a key or headers are unchecked without them.
        """
        listed = None if headers is None else _headers(headers)
        with self._turn:
            self._unframed.expire_waivers(clock.now_ms())
            ruling = self._unframed.record(record, _millis(now), key, listed)
            return _verdict(ruling, self._unframed.unchecked_with(key, listed))

    def check_schema(self, schema: Any, references: Sequence[Any] = ()) -> Verdict:
        """Judges a writer schema. It and the schemas that it refers to are JSON, parsed or not."""
        with self._turn:
            self._unframed.expire_waivers(clock.now_ms())
            plan = self._unframed.plan(
                self._document(schema), [self._document(one) for one in references]
            )
            return _verdict(self._unframed.schema(plan, _millis(None)), ())

    @cached_property
    def _unframed(self) -> UnframedJudge:
        return UnframedJudge.of(self._judge.contract)

    def _document(self, schema: Any) -> Any:
        """Serializers hold a schema as text. A type's bare name is a parsed schema already."""
        if isinstance(schema, str):
            with suppress(SchemaError):
                return self._judge.contract.format.document(schema)
        return schema


def _headers(headers: Iterable[tuple[str, Data]] | Mapping[str, Data] | None) -> Headers:
    pairs = headers.items() if isinstance(headers, Mapping) else headers or ()
    return [(name, _bytes(data)) for name, data in pairs]


def _verdict(ruling: Ruling, unchecked: tuple[str, ...]) -> Verdict:
    return Verdict(ruling.action, ruling.violations, unchecked)


def _bytes(data: Data) -> bytes | None:
    if isinstance(data, str):
        return data.encode()
    # bytes(7) would be seven zeros, so anything but a buffer is left to fail.
    return data if data is None or type(data) is bytes else memoryview(data).tobytes()


def _millis(now: datetime | int | None) -> int:
    if now is None:
        return clock.now_ms()
    if isinstance(now, datetime):
        moment = now if now.tzinfo else now.replace(tzinfo=UTC)
        return clock.milliseconds(moment - _EPOCH)
    if not isinstance(now, int) or abs(now) >= 2**63:
        raise TypeError("now must be a datetime, or whole milliseconds since the epoch")
    return now
