"""What is known before a contract is drafted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeAlias

from enforcer.formats import DEFAULT, format_named
from enforcer.gate.draft.sample import Capture, Sampled
from enforcer.schema.model import Schema


@dataclass(frozen=True)
class Seed:
    name: str
    owner: str
    topic: str
    schemas: dict[str, str]  # file names and their text, the referenced types first
    key_schema: str | None = None
    records: Sequence[Any] = ()
    keys: Sequence[bytes | None] = ()  # one for each record; of a JSON key, its one value as text
    retention: timedelta | None = None
    linked: bool = False  # `schemas` are where their names lead, and are not to be written
    folders: Sequence[str] = ()  # that hold `schemas`, to be named in their place
    roots: Sequence[str] = ()
    subjects: str = "topic"
    wire: str = "confluent"
    format: str = DEFAULT
    compacted: bool = False  # the topic keeps only each key's latest record
    sample: Sequence[Sampled] = ()  # `records` as they were written, and the tombstones
    capture: Capture | None = None
    has_schema_per_event: bool = False  # each is derived from its event, and follows no other
    embeds: Mapping[str, str | list[str]] = field(default_factory=dict)  # the clause, by path
    embedded: Mapping[str, str] = field(default_factory=dict)  # the files that it names
    # These three are set where the sample breaks what would be drafted without them.
    left_out: frozenset[str] = frozenset()  # rule ids
    history: Mapping[str, str] = field(default_factory=dict)  # file names and their text
    compatibility: str | None = None

    @property
    def files(self) -> dict[str, str]:
        """Those of the values' schemas."""
        return {**self.schemas, **self.history, **self.embedded}

    @property
    def key_clause(self) -> dict[str, str]:
        format = format_named(self.format)
        suffix = format.suffix_of(self.key_schema or "")
        return {"format": format.name, "schema": f"{self.name}.key{suffix}"}

    @property
    def schema_clauses(self) -> dict[str, Any]:
        clauses = {"schema": list(self.folders or self.schemas), "root": list(self.roots)}
        clauses["format"] = [] if self.format == DEFAULT else [self.format]
        clauses["wire"] = [] if self.wire == "confluent" else [self.wire]
        clauses["compatibility"] = [self.compatibility] if self.compatibility else []
        given = {key: one[0] if len(one) == 1 else one for key, one in clauses.items() if one}
        return given | ({"history": list(self.history)} if self.history else {})

    def kept(self, path: str, clause: Mapping[str, Any]) -> dict[str, Any]:
        """The clause of a field or a header, less the constraints that the sample breaks."""
        return {key: value for key, value in clause.items() if f"{path}:{key}" not in self.left_out}


Start: TypeAlias = tuple[Seed, Schema]  # with the seed's schema, parsed
