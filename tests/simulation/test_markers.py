"""Stories in which the broker ends a transaction without writing one of its markers."""

import pytest

from enforcer.journal.replays import Copy, ReplayMark
from enforcer.journal.table import encoded
from enforcer.kafka.transactions import TransactionalProducer
from enforcer.ops.dlq.replay.sender import ReplaySender
from enforcer.settings import Settings
from tests.simulation import checker
from tests.simulation.clients import FakeCluster
from tests.simulation.test_stories import Story
from tests.simulation.world import NAMES

pytestmark = pytest.mark.usefixtures("simulated")

TOPICS = ["unique", "unique.dlq", "enforcer.state.unique.in", NAMES.events, NAMES.progress]
KINDS = ["good", "bad", "good", "good"]


class Skipping(Story):
    def __init__(self):
        super().__init__(1, ["unique"])

    def skip(self, decision, topic):
        """Relays some records, and then ends a transaction of more without that marker."""
        self.write("unique", KINDS)
        self.drain()
        self.scheduler.sleep(35)  # the partition is quiet, so its next commit writes its progress
        self.broker.late_markers = 0
        self.skip_marker(decision, [topic])
        decide = self.broker.decide

        def decide_otherwise(transaction, wanted):
            if decision == "aborted" and not self.skipped:
                self.broker.epochs[transaction.writer] += 1
                wanted = "aborted"
            decide(transaction, wanted)

        self.broker.decide = decide_otherwise
        self.write("unique", KINDS)
        for _ in range(30_000):  # in small steps, or a later commit could heal it unseen
            if self.skipped:
                return
            self.scheduler.sleep(0.001)
        raise AssertionError("no marker was skipped")

    def held(self):
        positions = checker.events(self.broker, "positions")
        return positions[-1] if positions[-1].get("hold") == "transaction" else None

    def ends_well(self):
        self.until(lambda: not self.waiting() and not self.orphans(), 90)
        self.scheduler.sleep(5)
        self.write("unique", KINDS * 3)
        self.drain()
        self.scheduler.sleep(1)
        self.check()


@pytest.mark.parametrize("then", ["nothing", "a restart", "a takeover"])
@pytest.mark.parametrize("topic", TOPICS)
@pytest.mark.parametrize("decision", ["committed", "aborted"])
def test_a_skipped_marker_is_healed(decision, topic, then):
    world = Skipping()

    def story():
        world.skip(decision, topic)
        if then != "nothing":
            world.kill(world.replicas[0])
        if then == "a takeover":
            world.start("b")
            world.scheduler.sleep(20)
        if then != "nothing":
            world.start("a")
        world.ends_well()

    world.tell(story)


@pytest.mark.parametrize("topic", ["unique", None])
def test_a_commit_that_the_next_abort_took_away_is_restored(topic):
    world = Skipping()

    def story():
        world.skip("committed", topic)
        world.scheduler.sleep(0.02)
        world.rates = {"commit": 1}
        world.write("unique", ["good"] * 20)
        world.until(lambda: world.struck["commit"])
        world.scheduler.sleep(3)
        world.rates = {}
        world.ends_well()
        assert "restored a commit" in world.scheduler.trace()

    world.tell(story)


def test_the_orphan_of_a_replica_that_is_gone_holds_its_partition():
    world = Skipping()

    def story():
        world.skip("aborted", "unique")
        world.kill(world.replicas[0])
        world.start("b")
        world.until(world.held)
        assert "old --instance-id" in world.held()["why"]
        assert world.held()["lag"] == len(world.waiting()) > 0

    world.tell(story)


@pytest.mark.parametrize("decision", ["committed", "aborted"])
def test_hanging_offsets_hold_with_the_true_lag_and_are_left_undecided(decision):
    world = Skipping()

    def story():
        world.skip(decision, None)
        world.kill(world.replicas[0])
        world.write("unique", ["good"] * 50)
        world.start("a")
        world.until(world.held, 60)
        world.scheduler.sleep(60)
        assert "Stop every relay first" in world.held()["why"]
        assert world.held()["lag"] == 50 + len(KINDS)
        assert world.broker.hanging_offsets

    world.tell(story)


def test_an_orphan_that_cannot_be_read_back_is_left_whole_until_it_can():
    world = Skipping()

    def story():
        world.broker.unreadable = {"unique"}
        world.skip("committed", "unique")
        world.until(world.held, 60)
        world.scheduler.sleep(30)
        assert "READ" in world.held()["why"]
        assert [one.decision for one in world.orphans()] == ["committed"]
        world.broker.unreadable = set()
        world.ends_well()

    world.tell(story)


@pytest.mark.parametrize("decision", ["committed", "aborted"])
def test_the_next_replay_leaves_the_last_ones_outcome_as_it_was(decision):
    world = Skipping()

    def story():
        cluster = FakeCluster(world, Settings())
        first = TransactionalProducer(cluster, NAMES.own("replay", "unique.in"))
        first.connect()
        world.skip_marker(decision, ["unique.in"])
        first.begin()
        first.send_watched([("unique.in", b"", b"first", 0)])
        if decision == "committed":
            copies = [Copy(0, 0, 0, 0, 0)]
            mark = ReplayMark(ingress="unique.in", partition=0, replay="r", copies=copies)
            first.commit([], None, encoded([(NAMES.replays, mark.key, mark)]))
        second = ReplaySender(cluster, "unique.in", 1000)
        assert world.skipped
        second._producer.write([("unique.in", b"", b"second", 0)], "replay")
        world.scheduler.sleep(1)
        keys = [record.key for record in world.broker.log("unique.in", 0).committed()]
        assert keys == ([b"first", b"second"] if decision == "committed" else [b"second"])

    world.scheduler.run(story)
