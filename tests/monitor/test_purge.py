"""A field is marked `pii` late, and its old values must leave every topic of ours."""

import threading
from collections import deque
from contextlib import closing

import pytest
from confluent_kafka import KafkaError, Producer
from prometheus_client import CollectorRegistry

from enforcer.clock import now_ms
from enforcer.contract.catalog import load_catalog
from enforcer.journal.audit import AuditRecord, read_audit
from enforcer.journal.events import Halted
from enforcer.journal.halts import Halt
from enforcer.journal.ledger import Acknowledgement, PurgeProgress
from enforcer.journal.names import COMPACTED, Names
from enforcer.journal.table import read_table
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.creation import Negotiation
from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.transactions import TransactionalProducer
from enforcer.monitor.core import MonitorCore
from enforcer.monitor.drift.memory import DriftMemory
from enforcer.monitor.drift.watch import remembers_pii
from enforcer.monitor.leader.term import LeaderTerm
from enforcer.monitor.metrics import MonitorMetrics
from enforcer.monitor.purge import moving, purge, rounds
from enforcer.monitor.purge.purge import Counted, Purge
from enforcer.monitor.purge.traces import quoting_topics
from enforcer.monitor.query.cache import LedgerCache
from enforcer.settings import Settings
from tests.support import kafka, orders
from tests.support.brokers import SecuredBroker
from tests.support.events import breach_of, catalog_in, event, tally, violated, write_teams
from tests.support.kafka import Record
from tests.support.monitored import Site
from tests.support.waiting import wait_until

SECRET = "ZQX"
MARKED = {"currency": {"in": ["USD"], "pii": True}}
HALT = Halt(
    contract="orders",
    digest="d",
    topic="orders.in",
    partition=0,
    halted=Halted(rule="currency:in", offset=9, timestamp=1, since=1, observed=f'"{SECRET}"'),
)
BREACH = breach_of(observed=f'"{SECRET}"', resolved_at=2, count=7)


def holders(site) -> set[str]:
    """The last part of the name of each topic of ours that has the value, committed or not."""
    return {
        topic.removeprefix(f"{site.namespace}.")
        for topic in kafka.partition_counts(site.bootstrap)
        if topic.startswith(f"{site.namespace}.")
        and SECRET in repr(kafka.read_all(site.bootstrap, topic, committed=False))
    }


def store(site, topic, rows):
    records = [Record(entry and entry.encode(), key.encode()) for key, entry in rows.items()]
    kafka.produce(site.bootstrap, topic, records)


def one_round(cluster, contracts, was=None) -> PurgeProgress:
    return Purge(cluster, threading.Event()).round(was or PurgeProgress(), contracts, Counted())


@pytest.fixture
def marked(tmp_path):
    return catalog_in(tmp_path / "marked", {}, fields=MARKED)


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(rounds, "PAUSE_SECONDS", 0.2)


