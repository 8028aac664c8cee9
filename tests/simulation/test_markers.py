"""Stories in which the broker ends a transaction without writing one of its markers."""

import pytest

from enforcer.errors import EnforcerError
from enforcer.journal.audit import AuditRecord, read_audit
from enforcer.journal.replays import ReplayMark, read_marks
from enforcer.kafka.orphans import abort_on
from enforcer.ops.dlq.cleared import cleared_in
from enforcer.ops.dlq.letters import IngressPosition
from enforcer.ops.dlq.replay import sender as replay_sender
from enforcer.ops.dlq.replay.queue import Queued
from enforcer.settings import Settings
from tests.simulation import checker
from tests.simulation.clients import FakeCluster
from tests.simulation.test_stories import Story
from tests.simulation.world import NAMES, World

pytestmark = pytest.mark.usefixtures("simulated")

TOPICS = ["unique", "unique.dlq", "enforcer.state.unique.in", NAMES.events, NAMES.progress]
KINDS = ["good", "bad", "good", "good"]


class Skipping(Story):
    def __init__(self):
        super().__init__(1, ["unique"])

    def skip(self, decision, *topics):
        """Relays some records, and then ends a transaction of more without those markers."""
        self.write("unique", KINDS)
        self.drain()
        self.scheduler.sleep(35)  # the partition is quiet, so its next commit writes its progress
        self.broker.late_markers = 0
        self.skip_marker(decision, topics)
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


def test_no_record_overtakes_a_retry_whose_marker_was_skipped():
    """The shared transaction has another id, so its marker does not make up for that one."""
    world = Skipping()

    def story():
        world.write("unique", KINDS)
        world.drain()
        world.skip_marker("committed", ["unique"])
        world.rates = {"produce": 1}
        world.write("unique", ["good"] * 5)
        world.until(lambda: world.struck["produce"])
        world.rates = {}
        world.until(world.orphans)
        assert all("retry" in orphan.writer for orphan in world.orphans())
        world.write("unique", ["good"] * 20)
        world.ends_well()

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
        reported = len(checker.events(world.broker, "positions"))
        world.scheduler.sleep(200)
        since = checker.events(world.broker, "positions")[reported:]
        assert {position.get("hold") for position in since} == {"transaction"}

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


@pytest.mark.parametrize("topics", [[None], [None, *TOPICS]])
def test_the_hanging_offsets_of_an_abort_are_aborted(topics):
    world = Skipping()

    def story():
        world.skip("aborted", *topics)
        assert world.broker.hanging_offsets
        world.ends_well()

    world.tell(story)


@pytest.mark.parametrize("topics", [[None], [None, "unique"], [None, *TOPICS]])
def test_the_hanging_offsets_of_a_confirmed_commit_are_committed(topics):
    world = Skipping()

    def story():
        world.skip("committed", *topics)
        world.scheduler.sleep(0.02)
        world.rates = {"produce": 1}  # so that no later offset decides them in passing
        world.write("unique", ["good"] * 20)
        world.until(lambda: world.struck["produce"])
        world.rates = {}
        world.broker.rebalance()
        world.ends_well()
        assert "{'outcome': 'commit'}" in world.scheduler.trace()

    world.tell(story)


@pytest.mark.parametrize("marked", [[], *([topic] for topic in TOPICS)])
def test_the_offsets_of_an_unanswered_commit_are_aborted_only_if_none_of_it_shows(marked):
    world = Skipping()

    def story():
        decide = world.broker.decide

        def decide_unheard(transaction, decision):
            decide(transaction, decision)
            if world.skipped:
                world.rates = {"commit_answer": 1}

        world.broker.decide = decide_unheard
        world.skip("committed", None, *(topic for topic in TOPICS if topic not in marked))
        world.until(lambda: world.struck["commit_answer"])
        world.broker.decide, world.rates = decide, {}
        if not marked:
            world.ends_well()
            return
        world.until(world.held, 60)
        world.scheduler.sleep(150)
        assert "Stop every relay first" in world.held()["why"]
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


INGRESS, SHARE = "plain.in", ("plain", "amount:min", 0)
LETTERS = [
    Queued(IngressPosition(0, n, 1), n, b"%d" % n, b"", [], None, None, [SHARE]) for n in range(4)
]


