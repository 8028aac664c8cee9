from datetime import timedelta
from decimal import Decimal

import pytest

from enforcer.relay.pipeline.breaker import CircuitBreaker

MINUTE = 60_000
NOW = 1_000_000 * MINUTE


def breaker():
    return CircuitBreaker(Decimal("0.2"), timedelta(minutes=10), min_records=10)


def test_it_needs_enough_records_and_more_than_the_share():
    few, at_share, beyond = breaker(), breaker(), breaker()
    few.count(0, NOW, 8, 8)
    at_share.count(0, NOW, 9, 1)
    beyond.count(0, NOW, 9, 2)
    assert [one.excess(0, NOW) for one in (few, at_share, beyond)] == [None, None, (3, 10)]


def test_records_leave_the_window_and_late_ones_stay_in_it():
    subject = breaker()
    subject.count(0, NOW, 100, 50)
    assert subject.excess(9 * MINUTE, NOW) == (51, 101)
    assert subject.excess(10 * MINUTE, NOW) is None
    subject.count(10 * MINUTE, NOW, 2)
    subject.count(0, NOW, 20, 20)
    assert subject.excess(10 * MINUTE, NOW) == (21, 23)


def test_an_aborted_batch_is_not_counted_twice():
    subject = breaker()
    subject.count(0, NOW, 9, 2)
    subject.commit()
    subject.count(0, NOW, 50, 0)
    subject.rollback()
    assert subject.excess(0, NOW) == (3, 10)


@pytest.mark.parametrize("stray", [-1, NOW - 1, NOW + 100 * MINUTE])
def test_one_wrong_timestamp_in_a_backlog_leaves_the_window_moving(stray):
    subject = breaker()
    subject.count(0, NOW, 10)
    subject.count(stray, NOW, 1)
    for minute in range(60):
        subject.count(minute * MINUTE, NOW, 1000)
    subject.count(120 * MINUTE, NOW, 20, 20)
    assert subject.excess(120 * MINUTE, NOW) is not None
