"""The monitor's own metrics. Only the active one reports breaches, so replicas can be summed."""

from collections import Counter as Tally
from collections.abc import Iterable, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge

from enforcer.clock import now_ms
from enforcer.journal.ledger import MONITOR_SILENT_MS, Breach
from enforcer.monitor.breaches.letters import LetterReport

_LETTER_GAUGES = {  # by the attribute of an inventory
    "pending": "Dead letters that are neither replayed nor dismissed.",
    "lost": "Dead letters that were deleted while pending, until that is acknowledged.",
    "unread_offsets": "Offsets deleted before a monitor read them, until that is acknowledged.",
}


class MonitorMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._saved_at: int | None = None  # in this term
        self._progressed_at = now_ms()
        # These two are computed at each scrape, since a thread that hangs can't set a gauge.
        Gauge(
            "enforcer_monitor_active",
            "1 on the replica whose monitor is active and stores its progress.",
            registry=registry,
        ).set_function(self._active)
        Gauge(
            "enforcer_monitor_stalled_seconds",
            "Since this replica's monitor last checked every contract, or polled as a standby.",
            registry=registry,
        ).set_function(lambda: max(now_ms() - self._progressed_at, 0) / 1000)
        self._checkpoint = Gauge(
            "enforcer_monitor_checkpoint_timestamp_seconds",
            "When this replica's monitor last stored its progress.",
            registry=registry,
        )
        self.pending = Gauge(
            "enforcer_notices_pending", "Notices that wait for delivery.", registry=registry
        )
        self.dropped = Counter(
            "enforcer_notices_dropped", "Notices given up as undeliverable.", registry=registry
        )
        self._deliveries = Counter(
            "enforcer_deliveries",
            "Attempts to deliver a notice.",
            ["channel", "team", "outcome"],
            registry=registry,
        )
        self._open = Gauge(
            "enforcer_breaches_open",
            "Breaches that have not recovered.",
            ["contract", "owner", "severity"],
            registry=registry,
        )
        self._letters = {
            attribute: Gauge(
                f"enforcer_dead_letters_{attribute}", text, ["contract"], registry=registry
            )
            for attribute, text in _LETTER_GAUGES.items()
        }
        self._letters_shown: set[str] = set()
        self._shown: set[tuple[str, ...]] = set()

    def progressed(self) -> None:
        self._progressed_at = now_ms()

    def saved(self, at: int) -> None:
        self._saved_at = at
        self._checkpoint.set(at / 1000)

    def delivered(self, channel: str, team: str, arrived: bool) -> None:
        self._deliveries.labels(channel, team, "delivered" if arrived else "failed").inc()

    def show(self, breaches: Iterable[Breach]) -> None:
        counts: Tally[tuple[str, ...]] = Tally((b.contract, b.team, b.severity) for b in breaches)
        for labels in self._shown - counts.keys():
            self._open.remove(*labels)
        for labels, count in counts.items():
            self._open.labels(*labels).set(count)
        self._shown = set(counts)

    def show_letters(self, reports: Mapping[str, LetterReport]) -> None:
        for attribute, gauge in self._letters.items():
            for name in self._letters_shown - reports.keys():
                gauge.remove(name)
            for name, report in reports.items():
                gauge.labels(name).set(getattr(report.inventory, attribute))
        self._letters_shown = set(reports)

    def stand_by(self) -> None:
        self.show_letters({})
        self._saved_at = None
        self.pending.set(0)
        self.show(())

    def _active(self) -> float:
        saved_at = self._saved_at
        return saved_at is not None and now_ms() - saved_at <= MONITOR_SILENT_MS
