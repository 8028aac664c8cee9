"""What every drift check has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from enforcer.journal.samples import MINUTE, Sums
from enforcer.monitor.drift.memory import Alarm, CheckMemory, Store
from enforcer.monitor.drift.timeline import Timeline

Kind: TypeAlias = Literal["quality", "semantic"]
State: TypeAlias = Literal["learning", "ok", "drifting"]


@dataclass(frozen=True)
class Condition:
    """A promise that is broken now."""

    contract: str
    rule: str
    kind: Kind
    path: str
    expected: str
    observed: str
    since: int
    count: int  # the records concerned; an estimate where they were sampled


@dataclass(frozen=True)
class CheckStanding:
    contract: str
    rule: str
    state: State
    detail: str
    promise: str


class Arrival(NamedTuple):
    records: int
    stamped: int  # the minute of their Kafka timestamps
    minute: int  # in which they arrived
    counted_at: int


class Setting(NamedTuple):
    """What the checks of one contract share."""

    contract: str
    store: Store
    timeline: Timeline


M = TypeVar("M", bound=CheckMemory)


class DriftCheck(ABC, Generic[M]):
    kind: ClassVar[Kind] = "quality"
    promise: str
    measure: str | None = None  # the figures that `observe` is given

    def __init__(self, setting: Setting, rule: str, path: str, memory: type[M], basis: str) -> None:
        self.rule = rule
        self.path = path
        self.identity = f"{rule} {basis}"
        self.memory = setting.store.open(rule, memory, basis)
        self._contract = setting.contract
        self._store = setting.store
        self._timeline = setting.timeline

    def count(self, arrival: Arrival) -> None:
        """Exact, unlike the figures."""

    def observe(self, first: int, last: int, sums: Sums) -> None:
        """Sampled figures of records that arrived from minute `first` to minute `last`."""

    @abstractmethod
    def look(self, now_ms: int) -> None:
        """Raise, keep or clear the alarm. Called often, so it returns early without news."""

    @abstractmethod
    def calm(self) -> tuple[State, str]:
        """How things stand while there is no alarm."""

    def condition(self) -> Condition | None:
        if (alarm := self.memory.alarm) is None:
            return None
        return Condition(
            self._contract,
            self.rule,
            self.kind,
            self.path,
            alarm.expected,
            alarm.observed,
            alarm.since,
            alarm.count,
        )

    def standing(self) -> CheckStanding:
        alarm = self.memory.alarm
        if alarm:
            return CheckStanding(
                self._contract, self.rule, "drifting", alarm.observed, self.promise
            )
        return CheckStanding(self._contract, self.rule, *self.calm(), self.promise)

    def _raise(self, since: int, expected: str, observed: str, count: float) -> None:
        held = self.memory.alarm
        alarm = Alarm(
            since=held.since if held else since,
            expected=expected,
            observed=observed,
            count=round(count),
        )
        if alarm != held:
            self.memory.alarm = alarm
            self._changed()

    def _clear(self) -> None:
        if self.memory.alarm:
            self.memory.alarm = None
            self._changed()

    def _changed(self) -> None:
        self._store.touch(self.memory)


def show_span(ms: float) -> str:
    for unit, size in (("d", 1440 * MINUTE), ("h", 60 * MINUTE), ("m", MINUTE)):
        if ms >= 2 * size or ms == size:
            return f"{show_number(round(ms / size, 1))}{unit}"
    return f"{show_number(round(ms / 1000, 1))}s"


def show_number(number: float) -> str:
    if not 0.01 <= abs(number) < 1e15:
        return f"{number:.3g}"
    return f"{number:,.2f}".rstrip("0").rstrip(".")


def show_share(share: float) -> str:
    return f"{share * 100:.3g}%" if share < 1 else f"{share * 100:,.0f}%"
