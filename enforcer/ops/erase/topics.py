"""Which topics may hold a copy, and how each one's records are tested."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.journal.names import Names
from enforcer.journal.stream import changelog_topic
from enforcer.judge.dead_letter import Report
from enforcer.judge.verdict import Headers
from enforcer.ops.dlq.where import Undecided
from enforcer.ops.erase.person import Learner, Matcher, Person, Values
from enforcer.registry.client import Registry

Role: TypeAlias = Literal["ingress", "published", "view", "dead_letter", "internal"]
Test: TypeAlias = Callable[[bytes | None, bytes | None, Headers, int], bool]


class Reading(NamedTuple):
    """How to read one contract's records on a topic."""

    contract: Contract
    test: Test | None  # without one, only the person's texts are looked for
    method: str
    learner: Learner | None = None  # for the records of the contract that is being erased from
    is_blind: bool = False

    def wrote(self, report: Report) -> bool:
        ingress = self.contract.spec.topics.ingress
        return report.source.topic == ingress or report.contract == self.contract.name


@dataclass
class Searched:
    name: str
    role: Role
    readings: list[Reading]  # several where contracts share their dead letters

    @property
    def is_own(self) -> bool:
        return any(reading.learner for reading in self.readings)


def topics_to_search(
    person: Person,
    contract: Contract,
    others: Collection[Contract],
    registry: Registry | None,
    names: Names,
    existing: Collection[str],
    replayed_to: Collection[str],
) -> list[Searched]:
    """Those that teach us most come first: the contract's own, with the clear ones leading.

    `replayed_to` has the ingress topics to which `dlq replay --to` has sent the contract's letters.
    """
    everyone = {one.name: one for one in (*others, contract)}
    successors = [name for name, one in everyone.items() if one.spec.topics.ingress in replayed_to]
    catalog, downstream = Catalog(everyone), set(successors)
    for name in (contract.name, *successors):
        downstream.update(catalog.downstream(name))
    for one in everyone.values():
        person.referenced |= {target: set() for target in _references(one, contract).values()}

    def own(one: Contract, masked: bool) -> Reading:
        matcher = Matcher(person, one, registry, masked=masked)
        learner = Learner(person, one, registry)
        return Reading(one, matcher.matches, _flag_of(person), learner, matcher.is_blind)

    def related(one: Contract, masked: bool) -> Reading:
        return _related(person, contract, one, registry, masked, one.name in downstream)

    found: dict[str, Searched] = {}
    _add(found, contract, own)
    unrelated = []
    for other in (one for one in everyone.values() if one is not contract):
        if other.name in downstream or _references(other, contract):
            _add(found, other, related)
        else:
            unrelated.append(other)
    for other in unrelated:
        if other.spec.topics.dead_letter in found:
            found[other.spec.topics.dead_letter].readings.append(related(other, False))
    # An observed contract needs only its published topic.
    unused = {
        topic
        for one in everyone.values()
        for topic in one.spec.named_topics.values()
        if one.spec.mode == "observe" and topic != one.spec.topics.published
    }
    wanted = [one for one in found.values() if one.name in existing or one.name not in unused]
    wanted.sort(key=lambda one: (not one.is_own, one.readings[0].is_blind))
    hashed = changelog_topic(names, contract), names.waiting
    ours = [plan.name for plan in names.topics() if plan.name not in hashed]
    return wanted + [Searched(topic, "internal", []) for topic in ours]


def _add(
    found: dict[str, Searched], contract: Contract, reading: Callable[[Contract, bool], Reading]
) -> None:
    topics, raw = contract.spec.topics, reading(contract, False)
    roles: list[tuple[str, Role, Reading]] = [(topics.ingress, "ingress", raw)]
    for one in contract.outputs:
        role: Role = "view" if one.view else "published"
        roles.append((one.spec.topics.published, role, reading(one, one.spec.mode != "observe")))
    for topic, role, how in (*roles, (topics.dead_letter, "dead_letter", raw)):
        found.setdefault(topic, Searched(topic, role, [])).readings.append(how)


def _flag_of(person: Person) -> str:
    return "--key" if person.where is None else "--where"


def _references(child: Contract, parent: Contract) -> dict[str, str]:
    """The parent's path, by the child's path that refers to it."""
    clauses = ((path, clause.referenced) for path, clause in child.spec.fields.items())
    return {path: target[1] for path, target in clauses if target and target[0] == parent.name}


def _related(
    person: Person,
    parent: Contract,
    other: Contract,
    registry: Registry | None,
    masked: bool,
    is_derived: bool,
) -> Reading:
    """Another contract's record is the person's if it refers to theirs, or the filter takes it."""
    targets = _references(other, parent)
    values, matcher = Values(other, registry, list(targets)), None
    hidden = masked and any(map(other.holds_mask, targets))
    # The same key is another thing in a contract that only refers to this one.
    if is_derived or person.where is not None or not targets:
        with suppress(EnforcerError):
            matcher = Matcher(person, other, registry, masked=masked)

    def test(key: bytes | None, value: bytes | None, headers: Headers, at: int) -> bool:
        found = values.of(key, value, headers, at)
        if any(one in person.referenced[targets[path]] for path, one in found or ()):
            return True
        if matcher and matcher.matches(key, value, headers, at):
            return True
        if found is None:
            raise Undecided("the record can't be read, so what it refers to is unknown")
        if hidden and value is not None:
            raise Undecided("a mask hides what the record refers to")
        if is_derived and not (matcher or targets):
            raise Undecided(f"--where doesn't fit {other.name}; run erase on it in its own terms")
        return False

    method = ", ".join([*["references"] * bool(targets), *[_flag_of(person)] * bool(matcher)])
    is_blind = hidden or bool(matcher and matcher.is_blind)
    return Reading(other, test if method or is_derived else None, method, is_blind=is_blind)
