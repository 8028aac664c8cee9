"""Stream rules under `cdc`, on a real broker."""

import json
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from tests.support import kafka
from tests.support.drafts import recorded
from tests.support.processes import invoke
from tests.support.tables import change, read, row, story_clauses, story_steps, write_table

CASES = Path(__file__).parents[2] / "cases" / "cdc"


@pytest.fixture
def load_case(bootstrap, directory, unique):
    """Gives each table of one folder of tests/cases/cdc, on topics of its own."""

    def load(name):
        shutil.copytree(CASES / name / "contracts", directory, dirs_exist_ok=True)
        tables = {}
        for file in directory.glob("*/contract.yaml"):
            table = file.parent.name.rpartition("_")[2]
            topic = f"{unique}-{table}"
            kafka.create_topics(bootstrap, topic, f"{topic}.in", f"{topic}.dlq")
            document = yaml.safe_load(file.read_text())
            document |= {"topics": {"ingress": f"{topic}.in", "published": topic}, "waivers": []}
            file.write_text(yaml.safe_dump(document))
            records = recorded(CASES / name / f"{table}.jsonl")
            tables[table] = SimpleNamespace(topic=topic, records=records)
        return SimpleNamespace(**tables)

    return load


@pytest.fixture
def new_table(new_flow):
    def new(suffix, **clauses):
        flow = new_flow(suffix, **clauses)
        write_table(flow.file)
        return flow

    return new


def ids(records):
    return sorted(int(record.key) for record in records)


def child_of(parent):
    fields = {"after.boss": {"references": f"{parent}.after.id"}, "after.n": {"min": 0}}
    return {"fields": fields, "stream": {"reference_wait": "1s"}}


def wait_for_hold(relay, why, *flows):
    relay.wait_until(lambda: relay.logs(why) or any(flow.letters() for flow in flows), why)
    assert not any(flow.letters() for flow in flows)


def test_the_recorded_updates_pass_unique_and_transitions(bootstrap, load_case, run):
    case = load_case("stream-rules")
    for table in (case.orders, case.payments):
        kafka.produce(bootstrap, f"{table.topic}.in", table.records)
    relay = run(env={"ENFORCER_MASK_KEY": "k" * 32})

    def outcome(table):
        topics = (table.topic, f"{table.topic}.dlq")
        published, letters = (kafka.read_all(bootstrap, topic) for topic in topics)
        rows = [json.loads(record.value)["payload"]["after"] for record in published]
        done = len(rows) + len(letters) == len(table.records)
        return done and (rows, [letter.header("enforcer.rules") for letter in letters])

    relay.wait_until(lambda: outcome(case.orders) and outcome(case.payments), "every record")
    payments, letters = outcome(case.payments)
    assert (len(payments), letters) == (2, [])
    orders, letters = outcome(case.orders)
    assert [order["status"] for order in orders] == ["placed", "shipped", "delivered"]
    assert letters == ["after.total:min"]


def test_the_stories_hold_across_a_restart(new_table, run, unique):
    table = new_table("", **story_clauses(unique))
    steps = list(story_steps())
    # The relay is killed between a dead letter and the update that starts from it.
    cut = 1 + next(at for at, (_, _, breaks) in enumerate(steps) if breaks == ["after.n:min"])

    def judge(some, total):
        table.send(*(record for _, record, _ in some))
        relay.wait_until(lambda: len(table.published() + table.letters()) == total, "the steps")

    relay = run()
    judge(steps[:cut], cut)
    relay.restart()
    judge(steps[cut:], len(steps))
    broken = {one.header("step"): [one.header("enforcer.rules")] for one in table.letters()}
    assert broken == {name: breaks for name, _, breaks in steps if breaks}


def test_under_strict_order_a_dead_letter_leaves_no_state(bootstrap, new_table, run, unique):
    table = new_table("", key={"order": "strict"}, **story_clauses(unique))
    table.send(change("c", 1, status="placed"))
    run()
    table.published(1)
    changelog = f"{unique}.state.{table.ingress}"
    stored = kafka.read_all(bootstrap, changelog, at_least=1)
    table.send(change("u", 1, status="paid", n=-1), change("u", 1, status="shipped"))
    rules = [letter.header("enforcer.rules") for letter in table.letters(2)]
    assert rules == ["after.n:min", "key.held"]
    assert kafka.read_all(bootstrap, changelog) == stored


def test_the_recorded_address_waits_for_its_customer(bootstrap, load_case, directory, run):
    case = load_case("snapshot-orphans")
    with (directory / "cdc.yaml").open("a") as shared:
        shared.write("stream: {reference_wait: 2s}\n")
    kafka.produce(bootstrap, f"{case.addresses.topic}.in", case.addresses.records)
    letters = SimpleNamespace(
        letters=lambda: kafka.read_all(bootstrap, f"{case.addresses.topic}.dlq")
    )
    wait_for_hold(run(), "the snapshot of rf_public_customers has not ended", letters)
    kafka.produce(bootstrap, f"{case.customers.topic}.in", case.customers.records)
    assert len(kafka.read_all(bootstrap, case.addresses.topic, at_least=1)) == 1
    assert letters.letters() == []


