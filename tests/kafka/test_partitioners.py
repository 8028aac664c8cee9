"""The stock partitioners, and telling which one a topic's keys follow."""

import random

import pytest
from confluent_kafka import consistent, fnv1a, murmur2

from enforcer.kafka.partitioners import MOST_KEYS, PARTITIONERS, Evidence, partition_of

KEYS = [b"", b"a", b"order-1", "zoë".encode(), b"\0\xff\x80", b"a-longer-key-of-some-length"]
# Among 100 partitions, by the Java client 4.4.0 and by sarama 1.45.1.
RECORDED = {"murmur2": [81, 24, 26, 64, 27, 72], "fnv1a": [35, 76, 49, 12, 96, 56]}


@pytest.mark.parametrize("name", RECORDED)
def test_keys_land_where_other_languages_clients_put_them(name):
    assert [partition_of(name, key, 100) for key in KEYS] == RECORDED[name]


@pytest.mark.parametrize(
    ("name", "theirs"), [("murmur2", murmur2), ("crc32", consistent), ("fnv1a", fnv1a)]
)
def test_keys_land_where_librdkafka_puts_them(name, theirs):
    chance = random.Random(0)
    for size in [*range(70), 1000, 70_001] * 20:
        key = chance.randbytes(size)
        for partitions in (1, 2, 7, 1000, 2**31 - 1):
            assert PARTITIONERS[name](key, partitions) == theirs(key, partitions), key


def test_a_topic_without_partitions_is_refused():
    with pytest.raises(ValueError, match="0 partitions"):
        partition_of("murmur2", b"a", 0)


def evidence_of(place, partitions, keys=MOST_KEYS):
    evidence = Evidence(partitions)
    for number in range(keys):
        key = b"key-%d" % number
        evidence.add(key, place(key, partitions))
    return evidence


@pytest.mark.parametrize("name", PARTITIONERS)
@pytest.mark.parametrize(("partitions", "keys"), [(2, 31), (4, 16), (12, 9)])
def test_a_few_keys_rule_out_chance(name, partitions, keys):
    assert evidence_of(PARTITIONERS[name], partitions, keys - 1).partitioner is None
    evidence = evidence_of(PARTITIONERS[name], partitions, keys)
    assert (evidence.partitioner, evidence.unanimous) == (name, True)


@pytest.mark.parametrize("partitions", [2, 3, 12])
def test_one_of_two_partitioners_is_chosen_and_none_by_chance(partitions):
    chance = random.Random(partitions)
    both = ("murmur2", "crc32")
    mixed = evidence_of(lambda *given: PARTITIONERS[chance.choice(both)](*given), partitions)
    assert mixed.partitioner in both
    assert not mixed.unanimous
    for _ in range(5):
        assert evidence_of(lambda _, count: chance.randrange(count), partitions).exhausted


def test_a_busy_key_counts_once():
    evidence = Evidence(4)
    for _ in range(2 * MOST_KEYS):
        evidence.add(b"a", partition_of("crc32", b"a", 4))
    assert (evidence.partitioner, evidence.exhausted) == (None, False)
