# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""A partition's time, which one wrong timestamp cannot move."""

import cython

# A producer's clock may be this far ahead of ours and still be believed.
MAX_SKEW_MS = cython.declare(cython.const[cython.int], 60_000)
# After this many records without a trusted time, the wall clock is taken for the stream's.
MAX_GUESSES = 100


@cython.final
@cython.cclass
class StreamTime:
    """A timestamp is trusted unless it is missing or in the future.

    Windows must expire by `latest`, and never by one record's time: a single record from today
    in last week's backlog would empty them.
    """

    # The latest time that two records in a row have reached.
    latest = cython.declare(cython.longlong, visibility="readonly")
    _previous: cython.longlong
    _trusted: cython.bint  # whether any record has been
    _lag_ms: cython.longlong  # of the last trusted record, behind the wall clock
    _guesses: cython.int
    _committed: tuple[int, ...]

    def __init__(self) -> None:
        self.latest = self._previous = self._lag_ms = self._guesses = 0
        self._trusted = False
        self.commit()

    @cython.ccall
    def time_of(self, record_time: int | None, now_ms: cython.longlong) -> cython.longlong:
        """An untrusted time counts as the last trusted one, plus what the clock has run since."""
        if _is_trusted(record_time, now_ms):
            return min(cython.cast(cython.longlong, record_time), now_ms)
        return max(now_ms - self._lag_ms, self.latest)

    def advance(self, record_time: int | None, now_ms: cython.longlong) -> int:
        """Counts a record, once, and returns `latest`."""
        time: cython.longlong = self.time_of(record_time, now_ms)
        if _is_trusted(record_time, now_ms):
            self._trusted, self._lag_ms = True, now_ms - time
        elif not self._trusted and self._guesses < MAX_GUESSES:
            self._guesses += 1
            return self.latest
        self.latest, self._previous = max(self.latest, min(time, self._previous)), time
        return self.latest

    def commit(self) -> None:
        self._committed = self.latest, self._previous, self._trusted, self._lag_ms, self._guesses

    def rollback(self) -> None:
        self.latest, self._previous, self._trusted, self._lag_ms, self._guesses = self._committed


@cython.cfunc
@cython.inline
def _is_trusted(record_time: int | None, now_ms: cython.longlong) -> cython.bint:
    if record_time is None:
        return False
    return cython.cast(cython.longlong, record_time) <= now_ms + MAX_SKEW_MS
