"""How a record names a schema of its contract. Nothing is ever registered for a mend."""

from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from typing import NamedTuple

from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.judge.verdict import Headers
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.ops.cluster.recent import recent_records
from enforcer.ops.cluster.subjects import listed_subjects, parsed, registrable
from enforcer.ops.dlq.decoding import MOST_SCHEMAS, Decoded, Decoder
from enforcer.registry.client import Registry
from enforcer.schema.model import Schema
from enforcer.wire.base import SchemaId

RECENT_RECORDS = 10_000


class Naming(NamedTuple):
    schema_id: SchemaId | None
    headers: Headers  # those that hold the id, where it doesn't go before the body
    schema: Schema | None = None  # as it is registered, where that may be in other words


class SchemaIds:
    def __init__(self, cluster: Cluster, registry: Registry | None, contract: Contract) -> None:
        self._cluster, self._registry, self._contract = cluster, registry, contract
        self._format = contract.format
        self._identity = lru_cache(MOST_SCHEMAS)(self._format.identity)
        self.naming = lru_cache(MOST_SCHEMAS)(self._find)

    def borrowed(self, schema: Schema, found: Decoded, headers: Headers) -> Naming | None:
        """That record's own naming, if it was written with this very schema."""
        if self._identity(found.schema) != self._identity(schema):
            return None
        names = self._format.wire.id_headers("value")
        own = [header for header in headers if header[0] in names and header[1]]
        return Naming(found.schema_id, own, found.schema)

    def missing(self) -> EnforcerError:
        spec = self._contract.spec
        schema = f"the schema of {spec.contract} {spec.version}"
        if spec.wire == "confluent":
            return EnforcerError(f"{schema} is not registered. Run `enforcer publish` first")
        return EnforcerError(
            f"under `wire: {spec.wire}` only a record tells the id of {schema}, and no recent one "
            "has it. Run this again once a producer has written one"
        )

    def _find(self, schema: Schema) -> Naming | None:
        wire = self._format.wire
        if not wire.uses_registry:
            return Naming(None if wire.name == "bare" else self._format.fingerprint(schema), [])
        found = self._registered(schema) if wire.name == "confluent" else self._written(schema)
        return next(found, None)

    def _registered(self, schema: Schema) -> Iterator[Naming]:
        if self._registry is None:
            raise EnforcerError(f"writing a record of {self._contract.name} needs --registry URL")
        wanted = self._identity(schema)
        for listed in listed_subjects(self._contract):
            if listed.part != "value":
                continue
            own = [registrable(file) for file in listed.files if file.identity == wanted]
            whole = [one for one in own if not one.dependencies]
            for subject in (listed.ingress, listed.published):
                for stored in (self._registry.lookup(subject, one) for one in whole):
                    if stored is not None and stored.id is not None:
                        yield Naming(stored.id, [])
                # A producer may have registered it in other words, or with references.
                for version in reversed(self._registry.versions(subject).values()):
                    theirs = parsed(version, self._format, schema)
                    if theirs is not None and self._format.identity(theirs) == wanted:
                        yield Naming(version.id, [], theirs)

    def _written(self, schema: Schema) -> Iterator[Naming]:
        """Glue's ids and Apicurio's own can't be looked up by a schema's content."""
        topics = self._contract.spec.topics
        decoder = Decoder(self._contract, self._registry, "value")
        for topic in (topics.ingress, topics.published):
            with closing(recent_records(self._cluster, topic, limit=RECENT_RECORDS)) as messages:
                for message in messages:
                    try:
                        headers = headers_of(message) or []
                    except UnreadableHeaders:
                        continue
                    found = decoder.decode(message.value() or b"", headers)
                    if found and (naming := self.borrowed(schema, found, headers)):
                        yield naming
