"""Stream rules on a real broker, when a key's records could land on several partitions."""

import json

from confluent_kafka import consistent, murmur2

from enforcer.clock import now_ms
from enforcer.journal.layouts import Layout, LayoutLog, propose_layout
from enforcer.kafka.cluster import Cluster
from enforcer.settings import Settings
from tests.support import kafka
from tests.support.kafka import Record
from tests.support.processes import invoke
from tests.support.streams import TRANSITIONS, UNIQUE, step

KEYED = {"format": "string", "equals": "id"}
BOTH = {"unique": UNIQUE, "transitions": TRANSITIONS}
LIBRDKAFKA = {"partitioner": "consistent_random"}


def names(prefix, count=60):
    return [f"{prefix}-{n}" for n in range(count)]


def verdicts(letters):
    return sorted((one.key.decode(), one.header("enforcer.rules")) for one in letters)


def astray(name, partitions=4):
    return murmur2(name.encode(), partitions) != consistent(name.encode(), partitions)


def grow(flow, partitions):
    for topic in (flow.name, flow.ingress):
        kafka.add_partitions(flow.bootstrap, topic, partitions)


def replay(flow, namespace, *flags):
    place = ("--bootstrap", flow.bootstrap, "--namespace", namespace, "--format", "json")
    return json.loads(invoke("dlq", "replay", flow.file, *flags, *place).stdout)


def test_a_second_partitioner_is_refused_and_replay_mends_its_records(new_flow, run, unique):
    flow = new_flow(partitions=4, stream={"unique": UNIQUE}, key=KEYED)
    relay = run().wait_until_ready()
    relay.wait_until(lambda: relay.logs("placing keys"), "the first layout")
    old, fresh = names("old"), list(filter(astray, names("fresh", 20)))
    flow.send(*(step(name, "PAID") for name in old))
    flow.published(60)

    # The next relay sees only the other partitioner, so it must have kept what was learnt.
    relay.wait_until(lambda: relay.logs('"partitioner": "murmur2"'), "the partitioner")
    relay.restart()
    flow.send(*(step(name, "PAID") for name in old + fresh), **LIBRDKAFKA)
    letters = flow.letters(len(old + fresh))
    assert verdicts(letters) == sorted(
        (name, "key.partition" if astray(name) else "stream.unique") for name in old + fresh
    )
    assert any("where crc32 puts it" in one.header("enforcer.report") for one in letters)

    # A later record of a key on its own partition must not be overwritten by the letter.
    overtaken, *rest = fresh
    flow.send(step(overtaken, "SHIPPED"))
    duplicates = sum(map(astray, old))
    assert replay(flow, unique, "--rule", "key.partition")["sent"] == duplicates + len(rest)
    assert replay(flow, unique, "--rule", "key.partition")["sent"] == 0
    rules = [rule for _, rule in verdicts(flow.letters(len(letters) + duplicates))]
    assert rules.count("stream.unique") == len(old)
    published = flow.published(len(old + fresh))
    assert sorted(one.key.decode() for one in published) == sorted(old + fresh)
    assert all(one.partition == murmur2(one.key, 4) for one in published)


