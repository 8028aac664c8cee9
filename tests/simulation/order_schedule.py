"""One seed's story under `key.order: strict`: a few busy keys, an operator, and the faults.

The operator replays, mends and dismisses at any moment, and his commands are killed, frozen and
run side by side. In the calm he gives up only what breaks a rule, and then nothing may wait.
"""

from collections import Counter
from functools import cache
from unittest import mock

from enforcer.kafka.partitioners import partition_of
from enforcer.ops.dlq.letters import Choice
from tests.simulation import faults, order_checker
from tests.simulation.checker import require
from tests.simulation.commands import Command, dismissal, replay
from tests.simulation.order_checker import ALLOWED, HELD, STATES, History, Liberties, Written
from tests.simulation.schedule import CALM_SECONDS
from tests.simulation.scheduler import FOREVER
from tests.simulation.world import NAMES
from tests.support import judging

NAME, PARENTS = "strict", "parents"
SCHEMA = judging.record(id="int", amount="int", state="string", parent="int")
CASTS = ((), ("transitions",), (), ("references",), (), ("transitions", "references"))
# Without its ingress records, no key has an order to keep.
EVENTS = tuple(one for one in faults.EVENTS if one not in ("recreate", "retention"))
ACTS = ("replay", "mend", "dismiss", "dismiss_held", "revive", "relax", "switch_order")
MEND, MENDED_AMOUNT = ("amount=7",), 7
# The relay alone can check these, so a replay sends their letters only if it names them.
RETRIED = frozenset({"stream.transitions", "parent:references", "key.partition"})
BROKEN = RETRIED | {"amount:min", "wire.framing"}
MOST_CALM_ROUNDS = 40


@cache
def contract_of(name, cast, order, lenient, edition, paused):
    clauses = {"mode": "paused"} if paused else {}
    if name == NAME:
        key = {"format": "string", "partitioner": "murmur2"}
        clauses["key"] = key | ({"order": order} if order else {})
        clauses["fields"] = {} if lenient else {"amount": {"min": 0}}
        if "references" in cast:
            clauses["fields"]["parent"] = {"references": f"{PARENTS}.id"}
        if "transitions" in cast:
            moves = {"field": "state", "within": "1h", "allow": ALLOWED}
            clauses["stream"] = {"transitions": moves}
    return judging.contract(
        SCHEMA,
        contract=name,
        version=f"{1 if order == 'strict' else 2}.{lenient:d}.{edition}",
        topics={"ingress": f"{name}.in", "published": name, "dead_letter": f"{name}.dlq"},
        **clauses,
    )


@cache
def value_of(identity, amount, state, parent):
    fields = {"id": identity, "amount": amount, "state": state, "parent": parent}
    return judging.PREFIX + judging.encode(SCHEMA, fields)


