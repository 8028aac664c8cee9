"""`references` on a real broker."""

import json

import pytest
from confluent_kafka import Producer

from enforcer.clock import now_ms
from enforcer.contract.loading import load_contract
from enforcer.kafka.cluster import Cluster
from enforcer.relay.state import parent as parent_module
from enforcer.relay.state.parent import ParentValues
from enforcer.relay.state.progress import ParentProgress
from enforcer.relay.state.references import ReferenceCheck
from enforcer.settings import Settings
from tests.support import kafka, orders
from tests.support.processes import invoke
from tests.support.streams import step, write_contract
from tests.support.waiting import wait_until


def child_of(new_flow, parent_name, path="id", **clauses):
    clause = {"references": f"{parent_name}.{path}"}
    return new_flow("-child", fields={"parent": clause, "others.*": clause}, **clauses)


def violations(letter):
    report = json.loads(letter.header("enforcer.report"))
    return [(each["rule"], each["path"], each["observed"]) for each in report["violations"]]


def warnings(records):
    return [record.header("enforcer.warnings") for record in records]


def test_a_child_waits_for_a_parent_that_another_process_serves(new_flow, run):
    parent = new_flow("-parent", partitions=2, fields={"amount": {"min": 0}})
    child = child_of(new_flow, parent.name, stream={"reference_wait": "10m"})
    parent.send(step("ann"), step("bob"), step("refused", amount=-1))
    child.send(
        step("1", parent="ann", others=["bob"]),
        step("2", parent="refused"),
        step("3"),
        step("4", others=["ann", "nobody"]),
    )
    relay = run("--contract", child.name, instance="child")
    relay.wait_until(lambda: relay.metric("enforcer_paused", reason="reference"), "the wait")
    relay.restart()
    relay.wait_until(lambda: relay.metric("enforcer_paused", reason="reference"), "the wait")
    assert child.published() == child.letters() == []

    run("--contract", parent.name, instance="parent")
    assert list(map(violations, child.letters(2))) == [
        [("parent:references", "parent", '"refused"')],
        [("others.*:references", "others[1]", '"nobody"')],
    ]
    assert warnings(child.published(2)) == [None, None]

    # The parent is idle now, and a record from the future must not wait for that future.
    child.send(step("5", parent="nobody", timestamp=now_ms() + 1_800_000))
    assert child.letters(3)[2].key == b"5"


def test_a_paused_parent_is_waited_for_past_reference_wait(new_flow, run):
    parent = new_flow("-parent", mode="paused")
    child = child_of(new_flow, parent.name, stream={"reference_wait": "1s"})
    parent.send(step("ann"))
    child.send(*(step(str(n), parent="ann") for n in range(500)), step("orphan", parent="nobody"))
    relay = run()
    relay.wait_until(lambda: relay.metric("enforcer_paused", reason="parent"), "the long wait")
    assert child.published() == child.letters() == []

    parent.change(mode="enforce")
    assert [letter.key for letter in child.letters(1)] == [b"orphan"]
    assert set(warnings(child.published(500))) == {None}


def test_a_registry_outage_publishes_no_orphan(bootstrap, new_flow, new_line, run, stub_registry):
    parent = new_line("-parent", mode="observe")
    child = child_of(new_flow, parent.name, "email", stream={"reference_wait": "1s"})
    known = orders.framed(orders.order(email="ann@example.com"), parent.schema_id)
    kafka.produce(bootstrap, parent.published, [known])
    child.send(step("orphan", parent="nobody@example.com"), step("1", parent="ann@example.com"))
    stub_registry.down = True
    relay = run("--contract", child.name)
    relay.wait_until(
        lambda: child.published() or relay.logs("has not caught up within 1s"), "the long wait"
    )
    assert child.published() == child.letters() == []
    assert relay.metric("enforcer_paused", reason="parent")

    stub_registry.down = False
    assert [one.header("enforcer.rules") for one in child.letters(1)] == ["parent:references"]
    assert [(one.key, one.header("enforcer.warnings")) for one in child.published(1)] == [
        (b"1", None)
    ]


def test_an_observed_parent_is_read_through_the_registry(bootstrap, new_flow, new_line, run):
    parent = new_line("-parent", mode="observe")
    child = child_of(new_flow, parent.name, "email")
    known = orders.framed(orders.order(email="ann@example.com"), parent.schema_id)
    kafka.produce(bootstrap, parent.published, [b"junk", kafka.Record(None, b"gone"), known])
    child.send(step("1", parent="ann@example.com"), step("2", parent="marker@example.com"))
    run()
    (letter,) = child.letters(1)
    assert violations(letter) == [("parent:references", "parent", "(withheld)")]
    assert warnings(child.published(1)) == [None]


