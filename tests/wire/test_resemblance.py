"""A refusal suggests the framing that the bytes look like."""

import pytest

from enforcer.judge.verdict import SchemaNeeded
from tests.support.judging import Court, record

BODY = b"\0\x0ahello"
FRAMED = [
    ("confluent", b"\0\0\0\0\x09" + BODY, None),
    ("apicurio", bytes(8) + b"\1" + BODY, None),
    ("apicurio", BODY, [("apicurio.value.globalId", bytes(7) + b"\1")]),
    ("glue", b"\3\0" + bytes(range(16)) + BODY, None),
    ("single_object", b"\xc3\1" + bytes(range(8)) + BODY, None),
]


@pytest.mark.parametrize("wire", ["confluent", "apicurio", "glue", "single_object", "bare"])
@pytest.mark.parametrize(("real", "value", "headers"), FRAMED)
def test_another_framing_is_named(wire, real, value, headers):
    judge = Court(record(id="long", note="string"), wire=wire).judge
    try:
        ruling = judge.judge(value, None, headers, 0)
    except SchemaNeeded as needed:
        judge.learn("value", needed.ref, None)
        ruling = judge.judge(value, None, headers, 0)
    observed = "".join(violation.observed for violation in ruling.violations)
    is_right = wire == real or (wire, value) == ("bare", BODY)
    assert (f"looks like `wire: {real}`" in observed) != is_right
