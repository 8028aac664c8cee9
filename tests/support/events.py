"""Events as relays write them, and a monitor's core on a clock that the test moves."""

import yaml

from enforcer.contract.catalog import load_catalog
from enforcer.journal.events import Event, Halted, Position, Tally, Violated, Written
from enforcer.journal.ledger import Breach
from enforcer.monitor.core import MonitorCore
from enforcer.monitor.delivery.outbox import SendResult
from tests.support.orders import write_contract

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
MONDAY = 1_798_416_000_000  # 2026-12-28 00:00 UTC

TEAMS = {
    "team-payments": {
        "notify": [{"slack": "${PAY}"}, {"alertmanager": "${AM}"}],
        "tickets": {"jira": "${JIRA}", "project": "PAY", "token": "${JIRA_TOKEN}"},
        "escalate_to": "team-leads",
    },
    "team-platform": {"platform": True, "notify": [{"slack": "${OPS}"}, {"alertmanager": "${AM}"}]},
    "team-leads": {"notify": [{"slack": "${LEADS}"}, {"alertmanager": "${AM}"}]},
    "team-finance": {"notify": [{"slack": "${FINANCE}"}]},
    "team-ml": {"notify": [{"webhook": "${ML}"}]},
}


def write_teams(folder, teams=TEAMS, **policy):
    """Call it after `write_contract`, which brings teams without channels."""
    named = {"team-payments": {}, "team-finance": {}, "team-ml": {}} | teams
    (folder / "teams.yaml").write_text(yaml.safe_dump(named))
    (folder / "policy.yaml").write_text(yaml.safe_dump(policy))


def catalog_in(folder, teams=TEAMS, **clauses):
    """`orders`, and `revenue` derived from it."""
    write_contract(folder, "orders", **{"service": None, **clauses})
    write_contract(folder, "revenue", service=None, upstream=["orders"], consumers=None)
    write_teams(folder, teams)
    return load_catalog([folder])


def violated(count=1, rule="currency:in", action="quarantine", observed='"CHF"', timestamp=0):
    return Violated(
        rule=rule,
        action=action,
        count=count,
        path=rule.partition(":")[0],
        expected="one of USD, EUR",
        observed=observed,
        partition=0,
        offset=41,
        timestamp=timestamp,
    )


def tally(*violations, clean=0, contract="orders", version="1.0.0", schema=("7", True), **more):
    warned = sum(v.count for v in violations if v.action == "warn")
    quarantined = sum(v.count for v in violations) - warned
    written = Written(schema_id=schema[0], listed=schema[1], count=clean + warned + quarantined)
    return Tally(
        **{"owner": "team-payments", **more},
        contract=contract,
        version=version,
        forwarded=clean + warned,
        warned=warned,
        quarantined=quarantined,
        violations=violations,
        schemas=[written],
    )


def position(at, contract="orders", **changes):
    usual = {"topic": f"{contract}.in", "partition": 0, "partitions": 1, "lag": 0, "through": at}
    return Position(contract=contract, version="1.0.0", **usual | changes)


def halted(at, rule="total:min"):
    stop = Halted(rule=rule, offset=9, timestamp=at, since=at, expected="at least 0", observed="-5")
    return {"hold": "halt", "halted": stop, "lag": 3, "through": at}


def event(at, *tallies, positions=(), **more):
    return Event(at=at, instance="relay-1", tallies=tallies, positions=positions, **more)


def breach_of(**fields):
    about = {"id": "a1", "contract": "orders", "rule": "currency:in", "team": "team-payments"}
    times = {"onset": 1, "opened_at": 1, "last_seen": 1}
    return Breach(**about | times | {"kind": "violation", "severity": "alert"} | fields)


class Bench:
    """Each step feeds the tallies and a heartbeat, ticks, and stores a checkpoint."""

    def __init__(self, catalog):
        self.catalog, self.now = catalog, MONDAY + 9 * HOUR
        self.saved, self.changes = {}, []
        self.relays = {name: {} for name in catalog.contracts}  # changes to each one's position
        self.core = MonitorCore(catalog)

    def step(self, *tallies, after=SECOND, **more):
        self.now += after
        positions = [position(self.now, name, **how) for name, how in self.relays.items()]
        for one in (event(self.now, *tallies, **more), event(self.now, positions=positions)):
            self.core.feed(Event.decode(one.encode()), self.now)
        self.changes += self.core.tick(self.now)
        self.save()

    def run(self, length, *tallies, every=30 * SECOND):
        for _ in range(length // every):
            self.step(*tallies, after=every)

    def save(self):
        merged = self.saved | self.core.checkpoint()
        self.saved = {key: value for key, value in merged.items() if value is not None}

    def restart(self):
        self.core = MonitorCore(self.catalog, self.saved)

    def use(self, catalog):
        self.catalog = catalog
        self.core.use(catalog)

    def deliveries(self):
        return list(self.core.outbox.deliveries(self.core.breaches, self.now))

    def settle(self, delivery, **outcome):
        self.core.outbox.settle(delivery, SendResult(**outcome), self.core.breaches, self.now)

    def deliver(self):
        """Lets every channel take all that it is owed, and returns those notices."""
        sent = []
        while len(self.core.outbox):
            self.now += SECOND
            for delivery in self.deliveries():
                sent.append(delivery.notice)
                self.settle(delivery, ticket="PAY-1" if delivery.task == "create_ticket" else None)
            self.save()
        return sent

    @property
    def story(self):
        return [(change.what, change.breach.rule) for change in self.changes]

    @property
    def breach(self):
        return self.core.breaches.by_id[self.changes[-1].breach.id]
