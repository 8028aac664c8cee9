"""What a contract's subjects lack. `publish` supplies it and `doctor` reports it."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from enforcer.contract.contract import Contract
from enforcer.contract.drafts import is_draft
from enforcer.formats.base import Format, SchemaFile
from enforcer.journal.releases import SubjectLevel
from enforcer.ops.cluster import levels
from enforcer.registry.client import LEVEL, NO_LEVEL, Registry
from enforcer.registry.data_rules import SUBJECT_SETTINGS, inheriting, lacks, rules_of
from enforcer.registry.schemas import Dependency, Reference, RegisteredSchema
from enforcer.registry.subjects import name_of, subject_of
from enforcer.schema.compatibility import Mismatch
from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Record, Schema


class Listed(NamedTuple):
    """The schemas that a contract lists for one pair of subjects."""

    part: str  # "key" or "value"
    ingress: str
    published: str
    files: list[SchemaFile]  # oldest first


class Past(NamedTuple):
    """What `publish` has done for a contract before."""

    contract: Contract | None = None  # its last release
    levels: Mapping[str, SubjectLevel] = {}


NO_PAST = Past()


@dataclass
class SubjectPlan:
    subject: str
    part: str
    versions: dict[int, RegisteredSchema]
    config: dict[str, Any]  # its own settings, as found
    remembered: SubjectLevel | None = None  # the level that an earlier `publish` set
    is_ours: bool = False  # whether `publish` chooses its level, or else the registry's owner
    wanted_level: str | None = None  # None leaves the level alone, unless `drops_level`
    drops_level: bool = False  # it is to follow the registry's default again
    default_level: str | None = None  # the registry's, where that decides on the additions
    source: str = ""  # the published subject, where this is the ingress one or a view's
    is_view: bool = False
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
    def has_our_level(self) -> bool:
        return self.remembered is not None and self.remembered.set == self.level

    @property
    def their_level(self) -> str | None:
        """What it would have if `publish` had never set one."""
        return self.remembered.found if self.remembered and self.has_our_level else self.level

    @property
    def coming_level(self) -> str | None:
        return self.wanted_level or (None if self.drops_level else self.level) or self.default_level

    @property
    def sets_level(self) -> bool:
        return self.drops_level or self.wanted_level not in (None, self.level)

    @property
    def to_remember(self) -> SubjectLevel | None:
        """Once the plan is carried out."""
        if self.is_ours and self.wanted_level and (self.sets_level or self.has_our_level):
            return SubjectLevel(set=self.wanted_level, found=self.their_level)
        return None

    @property
    def crosses_break(self) -> bool:
        """Whether the first addition is the schema of an agreed break."""
        return 0 < self.after_break == len(self.known)

    @property
    def labelled(self) -> Iterator[tuple[str, RegisteredSchema]]:
        """`known`, each with what a message calls it."""
        for subject, versions in ((self.subject, self.versions), (self.source, self.copies)):
            yield from ((f"version {n} of {subject}", one) for n, one in versions.items())

    @property
    def known(self) -> list[RegisteredSchema]:
        """Its versions once the copies are there."""
        return [*self.versions.values(), *self.copies.values()]

    @property
    def has_references(self) -> bool:
        return any(schema.references for schema in self.known)

    def registered(
        self, file: SchemaFile, references: tuple[Reference, ...] = ()
    ) -> RegisteredSchema:
        return replace(inheriting(registrable(file), self.model), references=references)

    def other_ids(self) -> Iterator[tuple[int, int | None, int | None]]:
        """Each version of the source that has another id here: its number, and both ids."""
        # Only a producer can be set to use one id, and none writes to a view.
        for number, theirs in () if self.is_view else self.originals.items():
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


def subject_plans(
    registry: Registry, contract: Contract, past: Past = NO_PAST
) -> list[SubjectPlan]:
    """Each ingress subject, the published one and the views'. Only for a wire with subjects."""
    plans: list[SubjectPlan] = []
    views = [] if contract.spec.mode == "observe" else list(contract.views.values())
    for listed, *of_views in zip(*map(listed_subjects, [contract, *views]), strict=True):
        published = _found(registry, listed.published, listed.part, past)
        followers = []
        for subject in (listed.ingress, *(one.published for one in of_views)):
            if subject != listed.published and (listed.files or published.versions):
                followers.append(plan := _found(registry, subject, listed.part, past))
                plan.is_view = subject != listed.ingress
                _plan_copies(registry, plan, published)
                _plan_own(registry, plan, contract, listed.files)
                _plan_level(registry, plan, contract, listed.files, past, published.their_level)
        plans += (plan for plan in followers if not plan.is_view)
        # Producers still use an observed topic's subject, and observing must not affect them.
        if listed.files and contract.spec.mode != "observe":
            plans.append(published)
            _plan_own(registry, published, contract, listed.files)
            _plan_level(registry, published, contract, listed.files, past)
        elif published.has_our_level:
            plans.append(published)
            _give_back(published)
        plans += (plan for plan in followers if plan.is_view)
    return plans


def registrable(file: SchemaFile) -> RegisteredSchema:
    """Where it has `dependencies`, `imports_of` must give it their versions."""
    *others, own = file.format.parts(file)
    needed = tuple(Dependency(part.name, part.text) for part in others)
    return RegisteredSchema(own.text, file.format.name.upper(), dependencies=needed)


