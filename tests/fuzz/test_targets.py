import random

import pytest

from tests.fuzz.targets import BODIES, LEAF, TARGETS, courts, seeds
from tests.support import generated
from tests.support.judging import NOW, PREFIX


def test_the_seeds_reach_past_the_byte_checks():
    for court in courts()[:2]:
        ruling = court.judge.judge(PREFIX + BODIES[0], LEAF["id"].encode(), None, NOW)
        assert (ruling.action, ruling.readable) == ("forward", True)


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_seeds_find_no_fault(target):
    chance, inputs = random.Random(1), seeds(target)
    for data in inputs + [generated.damaged(chance, chance.choice(inputs)) for _ in range(200)]:
        TARGETS[target](data)
