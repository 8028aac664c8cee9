"""By when Kafka will have deleted a record, as a topic's settings tell. None means no set day."""

from collections.abc import Mapping

from enforcer.kafka.topics import is_compacted, retention_ms

# Kafka's own "no limit" is the greatest long, and no setting of over a century is meant as one.
_FOR_EVER_MS = 100 * 365 * 86_400_000


def by_retention(config: Mapping[str, str], newest: int) -> int | None:
    """A segment goes as a whole, and takes newer records until it is `segment.ms` old."""
    kept = retention_ms(config)
    if kept is None or "delete" not in config.get("cleanup.policy", "delete"):
        return None
    return _after(newest, kept, int(config.get("segment.ms", _FOR_EVER_MS)))


def by_compaction(config: Mapping[str, str], now: int, *, is_tombstone: bool) -> int | None:
    """For an aborted or replaced record, or a tombstone, which outlasts its first compaction.

    Without a greatest lag, compaction waits until enough of the partition is dirty.
    """
    if not is_compacted(config):
        return None
    lag = int(config.get("max.compaction.lag.ms", _FOR_EVER_MS))
    if is_tombstone:
        return _after(now, lag, int(config.get("delete.retention.ms", 0)), lag)
    return _after(now, lag)


def _after(start: int, *spans: int) -> int | None:
    return start + sum(spans) if sum(spans) < _FOR_EVER_MS else None
