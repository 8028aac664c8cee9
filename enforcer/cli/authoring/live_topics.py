"""What `init` learns from live topics."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from enforcer.cli.authoring.samples import accepting_its_sample, say_sampled
from enforcer.cli.topic_patterns import topics_matching
from enforcer.contract.catalog import survey_catalog
from enforcer.errors import EnforcerError
from enforcer.gate.draft.names import slug
from enforcer.gate.draft.sample import Capture
from enforcer.gate.draft.seed import Seed, Start
from enforcer.gate.draft.unschemed import from_records
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.topics import is_compacted
from enforcer.ops.sampling import NoSchemaIds, newest_records, sample_topic
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryUnavailable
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
    served |= {each.spec.topics.published for one in contracts for each in one.outputs}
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
        return accepting_its_sample(self._sampled(topic, name), self._registry)

    def _sampled(self, topic: str, name: str | None) -> Start:
        try:
            sample = sample_topic(self.cluster, self._registry, topic, self._limit, self._wire)
        except NoSchemaIds:
            if start := self._unframed(topic, name):
                return start
            raise
        say_sampled(topic, len(sample.records), sample.skipped)
        blank = self._blank(topic, name, sample.capture)
        format = sample.format
        key_schema = sample.key_document and format.text_of(sample.key_document)
        documents = sample.type_documents or {blank.name: sample.document}
        texts = {format.text_of(one): stem for stem, one in documents.items()}
        root = [sample.schema.full_name] if isinstance(sample.schema, Record) else []
        seed = replace(
            blank,
            schemas={stem + format.suffix_of(text): text for text, stem in texts.items()},
            key_schema=key_schema,
            records=sample.records,
            keys=sample.keys,
            retention=sample.retention,
            roots=list(sample.type_documents) or root * (not format.names_its_type),
            format=format.name,
            subjects=sample.subjects,
            wire=self._wire,
            sample=sample.written,
            capture=sample.capture,
        )
        return seed, sample.schema

    def _blank(self, topic: str, name: str | None, capture: Capture | None) -> Seed:
        compacted = is_compacted(self.cluster.topic_configs([topic]).get(topic))
        # After the cut-over, the connector writes a new table straight to an ingress topic.
        topic = topic.removesuffix(".in") if capture else topic
        return Seed(name or slug(topic, "contract"), self._owner, topic, {}, compacted=compacted)

    def _unframed(self, topic: str, name: str | None) -> Start | None:
        sample, unread = newest_records(self.cluster, topic, self._limit)
        if not any((one.value or b"").lstrip().startswith((b"{", b'"')) for one in sample):
            return None  # asking the format could only say that its extra is missing
        start = from_records(self._blank(topic, name, None), sample)
        if start and (capture := start[0].capture) and topic.endswith(".in"):
            start = from_records(self._blank(topic, name, capture), sample)
        if start:
            say_sampled(topic, len(start[0].records), unread + len(sample) - len(start[0].sample))
        return start
