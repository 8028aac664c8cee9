"""A consumed record's headers: exactly as they were written, or an error that says why not."""

from functools import partial
from typing import cast

from confluent_kafka import Message

from enforcer.judge.verdict import Headers

# The names that `interceptor.pyx` puts in place of the headers that Python would get altered.
TOO_MANY = b"\xffenforcer: too many"
CUT_NAME = b"\xffenforcer: cut name"
UNCHECKED = b"\xffenforcer: unchecked"
# To prove that a null-valued header's name has no NUL takes a search of all the record's headers.
MOST_NULL_NAMES = 1_000

_EXPECTED_AND_OBSERVED = {
    TOO_MANY: ("at most 100,000 headers", "more"),
    CUT_NAME: ("header names without NUL", "one with a NUL"),
    UNCHECKED: (f"at most {MOST_NULL_NAMES:,} different names of null-valued headers", "more"),
}
_NOT_UTF8 = ("header names in UTF-8", "one that is not")

# For a name that is not UTF-8, the client returns a corrupt list and leaves an exception set.
# Only a generic call turns that into SystemError: compiled code, and any call site that the
# interpreter has specialised, would hand on the list and crash. `partial` makes a generic call.
raw_headers = partial(Message.headers)


class UnreadableHeaders(Exception):
    """The Kafka client cannot hand over a record's headers unaltered."""

    def __init__(self, failure: BaseException | None = None) -> None:
        """`failure` is the SystemError or UnicodeDecodeError that `raw_headers` raised."""
        name = getattr(failure and (failure.__cause__ or failure), "object", b"")
        self.expected, self.observed = _EXPECTED_AND_OBSERVED.get(name, _NOT_UTF8)


def headers_of(message: Message) -> Headers:
    """Call once per message: after a failure the client's second answer is corrupt."""
    try:
        return cast("Headers | None", raw_headers(message)) or []
    except (SystemError, UnicodeDecodeError) as failure:
        raise UnreadableHeaders(failure) from None
