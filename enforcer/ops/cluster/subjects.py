"""What a contract's subjects lack. `publish` supplies it and `doctor` reports it."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from enforcer.contract.contract import Contract
from enforcer.contract.drafts import is_draft
from enforcer.contract.evolution import Labelled, succession_findings
from enforcer.errors import EnforcerError
from enforcer.formats.base import Format, SchemaFile
from enforcer.registry.client import LEVEL, Registry
from enforcer.registry.data_rules import SUBJECT_SETTINGS, inheriting, lacks, rules_of
from enforcer.registry.schemas import Dependency, Reference, RegisteredSchema
from enforcer.registry.subjects import name_of, subject_of
from enforcer.schema.compatibility import Mismatch
from enforcer.schema.events import event_types
from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Record, Schema


class Listed(NamedTuple):
    """The schemas that a contract lists for one pair of subjects."""

    part: str  # "key" or "value"
    ingress: str
    published: str
    files: list[SchemaFile]  # oldest first


@dataclass
class SubjectPlan:
    subject: str
    part: str
    versions: dict[int, RegisteredSchema]
    config: dict[str, Any]  # its own settings, as found
    wanted_level: str | None = None  # None leaves the level alone
    default_level: str | None = None  # the registry's, where that decides on the additions
    source: str = ""  # the published subject, where this is the ingress one
    originals: dict[int, RegisteredSchema] = field(default_factory=dict)  # the versions there
    copies: dict[int, RegisteredSchema] = field(default_factory=dict)  # those that are missing here
    settings: dict[str, Any] = field(default_factory=dict)  # set there and not here
    additions: list[SchemaFile] = field(default_factory=list)  # oldest first
    model: RegisteredSchema | None = None  # the version whose data rules must stay in force
    restated: RegisteredSchema | None = None  # the latest, again, with the rules that it lacks
    after_break: int = 0  # how many of `known` precede an agreed break

    @property
    def level(self) -> str | None:
        return self.config.get(LEVEL)

    @property
    def coming_level(self) -> str | None:
        return self.wanted_level or self.level or self.default_level

    @property
    def sets_level(self) -> bool:
        return self.wanted_level not in (None, self.level)

    @property
    def known(self) -> list[RegisteredSchema]:
        """Its versions once the copies are there."""
        return [*self.versions.values(), *self.copies.values()]

    @property
    def has_references(self) -> bool:
        return any(schema.references for schema in self.known)

    def registered(self, file: SchemaFile) -> RegisteredSchema:
        return inheriting(registrable(file), self.model)

    def other_ids(self) -> Iterator[tuple[int, int | None, int | None]]:
        """Each version of the source that has another id here: its number, and both ids."""
        for number, theirs in self.originals.items():
            ids = [ours.id for ours in self.versions.values() if ours.request() == theirs.request()]
            if ids and theirs.id not in ids:
                yield number, theirs.id, ids[0]


def listed_subjects(contract: Contract) -> list[Listed]:
    """Under a record-name strategy, each event type has a pair of its own."""
    spec = contract.spec
    files: dict[tuple[str, str | None], list[SchemaFile]] = {}
    for file in (*contract.history, contract.schema):
        for one in [file] if spec.registry.subjects == "topic" else _by_type(file):
            name = None if spec.registry.subjects == "topic" else name_of(one.parsed)
            earlier = files.setdefault(("value", name), [])
            if name and earlier and earlier[-1].identity == one.identity:
                earlier.pop()  # another type changed, and this one did not
            earlier.append(one)
    files["key", None] = [contract.key_schema] if contract.key_schema else []
    return [
        Listed(
            part,
            subject_of(spec.topics.ingress, part, spec.registry, name),
            subject_of(spec.topics.published, part, spec.registry, name),
            theirs,
        )
        for (part, name), theirs in files.items()
    ]


def subject_plans(registry: Registry, contract: Contract) -> list[SubjectPlan]:
    """Each ingress subject before the published one. Only for a wire that has subjects."""
    plans = []
    for listed in listed_subjects(contract):
        published = _found(registry, listed.published, listed.part)
        if listed.ingress != listed.published and (listed.files or published.versions):
            plans.append(ingress := _found(registry, listed.ingress, listed.part))
            _plan_copies(registry, ingress, published)
            _plan_own(registry, ingress, contract, listed.files)
            if contract.spec.keeps_subject_level and not ingress.versions and not ingress.level:
                # Producers that move must meet the level that they had, not the registry's default.
                ingress.wanted_level = published.level
        # Producers still use an observed topic's subject, and observing must not affect them.
        if listed.files and contract.spec.mode != "observe":
            plans.append(published)
            _plan_own(registry, published, contract, listed.files)
    return plans


def registrable(file: SchemaFile) -> RegisteredSchema:
    """Where it has `dependencies`, `with_references` must give it their versions."""
    *others, own = file.format.parts(file)
    needed = tuple(Dependency(part.name, part.text) for part in others)
    return RegisteredSchema(own.text, file.format.name.upper(), dependencies=needed)


def with_references(
    registry: Registry, file: SchemaFile, schema: RegisteredSchema
) -> RegisteredSchema:
    """Registers each file that it imports under that file's name, as stock serializers do."""
    *others, own = file.format.parts(file)
    known: dict[str, Reference] = {}
    for name, text, uses in others:
        part = RegisteredSchema(text, schema.kind, tuple(known[one] for one in uses))
        registry.register(name, part)
        stored = registry.lookup(name, part)
        if stored is None or stored.version is None:
            raise EnforcerError(f"the registry took {name}, but gives no version for it")
        known[name] = Reference(name=name, subject=name, version=stored.version)
    return replace(schema, references=tuple(known[one] for one in own.references))


