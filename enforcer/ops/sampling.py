"""A live topic's schema and some of its newest records, from which `init` drafts a contract."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from enforcer.engine.hooks import Mark, watch_for
from enforcer.engine.walker import Scanner
from enforcer.errors import EnforcerError
from enforcer.formats import DEFAULT, NAMES, format_named
from enforcer.formats.base import Format, Misfit, SchemaFileError
from enforcer.gate.draft.sample import TABLES, Capture, Sampled, capture_of
from enforcer.judge.verdict import SchemaRef
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.ops.cluster.recent import recent_records
from enforcer.ops.cluster.subjects import parsed
from enforcer.ops.sampled_types import Seen, Strategy, separate_types, strategy_of
from enforcer.registry.client import Registry
from enforcer.registry.judging import fetch_in, kind_of
from enforcer.registry.schemas import RegisteredSchema
from enforcer.registry.subjects import subject_of
from enforcer.schema.events import type_steps
from enforcer.schema.model import Schema
from enforcer.wire.base import Frame, Rooted, id_of
from enforcer.wire.resemblance import is_foreign, resembled

MAX_SAMPLE_BYTES = 64 * 1024 * 1024
MAX_WRITERS = 50


class NoSchemaIds(EnforcerError):
    """No record leads to a schema, so at most its own content says what it is."""


@dataclass(frozen=True)
class TopicSample:
    document: Any  # the newest writer schema, as JSON that needs no references
    schema: Schema
    records: list[Any]  # as a consumer reads them through that schema; an event as {its type: it}
    keys: list[bytes | None]  # one for each record
    key_document: Any | None  # where the keys have a schema too
    partitions: int
    retention: timedelta | None
    tombstones: int
    skipped: int  # not framed, damaged, or of a schema that the newest can't read
    subjects: Strategy = "topic"
    format: Format = field(default_factory=format_named)
    # Where each event type has a schema of its own: those, by name, in place of `document`.
    type_documents: dict[str, Any] = field(default_factory=dict)
    written: list[Sampled] = field(default_factory=list)  # `records`, and the tombstones
    capture: Capture | None = None


class _Framed(NamedTuple):
    ref: SchemaRef
    body: bytes
    whole: Sampled


@dataclass
class _Writer:
    registered: RegisteredSchema
    schema: Schema
    format: Format

    @property
    def document(self) -> Any:
        """Its own, with its docs and properties, if a contract could use that as it is."""
        if self.format.root_of(self.schema) is not None:  # its text names no top-level type
            return self.format.document(self.format.standalone(self.schema, indent=2))
        text = self.format.file_text(self.registered.text, self.registered.dependencies)
        try:
            return self.format.load([(Path(), text)]).document
        except SchemaFileError:
            return self.format.document(self.format.standalone(self.schema))

    @cached_property
    def scanner(self) -> Scanner:
        return self.format.scanner(self.schema, self.schema)

    def reads(self, older: Schema) -> bool:
        return _reads(self.format, self.schema, older)


def _reads(format: Format, reader: Schema, writer: Schema) -> bool:
    return not format.read_problems(reader, writer) and not format.meaning_changes(writer, reader)


def _reader(format: Format, writer: Schema, reader: Schema) -> Callable[[bytes], Any]:
    read = format.sample_reader(writer, reader)
    if not type_steps(reader):
        return read
    watch = watch_for(reader)
    for step in type_steps(reader).values():
        watch.mark(step, Mark(0, step))
    scanner = format.scanner(writer, reader, watch, 1)

    def read_event(body: bytes) -> Any:
        value = read(body)
        scanner.scan(body, 0, 0)
        return {scanner.slots[0]: value}

    return read_event


def sample_topic(
    cluster: Cluster,
    registry: Registry | None,
    topic: str,
    limit: int = 1000,
    wire: str = "confluent",
) -> TopicSample:
    """Without a record, the schema is the latest under the topic's subject."""
    format = format_named(DEFAULT, wire)
    if registry is None and format.wire.has_subjects:
        raise NoSchemaIds(f"the schema of {topic} is in its registry: pass --registry URL")
    sample, unread = newest_records(cluster, topic, limit)
    deletions = [one for one in sample if one.value is None]
    seen, tombstones = len(sample) + unread, len(deletions)
    framed, key_refs = _framed(format, sample)
    subject = subject_of(topic, "value")
    own = _format_of(registry, format, subject, framed)
    if own is not format:
        format = own
        framed, key_refs = _framed(format, sample)
    counts = Counter(record.ref for record in framed)
    writers = _writers(registry, format, subject, counts)
    newest = _newest(writers) if seen > tombstones else _latest(registry, format, subject)
    if newest is None or (framed and not any(_is_datum(writers, one) for one in framed)):
        cause = _why_unread(registry, format, subject, framed, seen - tombstones)
        values = (one for one in sample if one.value is not None)
        looks = Counter(resembled(one.value or b"", one.headers, "value") for one in values)
        other = max(looks, key=looks.__getitem__, default=None)
        if is_foreign(other, wire):
            way = f"Pass --wire {other}" if other != "single_object" else "No registry has those"
            cause = f"its records look like `wire: {other}`. {way}"
        raise (EnforcerError if framed else NoSchemaIds)(
            f"nothing can be drafted from {topic}: {cause}. "
            f"Or draft from the schema's {format.suffix} file"
        )
    capture = capture_of(newest.schema, topic, sample)
    if capture in TABLES:
        # A table has one schema at a time, whether or not it can read the one before.
        known = [record for record in framed if record.ref in writers]
        newest = writers[known[-1].ref] if known else newest
    written = [
        Seen(writer.registered.id or 0, writer.schema, writer.document, counts[ref])
        for ref, writer in writers.items()
    ]
    asked = registry if wire == "confluent" else None  # other wires' ids name no subject
    strategy = strategy_of(asked, topic, written[0]) if asked and written else "topic"
    types = separate_types(asked, format, topic, written, strategy)
    schema = types.schema if types else newest.schema
    readers = {
        ref: _reader(format, writer.schema, schema)
        for ref, writer in writers.items()
        if _reads(format, schema, writer.schema)
    }
    records, kept = [], []
    for ref, body, whole in framed:
        if read := readers.get(ref):
            with suppress(Misfit):
                records.append(read(body))
                kept.append(whole)
    # A plain binary key can look framed by chance, but not most of them with the same id.
    keyed = any(count * 2 > len(framed) for count in key_refs.values())
    key_writer = (
        _newest(_writers(registry, format, subject_of(topic, "key"), key_refs)) if keyed else None
    )
    config = cluster.topic_configs([topic]).get(topic, {})
    kept_ms = int(config["retention.ms"]) if "delete" in config.get("cleanup.policy", "") else -1
    return TopicSample(
        document=newest.document,
        schema=schema,
        records=records,
        keys=[one.key for one in kept],
        key_document=key_writer and key_writer.document,
        partitions=len(cluster.partitions(topic)),
        retention=timedelta(milliseconds=kept_ms) if 0 < kept_ms < 2**45 else None,
        tombstones=tombstones,
        skipped=seen - tombstones - len(records),
        subjects=strategy,
        format=format,
        type_documents=types.documents if types else {},
        written=kept + deletions,
        capture=capture,
    )


