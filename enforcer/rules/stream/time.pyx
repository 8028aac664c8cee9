# cython: language_level=3
"""A partition's time, which one wrong timestamp cannot move."""

cimport cython

# A producer's clock may be this far ahead of ours and still be believed.
cdef int64_t MAX_SKEW_MS = 60_000
# After this many records without a trusted time, the wall clock is taken for the stream's.
MAX_GUESSES = 100


@cython.final
cdef class StreamTime:
    """A timestamp is trusted unless it is missing or in the future.

    Windows must expire by `latest`, and never by one record's time: a single record from today
    in last week's backlog would empty them.
    """

    def __init__(self):
        self.commit()

    cpdef int64_t time_of(self, record_time, int64_t now_ms):
        """An untrusted time counts as the last trusted one, plus what the clock has run since."""
        if _is_trusted(record_time, now_ms):
            return min(<int64_t>record_time, now_ms)
        return max(now_ms - self._lag_ms, self.latest)

    cpdef int64_t advance(self, record_time, int64_t now_ms):
        """Counts a record, once, and returns `latest`."""
        cdef int64_t time = self.time_of(record_time, now_ms)
        if _is_trusted(record_time, now_ms):
            self._trusted, self._lag_ms = True, now_ms - time
        elif not self._trusted and self._guesses < MAX_GUESSES:
            self._guesses += 1
            return self.latest
        self.latest, self._previous = max(self.latest, min(time, self._previous)), time
        return self.latest

    def commit(self):
        self._committed = self.latest, self._previous, self._trusted, self._lag_ms, self._guesses

    def rollback(self):
        self.latest, self._previous, self._trusted, self._lag_ms, self._guesses = self._committed


cdef inline bint _is_trusted(record_time, int64_t now_ms) except -1:
    return record_time is not None and <int64_t>record_time <= now_ms + MAX_SKEW_MS