def test_what_cannot_be_checked_is_dead_lettered_and_halts_nothing(new_flow, run):
    breaker = {"violations": "1%", "window": "1m", "min_records": 1}
    child = child_of(new_flow, "elsewhere", on_violation="halt", service={"breaker": breaker})
    lenient = new_flow(fields={"parent": {"references": "elsewhere.id", "action": "warn"}})
    for flow in (child, lenient):
        flow.send(*(step(str(n), parent="ann") for n in range(5)), step("last"))
    run()
    assert [record.key for record in child.published(1)] == [b"last"]
    assert [one.header("enforcer.rules") for one in child.letters(5)] == ["stream.unchecked"] * 5
    assert warnings(lenient.published(6)) == ["stream.unchecked"] * 5 + [None]


@pytest.fixture
def cluster(bootstrap, unique):
    return Cluster(Settings(bootstrap=bootstrap, namespace=unique))


def test_progress_stops_at_the_earliest_waiting_record(bootstrap, unique, cluster, new_flow):
    parent = new_flow(partitions=2)
    progress = ParentProgress(cluster, load_contract(parent.file))
    began = now_ms()
    stamps = [began - 9000, began + 60_000, began - 5000]
    parent.send(*(step("a", partition=0, timestamp=stamp) for stamp in stamps))
    assert progress.through_ms() == began - 9001
    kafka.commit_offsets(bootstrap, f"{unique}.relay", parent.ingress, {0: 1})
    assert progress.through_ms() == began - 5001

    # However old the stamps that keep coming, all that was there at the first look is done.
    kafka.commit_offsets(bootstrap, f"{unique}.relay", parent.ingress, {0: 3})
    parent.send(step("a", partition=1, timestamp=1))
    assert progress.through_ms() >= began - 500


def test_markers_and_aborted_records_are_no_backlog(bootstrap, unique, cluster, new_flow):
    parent = new_flow()
    progress = ParentProgress(cluster, load_contract(parent.file))
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": unique})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(parent.ingress, step("a").value)
    producer.flush(60)
    began = now_ms()
    assert progress.through_ms() < 0
    producer.abort_transaction(60)
    wait_until(lambda: progress.through_ms() >= began, "progress")


def test_a_recreated_parent_is_read_from_its_start(bootstrap, cluster, new_flow):
    flow = new_flow()
    kafka.produce(bootstrap, flow.name, [step("a"), step("b")])
    parent = ParentValues(cluster, load_contract(flow.file), "id")
    try:
        wait_until(lambda: parent.loaded, "the parent's values")
        kafka.delete_topics(bootstrap, flow.name)
        kafka.create_topics(bootstrap, flow.name)
        kafka.produce(bootstrap, flow.name, [step(name) for name in "cdef"])
        parent.want(asked := now_ms())
        wait_until(lambda: parent.through_ms >= asked, "the parent to catch up")
        assert all(parent.has(parent.field.spelled(name)) for name in "cdef")
    finally:
        parent.stop()


def test_a_parent_past_the_limit_makes_no_orphans(
    bootstrap, cluster, directory, new_flow, monkeypatch
):
    monkeypatch.setattr(parent_module, "MAX_VALUES", 2)
    flow = new_flow()
    kafka.produce(bootstrap, flow.name, [step("a"), step("b"), step("c")])
    fields = {"parent": {"references": f"{flow.name}.id"}}
    child = load_contract(write_contract(directory, "child", fields=fields))
    parent = ParentValues(cluster, load_contract(flow.file), "id")
    try:
        wait_until(lambda: parent.loaded, "the parent's values")
        reference = ReferenceCheck(child, "parent", parent)
        assert reference.check("a", 0) == []
        assert [finding.rule for finding in reference.check("c", 0)] == ["stream.unchecked"]
    finally:
        parent.stop()


@pytest.mark.parametrize(("wait", "hold"), [("10m", "reference"), ("1s", "parent")])
def test_skip_sets_aside_what_waits_for_a_parent(new_flow, run, bootstrap, unique, wait, hold):
    parent = new_flow("-parent")
    child = child_of(new_flow, parent.name, stream={"reference_wait": wait})
    parent.send(step("ann"))
    child.send(step("1", parent="ann"), step("2"), step("3", parent="ann"))
    relay = run("--contract", child.name)
    relay.wait_until(lambda: relay.metric("enforcer_paused", reason=hold), "the wait")
    skip = ("resume", child.name, "--skip", "--all", "--partition", 0)
    assert "passed" in invoke(*skip, "--bootstrap", bootstrap, "--namespace", unique).output
    letters = [(one.key, one.header("enforcer.rules")) for one in child.letters(2)]
    assert letters == [(b"1", "enforcer.error"), (b"3", "enforcer.error")]
    assert [record.key for record in child.published(1)] == [b"2"]