def imports_of(
    file: SchemaFile, version: Callable[[str, RegisteredSchema | None], int | None]
) -> tuple[Reference, ...] | None:
    """The file's references. Each file that it imports has the subject of that file's name, as
    with stock serializers, and `version` gives its version there.

    An import without a version leaves None for each file that needs it.
    """
    *others, own = file.format.parts(file)
    known: dict[str, Reference] = {}

    def references(names: tuple[str, ...]) -> tuple[Reference, ...] | None:
        return tuple(known[name] for name in names) if known.keys() >= set(names) else None

    for name, text, uses in others:
        used = references(uses)
        part = None if used is None else RegisteredSchema(text, file.format.name.upper(), used)
        if (number := version(name, part)) is not None:
            known[name] = Reference(name=name, subject=name, version=number)
    return references(own.references)


def parsed(
    schema: RegisteredSchema, format: Format, like: Schema | None = None, root: Hashable = None
) -> Schema | None:
    """None for what is not of that format. Of several types it gives those that `like` has."""
    found = schema.parse_in(format, root, like)
    return None if isinstance(found, str) else found


def conflicts(plan: SubjectPlan) -> Iterator[tuple[SchemaFile, Mismatch]]:
    """Why the coming level would refuse an addition, as the gate compares schemas."""
    if not plan.additions or plan.coming_level == NO_LEVEL:
        return
    like = plan.additions[0]
    earlier = [
        (label, found)
        for label, schema in list(plan.labelled)[plan.after_break :]
        if (found := parsed(schema, like.format, like.parsed)) is not None
    ]
    for file in plan.additions:
        yield from ((file, why) for why in levels.objections(file, earlier, plan.coming_level))
        earlier.append((file.file.name, file.parsed))


def _by_type(file: SchemaFile) -> list[SchemaFile]:
    types = branches_of(file.parsed)
    records = [one for one in types if isinstance(one, Record)]
    if len(records) != len(types) or file.parsed in records:
        return [file]
    return [file.format.rooted(file, [record]) for record in records]


def _found(registry: Registry, subject: str, part: str, past: Past) -> SubjectPlan:
    versions, config = registry.versions(subject), registry.config(subject)
    return SubjectPlan(subject, part, versions, config, past.levels.get(subject))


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
    """The contract's own schemas, and the data rules of whatever ends up the latest."""
    if contract.spec.breaking is not None and plan.part == "value":
        plan.after_break = _first_listed(plan.known, files)
    # The registry would hold a draft's corrections to its first guess. Nobody writes there yet.
    plan.additions = [] if is_draft(contract) else _missing(registry, plan, files)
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


def _plan_level(
    registry: Registry,
    plan: SubjectPlan,
    contract: Contract,
    files: list[SchemaFile],
    past: Past,
    inherited: str | None = None,
) -> None:
    """`inherited` is the level that producers had on the published subject."""
    spec = contract.spec
    # Without a key schema, the contract has no say in how keys may change.
    plan.is_ours = bool(files) and not spec.keeps_subject_level
    if plan.is_ours and not levels.registries_agree(files[-1]) and not spec.registry.compatibility:
        # All that we could do here is to turn off a check that somebody chose.
        plan.is_ours = plan.level is None or plan.has_our_level
    if plan.is_ours and not (plan.known or plan.additions):
        return  # a draft registers nothing, and Apicurio has no level for a subject that is empty
    if plan.is_ours:
        plan.wanted_level = _our_level(registry, plan, contract, files, past)
    elif plan.has_our_level:
        _give_back(plan, inherited)
    elif not plan.versions and not plan.level:
        # Producers that move must meet the level that they had, not the registry's default.
        plan.wanted_level = inherited
    if plan.additions and plan.coming_level is None:
        plan.default_level = registry.default_compatibility()


def _give_back(plan: SubjectPlan, inherited: str | None = None) -> None:
    plan.wanted_level = plan.their_level or inherited
    plan.drops_level = plan.wanted_level is None


def _our_level(
    registry: Registry, plan: SubjectPlan, contract: Contract, files: list[SchemaFile], past: Past
) -> str:
    current = files[-1]
    if not levels.registries_agree(current) or (
        not registry.checks_references and levels.defeats_old_apicurio(contract, files, plan.known)
    ):
        return NO_LEVEL
    versions = [parsed(schema, current.format) for schema in plan.known]
    versions += (file.parsed for file in plan.additions)
    level = levels.strictest_level(contract, files, versions)
    # A revert registers nothing, so the next change is compared with the schema that was undone.
    # But where somebody changed our level, the latest version may be a producer's mistake.
    if plan.remembered is None or plan.has_our_level:
        latest = versions[-1] if versions else None
        if latest is not None and levels.objections(current, [("the latest", latest)], level):
            return NO_LEVEL
    # `publish` went down to this because the registry itself objected to an earlier version.
    same_terms = past.contract and past.contract.spec.compatibility == contract.spec.compatibility
    if same_terms and plan.remembered and plan.remembered.set == levels.latest_only(level):
        return plan.remembered.set
    return level


def _first_listed(known: list[RegisteredSchema], files: list[SchemaFile]) -> int:
    format, listed = files[0].format, {file.identity for file in files}
    for place, schema in enumerate(known):
        found = parsed(schema, format, files[-1].parsed)
        if found is not None and format.identity(found) in listed:
            return place
    return len(known)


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
