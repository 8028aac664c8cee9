"""`unique` and `transitions` on a real broker."""

import threading

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions
from structlog.testing import capture_logs

from enforcer.contract.catalog import load_catalog
from enforcer.journal.stream import Salt, shared_salt
from enforcer.judge.judge import ContractJudge
from enforcer.kafka.cluster import Cluster
from enforcer.relay.state import StreamRules
from enforcer.settings import Settings
from tests.support import kafka
from tests.support.kafka import Record
from tests.support.streams import TRANSITIONS, UNIQUE, step
from tests.support.waiting import wait_until

BOTH = {"unique": UNIQUE, "transitions": TRANSITIONS}
KEYED = {"format": "string", "equals": "id"}


def values(records):
    return [record.value for record in records]


def rules(letters):
    return [letter.header("enforcer.rules") for letter in letters]


def test_state_outlives_a_kill_and_a_quarantined_record_leaves_none(
    bootstrap, unique, new_flow, run
):
    flow = new_flow(stream=BOTH, fields={"amount": {"min": 0}, "id": {"pii": True}})
    relay = run(env={"ENFORCER_MASK_KEY": "k" * 32})
    ann, bob, cy = "marker-ann", "marker-bob", "marker-cy"
    before = [step(ann, "PLACED"), step(cy, "SHIPPED"), Record(None, cy.encode())]
    flow.send(*before, step(bob, "PLACED", amount=-1), step(ann, "SHIPPED"))
    assert rules(flow.letters(2)) == ["amount:min", "stream.transitions"]

    relay.restart()
    after = [step(bob, "PLACED"), step(cy, "PLACED"), step(ann, "PAID"), step(ann, "SHIPPED")]
    flow.send(step(ann, "PLACED"), *after, step(ann, "CANCELLED"))
    letters = flow.letters(4)
    assert rules(letters)[2:] == ["stream.unique", "stream.transitions"]
    assert values(flow.published(7)) == values(before + after)

    changelog = f"{unique}.state.{flow.ingress}"
    assert kafka.topic_config(bootstrap, changelog)["cleanup.policy"] == "compact"
    stored = kafka.read_all(bootstrap, changelog, at_least=1)
    assert "marker" not in f"{stored} {[each.headers for each in letters]} {relay.output()}"


def test_kills_aborts_and_rebalances_under_load_change_no_verdict(bootstrap, unique, new_flow, run):
    flow = new_flow(partitions=4, stream=BOTH, key=KEYED)
    good, bad = [], []

    def load(first_round, rounds):
        """Each round moves earlier rounds' keys on, so lost or leftover state shows."""
        for now in range(first_round, first_round + rounds):
            fine, wrong = [], []
            for age, state in enumerate(["PLACED", "PAID", "SHIPPED"][: now + 1]):
                fine += [step(f"{now - age}-{n}", state) for n in range(100)]
            if now >= 3:
                wrong += [step(f"{now - 3}-{n}", "CANCELLED") for n in range(5)]
                wrong += [step(f"{now - 3}-{n}", "SHIPPED") for n in range(5)]
            good.extend(fine)
            bad.extend(wrong)
            flow.send(*fine, *wrong)

    rounds = 0

    def under_load(disturb):
        nonlocal rounds
        loading = threading.Thread(target=load, args=(rounds, 12))
        rounds += 12
        sent = len(good)
        loading.start()
        wait_until(lambda: len(good) > sent + 900, "the load")
        disturb()
        loading.join()

    def fence():
        settings = {"bootstrap.servers": bootstrap, "transactional.id": f"{unique}.relay.first"}
        Producer(settings).init_transactions(60)

    session = ("-X", "session.timeout.ms=6000")
    first = run(*session, instance="first").wait_until_ready()
    under_load(lambda: None)
    flow.published(len(good))
    while not first.metric("enforcer_transactions_total", outcome="aborted"):
        assert rounds < 200, "no transaction was aborted"
        under_load(fence)
    under_load(first.restart)
    second = run(*session, instance="second")
    while not second.metric("enforcer_records_total"):
        assert rounds < 2000, "the second relay was given no partition"
        under_load(lambda: None)
    under_load(second.kill)

    letters = flow.letters(len(bad))
    assert sorted(values(letters)) == sorted(values(bad))
    assert sorted(values(flow.published(len(good)))) == sorted(values(good))
    assert set(rules(letters)) == {"stream.unique", "stream.transitions"}


