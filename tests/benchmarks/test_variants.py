"""The benchmarks' records are what their titles say, and a wrong result gets no figure."""

import json
from dataclasses import replace

import pytest

from benchmarks import change_events
from benchmarks.judge_variants import VARIANTS, checked_work

MASKED = [name for name, variant in VARIANTS.items() if variant.masks]


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_gets_the_right_verdicts(name):
    variant = VARIANTS[name]
    assert callable(checked_work(variant, variant.records()[:50]))


@pytest.mark.parametrize("name", MASKED)
def test_a_mask_is_compared_on_the_same_records_and_leaves_no_address(name):
    variant = VARIANTS[name]
    assert variant.records() == VARIANTS[variant.against].records()
    for value, _, _ in variant.records():
        assert b"@example.com" in value
        assert b"@example.com" not in variant.masks(value)


@pytest.mark.parametrize("name", MASKED)
def test_a_judge_that_does_not_mask_is_not_timed(name):
    variant = VARIANTS[name]
    leaking = replace(variant, write_contract=VARIANTS[variant.against].write_contract)
    with pytest.raises(SystemExit, match="wrong value"):
        checked_work(leaking, variant.records()[:1])


def test_escapes_spell_the_same_orders():
    pairs = zip(VARIANTS["json-escapes"].records(), VARIANTS["json-utf8"].records(), strict=True)
    for (escaped, *rest), (raw, *same) in pairs:
        assert b"\\u" in escaped
        assert b"\\u" not in raw
        assert rest == same
        # The two lists were made at different times.
        untimed = {"placed_at": None, "shipped_at": None}
        assert json.loads(escaped[5:]) | untimed == json.loads(raw[5:]) | untimed


def test_only_the_baseline_lists_the_later_schema(tmp_path):
    for name, listed in {"json-later": False, "json-listed": True}.items():
        variant = VARIANTS[name]
        own = variant.write_contract(tmp_path / name).with_name("orders.json")
        assert (json.loads(own.read_text()) == variant.writer_schema) is listed
        assert all(b'"coupon":' in value for value, _, _ in variant.records())


def test_large_orders_take_900_kb():
    assert {round(len(value), -4) for value, _, _ in VARIANTS["large"].records()} == {900_000}


def test_changes_start_with_the_bytes_that_debezium_wrote():
    sample = json.loads((change_events.CASE / "customers.jsonl").read_text())
    schema, _ = sample["value"].encode().split(b'"payload":')
    assert all(value.startswith(schema) for value, _, _ in change_events.changes(20))
