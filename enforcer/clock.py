"""The one wall clock. Times are milliseconds since the epoch, as Kafka's are."""

import time
from datetime import UTC, date, datetime, timedelta


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def now() -> datetime:
    return datetime.fromtimestamp(now_ms() / 1000, UTC)


def today() -> date:
    return now().date()


def milliseconds(length: timedelta) -> int:
    return length // timedelta(milliseconds=1)