def test_recorded_snapshots_of_each_kind_reject_only_what_is_wrong(bootstrap, load_case, run):
    case = load_case("snapshot-kinds")

    def letters(table, at_least=0):
        found = kafka.read_all(bootstrap, f"{table.topic}.dlq", at_least=at_least)
        return [(json.loads(one.key)["id"], one.header("enforcer.rules")) for one in found]

    def send(table):
        kafka.produce(bootstrap, f"{table.topic}.in", table.records)

    send(case.addresses)
    addresses = SimpleNamespace(letters=lambda: letters(case.addresses))
    wait_for_hold(run(), "the snapshot of customers has not ended", addresses)
    send(case.customers)
    assert letters(case.addresses, 1) == [(9001, "after.customer_id:references")]
    assert len(kafka.read_all(bootstrap, case.addresses.topic)) == 2

    # Updates, a new primary key, a delete, a blocking and an incremental snapshot, and a truncate.
    send(case.orders)
    kafka.read_all(bootstrap, case.orders.topic, at_least=len(case.orders.records) - 2)
    assert letters(case.orders) == [(1, "after.total:min"), (2, "stream.transitions")]


def test_the_end_of_a_snapshot_tells_orphans_from_early_children(new_table, run):
    parent, empty, other = (new_table(name) for name in ("-parent", "-empty", "-other"))
    child = new_table("-child", **child_of(parent.name))
    lonely = new_table("-lonely", **child_of(empty.name))
    child.send(read(1, "first", boss=7), read(2, boss=99), read(3, boss=8))
    lonely.send(read(1, "last_in_data_collection", boss=7))
    relay = run()
    wait_for_hold(relay, f"the snapshot of {empty.name} has not ended", child, lonely)

    parent.send(read(7, "first_in_data_collection"))
    assert ids(child.published(1)) == [1]
    parent.send(read(8, "last_in_data_collection"))
    assert (ids(child.letters(1)), ids(child.published(2))) == ([2], [1, 3])

    # An empty table has no record, so the snapshot's end shows on another table.
    assert lonely.letters() == []
    other.send(read(1, "last"))
    assert ids(lonely.letters(1)) == [1]


def test_a_table_refers_to_itself(new_table, run, unique):
    staff = new_table("-staff", partitions=2, **child_of(f"{unique}-staff"))
    staff.send(
        read(1, "first", boss=1),
        read(2, boss=3),
        read(3, boss=4),
        read(4, boss=5, partition=1),
        read(6, boss=7),  # these two wait for each other across partitions
        read(7, boss=6, partition=1),
        read(8, boss=9),
        read(9, boss=99, partition=1),  # an orphan, and so its child is one too
        read(10, boss=11),
        read(11, n=-1),
    )
    relay = run()
    wait_for_hold(relay, f"the snapshot of {staff.name} has not ended", staff)
    staff.send(read(5, "last", partition=1))
    assert ids(staff.letters(4)) == [8, 9, 10, 11]
    assert ids(staff.published(7)) == [1, 2, 3, 4, 5, 6, 7]

    one_transaction = {"txId": -1}
    staff.send(row(20, boss=21, source=one_transaction))
    relay.wait_until(lambda: relay.metric("enforcer_paused"), "the wait")
    staff.send(row(21, boss=1, source=one_transaction), row(22, boss=9), row(23, boss=23))
    assert ids(staff.letters(5))[4:] == [22]
    assert ids(staff.published(10))[7:] == [20, 21, 23]


def test_a_snapshot_may_give_a_tree_in_any_order(new_table, run, unique):
    staff = new_table("-staff", partitions=3, **child_of(f"{unique}-staff"))
    chance = random.Random(1)
    bosses = [(id, chance.randint(max(1, id - 4), max(1, id - 1))) for id in range(1, 301)]
    chance.shuffle(bosses)
    rows = [read(id, boss=boss, partition=chance.randrange(3)) for id, boss in bosses]
    staff.send(*rows[:150])
    wait_for_hold(run(), f"the snapshot of {staff.name} has not ended", staff)
    staff.send(*rows[150:], read(301, "last", boss=999))
    assert ids(staff.published(300)) == list(range(1, 301))
    assert ids(staff.letters(1)) == [301]


def test_doctor_reports_a_parent_that_forgets(bootstrap, directory, unique, new_table):
    parent = new_table("-parent")
    new_table("-child", **child_of(parent.name))

    def findings():
        flags = ("--bootstrap", bootstrap, "--namespace", unique, "--format", "json")
        report = json.loads(invoke("doctor", directory, *flags).stdout)
        return [one for one in report["findings"] if one["rule"] == "reference.retention"]

    [finding] = findings()
    assert finding["severity"] == "error"
    command = finding["message"].split("`")[1].split()
    assert command[command.index("--entity-name") + 1] == parent.name
    settings = dict(one.split("=") for one in command[-1].split(","))
    kafka.alter_config(bootstrap, parent.name, settings)
    assert findings() == []
