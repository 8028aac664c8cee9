"""`enforcer erase` and `--where`, on dead letters that are staged without a relay."""

import json
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import Producer

from enforcer.contract.loading import load_contract
from enforcer.journal.inventory import StoredInventories, inventory_key
from enforcer.journal.names import Names
from enforcer.journal.table import write_rows
from enforcer.judge.letter_parts import in_parts
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.transactions import TransactionalProducer
from enforcer.ops.dlq.letters import DeadLetterTopic
from enforcer.ops.dlq.losses import Stocktaking
from enforcer.ops.dlq.moved import LettersMoved, Moved
from enforcer.ops.dlq.replay.sender import ReplaySender
from enforcer.ops.dlq.where import Where
from enforcer.ops.erase import rewriting
from enforcer.ops.erase.expiry import by_compaction, by_retention
from enforcer.ops.erase.person import Texts
from enforcer.registry.client import Registry
from tests.support import formats, kafka, orders
from tests.support.incident import Incident
from tests.support.processes import invoke
from tests.support.site import Site
from tests.support.strict import MASK_KEY

ANN = "ann@example.com"
WHERE = ("--where", f'email == "{ANN}"')


def run_erase(line, *flags, why="DSR-7", key=MASK_KEY):
    given = ("erase", line.site.file, *line.flags, "--why", why, *(flags or WHERE))
    return invoke(*given, env={"ENFORCER_MASK_KEY": key})


def erase(line, *flags, status=1):
    result = run_erase(line, *(flags or WHERE), "--format", "json")
    assert result.exit_code == status, result.output
    assert ANN not in result.output
    return json.loads(result.stdout)


def remaining(report):
    counts = Counter()
    for one in report["remaining"]:
        counts[one["topic"], one["state"]] += one["records"]
    return counts


def shown(line, *flags):
    letters = line.report("show", "--quick", *flags, status=0)["dead_letters"]
    return [(one["source"]["offset"], one["at"], bool(one["dismissed"])) for one in letters]


def holds_ann(line, topic):
    return ANN in repr(kafka.read_all(line.site.bootstrap, topic, committed=False))


def take_stock(site):
    """What the monitor does in a round."""
    contract, cluster = load_contract(site.file), site.cluster
    inventory = Stocktaking(cluster, contract, StoredInventories.read(cluster, settled=True)).take()
    row = (Names.of(cluster).replays, inventory_key(contract.spec.topics), inventory)
    write_rows(cluster, [row], "test")
    return inventory


@pytest.fixture
def line(site):
    return Incident(site, partitions=1)


def test_only_the_persons_letters_go(site, line):
    line.settle(line.franc(b"a"), line.franc(b"b", email=ANN), line.franc(b"c"))
    line.settle(line.franc(b"d"), line.franc(b"e", email=ANN), line.record(b"f", email=ANN))
    line.settle(kafka.Record(b"{broken " + ANN.encode(), b"g"), kafka.Record(b"junk", b"h"))
    # Two become letters in parts. Another contract and a stranger share the topic.
    letters = kafka.read_all(site.bootstrap, site.dead_letter)
    kafka.delete_topics(site.bootstrap, site.dead_letter)
    kafka.create_topics(site.bootstrap, site.dead_letter)
    stored = [*letters[:3], *letters[5:]]
    for one in letters[3:5]:
        head = (one.key, None, [*one.headers, ("enforcer.truncated", b"value")])
        parts = in_parts(head, (one.key, one.value, []), 60)
        stored += [kafka.Record(value, key, headers) for key, value, headers in parts]
    renamed = [(n, v.replace(site.name.encode(), b"other")) for n, v in letters[0].headers]
    stored += [letters[0]._replace(headers=renamed), kafka.Record(b"a stranger")]
    kafka.produce(site.bootstrap, site.dead_letter, stored)
    producer = Producer({"bootstrap.servers": site.bootstrap, "transactional.id": site.name})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(site.dead_letter, letters[1].value, headers=letters[1].headers)
    producer.produce(site.published, letters[1].value)
    producer.flush(60)
    producer.abort_transaction(60)
    line.report("dismiss", "--key", "c", "--why", "noise", status=0)
    before = shown(line)
    assert take_stock(site).pending == 6

    assert erase(line, *WHERE, "--dry-run")["removed"]["dead_letters"] == 3
    assert shown(line) == before
    report = erase(line)
    moved = {"letters_moved": 5, "strangers_moved": 1}
    assert report["removed"] == {"dead_letters": 3, "tombstones": 0, "forgotten": 1} | moved
    assert remaining(report) == {
        (site.ingress, "stored"): 4,
        (site.published, "stored"): 1,
        (site.published, "aborted"): 1,
    }
    due = datetime.now(UTC) + timedelta(days=14)
    days = {f"{due - timedelta(minutes=ago):%Y-%m-%d}" for ago in (0, 5)}
    assert {one["expires"] for one in report["remaining"]} <= days
    unchecked = [one["topic"] for one in report["unchecked"]]
    assert unchecked == [site.ingress] + [site.dead_letter] * 3
    assert not holds_ann(line, site.dead_letter)
    assert shown(line) == [one for one in before if one[0] not in (1, 4, 6)]
    left = kafka.read_all(site.bootstrap, site.dead_letter)
    assert [one.value for one in left[-2:]] == [letters[0].value, b"a stranger"]
    inventory = take_stock(site)
    assert (inventory.pending, inventory.losses) == (3, ())

    assert erase(line, "--key", "h")["removed"]["dead_letters"] == 1
    assert take_stock(site).losses == ()
    line.mend()
    assert line.report("replay", "--dismissed", status=0)["sent"] == 3
    assert [one.key for one in line.replayed()] == [b"a", b"c", b"d"]
    assert take_stock(site).pending == 0
    assert not holds_ann(line, f"{site.namespace}.audit")


