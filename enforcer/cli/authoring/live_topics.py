"""What `init` learns from live topics."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from enforcer.cli.topic_patterns import topics_matching
from enforcer.contract.catalog import survey_catalog
from enforcer.errors import EnforcerError
from enforcer.gate.draft.drafting import Seed, Start
from enforcer.gate.draft.names import slug
from enforcer.gate.draft.unschemed import from_bodies
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.topics import is_compacted
from enforcer.ops.sampling import NoSchemaIds, sample_topic, unframed_records
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryUnavailable
from enforcer.schema.debezium import is_envelope
from enforcer.schema.model import Record
from enforcer.settings import Settings
from enforcer.wire import wire_named


def sampled_many(
    settings: Settings,
    given: Sequence[str],
    output: Path,
    owner: str,
    limit: int,
    force: bool,
    wire: str,
) -> tuple[list[Start], list[str]]:
    """The seeds, and why each other topic has none. Topics that have a contract are passed over."""
    sample = TopicSampler(settings, owner, limit, wire)
    names = sample.cluster.partition_counts()
    contracts = survey_catalog([output])[0].contracts.values() if output.is_dir() else ()
    served = {one.spec.topics.ingress for one in contracts}
    served |= {one.spec.topics.published for one in contracts}
    dead_letters = {one.spec.topics.dead_letter for one in contracts}
    sources = [
        name
        for name in names
        if not name.startswith(("_", f"{settings.namespace}."))
        and not name.endswith(".dlq")
        and not (name.endswith(".in") and name.removesuffix(".in") in names)
        and name not in dead_letters
    ]
    seeds: dict[str, Start] = {}
    failures = []
    for topic in topics_matching(given, sources):
        if topic in served and not force:
            click.echo(f"{topic} has a contract already")
            continue
        try:
            start = sample(topic, None)
        except (KafkaTrouble, RegistryUnavailable) as trouble:
            if topic in names:
                raise  # an outage, which every other topic would wait out too
            failures.append(str(trouble))
        except EnforcerError as error:
            failures.append(str(error))
        else:
            if (first := seeds.setdefault(start[0].name, start)) is not start:
                failures.append(
                    f"{topic} would be named like {first[0].topic}; draft it with --name"
                )
    return list(seeds.values()), failures


class TopicSampler:
    def __init__(self, settings: Settings, owner: str, limit: int, wire: str) -> None:
        self.cluster = Cluster(settings)
        asks = settings.registry and wire_named(wire).has_subjects  # plain JSON needs none
        self._registry = Registry.from_settings(settings) if asks else None
        self._owner, self._limit, self._wire = owner, limit, wire

    def __call__(self, topic: str, name: str | None) -> Start:
        try:
            sample = sample_topic(self.cluster, self._registry, topic, self._limit, self._wire)
        except NoSchemaIds:
            if start := self._unframed(topic, name):
                return start
            raise
        skipped = f"; {sample.skipped:,} more could not be read" if sample.skipped else ""
        click.echo(f"Sampled {len(sample.records):,} records of {topic}{skipped}")
        stem = topic.removesuffix(".in") if is_envelope(sample.schema) else topic
        name = name or slug(stem, "contract")
        format = sample.format
        key_schema = sample.key_document and format.text_of(sample.key_document)
        documents = sample.type_documents or {name: sample.document}
        texts = {format.text_of(one): stem for stem, one in documents.items()}
        root = [sample.schema.full_name] if isinstance(sample.schema, Record) else []
        seed = Seed(
            name,
            self._owner,
            topic,
            {stem + format.suffix_of(text): text for text, stem in texts.items()},
            key_schema,
            sample.records,
            sample.keys,
            sample.retention,
            roots=list(sample.type_documents) or root * (not format.names_its_type),
            format=format.name,
            subjects=sample.subjects,
            wire=self._wire,
            compacted=self._is_compacted(topic),
        )
        return seed, sample.schema

    def _is_compacted(self, topic: str) -> bool:
        return is_compacted(self.cluster.topic_configs([topic]).get(topic))

    def _unframed(self, topic: str, name: str | None) -> Start | None:
        values, keys = unframed_records(self.cluster, topic, self._limit)
        if not any(value.lstrip().startswith(b"{") for value in values):
            return None  # asking the format could only say that its extra is missing
        blank = Seed(name or slug(topic, "contract"), self._owner, topic, {})
        blank = replace(blank, compacted=self._is_compacted(topic))
        if start := from_bodies(blank, values, keys):
            unread = len(values) - len(start[0].records)
            skipped = f"; {unread:,} more could not be read" if unread else ""
            click.echo(f"Sampled {len(start[0].records):,} records of {topic}{skipped}")
        return start
