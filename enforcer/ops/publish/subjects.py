"""A release's writes to the registry. One that fails leaves every subject's settings as found.

Versions that were registered stay: deleting one could break a producer that has begun to use it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from enforcer.errors import EnforcerError
from enforcer.ops.cluster.subjects import SubjectPlan, with_references
from enforcer.registry.client import LEVEL, Registry
from enforcer.registry.data_rules import rules_of
from enforcer.registry.errors import RegistryRefused
from enforcer.registry.schemas import RegisteredSchema

KEEP_ADVICE = "To leave its level alone, set `registry: {compatibility: keep}`"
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
            given = self._register(plan, schema, "NONE")
            if schema.id not in (None, given) and not self._forced:
                raise EnforcerError(other_id(plan, number, schema.id, given))
        if plan.settings:
            self._configure(plan, plan.settings)
        for place, file in enumerate(plan.additions):
            breaks = place == 0 and 0 < plan.after_break == len(plan.known)
            schema = with_references(self._registry, file, plan.registered(file))
            self._register(plan, schema, "NONE" if breaks else plan.wanted_level)
        if plan.restated is not None:
            self._register(plan, plan.restated, "NONE")
        if rules_of(plan.model) and (plan.copies or plan.additions or plan.restated):
            kept = rules_of(self._registry.latest(plan.subject))
            if lost := sorted(rules_of(plan.model).keys() - kept.keys()):
                raise EnforcerError(
                    f"the latest version of {plan.subject} came back without the rules "
                    f"{', '.join(lost)}, so serializers there would not run them. "
                    "Register it with those rules before any producer moves"
                )

    def _register(self, plan: SubjectPlan, schema: RegisteredSchema, level: str | None) -> int:
        """`level` is set for the moment, if the subject's own refuses the schema."""
        try:
            return self._registry.register(plan.subject, schema)
        except RegistryRefused as refusal:
            if refusal.status not in _INCOMPATIBLE or level in (None, plan.level):
                raise
        before = self._registry.config(plan.subject)
        self._configure(plan, {LEVEL: level})
        given = self._registry.register(plan.subject, schema)
        self._restore(plan.subject, before)
        return given

    def _set_level(self, plan: SubjectPlan) -> None:
        if self._registry.compatibility(plan.subject) == plan.wanted_level:
            return  # Apicurio 2.3 shows a new subject as NONE, and answers 404 to setting that
        self._configure(plan, {LEVEL: plan.wanted_level})
        referring = [schema for schema in plan.known if schema.references]
        if referring and not self._registry.can_check(plan.subject, referring[-1]):
            raise EnforcerError(
                f"under {plan.wanted_level} the registry fails on the references of "
                f"{plan.subject}, and would refuse every new version. {KEEP_ADVICE}"
            )

    def _configure(self, plan: SubjectPlan, settings: Mapping[str, Any]) -> None:
        # Noted first: a write that times out may have been made.
        self._found.setdefault(plan.subject, plan.config)
        self._registry.configure(plan.subject, settings)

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