def test_a_views_mask_removes_the_old_values_while_a_replica_still_writes_them(
    site, unique, tmp_path, teams, slack, start_relay
):
    names, name, slack.down = site.names, f"{unique}-shop", True  # so that notices stay unsent
    # As earlier releases made it.
    kafka.alter_config(site.bootstrap, names.ledger, {"cleanup.policy": "compact"})
    fields = {"currency": {"in": ["USD"]}, "email": {"pattern": "^[^Z]*$", "action": "halt"}}
    clauses = {"wire": "bare", "consumers": None, "key": None, "fields": fields}

    def version(folder, **more):
        orders.write_contract(tmp_path / folder, name, **clauses, **more)
        write_teams(tmp_path / folder, teams)
        return load_catalog([tmp_path / folder])

    old = version("old", service={"distribution": ["currency"]})
    view = {"topic": f"{name}.partners", "mask": {"currency": "redact", "email": "redact"}}
    new = version("new", service=None, views={"partners": view})
    relay = start_relay(tmp_path / "old", "--role", "relay", bootstrap=site.bootstrap)
    relay.wait_until_ready()

    def send(*changes):
        values = [orders.encode(orders.order(**{"currency": "USD"} | one)) for one in changes]
        kafka.produce(site.bootstrap, f"{name}.in", values)

    def counts():
        return {b["rule"]: b["count"] for b in site.ask("breaches", "--all")["breaches"]}

    send({}, {"currency": SECRET}, {"currency": SECRET})
    setting = f'currency="{SECRET}"'
    replay = AuditRecord(
        kind="replay", contract=name, summary=f"setting {setting}", details={"set": [setting]}
    )
    store(site, names.audit, {replay.id: replay})
    with site.monitor(old):
        wait_until(lambda: counts() == {"currency:in": 2}, "the breach")
    aborting = Producer({"bootstrap.servers": site.bootstrap, "transactional.id": unique})
    aborting.init_transactions(60)
    aborting.begin_transaction()
    aborted = event(now_ms(), tally(violated(observed=f'"{SECRET}"'), contract=name))
    aborting.produce(names.events, aborted.encode())
    aborting.flush(60)
    aborting.abort_transaction(60)
    assert holders(site) == {"events", "ledger", "audit"}

    with site.monitor(new):
        wait_until(lambda: not holders(site), "the values to go")
        send({"currency": SECRET}, {"email": SECRET})
        wait_until(lambda: "email:pattern" in counts(), "the old replica's halt")
        assert relay.terminate() == 0  # until now, each of its heartbeats has quoted the halt
        wait_until(lambda: not holders(site), "the later values to go")
    assert counts().keys() == {"currency:in", "email:pattern"}  # and no `trouble`
    assert (counts()["currency:in"], site.ask("ledger")["weeks"][0]["quarantined"]) == (3, 3)
    [halt] = map(Halt.decode, read_table(site.cluster, names.halts).values())
    assert (halt.halted.rule, halt.halted.offset) == ("email:pattern", 4)
    assert replay.id in {record.id for record in read_audit(site.cluster)}
    slack.down = False
    with site.monitor(new):
        wait_until(lambda: len(slack.accepted) >= 2, "the notices that waited")
    assert "trouble.events_missed" not in counts()


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (TransactionalProducer, "send_watched"),
        (TransactionalProducer, "commit"),
        (purge, "move_rows"),
        (Cluster, "delete_records"),
    ],
)
def test_the_next_monitor_finishes_what_a_killed_one_began(site, marked, monkeypatch, owner, step):
    ack = Acknowledgement(by="ada", at=1)
    rows = {"ack/a1": ack, "ack/a2": ack, "ack/gone": ack, "breach/a1": BREACH}
    store(site, site.names.ledger, rows)
    stale = LedgerCache(Cluster(Settings(site.bootstrap, site.namespace)))
    stale.refresh()
    store(
        site,
        site.names.ledger,
        {"ack/gone": None, "breach/a2": BREACH.model_copy(update={"id": "a2"})},
    )
    real, left_open = getattr(owner, step), []

    def then_die(*arguments):
        result = real(*arguments)
        if step == "delete_records" and arguments[2] == {0: 0}:
            return result
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(moving, "ROWS_PER_TRANSACTION", 2)
        patch.setattr(TransactionalProducer, "disconnect", lambda one: left_open.append(one))
        patch.setattr(owner, step, then_die)
        one_round(site.cluster, marked.contracts, one_round(site.cluster, marked.contracts))

    metrics = MonitorMetrics(CollectorRegistry())
    with closing(LeaderTerm(site.cluster, lambda: marked, metrics, deque())) as term:
        wait_until(lambda: term.step() or site.cluster.watermarks(site.names.ledger)[0][0] >= 6)
    assert not holders(site)
    with closing(stale):
        stale.refresh()
        assert [key for key, _ in sorted(stale.under("ack/"))] == ["ack/a1", "ack/a2"]
    assert [b["count"] for b in site.ask("breaches", "--all")["breaches"]] == [7, 7]


def test_a_copy_never_brings_back_a_halt_that_ends_meanwhile(site, marked, monkeypatch):
    store(site, site.names.halts, {"halt/orders.in/0": HALT, "halt/orders.in/1": HALT})
    begin, ended = TransactionalProducer.begin, []

    def resumed_first(producer):
        if not ended:
            ended.append(store(site, site.names.halts, {"halt/orders.in/0": None}))
        return begin(producer)

    monkeypatch.setattr(TransactionalProducer, "begin", resumed_first)
    one_round(site.cluster, marked.contracts, one_round(site.cluster, marked.contracts))
    assert list(read_table(site.cluster, site.names.halts)) == ["halt/orders.in/1"]
    assert not holders(site)


