"""Samples a contract's records for the drift checks, at a cost that doesn't grow with traffic.

Every record is read for as long as an allowance of reads per second lasts, so a sparse topic's
figures are exact. Beyond it, each record is read with a known chance and stands for the reciprocal
of that chance, which keeps every sum unbiased (Horvitz and Thompson). The gaps between reads are
random, because a fixed stride would lock on to a producer that alternates between kinds of record.
"""

import math
import random
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias
from weakref import WeakSet

from enforcer.contract.contract import Contract
from enforcer.journal.samples import MINUTE, Figures, Sums, add_sums, keep_commonest
from enforcer.relay.telemetry.measures import Measure, measures_of

if TYPE_CHECKING:
    from enforcer.judge.judge import ContractJudge

Reader: TypeAlias = Callable[[Any, Any], Sequence[Any]]

# A backlog's figures are merged into this many spans of time, which bounds an event's size.
MAX_SPANS = 16
MAX_SENT_BINS = 64
# Taken, but neither committed nor drained. Only a relay that does neither comes near it.
MAX_STAGED = 50_000


class Allowance(NamedTuple):
    per_second: float
    burst: float  # what a quiet contract saves up


SHARES = Allowance(per_second=50, burst=1_000)
# One outlier can break a bound on a sum, so these stay exact up to a much higher rate.
TOTALS = Allowance(per_second=500, burst=5_000)

# The busy contracts of one process share this many reads a second, about 3% of a core.
POOLED_PER_SECOND = 2_000
BUSY_PER_SECOND = 5
SHARE_EVERY_READS = 64
FLOOD_THINNING = 4
# Contracts that keep to their shares spend all of the pooled rate, and must not empty the reserve.
POOL_SLACK = 1.25
POOL_RESERVE = POOLED_PER_SECOND * POOL_SLACK * 10  # the longest time between two drains
# With too few reads, the estimate of the traffic would swing from period to period.
LEAST_OF_A_BURST = 1 / 50


class Pool:
    """What the samplers of one process have in common.

    Shares alone don't bound a backlog. It is read one contract after another, so few are busy at
    once and each spends a whole burst. The reserve counts the reads that were really made.
    """

    def __init__(self) -> None:
        self.busy: WeakSet[Sampler] = WeakSet()
        self.reserve = POOL_RESERVE
        self._renewed_at = 0

    def renew(self, now_ms: int) -> None:
        earned = max(now_ms - self._renewed_at, 0) / 1000 * POOLED_PER_SECOND * POOL_SLACK
        self.reserve = min(max(self.reserve, 0) + earned, POOL_RESERVE)
        self._renewed_at = now_ms


_pool = Pool()


def sampler_for(contract: Contract, judge: "ContractJudge") -> "Sampler | None":
    """None where the contract promises nothing that needs a look inside its records."""
    measures = measures_of(contract)
    if not measures:
        return None
    allowance = TOTALS if contract.spec.service.invariants else SHARES
    read = judge.reader([measure.path for measure in measures], absent=())
    return Sampler(contract.name, measures, read, allowance, random.Random(), _pool)


