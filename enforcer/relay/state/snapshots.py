"""Whether Debezium may still send the parent row that a change event lacks.

A snapshot reads tables in an order of its own, so a parent's relay can be up to date while its
table is yet to be read. The newest records of the connector's tables tell when that is over:

- An initial or blocking snapshot marks each table's final row `last_in_data_collection`, and its
  very last row `last`, in whichever table that is. No change is streamed before that. An empty
  table has no record, and the only row of a table may be marked as a first one.
- An incremental snapshot runs beside the stream and marks no end, so it counts as over once it
  has sent nothing for a while.
- A streamed row may come before its parent within one transaction.
- The connector's producer has a queue for each partition, so the sign of an end can overtake a
  parent's backlog. Older rows of the parent must therefore have stopped arriving too.

A snapshot that shows no end and has long sent nothing is given up on.

Record times are compared only as the connector, which sends all of them, has given them.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import NamedTuple

from enforcer import clock
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.rules.stream.events import Event
from enforcer.rules.stream.rules import span

# One transaction's changes are sent together, but not in one batch.
TRANSACTION_QUIET_MS = 5000
BACKLOG_QUIET_MS = 2000
LEAST_SNAPSHOT_QUIET_MS = 60_000
# The connector may be reading a large table that has no contract.
LEAST_PATIENCE_MS = 30 * 60_000

_TABLE_ENDS = ("last_in_data_collection", "last")


class Seen(NamedTuple):
    time_ms: int  # the record's
    event: Event


class Look(NamedTuple):
    """The newest records of some tables, oldest first, by the name of their contract."""

    at_ms: int  # every record up to this time had arrived
    tables: Mapping[str, list[Seen]]


class Outlook(NamedTuple):
    through_ms: int  # the parent's records up to this time decide
    why: str = ""  # unless more of them may come, for this reason
    given_up: bool = False  # on learning whether they will


class SnapshotWait:
    """For one reference on one partition. It never blocks."""

    def __init__(self, child: Contract, parent: str, look: Callable[[], Future[Look]]) -> None:
        self._child, self._parent, self._ask = child.name, parent, look
        self._quiet_ms = clock.milliseconds(child.spec.stream.reference_wait)
        self._asked: Future[Look] | None = None
        self._look: Look | None = None
        self._error = ""
        self._news_ms = 0  # when a look last showed a snapshot's progress, by the clock
        self._arrival_ms = 0  # and when one last showed a new record of the parent

    def outlook(self, row: Seen) -> Outlook:
        """One look serves every record that had arrived before it."""
        found = self._from_last_look(row)
        if not found.why:
            return found
        self._asked = self._asked or self._ask()
        if self._asked.done():
            asked, self._asked = self._asked, None
            if (error := asked.exception()) is None:
                return self._take(asked.result(), row)
            # The text of an error that isn't ours might quote a record.
            self._error = str(error) if isinstance(error, EnforcerError) else type(error).__name__
        return found._replace(why=self._error) if self._error else found

    def _take(self, look: Look, row: Seen) -> Outlook:
        if self._look is None or _progress(look) != _progress(self._look):
            self._news_ms = look.at_ms
        if self._look is None or look.tables[self._parent] != self._look.tables[self._parent]:
            self._arrival_ms = look.at_ms
        self._look, self._error = look, ""
        return self._from_last_look(row)

    def _from_last_look(self, row: Seen) -> Outlook:
        if self._look is None or self._look.at_ms < row.time_ms:
            return Outlook(row.time_ms, f"it is not known yet whether {self._parent} is complete")
        found = outlook(self._child, row, self._parent, self._look, self._quiet_ms)
        patience_ms = max(self._quiet_ms, LEAST_PATIENCE_MS)
        is_stalled = self._look.at_ms >= self._news_ms + patience_ms
        if is_stalled and (why := _whole_snapshot(row, self._parent, self._look).why):
            why += f", and has sent nothing for {span(patience_ms)}"
            return Outlook(row.time_ms, why, given_up=True)
        theirs = self._look.tables[self._parent]
        is_arriving = self._look.at_ms < self._arrival_ms + BACKLOG_QUIET_MS
        if not found.why and is_arriving and theirs and theirs[-1].time_ms < found.through_ms:
            return found._replace(why=f"older rows of {self._parent} are still arriving")
        return found


def outlook(child: str, row: Seen, parent: str, look: Look, quiet_ms: int) -> Outlook:
    quiet_ms = max(quiet_ms, LEAST_SNAPSHOT_QUIET_MS)
    found = [
        _whole_snapshot(row, parent, look),
        _incremental_snapshot(child, row, parent, look, quiet_ms),
        _transaction(row, [*look.tables[child], *look.tables[parent]], look.at_ms),
    ]
    return next((one for one in found if one.why), max(found))


def _progress(look: Look) -> dict[str, list[Seen]]:
    return {
        name: [one for one in records if _is_whole(one.event)]
        for name, records in look.tables.items()
    }


def _whole_snapshot(row: Seen, parent: str, look: Look) -> Outlook:
    theirs = look.tables[parent]
    through_ms = row.time_ms
    unfinished = [row] if _is_whole(row.event) else []
    # The parent may have a connector of its own, whose snapshot holds up even streamed children.
    unfinished += [one for one in theirs[-1:] if _is_whole(one.event)]
    for since in unfinished:
        ends = [
            one.time_ms
            for name, records in look.tables.items()
            for one in records
            if _ends_snapshot(one, since, is_parent=name == parent)
        ]
        if not ends:
            return Outlook(through_ms, f"the snapshot of {parent} has not ended")
        through_ms = max(through_ms, since.time_ms, min(ends))
    return Outlook(through_ms)


def _ends_snapshot(one: Seen, since: Seen, *, is_parent: bool) -> bool:
    """Whether `one` shows that the snapshot of `since` will bring no more of the parent."""
    event, ours = one.event, since.event
    if is_parent and event.snapshot in _TABLE_ENDS:
        # All rows of a snapshot have the transaction in which it was taken.
        is_same = ours.transaction is not None and ours.transaction == event.transaction
        return is_same or one.time_ms >= since.time_ms
    if not is_parent and event.connector != ours.connector:
        return False
    if event.snapshot == "last":
        return one.time_ms >= since.time_ms
    return not _is_whole(event) and one.time_ms > since.time_ms


def _incremental_snapshot(child: str, row: Seen, parent: str, look: Look, quiet_ms: int) -> Outlook:
    is_read = _is_incremental(row.event)
    times = [row.time_ms] if is_read else []
    times += [
        one.time_ms
        for name, records in look.tables.items()
        for one in records
        # Other tables may lie between the child and its parent.
        if name in (child, parent) or (is_read and one.event.connector == row.event.connector)
        if _is_incremental(one.event)
    ]
    if times and look.at_ms < max(times) + quiet_ms:
        why = (
            f"an incremental snapshot may still bring rows of {parent}; it counts as ended once "
            f"it has sent nothing for {span(quiet_ms)}"
        )
        return Outlook(row.time_ms, why)
    return Outlook(max([row.time_ms, *times]))


def _transaction(row: Seen, records: list[Seen], at_ms: int) -> Outlook:
    """Under a deferred constraint, or within one statement, a row may come before its parent."""
    if row.event.snapshot or row.event.operation == "r":
        return Outlook(row.time_ms)
    ours, last_ms = row.event.transaction, row.time_ms
    for one in sorted(records, key=lambda one: one.time_ms) if ours is not None else ():
        if one.event.transaction == ours:
            last_ms = max(last_ms, one.time_ms)
        elif one.event.transaction is not None and one.time_ms > last_ms:
            return Outlook(one.time_ms)
    if at_ms < last_ms + TRANSACTION_QUIET_MS:
        return Outlook(last_ms, "the rest of its transaction may still bring the row")
    return Outlook(last_ms + TRANSACTION_QUIET_MS)


def _is_whole(event: Event) -> bool:
    """Whether it is a row of an initial or a blocking snapshot."""
    return event.snapshot not in (None, "incremental")


def _is_incremental(event: Event) -> bool:
    """A flattened row may have `__op` and no marker, so its snapshot shows no end either."""
    return event.snapshot == "incremental" or (event.operation == "r" and event.snapshot is None)
