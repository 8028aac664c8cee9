"""What a mend changes in a letter, with pii withheld as `dlq show` withholds it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from enforcer.contract.contract import Contract
from enforcer.ops.dlq.letters import DeadLetter, IngressPosition
from enforcer.ops.dlq.mend.assignment import Assignment
from enforcer.ops.offline import OfflineJudge
from enforcer.registry.client import Registry
from enforcer.rules.values import WITHHELD
from enforcer.schema.paths import find, join

MOST_CHANGES = 20
ABSENT = "(absent)"


class FieldChange(NamedTuple):
    path: str
    before: Any
    after: Any


class Preview(NamedTuple):
    source: IngressPosition
    changes: list[FieldChange]


class Previewer:
    def __init__(
        self,
        source: Contract,
        target: Contract,
        registry: Registry | None,
        assignments: Sequence[Assignment],
    ) -> None:
        self._source, self._target, self._assignments = source, target, assignments
        self._judges = OfflineJudge(source, registry), OfflineJudge(target, registry)

    def compare(self, letter: DeadLetter, mended: DeadLetter) -> Preview:
        before, after = map(self._leaves, self._judges, (letter, mended))
        changes = []
        for place in dict.fromkeys([*after, *before]):
            path = ".".join("*" if isinstance(step, int) else step for step in place)
            was, now = before.get(place, ABSENT), after.get(place, ABSENT)
            setting = next((one for one in self._assignments if self._sets(one, path)), None)
            if setting.private if setting else self._source.has_pii and self._is_private(path):
                now = now if now is ABSENT else WITHHELD
            if find(self._target.schema.parsed, path) and self._target.is_pii(path):
                was = was if was is ABSENT else WITHHELD
            if was != now or (setting and now is WITHHELD):
                changes.append(FieldChange(_spelled(place), was, now))
        return Preview(letter.source, changes[:MOST_CHANGES])

    def _sets(self, assignment: Assignment, path: str) -> bool:
        """A map's keys stand where the path has `*`, and a record's leaves lack its event type."""
        steps = [step.path.rpartition(".")[2] for step in assignment.steps]
        if assignment.key == "*":
            return False
        steps += filter(None, [assignment.key])
        own = path.split(".")
        return len(own) >= len(steps) and all(
            a in ("*", b) for a, b in zip(steps, own, strict=False)
        )

    def _is_private(self, path: str) -> bool:
        """The viewer knows the successor's markings, and the old contract may have had more."""
        return self._source is not self._target and self._source.holds_pii(path)

    @staticmethod
    def _leaves(judge: OfflineJudge, letter: DeadLetter) -> dict[tuple[str | int, ...], Any]:
        judge.rule(letter.value, letter.key, letter.headers, letter.source.timestamp)  # fetches
        shown = judge.judge.show(letter.value, letter.key, letter.headers)
        return dict(_flattened(shown["value"], ())) if shown["decoded"] else {}


def _flattened(
    value: Any, place: tuple[str | int, ...]
) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if value and isinstance(value, dict | list):
        for step, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(part, (*place, step))
    else:
        yield place, value


def _spelled(place: tuple[str | int, ...]) -> str:
    path = ""
    for step in place:
        path = f"{path}[{step}]" if isinstance(step, int) else join(path, step)
    return path
