"""From an id to a schema with all that it refers to, for any source and any type of schema."""

import threading
from collections.abc import Hashable
from typing import TypeAlias

from cachetools import LRUCache

from enforcer.registry.errors import AnswerTooLarge
from enforcer.registry.schemas import LATEST, Dependency, Reference, RegisteredSchema, Stored
from enforcer.registry.source import SchemaSource
from enforcer.registry.subjects import context_of

CACHE_BYTES = 16 * 1024 * 1024
ENTRY_BYTES = 1024  # added to each entry's size, so that tiny entries are bounded in number too
MAX_SCHEMA_BYTES = 8 * 1024 * 1024  # of all that one schema refers to
MAX_REFERENCES = 200

_TOO_LARGE = f"a schema of over {MAX_SCHEMA_BYTES >> 20} MB"
_Version: TypeAlias = tuple[str, int]


class _Unusable(Exception):
    """The source has the schema, but no reader could use it."""


class Resolver:
    """Blocking, and safe from any thread.

    A schema that can never be used comes back with its `problem`, and raises nothing: waiting
    would not mend it, and one record must not hold a partition for ever.
    """

    def __init__(self, source: SchemaSource) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._fetched: LRUCache[Hashable, RegisteredSchema] = LRUCache(CACHE_BYTES, _size)
        self._referenced: LRUCache[_Version, Stored] = LRUCache(CACHE_BYTES // 4, _size)

    def fetch(self, ref: int | str, subject: str | None = None) -> RegisteredSchema | None:
        """Absence is not cached: the schema may be registered a moment later."""
        with self._lock:
            if (known := self._fetched.get((ref, subject))) is not None:
                return known
        try:
            stored = self._source.schema_by_id(ref, subject)
        except AnswerTooLarge:
            return RegisteredSchema("", problem=_TOO_LARGE)
        if stored is None:
            return None
        schema = self.resolve(
            stored, ref if isinstance(ref, int) else stored.id, context_of(subject)
        )
        if schema.problem is None and _size(schema) <= self._fetched.maxsize:
            with self._lock:
                self._fetched[ref, subject] = schema
        return schema

    def resolve(self, stored: Stored, schema_id: int | None, context: str = "") -> RegisteredSchema:
        found: dict[Reference, Dependency] = {}
        problem = None
        try:
            self._collect(stored.references, found, (), context)
        except _Unusable as unusable:
            found, problem = {}, str(unusable)
        except AnswerTooLarge:
            found, problem = {}, _TOO_LARGE
        # Two subjects may hold the same type.
        dependencies = tuple(dict.fromkeys(found.values()))
        return RegisteredSchema(
            stored.text,
            stored.kind,
            stored.references,
            schema_id,
            dependencies,
            problem,
            stored.metadata,
            stored.rule_set,
        )

    def _collect(
        self,
        references: tuple[Reference, ...],
        found: dict[Reference, Dependency],
        users: tuple[_Version, ...],
        context: str,
    ) -> None:
        for reference in references:
            if context and not context_of(reference.subject):  # it is relative to its parent's
                reference = reference.model_copy(update={"subject": context + reference.subject})
            version = (reference.subject, reference.version)
            if reference in found:
                continue
            if version in users:
                raise _Unusable("a schema whose references form a cycle")
            if len(found) + len(users) >= MAX_REFERENCES:
                raise _Unusable(f"a schema with over {MAX_REFERENCES} references")
            stored = self._follow(reference)
            self._collect(
                stored.references, found, (*users, version), context_of(reference.subject)
            )
            found[reference] = Dependency(reference.name, stored.text)
            if sum(len(dependency.text) for dependency in found.values()) > MAX_SCHEMA_BYTES:
                raise _Unusable(_TOO_LARGE)

    def _follow(self, reference: Reference) -> Stored:
        subject, number = version = (reference.subject, reference.version)
        with self._lock:
            if stored := self._referenced.get(version):
                return stored
        if (stored := self._source.referenced_schema(reference)) is None:
            raise _Unusable(f"a reference to version {number} of {subject[:200]}, which is gone")
        if number != LATEST and _size(stored) <= self._referenced.maxsize:
            with self._lock:
                self._referenced[version] = stored
        return stored


def _size(schema: RegisteredSchema | Stored) -> int:
    return ENTRY_BYTES + (schema.size if isinstance(schema, RegisteredSchema) else len(schema.text))
