"""Which tests need a broker, and the order that ends a parallel run soonest.

No test is marked by hand. One needs a broker if it or a fixture of its names a way to start one,
directly or through other code of ours. `--no-broker` leaves those out, and fails any other
that starts one.
"""

import inspect
from collections import Counter
from functools import cache
from types import CodeType, ModuleType

import pytest

from tests.support import brokers, local_cluster, services

OURS = ("tests.", "benchmarks.")
# These wait for a minute or more, whatever their number of tests.
LONG_FILES = (
    "test_debezium.py",
    "test_stories.py",
    "test_lost_offsets.py",
    "test_chaos.py",
    "test_schedules.py",
)


def needs_broker(item: pytest.Function) -> bool:
    fixtures = [
        each.func for stack in item._fixtureinfo.name2fixturedefs.values() for each in stack
    ]
    return any(map(_reaches_broker, [item.function, *fixtures]))


def longest_first(items: list[pytest.Function]) -> list[pytest.Function]:
    """Whole files, so that a module's fixtures are made once. Broker tests stand in for time."""
    weights = Counter(item.path for item in items if needs_broker(item))
    return sorted(items, key=lambda item: (item.path.name not in LONG_FILES, -weights[item.path]))


@cache
def _reaches_broker(function) -> bool:
    starters = (brokers.Broker, services.kafka, services.registry, local_cluster)
    seen, waiting = set(), [function]
    while waiting:
        one = waiting.pop()
        if one in starters:
            return True
        if one not in seen:
            seen.add(one)
            waiting += _named_by(one)
    return False


@cache
def _named_by(one) -> list:
    """The code of ours that a function names, or that a class is made of."""
    if inspect.isclass(one):
        found = [*one.__bases__, *vars(one).values()]
    else:
        one = inspect.unwrap(one)
        if not inspect.isfunction(one):
            return []
        names = _names(one.__code__)
        found = [one.__globals__.get(name) for name in names]
        modules = [each for each in found if isinstance(each, ModuleType)]
        found += [vars(module).get(name) for module in modules for name in names]
    defined = [each for each in found if inspect.isfunction(each) or inspect.isclass(each)]
    ours = [each for each in defined if (each.__module__ or "").startswith(OURS)]
    return ours + [each for each in found if each is local_cluster]


def _names(code: CodeType) -> set[str]:
    inner = [_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)
