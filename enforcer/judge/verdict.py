"""What the judge says about a record."""

from dataclasses import dataclass
from typing import TypeAlias

from enforcer.judge.ruling import MAX_VIOLATIONS as MAX_VIOLATIONS
from enforcer.judge.ruling import SEVERITY as SEVERITY
from enforcer.judge.ruling import Ruling as Ruling
from enforcer.violation import Action as Action
from enforcer.violation import Violation as Violation
from enforcer.wire.base import Headers as Headers
from enforcer.wire.base import Part as Part
from enforcer.wire.base import SchemaRef as SchemaRef

Letter: TypeAlias = tuple[bytes | None, bytes | None, Headers]  # key, value and headers

UNCHECKABLE = "an error: "  # starts what is observed of a rule that could not be evaluated


@dataclass(frozen=True)
class Verdict:
    action: Action
    violations: tuple[Violation, ...] = ()
    unchecked: tuple[str, ...] = ()  # rules that need the stream, and clauses not yet enforced

    @property
    def conforms(self) -> bool:
        """True without any violation, even one that only warns."""
        return not self.violations

    def __bool__(self) -> bool:
        return self.conforms


def spoken(violation: Violation) -> str:
    """One line for a person."""
    rule, path, expected, observed, read_by, action = violation
    what = f"expected {expected.removesuffix('.')}; observed {observed}"
    if observed.startswith(UNCHECKABLE):
        why = observed.removeprefix(UNCHECKABLE)
        what = f"{expected.removesuffix('.')}. The rule could not be checked, because {why}"
    return (
        f"{'warning: ' * (action == 'warn')}{rule}: "
        + (f"{path}: " if path and path != rule.rpartition(":")[0] else "")
        + what
        + (f" (read by {', '.join(read_by)})" if read_by else "")
    )


class SchemaNeeded(Exception):
    """The judge does no I/O: fetch this schema, pass it to `learn`, and judge again."""

    def __init__(self, part: Part, ref: SchemaRef) -> None:
        super().__init__(part, ref)
        self.part = part
        self.ref = ref
