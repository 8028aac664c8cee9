"""One seed's story: traffic and faults for a while, then calm, in which all must come out right.

Each seed draws only a few kinds of fault, so that none is drowned by the rest.
"""

from enforcer.relay.watermarks import PROBE_SECONDS
from tests.simulation import checker
from tests.simulation.faults import CALLS, EVENTS, Faults

ODD_RECORDS = ("bad", "halting", "unframed", "unregistered", "refused")
CALM_SECONDS = 120.0


class Failed(AssertionError):
    def __init__(self, seed, cause, schedule):
        command = " ".join(["python -m tests.simulation", *schedule.flags, str(seed)])
        trace = schedule.scheduler.trace()
        super().__init__(f"{trace}\n\nseed {seed}: {cause!r}\nReplay it with `{command}`")
        self.cause = cause


def run(seed, kind=None):
    """Within `simulating`. Returns the world as it ended, or raises Failed."""
    schedule = (kind or Schedule)(seed)
    try:
        schedule.scheduler.run(schedule.play)
    except Exception as error:
        raise Failed(seed, error, schedule) from error
    return schedule


def first_to_notice(symptom, seeds, kind=None):
    """The first seed whose checker names `symptom`, and its report. For a planted bug."""
    for seed in seeds:
        try:
            run(seed, kind)
        except Failed as failed:
            if isinstance(failed.cause, checker.Broken) and str(failed.cause).startswith(symptom):
                return seed, str(failed)
    raise AssertionError("no schedule noticed")


class Schedule(Faults):
    flags = ()

    def __init__(self, seed):
        casts = (
            *(["plain"], ["unique"], ["breaker"], ["observed"], ["plain"]),
            *(["plain", "unique"], ["plain", "breaker"], ["unique"]),
        )
        super().__init__(seed, casts[seed % len(casts)], partitions=1 + seed // len(casts) % 2)
        draw = self.random
        self.kinds = ["good"] * 12 + ["bad", *draw.sample(ODD_RECORDS, 2)]
        self.events = draw.sample(EVENTS, draw.randint(1, 3))
        self.fetch_offsets = draw.choice([2, 5, 100])
        self.scheduler.tick = draw.choice([1e-6, 1e-5, 5e-4])
        self.broker.late_markers = draw.choice([0, 0.2, 0.9])

    def play(self):
        draw, sleep = self.random, self.scheduler.sleep
        self.traffic()
        for instance in "ab"[: draw.choice([1, 1, 2])]:
            self.start(instance)
        sleep(draw.choice([0, 0.3]))
        self.rates = {call: draw.choice([0.1, 0.4]) for call in draw.sample(CALLS, 4)}
        self.mishap_rate, self.mishap = draw.choice([0, 0.01, 0.03]), self.befall
        self.note("faults:", self.rates, self.events)
        for _ in range(draw.randint(3, 7)):
            self.traffic()
            sleep(draw.random() * 0.15)
            if draw.random() < 0.4:
                self.befall(None)
            if draw.random() < 0.5:
                self.resume()
        self.rates, self.mishap_rate = {}, 0
        self.scheduler.wait(lambda: not self.under_way, CALM_SECONDS, 0.05)
        self.note("CALM")
        self.broker.skips = lambda *_: False
        if not any(not replica.stopping for replica in self.replicas):
            self.start("a")
        self.traffic()
        writers = self.broker.transactions
        self.scheduler.wait(lambda: not any("producer" in one for one in writers), 1, 0.05)
        # A contract whose output is still refused must hold up no other.
        self.settle([name for name in self.contracts if name not in self.broker.unwritable])
        self.broker.unwritable.clear()
        self.settle(list(self.contracts))
        sleep(0.3)
        if self.skipped:
            sleep(5)  # counts are restored after their orphan is gone
        self.check()
        if self.struck["retention"] and not self.struck.keys() & {"recreate", "expiry"}:
            # With nothing left to judge, a relay learns of the loss only from its next probe.
            self.scheduler.wait(self.past_the_losses, 2 * PROBE_SECONDS, 0.1)
            told = self.losses_told()
            for name in self.enforced:
                checker.check_losses_told(self.broker, name, told[name])

    def past_the_losses(self):
        return all(
            partition.next_offset
            >= self.broker.topics[partition.topic].logs[partition.number].start
            for replica in self.replicas
            for partition in replica.partitions()
            if partition.pipeline.name in self.enforced
        )

    def settle(self, names):
        def settled():
            checker.check_writes(self.writes, {"observed"})
            self.resume(everything=self.random.random() < 0.5)
            self.restore_offsets()
            if not self.replicas:  # a frozen twin can wake up and displace its successor
                self.start("a")
            return not self.waiting(names) and not self.orphans()

        if not self.scheduler.wait(settled, CALM_SECONDS, 0.1):
            holds = [(p.topic, p.state, p.why) for one in self.replicas for p in one.partitions()]
            raise checker.Broken(f"lost or stuck: {self.waiting(names)} with {holds}")

    def traffic(self):
        draw = self.random
        for name in self.contracts:
            kinds = draw.choices(self.kinds, k=draw.choice([1, 2, 4, 9]))
            ending = draw.choice([None, None, None, "committed", "aborted"])
            self.write(name, kinds, draw.randrange(self.partitions), ending=ending)
