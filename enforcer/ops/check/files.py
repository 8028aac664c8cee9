"""Judges the records in files."""

import gzip
import io
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from enforcer import clock
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.formats.base import MISSING, PLAIN, Container, DamagedContainer
from enforcer.judge.unframed import UnframedJudge, Unwritable
from enforcer.judge.verdict import Headers, Ruling, Violation
from enforcer.ops.check.headed_records import KCAT_KEYS, with_headers
from enforcer.ops.check.json_records import NotJson, Unparsed, json_records
from enforcer.rules.values import WITHHELD, quoted
from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Array, Record

_GZIP_MAGIC = b"\x1f\x8b"


class Judged(NamedTuple):
    place: int  # a line, or a record's number in a container; from 1
    ruling: Ruling
    records: int = 1  # how many share it


class Found(NamedTuple):
    file: str
    place: int
    violation: Violation


@dataclass
class FileCheck:
    """Keeps counts of everything, and the first `limit` violations."""

    contract: Contract
    now_ms: int
    limit: int
    encoding: str = PLAIN
    headers: Headers | None = None  # of every record
    has_own_headers: bool = False  # whether each JSON record lies beside its headers
    actions: Counter[str] = field(default_factory=Counter)
    rules: Counter[str] = field(default_factory=Counter)  # records that break each
    found: list[Found] = field(default_factory=list)
    omitted: int = 0

    def __post_init__(self) -> None:
        self.judge = UnframedJudge.of(self.contract, self.encoding)
        self.judge.expire_waivers(clock.now_ms())
        self._has_kcat_keys = any(
            isinstance(one, Record) and {field.name for field in one.fields} >= KCAT_KEYS
            for one in branches_of(self.contract.schema.parsed)
        )

    @property
    def unchecked(self) -> tuple[str, ...]:
        return self.judge.unchecked_with(MISSING, [] if self.has_own_headers else self.headers)

    def add(self, name: str, stream: io.BufferedReader, show: Callable[[int], None]) -> None:
        before = self.actions.total()
        try:
            for place, ruling, records in self._judged(stream):
                self.actions[ruling.action] += records
                for rule in {violation.rule for violation in ruling.violations}:
                    self.rules[rule] += records
                kept = ruling.violations[: self.limit - len(self.found)]
                self.found += [Found(name, place, violation) for violation in kept]
                self.omitted += len(ruling.violations) - len(kept)
                show(self.actions.total())
        except (DamagedContainer, NotJson, gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise EnforcerError(f"{name} can't be read: {error}") from None
        if self.actions.total() == before:
            raise EnforcerError(f"{name} holds no record, so nothing was checked")

    def _judged(self, stream: io.BufferedReader) -> Iterator[Judged]:
        if stream.peek(2).startswith(_GZIP_MAGIC):
            stream = io.BufferedReader(cast(Any, gzip.GzipFile(fileobj=stream)))
        format = self.contract.format
        if container := format.container(stream):
            if self.has_own_headers:
                raise DamagedContainer("a container holds no headers; give them with --header")
            yield from self._container(container)
            return
        lists = any(isinstance(one, Array) for one in branches_of(self.contract.schema.parsed))
        for line, record in json_records(stream, lists_are_records=lists, show_key=self._key):
            if isinstance(record, Unparsed):
                rule = f"{format.name}.malformed"
                yield Judged(line, self.judge.refusal(rule, "one JSON value", record.why))
            else:
                yield Judged(line, self._record(line, record))

    def _key(self, key: str) -> str:
        """A map's key can be personal data."""
        is_safe = key in self.judge.field_names or not self.contract.has_pii
        return quoted(key) if is_safe else WITHHELD

    def _record(self, line: int, record: Any) -> Ruling:
        headers = self.headers
        if self.has_own_headers:
            record, own = with_headers(line, record)
            headers = [*(one for one in headers or () if one[0] not in dict(own)), *own]
            if record is None:
                return self.judge.written(None, self.now_ms, headers=headers)
        if isinstance(record, dict) and record.keys() >= KCAT_KEYS and not self._has_kcat_keys:
            raise NotJson(
                f"line {line} is the envelope that `kcat -J` puts around a record; leave out -J, "
                "pass --with-headers, or pipe it through `jq -c '.payload | fromjson? // .'`"
            )
        try:
            return self.judge.encoded(record, self.now_ms, headers=headers)
        except Unwritable as refused:
            if refused.encoding is None:
                return refused.ruling
            raise NotJson(
                f"line {line} wraps a union's value in the name of its type; "
                f"pass --encoding {refused.encoding}"
            ) from None

    def _container(self, container: Container) -> Iterator[Judged]:
        plan = self.judge.plan(container.schema)
        if plan.scanner is None:
            yield Judged(1, plan.ruling, container.count())
            return
        number = 1
        for datum, count in container.records(plan.writer.schema):
            ruling = self.judge.datum(plan, datum, self.now_ms, headers=self.headers)
            yield Judged(number, ruling, count)
            number += count
