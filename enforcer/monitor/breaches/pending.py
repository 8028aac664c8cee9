"""How many of a breach's dead letters were replayed or dismissed, so that the rest are pending.

Each replay and dismissal rewrites its audit record, with its counts so far, in the transaction
that clears the letters. The sums are made from those records alone, so reading one twice is safe.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping

from pydantic import TypeAdapter, ValidationError

from enforcer.journal.audit import AuditRecord
from enforcer.journal.ledger import CLEARED, Breach, Cleared, cleared_key

# A contract, a rule, the start of the hour in which they were dead-lettered, and how many.
_COUNTS = TypeAdapter(list[tuple[str, str, int, int]])


class ClearedLetters:
    def __init__(self, saved: Mapping[str, bytes]) -> None:
        self._sums = {key: Cleared.decode(saved[key]) for key in saved if key.startswith(CLEARED)}
        self._by_record: dict[str, list[tuple[str, str, int, int]]] = {}
        self._changed: dict[str, Cleared] = {}
        self._stale = False

    def note(self, record: AuditRecord) -> None:
        try:
            counts = _COUNTS.validate_python(record.details.get("cleared", []))
        except ValidationError:
            return
        if counts:
            self._by_record[record.id], self._stale = counts, True

    def add_up(self) -> bool:
        """Call it only at the end of the audit trail. Returns whether anything was noted since."""
        if not self._stale:
            return False
        hours: dict[str, Counter[int]] = defaultdict(Counter)
        for counts in self._by_record.values():
            for contract, rule, hour, letters in counts:
                hours[cleared_key(contract, rule)][hour] += letters
        for key, by_hour in hours.items():
            if (entry := Cleared(by_hour=by_hour)) != self._sums.get(key):
                self._sums[key] = self._changed[key] = entry
        self._stale = False
        return True

    def update(self, breach: Breach) -> bool:
        """Returns whether its count changed."""
        entry, before = self._sums.get(cleared_key(breach.contract, breach.rule)), breach.cleared
        if entry is not None:
            breach.note_cleared(entry)
        return breach.cleared != before

    def changes(self) -> dict[str, Cleared]:
        changed, self._changed = self._changed, {}
        return changed
