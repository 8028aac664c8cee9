"""What a replay is asked to do, and what it did."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.ops.dlq.letters import Choice, IngressPosition
from enforcer.ops.dlq.mend.preview import Preview
from enforcer.ops.dlq.remedies import Remedy
from enforcer.ops.dlq.replay.later import Overtaken
from enforcer.ops.dlq.replay.review import Objection

# Why a letter that has, or had, a turn in its key's queue is not sent.
OutOfTurn: TypeAlias = Literal["waiting", "in_flight", "behind_lost", "unqueued"]
Reason: TypeAlias = Objection | Overtaken | OutOfTurn

EXAMPLES = 3


@dataclass(frozen=True)
class ReplayRequest:
    choice: Choice = field(default_factory=Choice)
    dry_run: bool = False
    allow_stale: bool = False
    limit: int | None = None
    settings: tuple[str, ...] = ()  # each PATH=CEL
    reencode: bool = False
    successor: Contract | None = None
    dismissed: bool = False  # also send those
    mend_again: bool = False  # also change fields that an earlier mend changed
    header_settings: tuple[str, ...] = ()  # each NAME=CEL


@dataclass
class Held:
    records: int = 0
    rules: Counter[str] = field(default_factory=Counter)  # for `unmendable`, what went wrong
    examples: list[IngressPosition] = field(default_factory=list)


@dataclass
class ReplayOutcome:
    """Every chosen letter is sent, already replayed, dismissed, held, or beyond the limit."""

    chosen: int = 0
    sent: int = 0
    already_replayed: int = 0
    dismissed: int = 0
    held: dict[Reason, Held] = field(default_factory=dict)
    overtaken: bool = False  # a held letter's key has a later record that doesn't supersede it
    mended_before: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    dropped: list[str] = field(default_factory=list)  # what is left out, and nobody has agreed to
    previews: list[Preview] = field(default_factory=list)
    remedies: list[Remedy] = field(default_factory=list)  # for the letters that are held
    # Of the chosen keys that waited in a queue.
    keys_released: int = 0
    keys_waiting: int = 0
    unjudged: bool = False  # the relay has yet to judge some of their copies

    @property
    def beyond_limit(self) -> int:
        held = sum(each.records for each in self.held.values())
        return self.chosen - self.sent - self.already_replayed - self.dismissed - held

    def hold(self, source: IngressPosition, reason: Reason, rules: tuple[str, ...] = ()) -> None:
        held = self.held.setdefault(reason, Held())
        held.records += 1
        held.rules.update(rules)
        if len(held.examples) < EXAMPLES:
            held.examples.append(source)
