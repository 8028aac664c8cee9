"""A relay's sampler wired to the drift checks, on a clock that the test moves."""

import random

from enforcer.contract.loading import load_contract
from enforcer.journal.events import Event, Position, Tally
from enforcer.monitor.drift import Drift
from enforcer.relay.telemetry.measures import measures_of
from enforcer.relay.telemetry.sampler import TOTALS, Sampler
from tests.support.orders import write_contract

MINUTE = 60_000
HOUR = 60 * MINUTE
MONDAY = 20_458 * 24 * HOUR


class Rig:
    """Records are dicts by path, as the judge's reader gives them: `total` is in cents."""

    def __init__(self, folder, service, allowance=TOTALS, **clauses):
        self.now = MONDAY
        self.rng = random.Random(7)
        self.saved = {}
        self.raised = []  # a rule, each time that its condition begins
        self.holding = {}
        self._folder, self._allowance = folder, allowance
        self._service, self._clauses = service, clauses
        self._load()
        self.drift = Drift(self.contracts)
        self.report()

    def _load(self):
        file = write_contract(self._folder, "orders", service=self._service, **self._clauses)
        contract = load_contract(file)
        self.contracts = {"orders": contract}
        measures = measures_of(contract)

        def read(record, _headers):
            return [record.get(measure.path) for measure in measures]

        self.sampler = Sampler("orders", measures, read, self._allowance, self.rng)

    def release(self, service=None, **clauses):
        self._service, self._clauses = service or self._service, self._clauses | clauses
        self._load()
        self.drift.follow(self.contracts)

    def write(self, records, stamp=None, figures=True):
        stamp = self.now if stamp is None else stamp
        countdown = self.sampler.stride
        for record in records:
            countdown -= 1
            if not countdown:
                self.sampler.take(record, None, stamp)
                countdown = self.sampler.stride
        self.sampler.commit()
        drained = tuple(self.sampler.drain(self.now))
        self.send(tallies=(self.tally(len(records), stamp),), figures=drained if figures else ())

    def tally(self, count, stamp=None):
        minutes = {(stamp or self.now) // MINUTE: count} if count else {}
        return Tally(contract="orders", version="1.0.0", owner="team-payments", minutes=minutes)

    def send(self, **parts):
        self.drift.feed(Event.decode(Event(at=self.now, instance="relay", **parts).encode()))

    def report(self, through=None, partition=0, partitions=1, topic="orders.in", hold=None):
        position = Position(
            contract="orders",
            version="1.0.0",
            topic=topic,
            partition=partition,
            partitions=partitions,
            lag=0,
            through=through or self.now,
            hold=hold,
        )
        self.drift.feed(Event(at=self.now, instance="relay", positions=(position,)))

    def run(self, minutes, make=None, every=1, **position):
        """Lets time pass with a relay that is up, writing `make()` every so many minutes."""
        for minute in range(minutes):
            if make and minute % every == 0:
                self.write(make())
            self.now += MINUTE
            self.report(**position)
            self.tick()
        return self.holding

    def tick(self):
        holding = {condition.rule: condition for condition in self.drift.tick(self.now)}
        self.raised += [rule for rule in holding if rule not in self.holding]
        self.holding = holding
        return holding

    def restart(self):
        merged = self.saved | self.drift.save()
        self.saved = {key: value for key, value in merged.items() if value is not None}
        self.drift = Drift(self.contracts, self.saved)

    def state(self, rule):
        return next(each.state for each in self.drift.standings() if each.rule == rule)
