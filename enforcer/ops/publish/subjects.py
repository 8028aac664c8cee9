"""A release's writes to the registry. One that fails leaves every subject's settings as found.

Versions that were registered stay: deleting one could break a producer that has begun to use it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from enforcer.errors import EnforcerError
from enforcer.ops.cluster.subjects import SubjectPlan, imports_of
from enforcer.registry.client import LEVEL, NO_LEVEL, Registry
from enforcer.registry.data_rules import rules_of
from enforcer.registry.errors import RegistryRefused
from enforcer.registry.schemas import RegisteredSchema

_KEEP_ADVICE = "To leave its level alone, set `registry: {compatibility: keep}`"
_INCOMPATIBLE = (409, 422)


class SubjectWriter:
    def __init__(self, registry: Registry, *, forced: bool) -> None:
        self._registry = registry
        self._forced = forced
        self._found: dict[str, dict[str, Any]] = {}  # of the subjects that we tried to change

    @contextmanager
    def supplying(self, plans: Sequence[SubjectPlan]) -> Iterator[None]:
        """The rest of the release goes in the block, so that its failure is undone too."""
        try:
            for plan in plans:
                self._register_all(plan)
            # Last, since a level is what can stop a producer.
            for plan in plans:
                if plan.sets_level:
                    self._set_level(plan)
            yield
        except BaseException as failure:
            if left := self._undo():
                raise EnforcerError("\n".join([str(failure), *left])) from failure
            raise

    def _register_all(self, plan: SubjectPlan) -> None:
        for number, schema in plan.copies.items():
            # A topic's past need not obey the rule that it now adopts.
            given = self._register(plan.subject, schema, NO_LEVEL)
            if schema.id not in (None, given) and not self._forced:
                raise EnforcerError(other_id(plan, number, schema.id, given))
        if plan.settings:
            self._configure(plan.subject, plan.settings)
        for place, file in enumerate(plan.additions):
            references = imports_of(file, partial(self._register_import, plan))
            # The gate has allowed this change, so no level of ours may refuse it.
            lifts = plan.is_ours or (place == 0 and plan.crosses_break)
            level = NO_LEVEL if lifts else plan.coming_level if plan.sets_level else None
            self._register(plan.subject, plan.registered(file, references or ()), level)
        if plan.restated is not None:
            self._register(plan.subject, plan.restated, NO_LEVEL)
        if rules_of(plan.model) and (plan.copies or plan.additions or plan.restated):
            kept = rules_of(self._registry.latest(plan.subject))
            if lost := sorted(rules_of(plan.model).keys() - kept.keys()):
                raise EnforcerError(
                    f"the latest version of {plan.subject} came back without the rules "
                    f"{', '.join(lost)}, so serializers there would not run them. "
                    "Register it with those rules before any producer moves"
                )

    def _register_import(self, plan: SubjectPlan, name: str, part: RegisteredSchema | None) -> int:
        """Others may share this subject, so it keeps its level. Their references are to a version,
        and a new one changes nothing for them.
        """
        assert part is not None  # each import before it has a version
        lifts = plan.is_ours and self._registry.compatibility(name) is None
        self._register(name, part, NO_LEVEL if lifts else None)
        stored = self._registry.lookup(name, part)
        if stored is None or stored.version is None:
            raise EnforcerError(f"the registry took {name}, but gives no version for it")
        return stored.version

    def _register(self, subject: str, schema: RegisteredSchema, level: str | None) -> int:
        """`level` is set for the moment, if the subject's own refuses the schema."""
        try:
            return self._registry.register(subject, schema)
        except RegistryRefused as refusal:
            if refusal.status not in _INCOMPATIBLE or level is None:
                raise
            if (before := self._registry.config(subject)).get(LEVEL) == level:
                raise
        self._configure(subject, {LEVEL: level})
        given = self._registry.register(subject, schema)
        self._restore(subject, before)
        return given

    def _set_level(self, plan: SubjectPlan) -> None:
        config = self._registry.config(plan.subject)
        if plan.drops_level:
            self._found.setdefault(plan.subject, config)
            self._restore(plan.subject, {k: v for k, v in config.items() if k != LEVEL})
            return
        if config.get(LEVEL) == plan.wanted_level:
            return  # Apicurio 2.3 shows a new subject as NONE, and answers 404 to setting that
        self._configure(plan.subject, {LEVEL: plan.wanted_level})
        referring = [schema for schema in plan.known if schema.references]
        if plan.is_ours and referring and not self._registry.can_check(plan.subject, referring[-1]):
            raise EnforcerError(
                f"under {plan.wanted_level} the registry fails on the references of "
                f"{plan.subject}, and would refuse every new version. {_KEEP_ADVICE}"
            )

    def _configure(self, subject: str, settings: Mapping[str, Any]) -> None:
        # Noted first: a write that times out may have been made.
        if subject not in self._found:
            self._found[subject] = self._registry.config(subject)
        self._registry.configure(subject, settings)

    def _restore(self, subject: str, config: dict[str, Any]) -> None:
        if (now := self._registry.config(subject)) == config:
            return
        if now.keys() - config.keys():
            self._registry.unconfigure(subject)
        if config:
            self._registry.configure(subject, config)

    def _undo(self) -> list[str]:
        """Says what could not be put back."""
        left = []
        for subject, config in self._found.items():
            try:
                self._restore(subject, config)
            except EnforcerError as error:
                level = config.get(LEVEL, "the registry's default")
                left.append(f"Set the compatibility of {subject} back to {level} yourself: {error}")
        return left


def other_id(plan: SubjectPlan, number: int, theirs: int | None, ours: int | None) -> str:
    return (
        f"version {number} of {plan.source} has the id {theirs}, but its copy under "
        f"{plan.subject} has {ours}, so a producer with `use.schema.id` fails there. "
        "If none does, release with --force"
    )
