"""Times and spans as people read them."""

from datetime import UTC, datetime, timedelta

LATEST_MS = 253_402_300_799_000  # the end of the year 9999


def utc_time(at: int) -> datetime:
    return datetime.fromtimestamp(min(max(at, 0), LATEST_MS) / 1000, UTC)


def when(at: int) -> str:
    return f"{utc_time(at):%Y-%m-%d %H:%M} UTC"


def iso(at: int) -> str:
    return utc_time(at).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def iso_nanos(nanos: int) -> str:
    """RFC 3339, exactly. Raises OverflowError outside the years 1 to 9999."""
    seconds, fraction = divmod(nanos, 10**9)
    whole = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    return whole.isoformat() + f".{fraction:09}".rstrip("0").rstrip(".") + "Z"


def span(ms: float) -> str:
    """The two largest units, such as `3h 20m`."""
    minutes, seconds = divmod(max(round(ms / 1000), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (seconds, "s")]
    first = next((index for index, (count, _) in enumerate(parts) if count), None)
    if first is None:
        return "0s"
    return " ".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count)
