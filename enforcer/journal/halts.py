"""Halted partitions and the orders that resume them, on `<namespace>.halts`.

The relay alone writes a partition's halt and `enforcer resume` alone writes its order, so
neither can overwrite the other.
"""

from enforcer.journal.entry import Entry
from enforcer.journal.events import Halted


class Halt(Entry):
    contract: str
    digest: str  # of the contract that halted; a mended one ends a breaker's halt
    topic: str
    partition: int
    halted: Halted


class Resume(Entry):
    """Quarantine, rather than halt at, the violations before `until_offset`."""

    halt_offset: int
    until_offset: int
    at: int
    skip: bool | None = None  # instead, quarantine the records there that would wait, unjudged
    also_resumes: bool | None = None  # with `skip`, do both


def halt_key(topic: str, partition: int) -> str:
    return f"halt/{topic}/{partition}"


def resume_key(topic: str, partition: int) -> str:
    return f"resume/{topic}/{partition}"
