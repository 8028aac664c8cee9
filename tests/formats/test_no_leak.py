"""Plants a marker in the masked field of generated schemas, and looks for it in all that leaves.

Each schema uses one type, Person, in several nested places. The contract masks one of them.
"""

import random

import pytest

from enforcer.judge.judge import ContractJudge
from tests.support.leaks import FORMATS, MARKER, generated_case

SEEDS = range(40)


def outputs(judge, value, key, headers):
    """The ruling, what the relay would publish for it, and what people would be shown."""
    ruling = judge.judge(value, key, headers, 0)
    published = ()
    if ruling.action in ("forward", "warn"):
        sent = value if ruling.value is None else ruling.value
        published = (sent, key, headers if ruling.headers is None else ruling.headers)
    return ruling, repr(published), repr((ruling.violations, judge.show(value, key, headers)))


@pytest.mark.parametrize("debezium", [False, True], ids=["plain", "debezium"])
@pytest.mark.parametrize("format", FORMATS)
def test_a_masked_value_is_nowhere(format, debezium):
    for seed in SEEDS:
        case = generated_case(random.Random(seed), format, debezium=debezium)
        judge = ContractJudge(case.contract(), mask_key=b"k")
        assert case.value.count(MARKER.encode()) > 1, "only the named field has the marker"
        headers = [("ce_subject", MARKER.encode()), ("actor", f"user <{MARKER}>".encode())]

        ruling, published, shown = outputs(judge, case.value, b"7", headers)
        assert ruling.action == "warn", (seed, ruling.violations)
        assert MARKER not in published + shown, seed
        assert published.count("Lyon") == case.value.count(b"Lyon") > 0, seed

        for value in (case.value, None):
            ruling, published, shown = outputs(judge, value, f"user/{MARKER}".encode(), headers)
            assert "key.exposes" in [one.rule for one in ruling.violations], seed
            assert MARKER not in published + shown, seed
        ruling, published, shown = outputs(judge, case.value[:-1], b"7", headers)
        assert MARKER not in published + shown, seed