def test_a_warned_record_moves_the_state_and_a_reload_keeps_it(new_flow, run):
    flow = new_flow(stream={"transitions": TRANSITIONS}, on_violation="warn")
    relay = run()
    flow.send(step("a", "PLACED"), step("a", "SHIPPED"))
    assert flow.published(2)[1].header("enforcer.warnings") == "stream.transitions"

    flow.change(on_violation="quarantine", version="1.1.0")
    relay.wait_until(lambda: relay.logs('"version": "1.1.0"'), "the reload")
    flow.send(step("a", "PAID"))
    assert "after SHIPPED" in flow.letters(1)[0].header("enforcer.report")


def test_an_observer_keeps_its_state_in_memory(bootstrap, unique, new_flow, run):
    flow = new_flow(stream={"unique": UNIQUE}, mode="observe")
    relay = run().wait_until_ready()
    relay.wait_until(lambda: relay.logs("starting"), "its starting point")

    def duplicate_seen():
        kafka.produce(bootstrap, flow.name, [step("a", "PAID")])
        return relay.metric("enforcer_records_total", outcome="would_quarantine")

    relay.wait_until(duplicate_seen, "a duplicate")
    assert kafka.read_all(bootstrap, f"{unique}.state.{flow.ingress}") == []


def test_the_relay_outlives_the_loss_of_its_changelog(bootstrap, unique, new_flow, run):
    flow = new_flow(stream={"unique": UNIQUE})
    relay = run("-X", "transaction.timeout.ms=4000")
    flow.send(step("a", "PAID"))
    flow.published(1)
    kafka.delete_topics(bootstrap, f"{unique}.state.{flow.ingress}")
    flow.send(step("b", "PAID"), step("a", "PAID"))
    assert rules(flow.letters(1)) == ["stream.unique"]
    assert len(flow.published(2)) == 2
    relay.wait_until(lambda: relay.logs("the changelog was deleted"), "the report")


@pytest.fixture
def cluster(bootstrap, unique):
    return Cluster(Settings(bootstrap=bootstrap, namespace=unique))


@pytest.fixture
def open_state(cluster, directory):
    stream = StreamRules(cluster)

    def open_partition(flow, partition=0, generation=""):
        catalog = load_catalog([directory])
        contract = catalog.contracts[flow.name]
        return stream.open(contract, catalog, ContractJudge(contract), partition, generation)

    yield open_partition
    stream.close()


NOW = 1_800_000_000_000
DAY = 86_400_000


def check(state, name, at=1000):
    record = step(name, "PAID")
    return [violation.rule for violation in state.check(record.value, record.key, None, at, NOW)]


def forward(state, name, at=1000, produce=lambda *_: None):
    assert check(state, name, at) == []
    state.accept(produce)
    state.commit()


@pytest.mark.parametrize("wrong", [None, NOW + DAY, NOW - DAY])
@pytest.mark.parametrize("position", [0, 1500])
def test_one_wrong_timestamp_in_a_backlog_forgets_nothing(new_flow, open_state, wrong, position):
    state = open_state(new_flow(stream={"unique": UNIQUE}, mode="observe"))
    wait_until(state.ready, "the state")
    old = NOW - 30 * DAY
    for n in range(3000):
        forward(state, str(n), wrong if n == position else old + n)
    missed = [n for n in range(3000) if not check(state, str(n), old + 3000)]
    assert missed == ([position] if wrong == NOW - DAY or position == 0 else [])


def test_state_applies_to_its_own_generation_alone(cluster, new_flow, open_state):
    flow = new_flow(stream={"unique": UNIQUE})
    producer = cluster.producer()
    for generation in ("", "second"):
        state = open_state(flow, generation=generation)
        wait_until(state.ready, "the rebuild")
        forward(state, "both", produce=producer.produce)
        forward(state, f"only {generation}", produce=producer.produce)
        assert producer.flush(60) == 0
    state = open_state(flow, generation="second")
    wait_until(state.ready, "the rebuild")
    assert (check(state, "only "), check(state, "only second")) == ([], ["stream.unique"])


