"""What can befall a world. A schedule draws a few of these, and decides when they strike."""

from tests.simulation.broker import SESSION_SECONDS
from tests.simulation.world import NAMES, World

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
MOST_EVENTS = 4


class Faults(World):
    """A subclass sets `events` and the `kinds` of its records, and has `traffic`."""

    def __init__(self, seed, names, partitions):
        super().__init__(seed, names, partitions)
        self.enforced = [name for name in self.contracts if name != "observed"]
        self.under_way = 0

    def befall(self, replica):
        """Starts one of the seed's events. It strikes `replica` at once, if it strikes any."""
        event = self.random.choice(self.events)
        if sum(self.struck[one] for one in self.events) >= MOST_EVENTS or not self.replicas:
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

    def outputs_of(self, name):
        own = [name, f"{name}.dlq", f"enforcer.state.{name}.in"] if name else []
        return [*own, NAMES.events, NAMES.progress, NAMES.halts]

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
        self.contracts[name] = self.contract(name, self.random.randrange(1, 4), bool(paused))
        replica.load()
        yield self.random.random() * 0.2
        for other in self.replicas:
            other.load()

    def pause(self, replica, name):
        if name:
            yield from self.reload(replica, name, paused=name)
            yield 0.3
            self.contracts[name] = self.contract(name)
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
        self.skip_marker(decision, self.random.sample(self.outputs_of(name), 3))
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
