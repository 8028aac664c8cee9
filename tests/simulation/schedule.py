"""One seed's story: traffic and faults for a while, then calm, in which all must come out right.

Each seed draws only a few kinds of fault, so that none is drowned by the rest.
"""

from tests.simulation import checker
from tests.simulation.broker import SESSION_SECONDS
from tests.simulation.world import NAMES, World, contract

CALLS = (
    *("metadata", "topic_ids", "committed", "watermarks", "registry"),
    *("consume", "bad_batch", "seek", "slow_fetch"),
    *("init", "init_answer", "begin", "produce", "poll", "send"),
    *("send_offsets", "send_offsets_answer", "commit", "commit_late", "commit_answer"),
)
EVENTS = (
    *("crash", "restart", "zombie", "twin", "scale", "rebalance", "reload", "pause"),
    *("recreate", "retention", "expiry", "registry_outage", "output_outage"),
    *("add_partition", "delete_halts", "withdraw"),
    *("skipped_commit", "skipped_abort"),
)
ODD_RECORDS = ("bad", "halting", "unframed", "unregistered", "refused")
CALM_SECONDS = 120.0


class Failed(AssertionError):
    def __init__(self, seed, cause, trace):
        super().__init__(
            f"{trace}\n\nseed {seed}: {cause!r}\nReplay it with `python -m tests.simulation {seed}`"
        )
        self.cause = cause


def run(seed):
    """Within `simulating`. Returns the world as it ended, or raises Failed."""
    schedule = Schedule(seed)
    try:
        schedule.scheduler.run(schedule.play)
    except Exception as error:
        raise Failed(seed, error, schedule.scheduler.trace()) from error
    return schedule