def parsed(
    schema: RegisteredSchema, format: Format, like: Schema | None = None, root: Hashable = None
) -> Schema | None:
    """None for what is not of that format. Of several types it gives those that `like` has."""
    found = schema.parse_in(format, root, like)
    return None if isinstance(found, str) else found


def conflicts(plan: SubjectPlan, contract: Contract) -> Iterator[tuple[SchemaFile, Mismatch]]:
    """Why the registry would refuse an addition, found before anything is written."""
    level: Any = str(plan.coming_level).lower()
    if not plan.additions or level == "none":
        return
    format = plan.additions[0].format
    labels = [f"version {number} of {plan.subject}" for number in plan.versions]
    labels += (f"version {number} of {plan.source}" for number in plan.copies)
    earlier = list(
        _labelled(list(zip(labels, plan.known, strict=True))[plan.after_break :], plan.additions[0])
    )
    for file in plan.additions:
        new = (file.file.name, file.parsed)
        for rule, mismatch in succession_findings(format, earlier, new, level):
            if rule in ("schema.backward", "schema.forward"):  # all that a registry checks
                yield file, mismatch
        earlier.append(new)


def _by_type(file: SchemaFile) -> list[SchemaFile]:
    types = branches_of(file.parsed)
    records = [one for one in types if isinstance(one, Record)]
    if len(records) != len(types) or file.parsed in records:
        return [file]
    return [file.format.rooted(file, [record]) for record in records]


def _found(registry: Registry, subject: str, part: str) -> SubjectPlan:
    return SubjectPlan(subject, part, registry.versions(subject), registry.config(subject))


def _plan_copies(registry: Registry, plan: SubjectPlan, source: SubjectPlan) -> None:
    plan.source, plan.originals = source.subject, source.versions
    plan.copies = {
        number: schema
        for number, schema in source.versions.items()
        if not _has_verbatim(registry, plan, schema)
    }
    plan.settings = {
        name: source.config[name]
        for name in SUBJECT_SETTINGS
        if source.config.get(name) and name not in plan.config
    }


