"""The keys that wait under `key.order: strict` outlast whatever happens to the relay."""

import pytest

from enforcer.kafka.partitioners import PARTITIONERS
from enforcer.relay.order.key_order import MOST_KEYS
from tests.support import kafka
from tests.support.incident import WITH_CHF
from tests.support.processes import invoke
from tests.support.strict import STRICT, StrictLine
from tests.support.waiting import wait_until

KEYS = "abcdefghijkl"


def each(suffix):
    return " ".join(key + suffix for key in KEYS)


def of_key(line, key):
    return [name for name in line.published().split() if name[0] == key]


@pytest.mark.usefixtures("either_path")
def test_keys_wait_through_a_kill_a_rebalance_and_a_reload(site, start_relay):
    line = StrictLine(site, start_relay, partitions=4)
    first = line.run()
    line.write(each("1!"))
    first.restart().wait_until_ready()
    line.write(each("2"))
    second = line.run(instance="relay-2")
    second.wait_until(
        lambda: any(one["partitions"] for one in second.logs('"assigned"')), "a share"
    )
    line.write(each("3"))
    first.terminate()
    line.write(each("4"))
    line.reload(version="1.1.0", fields=WITH_CHF)
    line.write(each("5") + " z1")
    assert line.published() == "z1"
    assert line.report("replay", status=0)["keys_released"] == len(KEYS)
    line.write(each("6"))
    published = line.published().split()
    for key in KEYS:
        assert [name for name in published if name[0] == key] == [f"{key}{n}" for n in range(1, 7)]


def test_a_key_waits_on_the_partition_that_it_has_moved_to(site, start_relay):
    line = StrictLine(site, start_relay, partitions=2, key=STRICT | {"partitioner": "murmur2"})
    line.run()
    line.write(each("1!") + " " + each("2"))
    for topic in (site.published, site.dead_letter, site.ingress):
        kafka.add_partitions(site.bootstrap, topic, 5)
    murmur2 = PARTITIONERS["murmur2"]
    assert any(murmur2(key.encode(), 2) != murmur2(key.encode(), 5) for key in KEYS)
    line.write(each("3") + " z1")
    assert line.published() == "z1"
    line.reload(version="1.1.0", fields=WITH_CHF)
    assert line.report("replay", status=0)["keys_released"] == len(KEYS)
    line.write(each("4"))
    published = line.published().split()
    for key in KEYS:
        assert [name for name in published if name[0] == key] == [f"{key}{n}" for n in range(1, 5)]
    wait_until(lambda: not line.rows(), "the queues' rows to go")


def test_a_key_that_waits_goes_on_waiting_without_the_clause(site, start_relay):
    line = StrictLine(site, start_relay)
    line.run()
    line.write("a1! a2")
    line.reload(version="2.0.0", key={"order": "any"})
    line.write("a3 b1! b2")
    line.relay.restart().wait_until_ready()
    line.write("a4")
    assert line.published() == "b2"
    line.reload(version="2.1.0", fields=WITH_CHF)
    line.report("replay", status=0)
    line.write("a5")
    assert of_key(line, "a") == ["a1", "a2", "a3", "a4", "a5"]
    assert of_key(line, "b") == ["b2", "b1"]


def test_at_the_bound_the_partition_halts_and_nothing_overtakes(site, start_relay):
    line = StrictLine(site, start_relay)
    relay = line.run()
    bad = line.event("a1!")
    line.arrive(*(bad._replace(key=b"%d" % n) for n in range(MOST_KEYS)))
    line.arrive(*map(line.event, ["b1", "c1!", "c2", "b2"]))
    relay.wait_until(lambda: relay.logs("key.waiting"), "the halt")
    assert line.published() == "b1"

    assert invoke("resume", site.name, *line.flags).exit_code == 0
    line.write("c3 b3")
    assert line.published() == "b1"
    line.reload(version="1.1.0", fields=WITH_CHF)
    line.report("replay", status=0)
    line.write("c4 b4")
    assert (of_key(line, "b"), of_key(line, "c")) == (
        ["b1", "b2", "b3", "b4"],
        ["c1", "c2", "c3", "c4"],
    )
    assert line.report("list", "--quick", status=0)["pending"] == 0


def test_another_mask_key_halts_instead_of_forgetting_who_waits(site, start_relay):
    line = StrictLine(site, start_relay)
    line.run()
    line.write("a1!")
    line.relay.terminate()
    kafka.delete_topics(site.bootstrap, f"{site.namespace}.mask-key")  # or it refuses to start
    relay = line.run(env={"ENFORCER_MASK_KEY": "another secret, just as long"})
    line.arrive(line.event("a2"))
    relay.wait_until(lambda: relay.logs("key.waiting"), "the halt")
    assert line.published() == ""
