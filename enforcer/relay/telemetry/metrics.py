"""The relay's Prometheus metrics. They count committed work, and labels hold no record data."""

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from enforcer import clock
from enforcer.journal.events import WaitingKeys
from enforcer.journal.waiting import added_up
from enforcer.kafka.clients import why_plain
from enforcer.relay.partition import Partition
from enforcer.relay.pipeline.pipeline import Pipeline
from enforcer.relay.telemetry.counts import Counts

LATENCY_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 7200)


class Metrics(Collector):
    def __init__(
        self,
        registry: CollectorRegistry,
        partitions: Callable[[], Iterable[Partition]],
        refused: Callable[[], Iterable[str]],
    ) -> None:
        self._partitions = partitions
        self._refused = refused

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"enforcer_{name}", text, labels, registry=registry)

        self._records = counter("records", "Records judged, or held.", "contract", "outcome")
        self._violations = counter(
            "violations", "Records that broke a rule.", "contract", "owner", "rule", "action"
        )
        self._lost = counter("lost_records", "Offsets deleted before judging.", "contract")
        self.transactions = counter("transactions", "Transactions ended.", "outcome")
        self.reloads = counter("reloads", "Changes to contracts.", "contract", "outcome")
        self._latency = Histogram(
            "enforcer_latency_seconds",
            "From a record's timestamp to its commit, for the oldest in each transaction.",
            ["contract"],
            buckets=LATENCY_BUCKETS,
            registry=registry,
        )
        path = Gauge("enforcer_native_path", "1 on the native path, else 0.", registry=registry)
        path.set(not why_plain())
        registry.register(self)

    def introduce(self, pipeline: Pipeline) -> None:
        """Starts the series at zero, or `increase` would miss the first records."""
        for outcome in _outcomes(pipeline):
            self._records.labels(pipeline.name, outcome)
        if pipeline.contract.spec.key.order == "strict" and not pipeline.observing:
            self._records.labels(pipeline.name, "held")
        self._lost.labels(pipeline.name)

    def count(self, pipeline: Pipeline, counts: Counts, now_ms: int) -> None:
        passed, failed = _outcomes(pipeline)
        if counts.forwarded:
            self._records.labels(pipeline.name, passed).inc(counts.forwarded)
        if counts.quarantined:
            self._records.labels(pipeline.name, failed).inc(counts.quarantined)
        if counts.held:
            self._records.labels(pipeline.name, "held").inc(counts.held)
        for (rule, action), records in counts.broken.items():
            self._violations.labels(pipeline.name, pipeline.contract.spec.owner, rule, action).inc(
                records
            )
        if counts.oldest_ms is not None:
            self._latency.labels(pipeline.name).observe(max(now_ms - counts.oldest_ms, 0) / 1000)

    def lost(self, pipeline: Pipeline, records: int) -> None:
        self._lost.labels(pipeline.name).inc(records)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        lag: Tally[tuple[str, ...]] = Tally()
        paused: Tally[tuple[str, ...]] = Tally()
        blocked: Tally[tuple[str, ...]] = Tally()
        versions: Tally[tuple[str, ...]] = Tally()
        waiting: dict[str, list[WaitingKeys | None]] = defaultdict(list)
        now = clock.now_ms()
        for partition in self._partitions():
            at = partition.position()
            lag[at.contract,] += at.lag
            versions[at.contract, at.version, at.digest] = 1
            waiting[at.contract].append(at.waiting)
            if at.hold is not None:
                paused[at.contract, at.hold] += 1
            since = at.open_transaction_since
            blocked[at.contract, str(at.partition)] += (now - since) // 1000 if since else 0
        refused: Tally[tuple[str, ...]] = Tally((name,) for name in self._refused())
        yield _gauge("lag_records", "Records waiting on our partitions.", ["contract"], lag)
        yield _gauge("paused", "Partitions that are held.", ["contract", "reason"], paused)
        yield _gauge("reload_refused", "1 while a change stands refused.", ["contract"], refused)
        yield _gauge(
            "open_transaction_seconds",
            "How long a producer's open transaction has hidden a partition's newest records.",
            ["contract", "partition"],
            blocked,
        )
        yield _gauge(
            "contract_info", "The version in service.", ["contract", "version", "digest"], versions
        )
        yield from _waiting_gauges(waiting, now)


def _waiting_gauges(
    partitions: Mapping[str, list[WaitingKeys | None]], now: int
) -> Iterator[GaugeMetricFamily]:
    none = WaitingKeys(keys=0, records=0, since=now)
    totals = {contract: added_up(each) or none for contract, each in partitions.items()}

    def gauge(name: str, text: str, value: Callable[[WaitingKeys], int]) -> GaugeMetricFamily:
        values: Tally[tuple[str, ...]] = Tally({(name,): value(totals[name]) for name in totals})
        return _gauge(f"waiting_{name}", text, ["contract"], values)

    yield gauge("keys", "Keys that wait behind a dead letter.", lambda total: total.keys)
    yield gauge("records", "Records that are held for those keys.", lambda total: total.records)
    yield gauge("seconds", "The longest wait.", lambda total: max(now - total.since, 0) // 1000)
    yield gauge("overflow", "1 while a partition holds every record.", lambda total: total.overflow)


def _outcomes(pipeline: Pipeline) -> tuple[str, str]:
    return ("observed", "would_quarantine") if pipeline.observing else ("forwarded", "quarantined")


def _gauge(
    name: str, text: str, labels: list[str], values: Tally[tuple[str, ...]]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"enforcer_{name}", text, labels=labels)
    for series, value in sorted(values.items()):
        family.add_metric(series, value)
    return family
