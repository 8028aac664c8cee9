import json
import random
from collections import Counter
from decimal import Decimal

import pytest

from enforcer.contract.loading import load_contract
from enforcer.journal.samples import Figures, add_sums, class_value, size_class
from enforcer.judge.judge import ContractJudge
from enforcer.relay.telemetry.measures import measures_of
from enforcer.relay.telemetry.sampler import (
    MAX_SPANS,
    POOLED_PER_SECOND,
    SHARES,
    TOTALS,
    Pool,
    Sampler,
    sampler_for,
)
from tests.support import orders

NOW = 1_790_000_000_000
HEARTBEAT = 10_000
SERVICE = {
    "freshness": {"field": "placed_at", "within": "5m"},
    "null_rate": {"customer_id": "1%", "email": "0%", "lines": "0%"},
    "distribution": ["currency", "lines.*.quantity"],
    "invariants": {"takings": {"sum": "total", "window": "1h", "max": 1}},
}


def contract_with(folder, service):
    return load_contract(orders.write_contract(folder, "orders", service=service, wire="bare"))


def added(entries):
    totals = {}
    for entry in entries:
        for name, sums in Figures.decode(json.dumps(entry, allow_nan=False)).measures.items():
            add_sums(totals.setdefault(name, {}), sums)
    return totals


class Driven:
    """A sampler of one field, driven as the relay does, by a function from position to value."""

    def __init__(self, folder, service, allowance, pool=None):
        measures = measures_of(contract_with(folder, service))
        self.sampler = Sampler("orders", measures, self._read, allowance, random.Random(1), pool)
        self.now, self.reads = NOW, 0

    def _read(self, value, _headers):
        self.reads += 1
        return (value,)

    def feed(self, count, value_at):
        position = self.sampler.stride
        while position <= count:
            self.sampler.take(value_at(position), None, self.now)
            position += self.sampler.stride
        self.sampler.commit()

    def beat(self, count, value_at):
        self.feed(count, value_at)
        self.now += HEARTBEAT
        entries = self.sampler.drain(self.now)
        self.sampler.commit()
        return entries


@pytest.fixture
def takings(tmp_path):
    return Driven(tmp_path, {"invariants": SERVICE["invariants"]}, TOTALS)


def test_figures_of_real_records_are_exact_and_hold_no_pii(tmp_path):
    contract = contract_with(tmp_path, SERVICE)
    sampler = sampler_for(contract, ContractJudge(contract))
    records = orders.orders(200, now_ms=NOW)
    records[0] |= {"placed_at": NOW - 600_000, "total": Decimal("-0.07"), "lines": []}
    for record in records:
        assert sampler.stride == 1
        sampler.take(orders.encode(record), None, NOW)
    sampler.commit()
    entries = sampler.drain(NOW)
    found = added(entries)

    assert "buyer" not in json.dumps(entries)
    assert found["null:customer_id"]["hits"] == sum(r["customer_id"] is None for r in records)
    assert found["null:lines"] == {"w": 200, "ww": 200}
    assert found["late:placed_at:300000"] == {"w": 200, "ww": 200, "hits": 1, "age": 600_000}
    currencies = Counter(f"={record['currency']}" for record in records)
    assert found["mix:currency"] == {"w": 200, "ww": 200, **currencies}
    assert found["mix:lines.*.quantity"]["w"] == sum(len(record["lines"]) for record in records)
    assert found["total:total"]["x"] == pytest.approx(float(sum(r["total"] for r in records)))
    assert found["total:total"]["vxx"] == 0


def test_a_contract_without_such_promises_has_no_sampler(tmp_path):
    contract = contract_with(tmp_path, {"volume": {"min": "50%"}, "freshness": {"within": "1m"}})
    assert sampler_for(contract, ContractJudge(contract)) is None


def test_sums_are_exact_at_450_records_a_second(takings):
    entries = [entry for _ in range(10) for entry in takings.beat(4_500, lambda _: 100)]
    assert added(entries)["total:total"]["x"] == takings.reads == 45_000