def test_backlogs_without_keys_or_with_mixed_or_unknown_partitioners(new_flow, run):
    stream = {"unique": UNIQUE}
    keyless, alone = new_flow("-a", 4, stream=stream), new_flow("-b", 1, stream=stream)
    for flow in (keyless, alone):
        flow.send(
            *(
                Record(step("a", "PAID").value, partition=n % (4 if flow is keyless else 1))
                for n in range(4)
            )
        )
    mixed, began = new_flow("-c", 4, stream=stream, key=KEYED), now_ms() - 1000
    for properties in ({}, LIBRDKAFKA):
        records = (step(f"k-{n}", "PAID", timestamp=began + n) for n in range(150))
        mixed.send(*records, **properties)
    declared = new_flow("-d", 4, stream=stream, key=KEYED | {"partitioner": "crc32"})
    stray = next(filter(astray, names("k")))
    declared.send(step(stray, "PAID"))
    by_hand = new_flow("-e", 4, stream=stream, key=KEYED)
    by_hand.send(*(step(f"k-{n}", "PAID", partition=n // 300) for n in range(1200)))
    relay = run()

    assert {one.header("enforcer.rules") for one in keyless.letters(4)} == {"key.missing"}
    assert {one.header("enforcer.rules") for one in alone.letters(3)} == {"stream.unique"}
    assert len(mixed.letters(150)) == 150
    assert sorted(one.key.decode() for one in mixed.published(150)) == sorted(names("k", 150))
    assert verdicts(declared.letters(1)) == [(stray, "key.partition")]
    relay.wait_until(lambda: relay.logs("set key.partitioner to custom"), "the hold")
    assert len(by_hand.published()) <= 1000
    by_hand.change(version="1.1.0", key=KEYED | {"partitioner": "custom"})
    assert len(by_hand.published(1200)) == 1200


def test_keys_that_move_keep_their_state_across_replicas_and_restarts(new_flow, run):
    flow = new_flow(partitions=2, stream=BOTH, key=KEYED)
    seen, waiting, gone = names("seen"), names("waiting"), names("gone", 20)
    flow.send(*(step(name, "PLACED") for name in seen), *(step(name, "SHIPPED") for name in gone))
    first = run(instance="first")
    flow.published(80)
    first.terminate()

    # The relays meet records from before and after the change in one backlog.
    flow.send(*(step(name, "PLACED") for name in waiting))
    grow(flow, 3)
    flow.send(*(step(name, state) for name in seen + waiting for state in ("PLACED", "SHIPPED")))
    flow.send(*(Record(None, name.encode()) for name in gone))
    first, second = run(instance="first"), run(instance="second")
    both = ("stream.transitions", "stream.unique")
    expected = [(name, rule) for name in seen + waiting for rule in both]
    assert verdicts(flow.letters(240)) == sorted(expected)
    flow.published(160)

    second.terminate()
    first.restart()
    late = next(n for n in names("late") if murmur2(n.encode(), 2) != murmur2(n.encode(), 3))
    flow.send(step(late, "PLACED", partition=murmur2(late.encode(), 2)))
    flow.send(*(step(name, "PLACED") for name in gone), *(step(name, "SHIPPED") for name in seen))
    expected += [(late, "key.partition"), *((name, "stream.transitions") for name in seen)]
    assert verdicts(flow.letters(301)) == sorted(expected)
    assert len(flow.published(180)) == 180


def test_a_backlog_may_span_several_additions_of_partitions(new_flow, run):
    flow = new_flow(partitions=2, stream=BOTH, key=KEYED | {"partitioner": "murmur2"})
    flow.send(*(step(name, "PLACED") for name in names("k")))
    relay = run()
    flow.published(60)
    relay.terminate()
    for partitions, state in ((3, "PAID"), (5, "SHIPPED")):
        grow(flow, partitions)
        flow.send(*(step(name, state) for name in names("k")))
    flow.send(*(step(name, "PLACED") for name in names("k")))
    relay.restart()
    assert [name for name, _ in verdicts(flow.letters(60))] == sorted(names("k"))
    assert not any("key.partition" in rule for _, rule in verdicts(flow.letters(60)))
    assert len(flow.published(180)) == 180


def test_a_running_relay_follows_its_producer_to_added_partitions(new_flow, run):
    flow = new_flow(partitions=2, stream=BOTH, key=KEYED | {"partitioner": "murmur2"})
    run()
    flow.send(*(step(name, "PLACED") for name in names("before")))
    flow.published(60)
    grow(flow, 4)
    unaware = names("unaware")
    flow.send(*(step(name, "PLACED", partition=murmur2(name.encode(), 2)) for name in unaware))
    flow.published(120)
    again = names("before") + unaware
    flow.send(*(step(name, state) for name in again for state in ("PLACED", "PAID")))
    assert verdicts(flow.letters(120)) == sorted((name, "stream.unique") for name in again)
    assert len(flow.published(240)) == 240


def test_the_first_layout_of_each_number_is_everyones(bootstrap, unique):
    cluster = Cluster(Settings(bootstrap=bootstrap, namespace=unique))
    kafka.create_topics(bootstrap, f"{unique}.layouts")
    for topic_id, number, partitioner in [
        *(("deleted", 0, "fnv1a"), ("id", 0, None), ("id", 1, "crc32"), ("id", 1, "murmur2"))
    ]:
        place = {"topic": "t", "topic_id": topic_id, "number": number}
        propose_layout(cluster, Layout(**place, partitioner=partitioner, partitions=4))
    layouts, _ = LayoutLog(cluster).read("t", "id")
    assert [one.partitioner for one in layouts] == [None, "crc32"]