class Killed(BaseException):
    pass


def test_a_kill_at_any_write_loses_and_doubles_nothing(site, line, monkeypatch):
    """Each run gets one write further than the last, and dies with that write's records sent."""
    line.settle(*(line.franc(b"%d" % n, email=ANN if n == 1 else "b@c.de") for n in range(4)))
    line.report("dismiss", "--key", "2", "--why", "noise", status=0)
    others = [one for one in shown(line) if one[0] != 1]
    take_stock(site)
    line.mend()
    commit, delete, left = TransactionalProducer.commit, Cluster.delete_records, [0]

    def step():
        left[0] -= 1
        if left[0] < 0:
            raise Killed

    def dying_commit(producer, offsets, group, outputs, seconds=None):
        if left[0] == 0:
            producer.send_watched(outputs)
        step()
        commit(producer, offsets, group, outputs, seconds)

    def dying_delete(cluster, topic, before):
        if before[0] > 0:
            step()
        delete(cluster, topic, before)

    kills = 0
    while holds_ann(line, site.dead_letter):
        kills += 1
        # The second run marks the letter, and later ones need not.
        left[0] = kills if kills < 3 else kills - 1
        with monkeypatch.context() as patch:
            patch.setattr(rewriting, "BATCH_RECORDS", 2)
            patch.setattr(TransactionalProducer, "commit", dying_commit)
            patch.setattr(Cluster, "delete_records", dying_delete)
            with pytest.raises(Killed):
                erase(line)
        assert [one for one in shown(line) if one[0] != 1] == others
        planned = line.report("replay", "--dismissed", "--dry-run", status=0)["sent"]
        inventory = take_stock(site)
        expected = (4, 3) if kills == 1 else (3, 2)
        assert (planned, inventory.pending, inventory.losses) == (*expected, ())
    assert kills == 6
    assert remaining(erase(line)) == {(site.ingress, "stored"): 1}
    line.report("replay", "--dismissed", status=0)
    assert [one.key for one in line.replayed()] == [b"0", b"2", b"3"]


def test_it_shuts_out_a_replay_and_a_reader_notices_the_move(site, line):
    line.settle(line.franc(b"a"), line.franc(b"b", email=ANN))
    sender = ReplaySender(site.cluster, site.ingress, 1_000_000)
    reading = DeadLetterTopic(site.cluster, load_contract(site.file)).read()
    next(reading)
    erase(line)
    with pytest.raises(LettersMoved):
        list(reading)
    with pytest.raises(Exception, match="took over"):
        sender.send_tombstones([(b"a", 0, [])])
    assert line.report("list", status=1)["unread_offsets"] == 0


def test_the_late_deletion_of_a_fenced_erasure_loses_no_letter(site, line, monkeypatch):
    line.settle(line.franc(b"a"), line.franc(b"b", email=ANN))
    first, second = kafka.read_all(site.bootstrap, site.dead_letter)
    copies = [
        one._replace(headers=[Moved(one.offset, one.timestamp, 2).header(), *one.headers])
        for one in (first, second)
    ]
    kafka.produce(site.bootstrap, site.dead_letter, copies)
    before, read = shown(line), rewriting.Rewriter._read

    def overtaken(rewriter, *span):
        site.cluster.delete_records(site.dead_letter, {0: 2})
        return read(rewriter, *span)

    with monkeypatch.context() as patch:
        patch.setattr(rewriting.Rewriter, "_read", overtaken)
        erase(line)
    assert shown(line)[:1] == before[:1]
    erase(line)
    assert (shown(line), holds_ann(line, site.dead_letter)) == (before[:1], False)


