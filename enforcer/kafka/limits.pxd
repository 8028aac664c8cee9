from libc.stdint cimport int64_t


cdef struct Bounds:  # the part of `SinkLimits` that every record is held against
    bint needs_key
    int64_t earliest
    int64_t latest
    int64_t payload_bytes  # for a record's key, value and headers


cdef enum Excess:
    WITHIN_BOUNDS = 0
    NO_KEY
    TOO_NEW
    TOO_OLD
    TOO_LARGE  # uncompressed, so the topic may still take it


cdef Bounds bounds_of(limits, int64_t now_ms) except *


cdef inline Excess excess(Bounds *bounds, bint has_key, int64_t timestamp, int64_t size) noexcept:
    """The first bound that a record breaks. `SinkLimits.refusal` puts it into words."""
    if bounds.needs_key and not has_key:
        return NO_KEY
    if timestamp > bounds.latest:
        return TOO_NEW
    if 0 <= timestamp < bounds.earliest:
        return TOO_OLD
    return TOO_LARGE if size > bounds.payload_bytes else WITHIN_BOUNDS