def test_a_reader_that_a_purge_overtakes_misses_no_row(site, marked, monkeypatch):
    store(site, site.names.ledger, {"ack/a1": Acknowledgement(by="ada", at=1), "breach/a1": BREACH})
    read = LedgerCache._store

    def overtaken(*arguments):
        monkeypatch.setattr(LedgerCache, "_store", read)
        one_round(site.cluster, marked.contracts, one_round(site.cluster, marked.contracts))
        read(*arguments)

    monkeypatch.setattr(LedgerCache, "_store", overtaken)
    with closing(LedgerCache(site.cluster)) as cache:
        cache.refresh()
        assert sorted(cache) == ["ack/a1", "breach/a1"]


def test_events_stay_until_they_are_counted(site, marked):
    site.report(tally(violated(observed=f'"{SECRET}"')))
    found = one_round(site.cluster, marked.contracts, one_round(site.cluster, marked.contracts))
    assert found.topics[site.names.events].last_found == 0
    assert site.cluster.watermarks(site.names.events)[0] == (0, 1)


@pytest.mark.parametrize(
    ("rule", "measure", "basis", "sums", "personal"),
    [
        ("currency:distribution", "mix:currency", "", {"=ZQX": 1}, True),
        ("status:distribution", "mix:status", "", {"=NEW": 1}, False),
        ("service.invariants.takings", "total:total", "total by 2m", {"x": 5}, True),
        ("service.freshness", "late:placed_at:9", "late:placed_at:9", {"age": 5}, True),
        ("service.freshness", "late:placed_at:9", "late:placed_at:9", {"hits": 5}, False),
        ("currency:null_rate", "null:currency", "null:currency", {"hits": 5}, False),
    ],
)
def test_samples_and_baselines(tmp_path, rule, measure, basis, sums, personal):
    fields = {path: {"pii": True} for path in ("currency", "total", "placed_at")}
    catalog = catalog_in(tmp_path, fields=fields, consumers=None)
    figures = {"contract": "orders", "minute": 1, "measures": {measure: sums}}
    sampled = event(1, figures=[figures]).encode()
    events, *_ = quoting_topics(Names("enforcer"))
    assert (events.cleaned(None, sampled, catalog.contracts) is None) == personal
    key, memory = f"drift/orders/{rule}", DriftMemory(basis=basis).encode()
    memory = memory[:-1] + b',"broken":%s}' % repr(sums).replace("'", '"').encode()
    assert remembers_pii(key, memory, catalog.contracts) == personal
    assert (key in MonitorCore(catalog, {key: memory}).checkpoint()) == personal


def test_a_cluster_that_limits_retention_gets_a_ledger_that_is_only_compacted():
    def validate(plan):
        if "retention.bytes" in plan.config:
            raise KafkaTrouble("refused", KafkaError.POLICY_VIOLATION)

    [ledger] = [plan for plan in Names("own").topics() if plan.name == "own.ledger"]
    assert Negotiation(validate, replicas_chosen=True).nearest(ledger).config == COMPACTED


def test_it_names_each_right_that_it_lacks(tmp_path, marked):
    with SecuredBroker(tmp_path / "broker") as broker:
        site = Site(broker.bootstrap, "own", tmp_path, {})
        admin, halts = site.cluster, site.names.halts
        kafka.alter_config(site.bootstrap, halts, {"cleanup.policy": "compact"})
        store(site, halts, {"halt/orders.in/0": HALT})
        for grant in ("READ TOPIC", "WRITE TOPIC", "READ GROUP", "WRITE TRANSACTIONAL_ID"):
            broker.allow("relay", *grant.split(), "own.", prefixed=True)
        site.cluster = Cluster(
            Settings(broker.secure_bootstrap, "own", kafka=broker.client("relay"))
        )

        def said():
            return " ".join(
                b["observed"]
                for b in site.ask("breaches")["breaches"]
                if b["rule"] == "trouble.pii_remains"
            )

        with site.monitor(marked):
            wait_until(lambda: "own.halts keeps them: grant the monitor DELETE" in said())
            broker.allow("relay", "DELETE", "TOPIC", "own.", prefixed=True)
            wait_until(lambda: "'cleanup.policy=[compact,delete],retention.ms=-1," in said())
            assert admin.watermarks(halts)[0] == (0, 1)  # nothing was written again in vain
            broker.allow("relay", "ALTER_CONFIGS", "TOPIC", halts)
            wait_until(lambda: not said() and admin.watermarks(halts)[0][0], "the deletion")
        assert not holders(site)
