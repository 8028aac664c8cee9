from itertools import product

import pytest

from enforcer.judge.letter_parts import in_parts, joined, letter_id, part_of, parts_after

LETTER = (None, b"", [("enforcer.source.topic", b"c.in"), ("enforcer.source.offset", b"7")])
CONTENTS = (None, b"", b"\xff" * 100)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_parts_give_back_the_record(size):
    for record in product(CONTENTS, CONTENTS, ([], [("ß", None), ("ß", b""), ("", b"x")])):
        letter, *parts = in_parts(LETTER, record, size)
        assert parts_after(letter[2]) == len(parts)
        assert {part_of(headers) for _, _, headers in parts} == {letter_id(letter[2])}
        values = [value for _, value, _ in parts]
        assert max(map(len, values)) <= size
        assert joined(values) == record
        assert joined([b"".join(values)[:-1]]) is None