class Schedule(World):
    def __init__(self, seed):
        casts = (
            *(["plain"], ["unique"], ["breaker"], ["observed"], ["plain"]),
            *(["plain", "unique"], ["plain", "breaker"], ["unique"]),
        )
        super().__init__(seed, casts[seed % len(casts)], partitions=1 + seed // len(casts) % 2)
        draw = self.random
        self.enforced = [name for name in self.contracts if name != "observed"]
        self.kinds = ["good"] * 12 + ["bad", *draw.sample(ODD_RECORDS, 2)]
        self.events = draw.sample(EVENTS, draw.randint(1, 3))
        self.fetch_offsets = draw.choice([2, 5, 100])
        self.scheduler.tick = draw.choice([1e-6, 1e-5, 5e-4])
        self.broker.late_markers = draw.choice([0, 0.2, 0.9])
        self.under_way = 0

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
            told = self.losses_told()
            for name in self.enforced:
                checker.check_losses_told(self.broker, name, told[name])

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

    def befall(self, replica):
        """Starts one of the seed's events. It strikes `replica` at once, if it strikes any."""
        event = self.random.choice(self.events)
        if sum(self.struck[one] for one in EVENTS) >= 4 or not self.replicas:
            return
        self.struck[event] += 1
        self.note("EVENT", event)
        victim = replica if replica in self.replicas else self.random.choice(self.replicas)
        steps = getattr(self, event)(victim, self.random.choice(self.enforced or [None])) or ()
        steps = iter(steps)

        def go_on():
            for pause in steps:
                self.scheduler.sleep(pause)
            self.under_way -= 1

        if (pause := next(steps, None)) is not None:
            self.under_way += 1
            self.scheduler.later(pause, go_on)

    # The events. Each yields the seconds that pass before it goes on.

    def crash(self, replica, _):
        self.kill(replica)
        yield self.random.choice([0.05, 0.05, SESSION_SECONDS + 0.2])
        self.start(replica.instance)

    def restart(self, replica, _):
        replica.stopping = True
        yield 0.5
        self.start(replica.instance)

    def zombie(self, replica, _):
        seconds = self.random.choice([0.3, SESSION_SECONDS + 0.4, 4.5])
        self.freeze(replica, seconds)
        if len(self.replicas) == 1:
            self.start("c" if replica.instance != "c" else "a")
        yield seconds

    def twin(self, replica, _):
        self.start(replica.instance)

    def scale(self, replica, _):
        if len(self.replicas) > 1:
            replica.stopping = True
        else:
            self.start("c" if replica.instance != "c" else "a")

    def rebalance(self, *_):
        self.broker.rebalance()

    def reload(self, replica, _, paused=None):
        name = paused or self.random.choice(list(self.contracts))
        self.contracts[name] = contract(name, self.random.randrange(1, 4), bool(paused))
        replica.load()
        yield self.random.random() * 0.2
        for other in self.replicas:
            other.load()

    def pause(self, replica, name):
        if name:
            yield from self.reload(replica, name, paused=name)
            yield 0.3
            self.contracts[name] = contract(name)
            for other in self.replicas:
                other.load()

    def withdraw(self, *_):
        name = self.random.choice(list(self.contracts))
        for change in (self.withdrawn.add, self.withdrawn.discard):
            change(name)
            for replica in self.replicas:
                replica.load()
            yield self.random.random() * 0.4

    def recreate(self, _, name):
        if (topic := f"{name}.in") in self.broker.topics:
            self.broker.delete(topic)
            self.expired = {key: at for key, at in self.expired.items() if key[1] != topic}
            if self.random.random() < 0.5:  # or the group never sees that it was gone
                self.broker.rebalance()
                yield self.random.random() * 0.5
                self.scheduler.later(0.1, self.broker.rebalance)
            self.broker.create(topic, self.partitions)
            self.scheduler.later(1.0, self.broker.rebalance)
            for number in range(self.partitions):
                kinds = self.random.choices(self.kinds, k=self.random.choice([1, 25]))
                self.write(name, kinds, number)

    def add_partition(self, *_):
        self.partitions += 1
        suffixes = self.random.sample(["", ".in"], 2)
        for suffix in suffixes:
            for name in self.contracts:
                self.broker.grow(name + suffix, self.partitions)
            self.scheduler.later(0.1, self.broker.rebalance)
            yield self.random.random() * 0.2

    def delete_halts(self, *_):
        if NAMES.halts in self.broker.topics:
            self.broker.delete(NAMES.halts)

    def retention(self, _, name):
        if log := self.broker.log(f"{name}.in", self.random.randrange(self.partitions)):
            log.start = self.random.randint(log.start, log.stable_end)
            self.note("retention takes", log.topic, log.number, "up to", log.start)

    def expiry(self, replica, _):
        """Offsets expire once the group is empty. A replica that was stopped has stored its own."""
        for one in self.replicas[:]:
            one.stopping = True
            if self.random.random() < 0.3:
                self.kill(one)
        yield 4.5
        if not self.broker.groups[NAMES.relay_group].members and not self.broker.transactions:
            for key in [key for key in self.broker.offsets if key[0] == NAMES.relay_group]:
                self.expired[key] = self.broker.offsets.pop(key)
            self.note("expired:", dict(self.expired))
        self.start(replica.instance)

    def skipped_commit(self, _, name, decision="committed"):
        outputs = [name, f"{name}.dlq", f"enforcer.state.{name}.in"] if name else []
        topics = [*outputs, NAMES.events, NAMES.progress, NAMES.halts]
        self.skip_marker(decision, self.random.sample(topics, 3))
        self.traffic()

    def skipped_abort(self, replica, name):
        self.skipped_commit(replica, name, "aborted")
        self.scheduler.later(
            0.1,
            lambda: [
                self.broker.fence(one) for one in list(self.broker.transactions) if "relay" in one
            ],
        )

    def registry_outage(self, *_):
        self.registry_back_at = self.scheduler.now + self.random.random() * 2

    def output_outage(self, _, name):
        if name:
            self.broker.unwritable.add(name)