def newest_records(cluster: Cluster, topic: str, limit: int) -> tuple[list[Sampled], int]:
    """Oldest first, and how many more have headers that can't be read."""
    sample, unread, size = [], 0, 0
    for message in recent_records(cluster, topic, limit=limit):
        try:
            headers = headers_of(message)
        except UnreadableHeaders:
            unread += 1
            continue
        value, key = message.value(), message.key()
        sample.append(Sampled(value, key, headers, message.timestamp()[1]))
        size += len(value or b"") + len(key or b"") + sum(len(v or b"") for _, v in headers)
        if size > MAX_SAMPLE_BYTES:
            break
    return sorted(sample, key=lambda one: one.at), unread


def _format_of(
    registry: Registry | None, read_as: Format, subject: str, framed: list[_Framed]
) -> Format:
    """That of the commonest schema, or without a record that of the subject's latest."""
    kind = None
    for ref, _ in Counter(record.ref for record in framed).most_common(1):
        kind = kind_of(registry, read_as, ref, subject)
    if not framed and registry and (latest := registry.latest(subject)):
        kind = latest.kind
    name = (kind or DEFAULT).lower()
    return format_named(name if name in NAMES else DEFAULT, read_as.wire.name)


def _framed(format: Format, sample: list[Sampled]) -> tuple[list[_Framed], Counter[SchemaRef]]:
    """The records whose values name a schema, and the schemas that their keys name."""
    framed, key_refs = [], Counter[SchemaRef]()
    for one in sample:
        frame = None if one.value is None else format.wire.unframe(one.value, one.headers, "value")
        if isinstance(frame, Frame) and frame.ref is not None:
            framed.append(_Framed(frame.ref, frame.body(one.value or b""), one))
            key_frame = format.wire.unframe(one.key or b"", one.headers, "key")
            if one.key is not None and isinstance(key_frame, Frame) and key_frame.ref is not None:
                key_refs[key_frame.ref] += 1
    return framed, key_refs


def _writers(
    registry: Registry | None, format: Format, subject: str, refs: Counter[SchemaRef]
) -> dict[SchemaRef, _Writer]:
    """The commonest first."""
    writers = {}
    for ref, _ in refs.most_common(MAX_WRITERS):
        registered = fetch_in(registry, format, ref, subject)
        root = ref.root if isinstance(ref, Rooted) else None
        if registered and (schema := parsed(registered, format, root=root)):
            writers[ref] = _Writer(registered, schema, format)
    return writers


def _is_datum(writers: dict[SchemaRef, _Writer], record: _Framed) -> bool:
    return record.ref in writers and writers[record.ref].scanner.scan(record.body, 0, 0) >= 0


def _why_unread(
    registry: Registry | None, format: Format, subject: str, framed: list[_Framed], values: int
) -> str:
    if values and not framed:
        return (
            f"none of its {values:,} newest records starts with a schema id as "
            f"`wire: {format.wire.name}` has it. Check their format, and how they are framed"
        )
    if framed:
        [(ref, _)] = Counter(record.ref for record in framed).most_common(1)
        registered, named = fetch_in(registry, format, ref, subject), f"schema {id_of(ref)}"
        if registered is None:
            return f"its records name {named}, which the registry lacks. Check --registry"
    else:
        registered = registry.latest(subject) if registry else None
        if registered is None:
            return f"it has no record, and {subject} has no schema. Check --registry"
        named = f"the latest schema of {subject}"
    if isinstance(why := registered.parse_in(format), str):
        return f"{named} is refused as {format.noun} schema: {why}. Register a valid one"
    return f"its records name {named}, but are not valid under it. Check --registry"


def _newest(writers: dict[SchemaRef, _Writer]) -> _Writer | None:
    """The last registered that can read the commonest, so a stray record's schema never wins."""
    if not writers:
        return None
    commonest = next(iter(writers.values())).schema
    heirs = (writer for writer in writers.values() if writer.reads(commonest))
    return max(heirs, key=lambda writer: writer.registered.id or 0)


def _latest(registry: Registry | None, format: Format, subject: str) -> _Writer | None:
    for registered in reversed(registry.versions(subject).values() if registry else ()):
        if schema := parsed(registered, format):
            return _Writer(registered, schema, format)
    return None
