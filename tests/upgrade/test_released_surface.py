"""All that a program may have used of the last release is still here.

`released.json` was recorded from that release. Add to it at each release, and never take from it.
"""

import inspect
import json
from functools import reduce
from pathlib import Path

import click
import pytest
from prometheus_client import CollectorRegistry

import enforcer
from enforcer.cli.main import main
from enforcer.contract.loading import load_bundle
from enforcer.monitor.metrics import MonitorMetrics
from enforcer.relay.telemetry.metrics import Metrics

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


@pytest.mark.parametrize("words", RELEASED["commands"])
def test_a_command_keeps_its_flags_and_requires_no_more(words):
    released, command = RELEASED["commands"][words], main
    for word in words.split()[1:]:
        command = command.get_command(click.Context(command), word)
    options = {flag: one for one in command.params for flag in one.opts if flag.startswith("-")}
    for flag, choices in released["flags"].items():
        assert set(choices) <= set(getattr(options[flag].type, "choices", choices)), flag
    assert set(released["variables"]) <= {one.envvar for one in command.params}
    assert sum(one.required for one in command.params) <= released["required"]


@pytest.mark.parametrize("name", RELEASED["python"])
def test_a_public_name_takes_the_same_arguments(name):
    assert name.partition(".")[0] in enforcer.__all__
    found, released = reduce(getattr, name.split("."), enforcer), RELEASED["python"][name]
    if released is not None:
        parameters = list(inspect.signature(found).parameters.values())
        kept, added = parameters[: len(released)], parameters[len(released) :]
        assert [[p.name, p.kind.name, p.default is not p.empty] for p in kept] == released
        assert all(one.default is not one.empty for one in added)


def test_the_metrics_keep_their_names():
    registry = CollectorRegistry()
    Metrics(registry, list, list)
    MonitorMetrics(registry)
    assert set(RELEASED["metrics"]) <= {family.name for family in registry.collect()}


@pytest.mark.parametrize("digest", RELEASED["contracts"])
def test_a_contract_keeps_its_digest(digest):
    assert load_bundle(RELEASED["contracts"][digest]).digest == digest