class Sampler:
    """The relay reloads its countdown from `stride` after each `take` and each `drain`."""

    def __init__(
        self,
        contract: str,
        measures: Sequence[Measure],
        read: Reader,
        allowance: Allowance,
        rng: random.Random,
        pool: Pool | None = None,
    ) -> None:
        self.stride = 1
        self._contract = contract
        self._measures = measures
        self._read = read
        self._allowance = allowance
        self._random = rng.random
        self._pool = pool or Pool()
        self._weight = 1.0
        self._credit = float(allowance.burst)
        self._seen = 0.0  # since the last drain; an estimate once records are skipped
        self._seen_before = 0.0
        self._taken = 0
        self._drained_at = 0
        self._staged: list[tuple[Sequence[Any], float, int]] = []
        self._committed = _Spans()
        self._in_flight = _Spans()

    def take(self, value: Any, headers: Any, timestamp_ms: int) -> None:
        if len(self._staged) < MAX_STAGED:
            self._staged.append((self._read(value, headers), self._weight, timestamp_ms))
        self._taken += 1
        self._seen += self._weight
        if self._taken % SHARE_EVERY_READS == 0:
            # After an outage every contract wakes at once, each with its whole burst saved up.
            share = self._join_the_busy()
            self._pool.reserve -= SHARE_EVERY_READS
            if self._pool.reserve < 0:
                share = min(share, LEAST_OF_A_BURST)
            self._credit = min(self._credit, self._allowance.burst * share)
        self._draw()

    def commit(self) -> None:
        if self._in_flight.spans:
            self._in_flight = _Spans()
        for values, weight, timestamp in self._staged:
            span = self._committed.at(timestamp // MINUTE)
            for (name, path, add), value in zip(self._measures, values, strict=True):
                if value == ():
                    continue  # the record is of another event type
                items = (value or []) if "*" in path else [value]
                add(span.setdefault(name, {}), items, weight, timestamp)
        self._staged.clear()

    def rollback(self) -> None:
        """The records will be read again, and figures drained into this transaction are lost."""
        self._staged.clear()
        self._committed.absorb(self._in_flight)
        self._in_flight = _Spans()

    def drain(self, now_ms: int) -> list[dict[str, Any]]:
        """The figures of committed records since the last call."""
        self._pool.renew(now_ms)
        self._renew_credit(now_ms)
        drained, self._committed = self._committed, _Spans()
        self._in_flight = drained
        entries = []
        for index, span in sorted(drained.spans.items()):
            for sums in span.values():
                keep_commonest(sums, MAX_SENT_BINS)
            entry = Figures(
                contract=self._contract,
                minute=index * drained.minutes,
                minutes=drained.minutes,
                measures={name: sums for name, sums in span.items() if sums},
            )
            entries.append(entry.model_dump())
        return entries

    def _renew_credit(self, now_ms: int) -> None:
        per_second, burst = self._allowance
        seconds = max(now_ms - self._drained_at, 0) / 1000
        if self._seen > BUSY_PER_SECOND * min(seconds, 60):
            share = self._join_the_busy()
            per_second, burst = per_second * share, burst * share
        else:
            self._pool.busy.discard(self)
        credit = max(self._credit - self._taken, 0) + seconds * per_second
        self._credit = min(max(credit, burst * LEAST_OF_A_BURST), burst)
        self._drained_at, self._taken = now_ms, 0
        self._seen_before, self._seen = self._seen, 0.0
        self._draw()

    def _join_the_busy(self) -> float:
        """Returns the part of its allowance that the others leave it."""
        self._pool.busy.add(self)
        return min(POOLED_PER_SECOND / len(self._pool.busy) / self._allowance.per_second, 1)

    def _draw(self) -> None:
        # The last period predicts this one. Where traffic outgrows that, the chance falls with
        # every record, and past twice that faster still: each tenfold of a flood would otherwise
        # cost more than twice the credit again.
        expected = max(self._seen_before, self._credit)
        flood = max(self._seen - 2 * expected, 0)
        reckoned = max(self._seen + (FLOOD_THINNING - 1) * flood, expected)
        self._weight = weight = reckoned / self._credit
        if weight == 1:
            self.stride = 1
        else:
            self.stride = 1 + int(math.log(1 - self._random()) / math.log1p(-1 / weight))


class _Spans:
    """Sums by measure, for equal spans of record time that widen when there are too many."""

    def __init__(self) -> None:
        self.minutes = 1
        self.spans: dict[int, dict[str, Sums]] = {}

    def at(self, minute: int) -> dict[str, Sums]:
        minute = max(minute, 0)
        while minute // self.minutes not in self.spans and len(self.spans) >= MAX_SPANS:
            self._widen()
        return self.spans.setdefault(minute // self.minutes, {})

    def absorb(self, other: "_Spans") -> None:
        while self.minutes < other.minutes:
            self._widen()
        for index, span in other.spans.items():
            into = self.at(index * other.minutes)
            for name, sums in span.items():
                add_sums(into.setdefault(name, {}), sums)

    def _widen(self) -> None:
        narrow = _Spans()
        narrow.minutes, narrow.spans = self.minutes, self.spans
        self.minutes, self.spans = self.minutes * 2, {}
        self.absorb(narrow)
