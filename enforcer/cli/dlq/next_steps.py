"""The commands that finish what a `dlq` command has shown, with the same contract and filters."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from enforcer.monitor.next_step import REFUSED_SCHEMA, command_line
from enforcer.ops.dlq.letters import Choice
from enforcer.settings import Settings


@dataclass(frozen=True)
class NextSteps:
    settings: Settings
    contract: str  # as it was given
    choice: Choice
    # The mend that was tried.
    assignments: Sequence[str] = ()
    reencode: bool = False
    successor: str | None = None

    def replay(self, purpose: str, *flags: str) -> str:
        mend = [word for given in self.assignments for word in ("--set", given)]
        mend += ["--reencode"] * self.reencode + (
            ["--to", self.successor] if self.successor else []
        )
        return self._line(purpose, "replay", *mend, *flags)

    def for_rejected(self, rules: Collection[str]) -> Iterator[str]:
        """The ways out for letters that break these rules."""
        tried = self.assignments or self.reencode or self.successor
        if not tried and REFUSED_SCHEMA.intersection(rules):
            purpose = "To write them in the contract's schema"
            yield replace(self, reencode=True).replay(purpose, "--dry-run")
        else:
            path = next((rule.rpartition(":")[0] for rule in rules if ":" in rule), "PATH")
            kept = [one for one in self.assignments if one.partition("=")[0].strip() != path]
            # With a space, so that it is printed in the quotes that an expression needs.
            again = replace(self, assignments=[*kept, f"{path}=YOUR EXPRESSION"])
            yield again.replay("To mend them, with CEL such as `this / 100`", "--dry-run")
        yield self.for_abandoned()

    def for_abandoned(self) -> str:
        purpose = "To clear them without delivering them"
        return self._line(purpose, "dismiss", "--why", "YOUR REASON")

    def for_superseded(self) -> str:
        why = "a later record of the key is published"
        return self._line("To clear the superseded", "dismiss", "--superseded", "--why", why)

    def _line(self, purpose: str, command: str, *words: str) -> str:
        given = ("dlq", command, self.contract, *self.choice.flags(), *words)
        return f"{purpose}:\n  {command_line(self.settings, *given)}"
