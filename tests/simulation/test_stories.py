"""Single stories on the model broker, with no random fault."""

import pytest

from enforcer.relay.pipeline.sink import TopicSink
from enforcer.relay.telemetry.sampler import Sampler
from tests.simulation import checker
from tests.simulation.world import CLAUSES, World, plant_in_stream_state

pytestmark = pytest.mark.usefixtures("simulated")

MINUTE_MS = 60_000


class Story(World):
    def tell(self, story):
        self.start("a")
        self.scheduler.run(story)

    def until(self, condition, seconds=30):
        assert self.scheduler.wait(condition, seconds, 0.05), self.scheduler.trace()

    def drain(self, *names):
        self.until(lambda: not self.waiting(names or None))

    def halted_at(self, offset):
        self.until(lambda: [halt["halted"]["offset"] for halt in self.halts()] == [offset])

    def bugs(self):
        troubles = checker.events(self.broker, "troubles")
        return [(t["contract"], t["detail"]) for t in troubles if t["kind"] == "internal_error"]

    def blamed_on_us(self, name, stage):
        self.until(self.bugs)
        assert not self.halts()
        assert {contract for contract, _ in self.bugs()} == {name}
        assert any(f"enforcer's {stage}" in detail for _, detail in self.bugs())
        assert "a secret" not in str(self.bugs()) + self.scheduler.trace()


def bug(*_):
    raise ZeroDivisionError("a secret from the record")


def test_a_bug_in_the_stream_check_is_ours_and_trips_no_breaker(monkeypatch):
    monkeypatch.setitem(CLAUSES, "guarded", CLAUSES["unique"] | CLAUSES["breaker"])
    plant_in_stream_state(monkeypatch, check=bug)
    world = Story(1, ["guarded", "plain"])

    def story():
        spoiled = world.write("guarded", ["good"] * 20)
        world.write("plain", ["good", "bad"])
        world.drain()
        world.blamed_on_us("guarded", "stream check")
        world.check(spoiled)

    world.tell(story)


@pytest.mark.parametrize("method", ["take", "drain", "commit"])
def test_a_bug_in_the_sampler_changes_no_verdict(method, monkeypatch):
    monkeypatch.setattr(Sampler, method, bug)
    world = Story(1, ["sampled", "plain"])

    def story():
        for name in world.contracts:
            world.write(name, ["good"] * 200 + ["bad"])
        world.drain()
        world.blamed_on_us("sampled", "sampler")
        world.check()

    world.tell(story)


def test_a_report_that_cannot_be_written_becomes_our_own_error(monkeypatch):
    write = TopicSink.dead_letter

    def fussy(sink, produce, ruling, *more):
        (bug if ruling.violations[0].rule == "amount:min" else write)(sink, produce, ruling, *more)

    monkeypatch.setattr(TopicSink, "dead_letter", fussy)
    world = Story(1, ["breaker", "plain"])

    def story():
        keys = world.write("breaker", ["good"] * 9 + ["bad", "good"])
        world.write("plain", ["good", "unframed"])
        world.drain()
        world.blamed_on_us("breaker", "dead-letter writer")
        world.check(spoiled=[keys[9]])

    world.tell(story)


def test_a_dead_letter_writer_that_always_fails_holds_only_its_own_partition(monkeypatch):
    monkeypatch.setattr(TopicSink, "dead_letter", bug)
    world = Story(1, ["breaker", "plain"])

    def story():
        keys = world.write("breaker", ["good"] * 9 + ["bad", "good"])
        for _ in range(5):
            world.write("plain", ["good"] * 3)
            world.until(lambda: not world.waiting(["plain"]), seconds=2)
            world.scheduler.sleep(1)
        world.blamed_on_us("breaker", "dead-letter writer")
        world.until(lambda: world.waiting() == keys[9:])
        monkeypatch.undo()
        world.drain()
        world.check()

    world.tell(story)


@pytest.mark.parametrize("passes", ["the clock's window", "the records' window"])
def test_one_resume_suspends_the_breaker_for_one_window(passes):
    world = Story(1, ["breaker"])

    def story():
        old = world.scheduler.now_ms - 600 * MINUTE_MS
        world.write("breaker", ["bad"] * 10, timestamp=old)
        world.halted_at(3)
        world.resume()
        world.drain()
        world.write("breaker", ["bad"] * 10, timestamp=old + 1000)
        world.drain()
        if passes == "the clock's window":
            world.scheduler.sleep(60)
        else:
            old += 2 * MINUTE_MS
            world.write("breaker", ["good"] * 2, timestamp=old)
        keys = world.write("breaker", ["bad"] * 30, timestamp=old + 1000)
        world.until(world.halts)
        assert world.halts()[0]["halted"]["rule"] == "breaker"
        assert keys[-1] in world.waiting()

    world.tell(story)


@pytest.mark.parametrize("seed", range(5))
def test_an_order_to_resume_does_not_outlive_its_topic(seed):
    world = Story(seed, ["plain"])

    def story():
        world.write("plain", ["halting"] * 3)
        world.halted_at(0)
        world.resume(everything=True)
        world.drain()
        world.scheduler.sleep(0.5)
        world.slow = {"enforcer.halts"}
        world.broker.delete("plain.in")
        world.broker.create("plain.in", 1)
        keys = world.write("plain", ["good", "halting"])
        world.until(lambda: world.halts() or not world.waiting())
        world.scheduler.sleep(1)
        assert world.waiting() == keys[1:]

    world.tell(story)


@pytest.mark.parametrize("seed", range(5))
def test_a_loss_to_retention_commits_with_the_offset_that_passes_it(seed):
    world = Story(seed, ["plain"])

    def story():
        world.write("plain", ["good"])
        world.drain()
        world.write("plain", ["good"] * 3)
        world.broker.log("plain.in", 0).start = 3
        world.scheduler.wait(lambda: not world.waiting(), 5, 0.001)
        assert [one["kind"] for one in checker.events(world.broker, "troubles")] == [
            "retention_loss"
        ]

    world.tell(story)


def test_an_observer_that_starts_on_a_busy_topic_reports_no_truncation():
    world = Story(1, ["observed"])

    def story():
        for _ in range(300):
            world.write("observed", ["good"])
            world.scheduler.sleep(0.001)
        world.drain()
        world.scheduler.sleep(1)
        assert checker.events(world.broker, "troubles") == []
        world.check()

    world.tell(story)
