"""The metadata of the relay's committed offsets."""

import pytest

from enforcer.journal.entry import LaterFormat
from enforcer.journal.spans import Span, decode_spans, encode_spans

FROZEN = '{"format":1,"spans":[["orders",2,"aWQ",10,14,9,3],["orders.dlq",0,null,3,4,0,null]]}'
SPANS = (Span("orders", 2, "aWQ", 10, 14, 9, 3), Span("orders.dlq", 0, None, 3, 4))


def test_format_1_is_written_and_read():
    assert encode_spans(SPANS) == FROZEN
    assert decode_spans(FROZEN) == SPANS
    assert decode_spans('{"format":1,"spans":[["orders.dlq",0,null,3,4]]}') == SPANS[1:]


@pytest.mark.parametrize("metadata", ["", "reset by hand", "{}"])
def test_another_writers_offset_has_no_spans(metadata):
    assert decode_spans(metadata) == ()


def test_a_later_format_is_not_taken_for_none():
    with pytest.raises(LaterFormat):
        decode_spans('{"format":2}')
