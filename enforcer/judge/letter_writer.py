# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator"
"""Writes dead letters. `dead_letter.py` describes their report, and reads it."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from json.encoder import encode_basestring_ascii as json_string
from typing import Any, TypeAlias

import cython

from enforcer.contract.contract import Contract
from enforcer.judge import headers as names
from enforcer.judge.verdict import Headers, Ruling

REPORT_FORMAT = 1
MAX_CACHED = 1_000

Letter: TypeAlias = tuple[bytes | None, bytes | None, Headers]  # key, value and headers
Fits: TypeAlias = Callable[[bytes | None, bytes | None, Headers], bool]

_PREFIX = cython.declare(str, names.PREFIX)
_RULES = cython.declare(str, names.RULES)
_OFFSET = cython.declare(str, names.SOURCE_OFFSET)
_TIMESTAMP = cython.declare(str, names.SOURCE_TIMESTAMP)
_REPORT = cython.declare(str, names.REPORT)


@cython.final
@cython.cclass
class DeadLetters:
    """A flood of bad records comes through here, so the report is joined from ready parts."""

    _constant: list[Any]
    _envelope: Any
    _entry: Any

    def __init__(self, contract: Contract, downstream: Iterable[str] = ()) -> None:
        spec = contract.spec
        consumers = sorted(spec.consumers)
        self._constant = [
            (names.CONTRACT, spec.contract.encode()),
            (names.VERSION, spec.version.encode()),
            (names.OWNER, spec.owner.encode()),
            (names.TIER, str(spec.tier or "").encode()),
            (names.CONSUMERS, ",".join(consumers).encode()),
        ]
        identity = {
            "format": REPORT_FORMAT,
            "contract": spec.contract,
            "version": spec.version,
            "owner": spec.owner,
            "tier": spec.tier,
            "consumers": consumers,
            "downstream": sorted(downstream),
        }
        self._envelope = lru_cache(MAX_CACHED)(partial(_envelope, _compact(identity)[:-1]))
        self._entry = lru_cache(MAX_CACHED)(_entry)

    def write(
        self,
        ruling: Ruling,
        key: bytes | None,
        value: bytes | None,
        headers: Headers | None,
        topic: str,
        partition: int,
        offset: cython.longlong,
        timestamp: cython.longlong,
        fits: Fits,
        topic_id: str | None = None,
    ) -> Letter:
        """The fullest letter that `fits`; if none does, the smallest.

        One that lacks some of the record ends with `enforcer.truncated`; see `letter_parts`.
        """
        violations: tuple[Any, ...] = ruling.violations
        envelope: tuple[Any, ...]
        envelope = self._envelope(topic, partition, topic_id, ruling.schema_id, ruling.type)
        topic_header, partition_header, before_offset, after_timestamp = envelope
        name: str
        own = []
        for header in headers or ():
            name = header[0]
            if not name.startswith(_PREFIX):
                own.append(header)
        entries = []
        for violation in violations:
            rule, path, expected, observed, read_by, _ = violation[:]  # a plain tuple is quicker
            parts: tuple[str, ...] = self._entry(rule, path, expected, read_by)
            entries.append(f"{parts[0]}{json_string(observed)}{parts[1]}")
        rules: str = rule if len(entries) == 1 else ",".join(sorted({v.rule for v in violations}))
        offset_text: str = f"{offset}"
        timestamp_text: str = f"{timestamp}"
        ours = [
            *self._constant,
            (_RULES, rules.encode()),
            topic_header,
            partition_header,
            (_OFFSET, offset_text.encode()),
            (_TIMESTAMP, timestamp_text.encode()),
        ]
        opening = f'{before_offset}{offset_text},"timestamp":{timestamp_text}{after_timestamp}'
        report: str = f'{opening}"violations":[{",".join(entries)}]}}'
        whole = [*own, *ours, (_REPORT, report.encode())]
        if fits(key, value, whole):
            return key, value, whole
        for letter in _smaller((key, value, own), ours, opening, entries):
            if fits(*letter):
                break
        return letter


def _envelope(
    opening: str,
    topic: str,
    partition: int,
    topic_id: str | None,
    schema_id: Any,
    event: str | None,
) -> tuple[Any, ...]:
    """The source's two headers, and the report's text before and after the record's place."""
    before = f'{opening},"source":{{"topic":{json_string(topic)},"partition":{partition}'
    after = f',"topic_id":{json_string(topic_id)}' if topic_id else ""
    after += f'}},"schema_id":{_compact(schema_id)},'
    if event is not None:
        after += f'"type":{json_string(event.strip("[]"))},'
    headers = (names.SOURCE_TOPIC, topic.encode()), (names.SOURCE_PARTITION, b"%d" % partition)
    return *headers, f'{before},"offset":', after


def _entry(rule: str, path: str, expected: str, read_by: tuple[str, ...]) -> tuple[str, str]:
    """A violation's text before and after what was observed."""
    before = _compact({"rule": rule, "path": path, "expected": expected})[:-1]
    return f'{before},"observed":', f',"read_by":{_compact(read_by)}}}'


def _smaller(record: Letter, ours: Headers, opening: str, entries: list[str]) -> Iterator[Letter]:
    """Ever smaller letters. The report gives way before any part of the record does."""
    key, value, own = record

    def reports() -> Iterator[tuple[str, bytes]]:
        count = len(entries)
        while True:
            omitted = f',"omitted":{len(entries) - count}' * (count < len(entries))
            text = f'{opening}"violations":[{",".join(entries[:count])}]{omitted}}}'
            yield names.REPORT, text.encode()
            if count == 0:
                return
            count //= 2

    for report in reports():
        yield key, value, [*own, *ours, report]
    # Empty, not null: a null value would read as a tombstone.
    emptied = None if value is None else b""
    for lacking, kept_key, kept_headers in (
        (b"value", key, own),
        (b"headers,value", key, []),
        (b"headers,key,value", None, []),
    ):
        for report in reports():
            yield kept_key, emptied, [*kept_headers, *ours, report, (names.TRUNCATED, lacking)]


def _compact(document: Any) -> str:
    return json.dumps(document, separators=(",", ":"))
