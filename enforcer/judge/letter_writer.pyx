# cython: language_level=3
"""Writes dead letters. `dead_letter.py` describes their report, and reads it."""

cimport cython

import json
from functools import lru_cache, partial
from json.encoder import encode_basestring_ascii as json_string

from enforcer.judge import headers as names

REPORT_FORMAT = 1
MAX_CACHED = 1_000

cdef str _PREFIX = names.PREFIX, _RULES = names.RULES, _REPORT = names.REPORT
cdef str _OFFSET = names.SOURCE_OFFSET, _TIMESTAMP = names.SOURCE_TIMESTAMP


@cython.final
cdef class DeadLetters:
    """A flood of bad records comes through here, so the report is joined from ready parts."""

    cdef list _constant
    cdef object _envelope, _entry

    def __init__(self, contract, downstream=()):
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
        self, ruling, key, value, headers, topic, partition, long long offset, long long timestamp,
        fits, topic_id=None, turn=None,
    ):
        """The fullest letter that `fits`; if none does, the smallest.

        One that lacks some of the record ends with `enforcer.truncated`; see `letter_parts`.
        """
        cdef tuple violations = ruling.violations, envelope, parts
        cdef str name, rules, offset_text, timestamp_text, report
        envelope = self._envelope(topic, partition, topic_id, ruling.schema_id, ruling.type)
        topic_header, partition_header, before_offset, after_timestamp = envelope
        own = []
        for header in headers or ():
            name = header[0]
            if not name.startswith(_PREFIX):
                own.append(header)
        entries = []
        for violation in violations:
            rule, path, expected, observed, read_by, _ = violation[:]  # a plain tuple is quicker
            parts = self._entry(rule, path, expected, read_by)
            entries.append(f"{parts[0]}{json_string(observed)}{parts[1]}")
        rules = rule if len(entries) == 1 else ",".join(sorted({v.rule for v in violations}))
        offset_text = f"{offset}"
        timestamp_text = f"{timestamp}"
        ours = [
            *self._constant,
            (_RULES, rules.encode()),
            topic_header,
            partition_header,
            (_OFFSET, offset_text.encode()),
            (_TIMESTAMP, timestamp_text.encode()),
        ]
        opening = f'{before_offset}{offset_text},"timestamp":{timestamp_text}{after_timestamp}'
        if turn is not None:
            opening += _turn(*turn)
        report = f'{opening}"violations":[{",".join(entries)}]}}'
        whole = [*own, *ours, (_REPORT, report.encode())]
        if fits(key, value, whole):
            return key, value, whole
        for letter in _smaller((key, value, own), ours, opening, entries):
            if fits(*letter):
                break
        return letter


def _envelope(opening, topic, partition, topic_id, schema_id, event):
    """The source's two headers, and the report's text before and after the record's place."""
    before = f'{opening},"source":{{"topic":{json_string(topic)},"partition":{partition}'
    after = f',"topic_id":{json_string(topic_id)}' if topic_id else ""
    after += f'}},"schema_id":{_compact(schema_id)},'
    if event is not None:
        after += f'"type":{json_string(event.strip("[]"))},'
    headers = (names.SOURCE_TOPIC, topic.encode()), (names.SOURCE_PARTITION, b"%d" % partition)
    return *headers, f'{before},"offset":', after


def _turn(queue, number, waits_for):
    text = f'"queue":{json_string(queue)},"turn":{number},'
    if waits_for is None:
        return text
    return f'{text}"waits_for":{{"partition":{waits_for[0]},"offset":{waits_for[1]}}},'


def _entry(rule, path, expected, read_by):
    """A violation's text before and after what was observed."""
    before = _compact({"rule": rule, "path": path, "expected": expected})[:-1]
    return f'{before},"observed":', f',"read_by":{_compact(read_by)}}}'


def _smaller(record, ours, opening, entries):
    """Ever smaller letters. The report gives way before any part of the record does."""
    key, value, own = record

    def reports():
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


def _compact(document):
    return json.dumps(document, separators=(",", ":"))