def test_strays_on_the_changelog_are_skipped_and_named(cluster, unique, new_flow, open_state):
    flow = new_flow(stream={"unique": UNIQUE})
    state, producer = open_state(flow), cluster.producer()
    wait_until(state.ready, "the first rebuild")
    producer.produce(f"{unique}.state.{flow.ingress}", b"hello", b"test")
    producer.produce(f"{unique}.state.{flow.ingress}", b"{}", b"k" * 20)
    forward(state, "a", produce=producer.produce)
    assert producer.flush(60) == 0
    with capture_logs() as logs:
        state = open_state(flow)
        wait_until(state.ready, "the rebuild")
    assert check(state, "a") == ["stream.unique"]
    assert [(log["key"], log["offset"]) for log in logs if "stray" in log["event"]] == [
        ("test", 0),
        ("k" * 20, 1),
    ]


def test_an_edit_keeps_the_state_and_the_parents_values(bootstrap, directory, new_flow, open_state):
    parent = new_flow("-parent")
    fields = {"parent": {"references": f"{parent.name}.id"}}
    flow = new_flow(stream={"unique": UNIQUE}, fields=fields)
    state = open_state(flow)
    wait_until(state.ready, "the rebuild")
    forward(state, "a")

    def adopts(**clauses):
        flow.change(**clauses)
        catalog = load_catalog([directory])
        contract = catalog.contracts[flow.name]
        return state.adopt(contract, catalog, ContractJudge(contract))

    parent.change(version="2.0.0", fields={"amount": {"min": 0}})
    assert adopts(version="1.1.0")
    assert state.ready()
    assert check(state, "a", 3000) == ["stream.unique"]
    assert adopts(stream={"unique": UNIQUE | {"within": "1s"}})
    assert (check(state, "a", 1500), check(state, "a", 3000)) == (["stream.unique"], [])
    assert not adopts(mode="observe")
    assert not adopts(stream={})


def test_a_rebuild_waits_for_open_transactions_and_skips_aborted_ones(
    cluster, new_flow, open_state
):
    flow = new_flow(stream={"unique": UNIQUE})
    old = open_state(flow)
    wait_until(old.ready, "the first rebuild")
    producer = cluster.producer(f"{flow.name}.old")
    producer.init_transactions(60)

    def write(name):
        producer.begin_transaction()
        assert check(old, name) == []
        old.accept(producer.produce)
        assert producer.flush(60) == 0

    write("aborted")
    producer.abort_transaction(60)
    old.rollback()
    assert check(old, "aborted") == []
    write("late")
    new, other = open_state(flow), open_state(new_flow("-other", stream={"unique": UNIQUE}))
    wait_until(other.ready, "a rebuild that began later")
    assert not new.ready()
    producer.commit_transaction(60)
    wait_until(new.ready, "the rebuild")
    assert (check(new, "aborted"), check(new, "late")) == ([], ["stream.unique"])


def test_the_changelog_grows_with_ingress(bootstrap, unique, new_flow, open_state):
    flow = new_flow(stream={"unique": UNIQUE})
    wait_until(open_state(flow).ready, "the first partition")
    admin = kafka.admin(bootstrap)
    admin.create_partitions([NewPartitions(flow.ingress, 3)])[flow.ingress].result(60)
    wait_until(open_state(flow, 2).ready, "the new partition")
    assert kafka.partition_counts(bootstrap)[f"{unique}.state.{flow.ingress}"] == 3


def test_a_changelog_that_would_drop_state_is_refused(bootstrap, unique, new_flow, open_state):
    flow = new_flow(stream={"unique": UNIQUE})
    kafka.create_topics(bootstrap, f"{unique}.state.{flow.ingress}")
    state = open_state(flow)
    wait_until(lambda: not state.ready() and "set it to compact" in state.why, "the reason")


def test_the_first_salt_written_is_everyones(bootstrap, unique, cluster):
    kafka.create_topics(bootstrap, f"{unique}.salt")
    kafka.produce(
        bootstrap,
        f"{unique}.salt",
        [b"stray", b'{"format":1,"salt":"ab"}', Salt(salt="cd").encode()],
    )
    assert shared_salt(cluster) == b"ab"


def test_a_full_memory_refuses_new_keys_until_old_ones_expire(new_flow, open_state, monkeypatch):
    monkeypatch.setattr("enforcer.rules.stream.memory.MAX_KEYS", 1500)
    state = open_state(new_flow(stream={"unique": UNIQUE}, mode="observe"))
    wait_until(state.ready, "the state")
    for n in range(1500):
        forward(state, str(n), NOW - DAY)
    refused = 0
    while found := check(state, "new", NOW):
        assert found == ["stream.unchecked"]
        assert (refused := refused + 1) < 100
        state.reject(lambda *_: None)
    assert refused
