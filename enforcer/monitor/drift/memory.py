"""What the drift checks store, so that a restart forgets neither a baseline nor an alarm."""

from collections.abc import Mapping
from typing import TypeVar

import structlog
from pydantic import BaseModel, ConfigDict, Field

from enforcer.journal.entry import Entry, UnreadableEntry
from enforcer.journal.samples import Sums

log = structlog.get_logger()


class DriftMemory(Entry):
    model_config = ConfigDict(frozen=False, extra="ignore")

    basis: str = ""  # what was measured; a memory of anything else is dropped
    saved_at: int = 0


class Alarm(BaseModel):
    since: int
    expected: str
    observed: str
    count: int


class CheckMemory(DriftMemory):
    alarm: Alarm | None = None


class Cell(BaseModel):
    """The sums of the records that arrived from minute `first` to minute `last`."""

    first: int
    last: int
    sums: Sums = Field(default_factory=dict)


M = TypeVar("M", bound=DriftMemory)


class Store:
    """One contract's memories, and which of them have changed since they were last saved."""

    def __init__(self, prefix: str, saved: Mapping[str, bytes]) -> None:
        self._prefix = prefix
        self._saved = saved
        self.memories: dict[str, DriftMemory] = {}
        self._keys: dict[int, str] = {}
        self.changed: set[str] = set()

    def open(self, name: str, kind: type[M], basis: str) -> M:
        key = self._prefix + name
        memory = kind(basis=basis)
        if value := self._saved.get(key):
            try:
                stored = kind.decode(value)
            except UnreadableEntry as error:
                log.warning("a drift check starts afresh", key=key, why=str(error))
            else:
                memory = stored if stored.basis == basis else memory
        self.memories[key] = memory
        self._keys[id(memory)] = key
        return memory

    def touch(self, memory: DriftMemory) -> None:
        self.changed.add(self._keys[id(memory)])