class OrderSchedule(faults.Faults):
    flags = ("--order",)
    schema = SCHEMA

    def __init__(self, seed):
        self.cast, self.order, self.lenient = CASTS[seed % len(CASTS)], "strict", False
        self.liberties = Liberties(set(), Counter())
        names = [NAME, PARENTS] if "references" in self.cast else [NAME]
        super().__init__(seed, names, partitions=1 + seed // len(CASTS) % 2)
        draw = self.random
        self.liberties = self.liberties._replace(done=self.struck)
        self.keys = [b"k%d" % n for n in draw.sample(range(20), draw.choice([1, 2, 3, 6]))]
        odd = ["unframed", "tombstone", "jump", "orphan"]
        self.kinds = ["good"] * 8 + ["bad", "bad", *draw.sample(odd, 2)]
        self.events = draw.sample(EVENTS, draw.randint(1, 3))
        self.acts = [draw.choice(["mend", "replay"]), *draw.sample(ACTS, draw.randint(1, 3))]
        self.acts += ["grow"] * 3 * (seed % 5 == 0)
        self.fetch_offsets = draw.choice([2, 5, 100])
        self.scheduler.tick = draw.choice([1e-6, 1e-5, 5e-4])
        self.broker.late_markers = draw.choice([0, 0.2, 0.9])
        self.written, self.states, self.orphaned = {}, {}, []
        self.known_partitions = self.partitions  # to the producer
        self.commands = []

    def contract(self, name, edition=0, paused=False):
        made = contract_of(name, self.cast, self.order, self.lenient, edition, paused)
        if self.order != "strict":
            self.liberties.unordered.add(made.spec.version)
        return made

    def play(self):
        draw = self.random
        with (
            mock.patch("enforcer.relay.order.key_order.MOST_KEYS", draw.choice([1, 2, 99, 99])),
            mock.patch("enforcer.ops.dlq.replay.replay.BATCH_RECORDS", draw.choice([2, 5, 99])),
        ):
            self._storm()
            self._calm()
        self.check()

    def _storm(self):
        draw, sleep = self.random, self.scheduler.sleep
        self.traffic()
        for instance in "ab"[: draw.choice([1, 1, 2])]:
            self.start(instance)
        sleep(draw.choice([0, 0.5]))
        calls = draw.sample(faults.CALLS, draw.choice([0, 2, 4]))
        self.rates = {call: draw.choice([0.02, 0.1, 0.3]) for call in calls}
        self.mishap_rate, self.mishap = draw.choice([0, 0.005, 0.02]), self.befall
        self.note("faults:", self.cast, self.rates, self.events, self.acts)
        for _ in range(draw.randint(3, 7)):
            if draw.random() < 0.3:
                self.befall(None)
            if draw.random() < 0.5:
                self.resume(everything=draw.random() < 0.5)
            self.struck[act := draw.choice(self.acts)] += 1
            getattr(self, act)()
            # Producers go on writing. Mostly the operator waits for his command, but not always.
            for turn in range(draw.choice([2, 12, 12])):
                if turn < 2 or any(command.running for command in self.commands):
                    self.traffic()
                    sleep(draw.random() * 0.3)
        self.rates, self.mishap_rate = {}, 0
        self.scheduler.wait(lambda: not self.under_way, CALM_SECONDS, 0.05)

    def _calm(self):
        self.note("CALM")
        self.broker.skips = lambda *_: False
        self.broker.unwritable.clear()
        self.registry_back_at = 0.0
        self._adopt_orphans()
        self._settle()
        order_checker.check_order(History(self.broker, NAME), self.liberties)
        self.struck["mend"] += 1
        for _ in range(MOST_CALM_ROUNDS):
            if not self._finish(replay, settings=MEND).held:
                break
            if self.cast or self.struck["add_partition"]:
                self._finish(replay, settings=MEND, choice=Choice(rules=RETRIED))
            self._finish(dismissal, choice=Choice(rules=BROKEN))
        history = History(self.broker, NAME)
        order_checker.check_order(history, self.liberties)
        require(not history.pending(), f"still pending: {history.pending()}")
        left = self._finish(dismissal, choice=Choice(rules=BROKEN | {HELD}), dry_run=True)
        require(left.chosen == left.already_cleared, f"listed as pending: {left}")
        for key in self.keys:
            self._append(key, "tombstone")
        self._settle()
        waiting = History(self.broker, NAME).pending()
        require(not waiting, f"still waiting: {waiting}")
        gone = self.scheduler.wait(lambda: not order_checker.stored_queues(self.broker), 20, 0.1)
        require(gone, f"left behind: {order_checker.stored_queues(self.broker)}")
        self.scheduler.sleep(5 if self.skipped else 0.3)  # counts are restored after their orphan

    def _settle(self):
        """Waits until the commands have ended, and the relay has judged all of ingress."""

        def settled():
            self.resume(everything=self.random.random() < 0.5)
            self.restore_offsets()
            if not any(not replica.stopping for replica in self.replicas):
                self.start("a")
            busy = any(command.running for command in self.commands)
            # Only the next command can end what a dead one has left open.
            orphans = [one for one in self.orphans() if "replay" not in one.writer]
            return not (busy or orphans or self._unjudged())

        if not self.scheduler.wait(settled, 3 * CALM_SECONDS, 0.1):
            holds = [(p.topic, p.state, p.why) for one in self.replicas for p in one.partitions()]
            require(False, f"stuck: {self._unjudged()} with {holds}")

    def _unjudged(self):
        return [
            (log.topic, log.number, record.offset)
            for name in self.contracts
            for log in self.broker.topics[f"{name}.in"].logs
            for record in log.committed()
            if self._judged_to(log) <= record.offset < log.stable_end
        ]

    def _judged_to(self, log):
        return self.broker.offsets.get((NAMES.relay_group, log.topic, log.number), 0)

    def _finish(self, run, **options):
        """A command may have to be run again once, after clearing up behind a dead one."""
        for _ in range(3):
            command = self._command(run, **options)
            self._settle()
            if command.outcome is not None:
                return command.outcome
        return require(False, f"stuck: {command.name} fails without any fault")

    def check(self):
        history = History(self.broker, NAME)
        order_checker.check_order(history, self.liberties)
        order_checker.check_verdicts(history, self.written, self.liberties)
        if "transitions" in self.cast:
            order_checker.check_transitions(history, self.written)
        if "references" in self.cast:
            order_checker.check_references(history, self.written, PARENTS)
        order_checker.check_counts(history)

    # The producer.

    def traffic(self):
        draw = self.random
        ending = draw.choice([None] * 6 + ["committed", "aborted"])
        transaction = self.broker.begin(f"producer{next(self.serials)}") if ending else None
        for kind in draw.choices(self.kinds, k=draw.choice([1, 1, 2, 4])):
            self._append(draw.choice(self.keys), kind, transaction)
        if ending:
            delay = draw.random() * 0.3
            self.scheduler.later(delay, lambda: self.broker.decide(transaction, ending))
        if draw.random() < 0.1:
            self._adopt_orphans()

    def _append(self, key, kind, transaction=None):
        serial = next(self.serials)
        step = self.states[key] = self.states.get(key, 0) + (3 if kind == "jump" else 1)
        state, parent = STATES[step % len(STATES)], 0
        if "references" in self.cast:
            self.orphaned.append(parent := serial)
            if kind != "orphan":
                self._write_parent(self.orphaned.pop())
        value = value_of(0, -(kind == "bad"), state, parent)
        if kind == "unframed":
            value = b"\7" + value[1:]
        elif kind == "tombstone":
            value = state = None
        mended = state and value_of(0, MENDED_AMOUNT, state, parent)
        self.written[serial] = Written(kind, state, parent, mended)
        log = self.broker.log(f"{NAME}.in", partition_of("murmur2", key, self.known_partitions))
        self.note("written to", log.number, "at", log.end, ":", serial, key, kind, state)
        self.broker.append(log, key, value, [("serial", b"%d" % serial)], 0, transaction)

    def _write_parent(self, identity):
        log = self.broker.log(f"{PARENTS}.in", self.random.randrange(self.known_partitions))
        self.broker.append(log, b"%d" % identity, value_of(identity, 0, "A", 0))

    def _adopt_orphans(self):
        while self.orphaned:
            self._write_parent(self.orphaned.pop())

    # The operator's acts.

    def _command(self, run, **options):
        self.commands = [command for command in self.commands if command.running]
        self.commands.append(Command(self, self.contracts[NAME], run, options))
        return self.commands[-1]

    def _choice(self):
        draw = self.random
        rules = draw.choice([BROKEN, RETRIED, frozenset({"amount:min"})])
        narrow = [Choice(rules=rules), Choice(key=draw.choice(self.keys)), self._some_offsets()]
        return draw.choice([Choice(), Choice(), *narrow])

    def _some_offsets(self):
        first = self.random.randint(0, self.broker.log(f"{NAME}.in", 0).end)
        return Choice(offsets=range(first, first + self.random.choice([1, 3])))

    def replay(self, **options):
        limit = self.random.choice([None, None, None, 1, 3])
        self._command(replay, choice=self._choice(), limit=limit, **options)

    def mend(self):
        self.replay(settings=MEND)

    def revive(self):
        self.struck["mend"] += 1
        self.replay(settings=MEND, dismissed=True)

    def dismiss(self):
        self._command(dismissal, choice=self._choice())

    def dismiss_held(self):
        held = Choice(rules=frozenset({HELD}), key=self.random.choice(self.keys))
        self._command(dismissal, choice=self.random.choice([held, self._some_offsets()]))

    def relax(self):
        """The relay hears of it later than the replay, and so may reject a copy."""
        self.lenient = not self.lenient
        self._publish_contract()
        self.replay()

    def grow(self):
        """It first gives the relay time to follow the last addition, so that keys move twice."""
        self.resume(everything=True)
        self.scheduler.wait(self._follows_growth, 9, 0.1)
        self.struck["add_partition"] += 1
        for pause in self.add_partition():
            self.scheduler.sleep(pause)

    def switch_order(self):
        self.order = self.random.choice(["any", None]) if self.order == "strict" else "strict"
        self._publish_contract()

    def _publish_contract(self):
        self.contracts[NAME] = self.contract(NAME)
        self.note("CONTRACT", self.contracts[NAME].spec.version, self.order)
        for replica in self.replicas:
            self._in_a_while(self.random.random() ** 2 * 1.5, replica.load)

    def _in_a_while(self, seconds, work):
        def run():
            work()
            self.under_way -= 1

        self.under_way += 1
        self.scheduler.later(seconds, run)

    def resume(self, everything=False):
        self.struck.update("resume" for _ in self.halts())
        super().resume(everything)

    # The faults that differ from those of any other schedule.

    def befall(self, process):
        if process not in self.commands:
            super().befall(process)
        elif self.random.random() < 0.6:
            self.struck["kill_command"] += 1
            self.freeze(process, FOREVER)
        else:
            self.struck["freeze_command"] += 1
            self.freeze(process, self.random.choice([0.5, 3.0]))

    def outputs_of(self, name):
        return [*super().outputs_of(name), *[NAMES.waiting, NAMES.replays] * 2, f"{NAME}.in"]

    def add_partition(self, *_):
        """The producer learns of it later, and first ends its transactions on the old partitions.

        The relay follows to the latest count, so records of a count in between would be misplaced.
        """
        if self._follows_growth():
            yield from super().add_partition()
            while any("producer" in writer for writer in self.broker.transactions):
                yield 0.02
            self.known_partitions = self.partitions

    def _follows_growth(self):
        newest = self.broker.log(f"{NAME}.in", self.partitions - 1)
        return self.known_partitions == self.partitions and self._judged_to(newest) > 0
