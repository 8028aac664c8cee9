"""What the relay's tables tell a partition, with a clock of our own and no broker."""

from types import SimpleNamespace

from enforcer.kafka.cluster import Cluster
from enforcer.relay import tables
from enforcer.settings import Settings
from tests.simulation.test_partition import halted


def test_a_halt_that_was_stored_again_gets_the_whole_wait_to_come_back(monkeypatch):
    partition, unread = halted(), tables.Tables(Cluster(Settings()))

    def stored_again_at(seconds):
        monkeypatch.setattr(tables, "time", SimpleNamespace(monotonic=lambda: seconds))
        unread.deliver_orders([partition])
        partition.committed(commit := partition.prepare(1, quiet=True))
        return commit.halt_changed

    assert [at for at in (0, 4, 5, 6, 10, 11) if stored_again_at(at)] == [5, 11]