class Replaying(World):
    """Replays four letters. The odd ones go to a second partition, as a moved key's would."""

    def __init__(self):
        super().__init__(1, ["plain"], partitions=2)
        self.cluster = FakeCluster(self, Settings())

    def connect(self):
        self.id, self.sent = f"replay{next(self.serials)}", 0
        self.sender = replay_sender.ReplaySender(
            self.cluster, INGRESS, 1000, route=lambda key, _: int(key) % 2
        )

    def send(self, letters, *, commit=True):
        with self.sender.transaction():
            sent = self.sender.send(letters)
            if not commit:
                return self.sender.abort()
            self.sent += len(letters)
            places = {"copies": sent.copies, "new_partitions": sent.partitions}
            mark = ReplayMark(ingress=INGRESS, partition=0, replay=self.id, **places)
            what = {"kind": "replay", "contract": "plain", "summary": "replayed"}
            audit = AuditRecord(id=self.id, details={"sent": self.sent}, **what)
            self.sender.commit(mark, letters, audit)
        return self.scheduler.sleep(0.5)

    def copies(self):
        """What a committed reader gets."""
        logs = self.broker.topics[INGRESS].logs
        return sorted(r.key for log in logs for r in log.committed() if r.offset < log.stable_end)

    def pending(self):
        """It also checks that no letter counts as replayed without a copy."""
        entries = read_marks(self.cluster, INGRESS, "", settled=False)
        marked = [c.offset for one in entries if isinstance(one, ReplayMark) for c in one.copies]
        assert {b"%d" % offset for offset in marked} <= set(self.copies())
        return [letter for letter in LETTERS if letter.origin not in marked]

    def finish(self):
        self.pending()
        self.connect()
        self.scheduler.sleep(0.5)
        if pending := self.pending():
            self.send(pending)
        self.sender.confirm()
        self.scheduler.sleep(0.5)
        assert self.copies() == [letter.key for letter in LETTERS]
        assert not self.pending()
        assert not [log.topic for log in self.broker.topics[INGRESS].logs if log.open]
        audited = [record.details for record in read_audit(self.cluster)]
        assert sum(details["sent"] for details in audited) == len(LETTERS)
        assert sum(cleared_in(details)[SHARE] for details in audited) == len(LETTERS)


@pytest.mark.parametrize("then", ["a crash", "a failure", "an abort", "a commit", "the end"])
@pytest.mark.parametrize("topic", [INGRESS, NAMES.replays, NAMES.audit])
def test_a_replay_whose_commit_marker_is_skipped_ends_with_each_copy_once(topic, then):
    world = Replaying()

    def story():
        world.connect()
        world.skip_marker("committed", [topic])
        world.send(LETTERS[:2])
        assert world.orphans()
        if then == "a failure":
            abort_on(world.cluster, world.sender._producer, [(topic, 0)])
        if then == "a commit":
            world.send(LETTERS[2:])
        ending = {
            "an abort": lambda: world.send(LETTERS[2:], commit=False),
            "the end": world.sender.confirm,
        }.get(then, lambda: None)
        if topic == INGRESS and then in ("an abort", "the end"):
            with pytest.raises(EnforcerError, match="leaves 1 dead letter pending"):
                ending()
        else:
            ending()
        world.finish()

    world.scheduler.run(story)


@pytest.mark.parametrize("then", ["a crash", "a commit"])
def test_a_replay_whose_abort_marker_is_skipped_doubles_nothing(then):
    world = Replaying()

    def story():
        world.connect()
        world.skip_marker("aborted", [INGRESS])
        if then == "a crash":
            with world.sender.transaction():
                world.sender.send(LETTERS)
        else:
            world.send(LETTERS, commit=False)
            world.send(LETTERS)
        world.finish()
        assert world.skipped

    world.scheduler.run(story)


def test_a_replay_commits_nothing_while_aborted_copies_stay_open():
    world = Replaying()

    def story():
        world.connect()
        world.broker.skips = lambda one, log: one.decision == "aborted" and log.topic == INGRESS
        world.send(LETTERS, commit=False)
        with pytest.raises(EnforcerError, match="still open"):
            world.send(LETTERS)
        world.broker.skips = lambda *_: False
        world.finish()

    world.scheduler.run(story)


def test_copies_behind_another_producers_transaction_are_not_sent_again():
    world = Replaying()

    def story():
        other, log = world.broker.begin("other"), world.broker.log(INGRESS, 0)
        del world.broker.transactions["other"]  # so that it does not time out
        world.connect()
        world.broker.append(log, b"other", b"", transaction=other)
        world.send(LETTERS)
        for stuck in (world.sender.confirm, world.connect):
            with pytest.raises(EnforcerError, match="still open"):
                stuck()
        assert world.pending() == LETTERS
        world.broker.transactions["other"] = other
        world.broker.decide(other, "aborted")
        world.scheduler.sleep(0.5)
        world.finish()

    world.scheduler.run(story)


def test_a_long_replay_confirms_as_it_goes(monkeypatch):
    monkeypatch.setattr(replay_sender, "MOST_ATTEMPTS", 2)
    world = Replaying()

    def story():
        world.connect()
        for letter in LETTERS[:3]:
            world.send([letter])
        assert world.pending() == LETTERS[2:]
        world.finish()

    world.scheduler.run(story)


def test_a_replay_counts_its_letters_in_the_transaction_of_their_copies():
    """The copies can end their breach, and its notice must not call them undelivered."""
    world = Replaying()

    def story():
        world.connect()
        world.send(LETTERS)
        world.scheduler.sleep(0.5)
        [record] = read_audit(world.cluster)
        assert cleared_in(record.details)[SHARE] == len(LETTERS)

    world.scheduler.run(story)
