import pytest

from enforcer.contract.problems import ContractError
from enforcer.relay.telemetry.sampler import Allowance
from tests.support.drift import HOUR, Rig

AMOUNTS, CURRENCY, BASKET = (
    "total:distribution",
    "currency:distribution",
    "service.invariants.basket",
)
DAY = 24 * 60


def amounts(rig, count, factor=1.0):
    return lambda: [{"total": int(rig.rng.lognormvariate(8.5, 0.7) * factor)} for _ in range(count)]


def invariant(**bounds):
    return {"invariants": {"basket": {"window": "1h", **bounds}}}


def test_euros_to_cents_is_caught_on_the_first_day_and_never_learned(tmp_path):
    rig = Rig(tmp_path, {"distribution": ["total"]})
    assert not rig.run(120, amounts(rig, 20))
    assert not rig.run(30, amounts(rig, 20, 2))
    assert rig.state(AMOUNTS) == "learning"
    found = rig.run(9 * DAY, amounts(rig, 30, 100), every=60)[AMOUNTS]
    assert found.kind == "semantic"
    medians = [float(text.split()[3].replace(",", "")) for text in (found.expected, found.observed)]
    assert medians == pytest.approx([49, 4900], rel=0.2)
    assert not rig.run(120, amounts(rig, 20))
    assert rig.raised == [AMOUNTS]


@pytest.mark.parametrize(("version", "accepted"), [("1.0.1", False), ("1.1.0", True)])
def test_a_minor_release_accepts_a_shift(tmp_path, version, accepted):
    rig = Rig(tmp_path, {"distribution": ["total"]})
    rig.run(60, amounts(rig, 20))
    assert AMOUNTS in rig.run(30, amounts(rig, 20, 100))
    rig.release(version=version)
    assert (AMOUNTS not in rig.run(90, amounts(rig, 20, 100))) == accepted


def test_a_mix_is_judged_by_its_hour_of_the_day(tmp_path):
    rig = Rig(tmp_path, {"distribution": ["currency"]})

    def mix(hours_ahead=0, other="USD"):
        euros = 0.7 if (rig.now // HOUR + hours_ahead) % 24 < 12 else 0.2
        return [{"currency": "EUR" if rig.rng.random() < euros else other} for _ in range(100)]

    rig.run(6 * DAY, mix, every=30)
    assert rig.state(CURRENCY) == "learning"
    rig.restart()
    rig.run(2 * DAY, mix, every=30)
    assert (rig.state(CURRENCY), rig.raised) == ("ok", [])
    assert CURRENCY in rig.run(120, lambda: mix(hours_ahead=12), every=30)
    assert not rig.run(180, mix, every=30)
    assert 'led by "usd"' in rig.run(120, lambda: mix(other="usd"), every=30)[CURRENCY].observed


def test_endless_categories_raise_nothing_and_take_bounded_room(tmp_path):
    rig = Rig(tmp_path, {"distribution": ["currency"]})
    rig.run(8 * DAY, lambda: [{"currency": str(rig.rng.random()) * 9} for _ in range(150)], 60)
    rig.restart()
    assert (rig.state(CURRENCY), rig.raised) == ("ok", [])
    assert max(map(len, rig.saved.values())) < 400_000


def test_a_mean_is_bounded_over_its_window(tmp_path):
    rig = Rig(tmp_path, invariant(mean="total", min=20, max=200))
    assert not rig.run(55, lambda: [{"total": 500_00}])
    assert rig.state(BASKET) == "learning"
    found = rig.run(10, lambda: [{"total": 500_00}])[BASKET]
    assert found.expected == "a mean of at least 20 and at most 200 over 1h"
    assert found.observed == "a mean of 500 over 1h"
    assert not rig.run(80, lambda: [{"total": 50_00}])


def test_one_outlier_breaks_a_sum(tmp_path):
    rig = Rig(tmp_path, invariant(sum="total", max=1_000_000))
    assert not rig.run(70, lambda: [{"total": 1_00}] * 100)
    rig.write([{"total": 1_00}] * 2000 + [{"total": 999_999_00}])
    assert BASKET in rig.run(7)


def test_sums_that_cancel_are_not_broken_by_rounding(tmp_path):
    rig = Rig(tmp_path, invariant(sum="total", min=0, max=0))
    entries = [{"total": 10}, {"total": 20}, {"total": 1999}, {"total": -2029}]
    assert not rig.run(70, lambda: entries)
    rig.write([{"total": 1}])
    assert BASKET in rig.run(7)


@pytest.mark.parametrize(("bound", "raised"), [(60_100, []), (40_000, [BASKET])])
def test_a_sampled_sum_must_pass_its_bound_by_more_than_its_error(tmp_path, bound, raised):
    rig = Rig(tmp_path, invariant(sum="total", max=bound), Allowance(0.5, 30))
    rig.run(240, lambda: [{"total": 1_00}] * 1000)
    assert rig.raised == raised


def test_figures_that_died_with_a_relay_do_not_shrink_a_sum(tmp_path):
    rig = Rig(tmp_path, invariant(sum="total", min=590))
    rig.run(70, lambda: [{"total": 1_00}] * 10)
    for _ in range(5):
        rig.write([{"total": 1_00}] * 10, figures=False)
        rig.run(1)
    assert not rig.run(20, lambda: [{"total": 1_00}] * 10)
    assert BASKET in rig.run(70, lambda: [{"total": 50}] * 10)


def test_a_backlog_does_not_heap_up_in_one_window(tmp_path):
    rig = Rig(tmp_path, invariant(sum="total", min=50, max=70))
    rig.run(70, lambda: [{"total": 1_00}])
    for stamp in range(rig.now, rig.now + 30 * HOUR, 60_000):
        rig.sampler.take({"total": 1_00}, None, stamp)
    rig.now += 30 * HOUR
    rig.write([])
    rig.run(180, lambda: [{"total": 1_00}])
    assert rig.raised == []


@pytest.mark.parametrize("service", [{"distribution": ["total"]}, invariant(sum="total", max=1)])
def test_no_figures_can_be_asked_of_pii(tmp_path, service):
    with pytest.raises(ContractError, match="total is pii"):
        Rig(tmp_path, service, fields={"total": {"pii": True}})
