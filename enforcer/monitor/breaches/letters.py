"""Pending dead letters that are about to expire, and those that have."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from enforcer.contract.model import Topics
from enforcer.journal.inventory import Inventory, loss_phrase
from enforcer.journal.ledger import LETTERS_EXPIRING, LETTERS_LOST, Breach
from enforcer.monitor.breaches.conditions import RETENTION_WARNING_SHARE
from enforcer.monitor.breaches.signals import Signal
from enforcer.text.times import when


class LetterReport(NamedTuple):
    topics: Topics
    inventory: Inventory
    changed: bool  # so the inventory must be stored
    retention_ms: int | None  # of the dead-letter topic


def conditions(
    reports: Mapping[str, LetterReport], already_open: Iterable[Breach], now: int
) -> Iterator[Signal]:
    """A breach stands for as long as its contract's letters have not been counted again."""
    for name, report in reports.items():
        yield from _signals(name, report, now)
    for b in already_open:
        if b.kind == "letters" and b.contract not in reports:
            yield Signal(b.contract, b.rule, b.kind, b.severity, b.expected, b.observed, b.onset)


def _signals(contract: str, report: LetterReport, now: int) -> Iterator[Signal]:
    inventory, topic, kept = report.inventory, report.topics.dead_letter, report.retention_ms
    expected = "every dead letter is replayed or dismissed before it expires"
    if inventory.losses:
        yield Signal(
            contract=contract,
            rule=LETTERS_LOST,
            kind="letters",
            severity="page" if inventory.lost else "alert",
            expected=expected,
            observed=loss_phrase(topic, inventory),
            onset=now,
            count=inventory.lost,
        )
    if inventory.oldest and kept is not None:
        written_at = min(at for _, at in inventory.oldest.values())
        if now - written_at >= kept * RETENTION_WARNING_SHARE:
            yield Signal(
                contract=contract,
                rule=LETTERS_EXPIRING,
                kind="letters",
                severity="page",
                expected=expected,
                observed=(
                    f"{inventory.pending:,} pending on {topic}, and retention deletes the oldest "
                    f"from {when(written_at + kept)}"
                ),
                onset=now,
            )
