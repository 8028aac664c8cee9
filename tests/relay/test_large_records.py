"""Records that ingress took only because their producer compressed them well."""

import json
import random

from enforcer.contract.loading import load_contract
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.reading import read_topic
from enforcer.ops.dlq.letters import DeadLetterTopic
from enforcer.settings import Settings
from tests.support import kafka, orders
from tests.support.processes import invoke
from tests.support.raw_produce import produce_raw

WITH_CHF = {"currency": {"in": ["USD", "EUR", "GBP", "INR", "CHF"]}}


def large(line, size=2_300_000, **changes):
    """Eight symbols at random: entropy coding takes that to 40%, and lz4 has none."""
    text = "".join(random.Random(size).choices("abcdefgh", k=size))
    return orders.framed(orders.order(tags={"pad": text}, **changes), line.schema_id)


def send(line, codec, *records):
    properties = {"compression.type": codec, "message.max.bytes": 20_000_000}
    kafka.produce(line.bootstrap, line.ingress, records, **properties)


def test_what_ingress_took_is_published(new_line, run):
    line = new_line()
    value = large(line)
    send(line, "zstd", line.good(), line.good(value=value), line.bad())
    send(line, "gzip", line.good(value=value), line.good())
    run()
    published, _ = line.assert_exactly_once()
    assert [record.value == value for record in published] == [False, True, True, False]


def test_a_letter_in_parts_is_one_letter_and_replays_whole(
    new_line, run, bootstrap, unique, stub_registry
):
    line = new_line()
    headers = [("trace", b"t"), ("trace", None), ("größe", b"")]
    big = line.bad(value=large(line, currency="CHF"), headers=headers)
    send(line, "zstd", big, line.good())
    relay = run()
    _, [letter] = line.assert_exactly_once()
    assert (letter.value, letter.header("enforcer.parts")) == (big.value, "3")
    relay.wait_until(
        lambda: relay.metric("enforcer_records_total", outcome="quarantined") == 1, "one letter"
    )

    def dlq(command, *flags, status):
        cluster = ("--bootstrap", bootstrap, "--namespace", unique, "--registry", stub_registry.url)
        result = invoke("dlq", command, line.file, *cluster, *flags, "--format", "json")
        assert (result.exit_code, "skipped" in result.output) == (status, False), result.output
        return json.loads(result.stdout)

    listed = dlq("list", status=1)
    assert (listed["records"], listed["truncated"]) == (1, 0)
    assert dlq("dismiss", "--why", "a trial", "--dry-run", status=0)["dismissed"] == 1

    # The console reads a stretch of offsets, which may begin or end among the parts.
    cluster = Cluster(Settings(bootstrap=bootstrap, namespace=unique))
    topic = DeadLetterTopic(cluster, load_contract(line.file))
    [read] = topic.letters(read_topic(cluster, topic.name, end={0: 2}))
    assert (read.key, read.value, read.headers) == (big.key, big.value, headers)
    assert list(topic.letters(read_topic(cluster, topic.name, start={0: 1}))) == []
    assert (read.truncated, topic.unreadable) == (False, 0)

    assert relay.terminate() == 0
    line.write(version="1.1.0", fields=WITH_CHF)
    assert dlq("replay", status=0)["sent"] == 1
    copy = line.read(line.ingress, 3)[-1]
    assert (copy.key, copy.value, copy.headers[:3]) == (big.key, big.value, headers)
    assert dlq("list", status=0)["replayed"] == 1


def test_a_timestamp_of_zero_stays_at_the_epoch(new_line, run, either_path):
    line = new_line()
    # No librdkafka client can write a 0, so this goes by Kafka's protocol.
    stamps = [5, 6, 7, 0, 0, 8]
    produce_raw(line.bootstrap, line.ingress, [line.good(timestamp=stamp) for stamp in stamps])
    assert [record.timestamp for record in line.read(line.ingress)] == stamps
    run()
    published, _ = line.assert_exactly_once()
    assert [record.timestamp for record in published] == [5, 6, 7, 1, 1, 8]