@pytest.mark.parametrize(
    ("hers", "his"),
    [
        # In Avro, the lengths of these two are a full stop and a quotation mark.
        ("ann@example-company.com", "mary.ann@example-company.com"),
        ("annie@example.com", "annie@example.com.au"),
        ("brien@example.com", "o'brien@example.com"),
        ("lodie@example.com", "élodie@example.com"),
    ],
)
def test_a_broken_letter_with_a_longer_address_stays(site, line, hers, his):
    broken = [f'{{"email":"{one}",'.encode() for one in (his, hers)]
    line.settle(*map(kafka.Record, broken))
    assert erase(line, "--where", f'email == "{hers}"')["removed"]["dead_letters"] == 1
    assert [one.value for one in kafka.read_all(site.bootstrap, site.dead_letter)] == broken[:1]


def in_force(site, suffix, dead_letter=None, **clauses):
    other = Site(site.directory, f"{site.name}-{suffix}", site.bootstrap, site.registry)
    other.namespace, other.cluster = site.namespace, site.cluster
    kafka.create_topics(site.bootstrap, other.ingress, other.published, other.dead_letter)
    orders.register(site.registry, f"{other.ingress}-value")
    other.dead_letter = dead_letter or other.dead_letter
    topics = {role: getattr(other, role) for role in ("ingress", "published", "dead_letter")}
    other.edit(topics=topics, **clauses)
    other.accept()
    return other


def test_a_copy_that_was_replayed_to_a_successor_is_reported(site, line):
    successor = in_force(site, "v2")
    line.settle(line.franc(b"a", email=ANN))
    line.report("replay", "--to", successor.file, "--set", 'currency="EUR"', status=0)
    assert remaining(erase(line))[successor.ingress, "stored"] == 1


def test_letters_that_share_a_downstream_topic_are_read_by_their_own_contract(site, line):
    sharer = in_force(site, "a", dead_letter=f"{site.name}-b.dlq")
    in_force(site, "b", upstream=[site.name])
    staged = Incident.__new__(Incident)
    vars(staged).update(vars(line), site=sharer)
    staged.settle(line.franc(b"a"), line.franc(b"b", email=ANN))
    report = erase(line, *WHERE, "--dry-run")
    assert [(one["contract"], one["theirs"]) for one in report["remaining"]] == [
        (sharer.name, True)
    ]
    assert report["unchecked"] == []