def test_reads_do_not_grow_with_traffic_and_sums_stay_unbiased(takings):
    flood = takings.beat(1_500_000, lambda _: 100)
    assert takings.reads < 18_000
    assert added(flood)["total:total"]["x"] == pytest.approx(1.5e6, rel=0.06)
    takings.reads = 0
    entries = [entry for _ in range(10) for entry in takings.beat(1_500_000, lambda _: 100)]
    assert takings.reads < 55_000
    assert added(entries)["total:total"]["x"] == pytest.approx(15e6, rel=0.02)


def test_busy_contracts_share_one_allowance(tmp_path):
    pool, service = Pool(), {"invariants": SERVICE["invariants"]}
    contracts = [Driven(tmp_path, service, TOTALS, pool) for _ in range(12)]
    for _ in range(3):
        for each in contracts:
            each.reads = 0
            each.beat(5_000, lambda _: 100)
    reads = sum(each.reads for each in contracts)
    assert reads == pytest.approx(POOLED_PER_SECOND * HEARTBEAT / 1000, rel=0.1)


def test_a_backlog_read_one_contract_after_another_keeps_to_the_pool(tmp_path):
    pool, service = Pool(), {"null_rate": {"customer_id": "1%"}}
    contracts = [Driven(tmp_path, service, SHARES, pool) for _ in range(120)]
    entries = []
    for turn in (contracts[:40], contracts[40:80], contracts[80:]):
        for each in turn:
            each.feed(30_000, lambda _: "c")
        assert sum(each.reads for each in turn) < 1.5 * POOLED_PER_SECOND * HEARTBEAT / 1000
        entries += [entry for each in contracts for entry in each.beat(0, None)]
    assert added(entries)["null:customer_id"]["w"] == pytest.approx(120 * 30_000, rel=0.25)

    contracts[-1].beat(0, None)
    assert added(contracts[-1].beat(100, lambda _: "c"))["null:customer_id"] == {
        "w": 100,
        "ww": 100,
    }


def test_every_record_is_read_again_once_a_flood_has_passed(takings):
    takings.beat(1_500_000, lambda _: 100)
    takings.beat(0, None)
    assert added(takings.beat(3, lambda _: 100))["total:total"]["x"] == 3


@pytest.mark.parametrize("period", [2, 10, 1000])
def test_sampling_does_not_lock_on_to_a_pattern(tmp_path, period):
    driven = Driven(tmp_path, {"null_rate": {"customer_id": "1%"}}, SHARES)

    def value_at(position):
        return None if position % period < period // 2 else "c"

    sums = added(entry for _ in range(20) for entry in driven.beat(500_000, value_at))
    share = sums["null:customer_id"]["hits"] / sums["null:customer_id"]["w"]
    assert share == pytest.approx(0.5, abs=0.02)


def test_figures_follow_the_transaction(takings):
    sampler = takings.sampler
    sampler.take(100, None, NOW)
    sampler.commit()
    sampler.take(20_00, None, NOW)
    assert added(sampler.drain(NOW))["total:total"]["x"] == 1
    sampler.rollback()
    assert added(sampler.drain(NOW))["total:total"]["x"] == 1
    sampler.commit()
    sampler.rollback()
    assert sampler.drain(NOW) == []


def test_scattered_times_and_odd_numbers_make_few_valid_entries(takings):
    rng = random.Random(5)
    for value in [float("nan"), float("inf"), -(10**400), None, "text", *range(1000)]:
        takings.sampler.take(value, None, rng.randrange(-1, NOW))
    takings.sampler.commit()
    entries = takings.sampler.drain(NOW)
    assert len(entries) <= MAX_SPANS
    assert (added(entries)["total:total"]["r"], added(entries)["total:total"]["c"]) == (1005, 1002)


def test_a_size_class_holds_its_numbers():
    numbers = sorted(sign * 1.37**power for sign in (-1, 1) for power in range(-30, 100))
    classes = [size_class(number) for number in numbers]
    assert classes == sorted(classes)
    for number, rank in zip(numbers, classes, strict=True):
        assert class_value(rank, 0) <= number <= class_value(rank, 1)
