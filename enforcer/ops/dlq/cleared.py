"""What a replay or a dismissal has cleared, in the form that its audit record gives the monitor."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeAlias

from enforcer.journal.ledger import HOUR_MS
from enforcer.ops.dlq.letters import DeadLetter

Share: TypeAlias = tuple[str, str, int]  # a contract, a rule and the start of an hour


def shares_of(letter: DeadLetter) -> list[Share]:
    """One for each breach that counts this letter."""
    if letter.is_held:
        return []
    hour = letter.at - letter.at % HOUR_MS
    return [(letter.report.contract, rule, hour) for rule in letter.rules]


def cleared_details(counts: Counter[Share]) -> dict[str, object]:
    return {"cleared": [[*share, letters] for share, letters in sorted(counts.items())]}


def cleared_in(details: Mapping[str, Any]) -> Counter[Share]:
    rows = details.get("cleared", ())
    return Counter({(contract, rule, hour): letters for contract, rule, hour, letters in rows})