READ_LETTERS = """
import sys
from pathlib import Path
from enforcer.contract.loading import load_contract
from enforcer.kafka.cluster import Cluster
from enforcer.ops.dlq.letters import DeadLetterTopic
from enforcer.settings import Settings

def peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024

topic = DeadLetterTopic(Cluster(Settings(bootstrap=sys.argv[1])), load_contract(Path(sys.argv[2])))
before = peak()
print(sum(1 for _ in topic.read()), peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_densely_compressed_letters_are_read_in_little_memory(site, line):
    line.settle(line.franc(b"a"))
    [letter] = kafka.read_all(site.bootstrap, site.dead_letter)
    alike = (letter._replace(key=b"%d" % n) for n in range(99_999))
    kafka.produce(site.bootstrap, site.dead_letter, alike, **{"compression.type": "zstd"})
    command = [sys.executable, "-c", READ_LETTERS, site.bootstrap, site.file]
    letters, megabytes = map(int, subprocess.check_output(command, timeout=120).split())
    assert letters == 100_000
    assert megabytes < 64


def test_an_erased_letter_supersedes_nothing(site, line):
    site.edit(key={"order": "latest"})
    line.settle(line.franc(b"k"), line.franc(b"k", email=ANN))
    erase(line)
    assert line.report("list", status=1)["superseded"] == 0
    line.mend()
    assert line.report("replay", status=0)["sent"] == 1


def test_tombstones_go_behind_waiting_records_unless_rejected(site, line):
    kafka.alter_config(site.bootstrap, site.published, {"cleanup.policy": "compact"})
    line.settle(*(line.record(key, email=ANN) for key in (b"hers", b"sold", b"resold")))
    line.settle(line.record(b"sold"))
    line.arrive(line.record(b"resold"), line.record(b"new", email=ANN))
    site.edit(mode="paused", tombstones="quarantine")
    report = erase(line)
    [live] = [c for c in report["remaining"] if (c["role"], c["state"]) == ("published", "stored")]
    assert (live["expires"], report["removed"]["tombstones"]) == ("never", 0)
    assert "wire.tombstone" in live["sooner"]
    assert remaining(report)[site.ingress, "waiting"] == 1
    site.edit(tombstones="forward")
    assert [erase(line)["removed"]["tombstones"] for _ in range(2)] == [2, 0]
    assert sorted(one.key for one in line.ingress() if one.value is None) == [b"hers", b"new"]


def test_nothing_found_is_complete_and_mistakes_are_refused(site, line):
    line.settle(line.franc(b"a"))
    assert erase(line, status=0)["complete"]
    mistakes = {
        "either --key or --where": run_erase(line, "--dry-run"),
        "did you mean": run_erase(line, "--where", 'emial == "x"'),
        "give a ticket": run_erase(line, why=f"asked by {ANN.upper()}"),
        "ENFORCER_MASK_KEY": run_erase(line, key=""),
    }
    for advice, result in mistakes.items():
        assert (result.exit_code, advice in result.output) == (2, True), result.output
    kafka.delete_topics(site.bootstrap, site.published)
    [unchecked] = erase(line)["unchecked"]
    assert (unchecked["topic"], unchecked["records"]) == (site.published, None)


def test_a_short_key_is_found_in_evidence_and_not_in_offsets(site, line):
    events = f"{site.namespace}.events"
    kafka.produce(site.bootstrap, events, [b'{"offset":701,"observed":"7012"}'])
    assert erase(line, "--key", "701", "--dry-run", status=0)["complete"]
    kafka.produce(site.bootstrap, events, [rb'{"observed":"\"701\""}'])
    assert remaining(erase(line, "--key", "701", "--dry-run")) == {(events, "stored"): 1}
    either = ("--where", f'{WHERE[1]} || customer_id == "701"')
    assert remaining(erase(line, *either, "--dry-run")) == {(events, "stored"): 1}


def test_every_dlq_command_takes_where_and_the_audit_trail_lacks_it(site, line):
    line.settle(line.franc(b"a"), line.franc(b"b", email=ANN))
    assert line.report("list", *WHERE, status=1)["records"] == 1
    assert [one[0] for one in shown(line, *WHERE)] == [1]
    assert line.report("dismiss", *WHERE, "--why", "noise", status=0)["dismissed"] == 1
    line.mend()
    assert line.report("replay", *WHERE, "--dismissed", status=0)["sent"] == 1
    assert not holds_ann(line, f"{site.namespace}.audit")
    line.settle(kafka.Record(b"junk"))
    result = line.dlq("list", *WHERE)
    assert (result.exit_code, "--where has no answer" in result.stderr) == (1, True)


def test_a_masked_record_is_told_by_its_clear_copy_or_is_unchecked(site, line):
    site.edit(fields={"email": {"mask": "redact"}})
    line.arrive(line.record(b"a", email=ANN), line.record(b"b"))
    masked = [line.record(key, email="[redacted]") for key in (b"a", b"b", b"expired")]
    kafka.produce(site.bootstrap, site.published, masked)
    report = erase(line, *WHERE, "--dry-run")
    assert remaining(report)[site.published, "stored"] == 1
    assert [(one["topic"], one["records"]) for one in report["unchecked"]] == [(site.published, 1)]


@pytest.mark.parametrize("format", ["avro", "json", "protobuf"])
def test_where_reads_every_format(site, format):
    file = formats.write_order_contract(site.directory, site.name, format)
    where = Where(WHERE[1], load_contract(file), Registry(site.registry))
    prefix = formats.prefix(
        format, formats.register(site.registry, f"{site.ingress}-value", format)
    )
    values = [prefix + formats.order_body(format, orders.order(email=one)) for one in (ANN, "b@c")]
    assert [where.holds(None, value, [], 0) for value in (*values, None)] == [True, False, False]


@pytest.mark.parametrize(
    ("data", "found"),
    [
        (b'{"to": "ann@example.com"}', True),
        (b"a\x1eann@example.comA", True),
        (b"mail ann@example.com.", True),
        (b"joann@example.com", False),
        (b"ann@example.com.au", False),
    ],
)
def test_a_text_is_found_only_whole(data, found):
    texts = Texts()
    texts.add(ANN.encode())
    assert texts.are_in(None, data, []) is found


def test_expiry_allows_for_segments_and_compaction():
    timed = {"retention.ms": "100", "segment.ms": "10", "delete.retention.ms": "5"}
    compacted = timed | {"cleanup.policy": "compact"}
    assert by_retention(timed, 1000) == 1110
    assert by_retention(compacted, 1000) is by_retention(timed | {"retention.ms": "-1"}, 0) is None
    assert by_compaction(compacted, 0, is_tombstone=False) is None
    lagged = compacted | {"max.compaction.lag.ms": "20"}
    assert [by_compaction(lagged, 0, is_tombstone=one) for one in (False, True)] == [20, 45]
