"""What a partition asks of the relay, and the facts that the two exchange."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from enforcer.journal.events import Halted, HoldReason
from enforcer.journal.halts import Resume
from enforcer.journal.progress import Progress


@dataclass(frozen=True)
class Seek:
    """Have the consumer deliver from this offset, and call `sought`."""

    offset: int


@dataclass(frozen=True)
class Pause:
    """Have the consumer stop fetching."""


@dataclass(frozen=True)
class ReportLoss:
    """Retention deleted these offsets before they were judged."""

    first: int
    end: int


@dataclass(frozen=True)
class ReportTruncation:
    """The partition ends before the committed offset."""

    end: int
    committed: int


@dataclass(frozen=True)
class ReportCommit:
    """A transaction that was in doubt has committed after all."""

    receipt: Any


@dataclass(frozen=True)
class ReportHold:
    was: HoldReason | None


Command: TypeAlias = Seek | Pause | ReportLoss | ReportTruncation | ReportCommit | ReportHold


@dataclass(frozen=True)
class Recovered:
    """What the broker and our own topics say of a partition."""

    offset: int
    log_start: int
    log_end: int
    progress: Progress | None = None  # as it should be stored; an observer keeps none
    progress_stored: bool = True
    halt: Halted | None = None
    halt_digest: str = ""
    resume: Resume | None = None


@dataclass(frozen=True)
class Commit:
    """What a transaction stores for a partition, beside its records."""

    offset: int
    at_ms: int
    progress: Progress | None  # where it has changed
    halt_changed: bool
    halt: Halted | None
