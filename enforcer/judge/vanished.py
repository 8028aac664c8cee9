"""Fields that an unlisted writer schema has lost, although something reads them.

A database migration never passes the gate. Its new schema is compatible wherever the lost field
has a default, and readers would then see that default in every record.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from enforcer.contract.checked import checked_paths
from enforcer.contract.contract import Contract
from enforcer.rules.values import shortened
from enforcer.schema.compatibility import record_pairs
from enforcer.schema.kinds import branches_of, describe, kind_of
from enforcer.schema.model import Field, Record, Schema
from enforcer.schema.paths import find, join, split_type, typed_paths, walk
from enforcer.schema.resolution import pair_fields
from enforcer.violation import Violation

DROPPED = "schema.dropped"


class _Loss(NamedTuple):
    path: str
    field: Field
    successor: Field | None  # the unknown field that looks like it under a new name


class VanishedFields:
    def __init__(self, contract: Contract, rule_reads: Iterable[tuple[str, str]]) -> None:
        """`rule_reads` pairs each rule's name with each path that it reads."""
        self._contract, self._schema = contract, contract.schema.parsed
        self._rule_reads = list(rule_reads)

    def __call__(self, writer: Schema) -> Iterator[Violation]:
        """`schema.meaning` for what looks renamed, and `schema.dropped` for the rest."""
        for loss in self._losses(writer):
            uses = [(path, self._readers(path)) for path in self._paths(loss)]
            path = max(uses, key=lambda use: len(use[1]))[0]
            readers = list(dict.fromkeys(name for _, names in uses for name in names))
            if not readers:
                continue
            consumers = tuple(sorted({c for one, _ in uses for c in self._contract.read_by(one)}))
            expected = f"{path}, which is read by {shortened(', '.join(readers), 200)}"
            if loss.successor is None:
                observed = (
                    "a schema without it, so readers see only its default. Restore the field, or "
                    "bring the schema into the contract with `enforcer pull`"
                )
                yield Violation(DROPPED, path, expected, observed, consumers, "warn")
            else:
                new = shortened(loss.successor.name, 60)
                way = f"If so, add {new} to its aliases; if not, add the schema to `history`"
                if self._contract.format.keyed_by_name:  # such a format has no aliases
                    way = "Bring the schema into the contract with `enforcer pull`"
                observed = (
                    f"{new} in its place, so it looks renamed and readers would see only its "
                    f"default. {way}"
                )
                yield Violation("schema.meaning", path, expected, observed, consumers)

    def _losses(self, writer: Schema) -> Iterator[_Loss]:
        for path, ours, theirs in record_pairs(self._schema, writer):
            fed = pair_fields(ours, theirs)
            if all(fed.values()):
                continue
            earlier = self._earlier.get(ours, [])
            excused = {f for old in earlier for f, had in pair_fields(ours, old).items() if not had}
            lost = [field for field, source in fed.items() if not source and field not in excused]
            known = {field.name for old in earlier for field in old.fields}
            successors = _successors(lost, fed, theirs, known)
            yield from (_Loss(join(path, one.name), one, successors.get(one)) for one in lost)

    @cached_property
    def _earlier(self) -> dict[Record, list[Record]]:
        found: dict[Record, list[Record]] = {}
        for listed in self._contract.history:
            for _, ours, old in record_pairs(self._schema, listed.parsed):
                found.setdefault(ours, []).append(old)
        return found

    def _paths(self, loss: _Loss) -> list[str]:
        """A record type that is used twice, as in `before` and `after`, loses it in each use."""
        paths = dict.fromkeys([loss.path, *self._paths_by_field.get(loss.field, ())])
        event_type = split_type(self._schema, loss.path)[0]
        return [path for path in paths if split_type(self._schema, path)[0] is event_type]

    @cached_property
    def _paths_by_field(self) -> dict[Field, list[str]]:
        found: dict[Field, list[str]] = {}
        for target in walk(self._schema):
            for field in () if target.stars else target.fields:
                found.setdefault(field, []).append(target.path)
        return found

    def _readers(self, path: str) -> list[str]:
        """Consumers first, then the checks."""
        rules = (name for name, read in self._rule_reads if self._contract.meets(path, read))
        return [*self._contract.read_by(path), *rules, *self._clauses.get(path, ())]

    @cached_property
    def _clauses(self) -> dict[str, list[str]]:
        """By path, the clauses that look at that value or at a part of it."""
        found: dict[str, list[str]] = {}
        for name, written in checked_paths(self._contract):
            for path in typed_paths(self._schema, written):
                target = find(self._schema, path)
                for step in target.lineage() if target else ():
                    found.setdefault(step.path, []).append(name)
        return found


def _successors(
    lost: Sequence[Field], fed: dict[Field, Field | None], writer: Record, known: set[str]
) -> dict[Field, Field]:
    """A rename keeps a field's type and its place; or its name, but for case and underscores."""
    shared = set(fed.values())
    unknown = [one for one in writer.fields if one not in shared and one.name not in known]
    by_spelling = {_spelling(one): one for one in unknown}
    found = {one: twin for one in lost if (twin := by_spelling.pop(_spelling(one), None))}
    gaps = _gaps([(one, one if one in shared else None) for one in writer.fields])
    gaps |= _gaps(list(fed.items()))
    candidates: dict[object, list[Field]] = {}
    taken = set(found.values())
    for one in unknown:
        if one not in taken:
            candidates.setdefault((gaps[one], _shape(one)), []).append(one)
    for one in lost:
        if one not in found and (rivals := candidates.get((gaps[one], _shape(one)))):
            found[one] = rivals.pop(0)
    return found


def _gaps(
    fields: Sequence[tuple[Field, Field | None]],
) -> dict[Field, tuple[Field | None, Field | None]]:
    """For each field without a counterpart: the writer's known fields on either side of it."""
    found: dict[Field, tuple[Field | None, Field | None]] = {}
    before, waiting = None, list[Field]()
    for field, counterpart in fields:
        if counterpart is None:
            waiting.append(field)
        else:
            found |= dict.fromkeys(waiting, (before, counterpart))
            before, waiting = counterpart, []
    return found | dict.fromkeys(waiting, (before, None))


def _spelling(field: Field) -> str:
    return field.name.replace("_", "").casefold()


def _shape(field: Field) -> frozenset[str]:
    """Tools name a nested type after its field, so a rename changes that name too."""
    return frozenset(
        kind if (kind := kind_of(node)) in ("record", "enum") else describe(node)
        for node in branches_of(field.schema)
    )