def _plan_own(
    registry: Registry, plan: SubjectPlan, contract: Contract, files: list[SchemaFile]
) -> None:
    """The level, the contract's own schemas, and the data rules of whatever ends up the latest."""
    spec = contract.spec
    broken = spec.breaking is not None and plan.part == "value"
    if not spec.keeps_subject_level:
        level = _level(contract, plan, files)
        # The versions from before an agreed break stay in the subject.
        plan.wanted_level = level.removesuffix("_TRANSITIVE") if broken else level
    if broken:
        plan.after_break = _first_listed(plan.known, files)
    # The registry would hold a draft's corrections to its first guess. Nobody writes there yet.
    plan.additions = [] if is_draft(contract) else _missing(registry, plan, files)
    if plan.additions and plan.coming_level is None:
        plan.default_level = registry.default_compatibility()
    if not plan.known:
        return
    latest, was = plan.known[-1], next(reversed(plan.versions.values()), None)
    # Never an older version's, or rules that were dropped on purpose would come back.
    standing = [one for one in (latest, *list(plan.originals.values())[-1:], was) if one]
    plan.model = next(filter(rules_of, standing), None) or next(
        (one for one in standing if one.metadata), None
    )
    # Copies bury the subject's latest version, which may be newer than any of them.
    if was and not rules_of(was) and all(was.text != one.text for one in plan.originals.values()):
        latest = was
    if plan.model and not plan.additions and lacks(latest, plan.model):
        plan.restated = inheriting(latest, plan.model)


def _level(contract: Contract, plan: SubjectPlan, files: list[SchemaFile]) -> str:
    """The registry compares whole schemas, so event types under one subject need a looser level."""
    level = contract.spec.compatibility.upper()
    if not files or not event_types(files[-1].parsed):
        return level
    known = (parsed(schema, files[-1].format) for schema in plan.known)
    if any(isinstance(schema, Record) for schema in (*known, *(file.parsed for file in files))):
        return "NONE"  # producers register single types, and no type can read another
    # No earlier union can read one that has gained a type.
    return "NONE" if level.startswith("FORWARD") else level.replace("FULL", "BACKWARD")


def _first_listed(known: list[RegisteredSchema], files: list[SchemaFile]) -> int:
    format, listed = files[0].format, {file.identity for file in files}
    for place, schema in enumerate(known):
        found = parsed(schema, format, files[-1].parsed)
        if found is not None and format.identity(found) in listed:
            return place
    return len(known)


def _labelled(versions: list[tuple[str, RegisteredSchema]], like: SchemaFile) -> Iterable[Labelled]:
    for label, schema in versions:
        if (found := parsed(schema, like.format, like.parsed)) is not None:
            yield label, found


def _has_verbatim(registry: Registry, plan: SubjectPlan, schema: RegisteredSchema) -> bool:
    if any(schema.request() == version.request() for version in plan.versions.values()):
        return True
    # Some registries rewrite the text that they are given, and only they know how.
    found = registry.lookup(plan.subject, schema) if plan.versions else None
    if found is None or (schema.metadata and not found.metadata):
        return False
    return schema.rule_set in (None, found.rule_set)


def _missing(registry: Registry, plan: SubjectPlan, files: list[SchemaFile]) -> list[SchemaFile]:
    """Those after the newest that is there: an older one, added now, would become the latest."""
    answers = [schema.answer for schema in plan.known]
    for newest in reversed(range(len(files))):
        file, schema = files[newest], registrable(files[newest])
        as_referenced = (file.document, tuple(other.document for other in file.references))
        if (
            schema.answer in answers
            or as_referenced in answers
            or (not schema.dependencies and _has_verbatim(registry, plan, schema))
            or _has_equal(plan, file)
        ):
            return files[newest + 1 :]
    return files


def _has_equal(plan: SubjectPlan, file: SchemaFile) -> bool:
    """For a format whose clients register one file in several forms: as source, or compiled."""
    if file.format.root_of(file.parsed) is None:
        return False
    found = (parsed(schema, file.format, file.parsed) for schema in reversed(plan.known))
    return any(one is not None and file.format.identity(one) == file.identity for one in found)
