"""How long a transaction takes records from an endless backlog, by a clock that the test moves."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from enforcer.relay import processor
from enforcer.relay.partition import State


def fills(monkeypatch, commit_seconds, turn_bytes):
    """The seconds from each transaction's start to its commit, as commits take these times."""
    clock, filled, durations = SimpleNamespace(now=100.0), [], iter(commit_seconds)
    monkeypatch.setattr(processor, "time", SimpleNamespace(monotonic=lambda: clock.now))
    partition = Mock(state=State.RUNNING, hold=None, buffered_bytes=1)
    controller = Mock(outage="")
    controller.group.partitions = {("orders.in", 0): partition}
    controller.group.fetcher.is_bulk.return_value = False
    controller.group.fetcher.poll.return_value = []
    checkpoint = controller.checkpoint
    checkpoint.batch, checkpoint.producer.timeout_seconds = None, 10

    def process(_partition, _deadline):
        checkpoint.batch = checkpoint.batch or SimpleNamespace(begun=clock.now, size=0)
        checkpoint.batch.size += turn_bytes
        clock.now += 0.006
        return 100

    def commit():
        filled.append(clock.now - checkpoint.batch.begun)
        checkpoint.batch = None
        clock.now += next(durations)

    checkpoint.process, controller.commit = process, commit
    loop = processor.Processor(controller)
    while len(filled) < len(commit_seconds):
        loop.step()
    return filled


def test_a_backlog_gets_as_much_time_as_the_last_commit_took_within_bounds(monkeypatch):
    filled = fills(monkeypatch, [0.02, 0.5, 4.0, 0.02, 0.02], turn_bytes=1000)
    assert filled == pytest.approx([0.1, 0.1, 0.5, 1.0, 0.1], abs=0.02)


def test_a_large_transaction_gets_no_more_time(monkeypatch):
    filled = fills(monkeypatch, [4.0, 4.0], turn_bytes=100_000)
    assert filled == pytest.approx([0.1, 0.1], abs=0.02)
