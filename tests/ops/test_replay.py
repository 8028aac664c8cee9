import random
import subprocess
import sys

import pytest
from confluent_kafka import TopicPartition

from enforcer.journal.audit import read_audit
from enforcer.journal.events import Event
from enforcer.journal.replays import Copy, ReplayMark
from enforcer.journal.table import write_rows
from enforcer.ops.dlq.replay import replay
from enforcer.ops.dlq.replay.sender import ReplaySender
from tests.support import kafka
from tests.support.incident import Incident

# The command itself, which dies by SIGKILL just before or after its second commit.
KILLED_REPLAY = """
import os, signal, sys
from enforcer.cli.main import main
from enforcer.ops.dlq.replay import replay
from enforcer.ops.dlq.replay import sender as replay_sender

replay.BATCH_RECORDS, commit, calls = 10, replay_sender.ReplaySender.commit, []

def dying(*arguments):
    calls.append(1)
    if len(calls) == 1 or sys.argv[1] == "after":
        commit(*arguments)
    if len(calls) == 2:
        os.kill(os.getpid(), signal.SIGKILL)

replay_sender.ReplaySender.commit = dying
main(sys.argv[2:])
"""


@pytest.fixture
def incident(site):
    site.edit(key={"order": "latest"})
    return Incident(site)


def held(report):
    return {reason: [at["offset"] for at in h["examples"]] for reason, h in report["held"].items()}


def origins(incident):
    return [int(record.header("enforcer.replay")) for record in incident.replayed()]


def replays_audited(incident):
    records = [record for record in read_audit(incident.site.cluster) if record.kind == "replay"]
    return [record.details["sent"] for record in records]


def before_first_send(monkeypatch, happening):
    send = ReplaySender.send

    def sending(*arguments):
        monkeypatch.setattr(ReplaySender, "send", send)
        happening()
        return send(*arguments)

    monkeypatch.setattr(ReplaySender, "send", sending)


def test_a_running_relay_publishes_the_replayed_records_as_they_were(incident, start_relay):
    site = incident.site
    headers = [("trace", b"1"), ("trace", None), ("empty", b"")]
    francs = [
        incident.franc(b"k%d" % n, partition=n % 2, headers=headers, at=incident.start - n, seed=n)
        for n in range(6)
    ]
    relay = start_relay(
        site.directory, bootstrap=site.bootstrap, registry=site.registry, namespace=site.namespace
    )
    incident.arrive(*francs, incident.record(b"empty", lines=[]))
    kafka.read_all(site.bootstrap, site.dead_letter, at_least=7)
    assert incident.report("replay", status=1)["held"]["still_failing"]["records"] == 7

    incident.mend()
    relay.wait_until(lambda: not incident.dlq("replay", "--dry-run").stderr, "the reload")
    assert incident.replayed() == []
    report = incident.report("replay", status=1)
    assert report["sent"] == 6
    assert report["held"]["still_failing"]["rules"] == {"lines:min_length": 1}

    published = kafka.read_all(site.bootstrap, site.published, at_least=6)
    assert [record._replace(offset=-1) for record in published] == francs[0::2] + francs[1::2]
    events = kafka.read_all(site.bootstrap, f"{site.namespace}.events")
    tallies = [tally for event in events for tally in Event.decode(event.value).tallies]
    assert sum(tally.replayed for tally in tallies) == 6
    assert sum(sum(tally.minutes.values()) for tally in tallies) == 7

    again = incident.report("replay", "--rule", "currency:in", status=0)
    assert (again["sent"], again["already_replayed"]) == (0, 6)
    assert replays_audited(incident) == [6]
    assert incident.report("list", "--rule", "currency:in", status=0)["replayed"] == 6
    assert len(incident.report("show", "--pending", status=0)["dead_letters"]) == 1


def test_a_key_with_a_later_record_is_held_back(incident):
    franc, good = incident.franc, incident.record
    incident.settle(
        franc(b"published"),
        franc(b"waiting"),
        franc(b"deleted"),
        good(b"earlier", at=incident.start + 5000),  # offsets decide, not timestamps
        franc(b"earlier"),
        franc(b"twice"),
        franc(b"twice"),
        franc(None),
        good(None),
        good(b"published", at=incident.start - 5000),
        kafka.Record(None, b"deleted", partition=0),
    )
    incident.arrive(good(b"waiting"))
    incident.mend()

    dry = incident.report("replay", "--dry-run", status=1)
    report = incident.report("replay", status=1)
    assert dry == report | {"dry_run": True}
    assert held(report) == {"stale": [0, 1, 2]}
    assert origins(incident) == [4, 5, 6, 7]

    assert incident.report("replay", "--allow-stale", status=0)["sent"] == 3
    assert origins(incident) == [4, 5, 6, 7, 0, 1, 2]


def test_a_replayed_record_counts_at_its_original_offset(incident):
    incident.settle(*[incident.franc(b"k")] * 3)
    incident.mend()
    assert incident.report("replay", "--offset", "1", status=0)["sent"] == 1
    assert held(incident.report("replay", status=1)) == {"stale": [0]}
    assert origins(incident) == [1, 2]


def test_a_record_that_failed_again_keeps_its_place_in_the_order(incident):
    site = incident.site
    strict = site.file.read_text()
    incident.settle(incident.franc(b"k"), incident.franc(b"k"))
    incident.mend()
    assert incident.report("replay", "--limit", "1", status=0)["beyond_limit"] == 1
    site.file.write_text(strict)
    incident.settle()  # a relay without the mended contract

    incident.mend()
    report = incident.report("replay", status=0)
    assert (report["chosen"], report["sent"], report["already_replayed"]) == (3, 2, 1)
    assert origins(incident) == [0, 0, 1]


def test_a_record_that_arrives_during_the_replay_is_not_overwritten(incident, monkeypatch):
    incident.settle(incident.franc(b"a"), incident.franc(b"b"), incident.franc(b"c"))
    incident.mend()
    before_first_send(monkeypatch, lambda: incident.arrive(incident.record(b"b")))
    assert held(incident.report("replay", status=1)) == {"stale": [1]}
    assert origins(incident) == [0, 2]


def test_once_ingress_has_expired_a_published_key_may_be_stale(incident):
    site = incident.site
    incident.settle(incident.franc(b"a"), incident.franc(b"b"), incident.record(b"a"))
    incident.mend()

    def expire(topic, end):
        admin = kafka.admin(site.bootstrap)
        [deleted] = admin.delete_records([TopicPartition(topic, 0, end)]).values()
        deleted.result(kafka.TIMEOUT)

    expire(site.ingress, 3)
    report = incident.report("replay", "--dry-run", status=1)
    assert (report["sent"], held(report)) == (1, {"maybe_stale": [0]})
    expire(site.published, 1)
    assert held(incident.report("replay", status=1)) == {"maybe_stale": [0, 1]}


def test_what_is_not_whole_or_would_be_refused_is_never_sent(site):
    incident = Incident(site, ingress_config={"max.message.bytes": "2000"})
    incident.settle(incident.franc(b"headers"), also_broken="wire.headers")
    incident.settle(incident.franc(b"cut"), room=10)
    together_too_large = [incident.franc(b"k%d" % n, seed=n) for n in range(50)]
    kafka.produce(site.bootstrap, site.ingress, together_too_large, **{"batch.size": 1000})
    large = incident.franc(b"large")
    # Fits ingress, but not with one more header.
    large = large._replace(headers=[("pad", random.Random(0).randbytes(1910 - len(large.value)))])
    incident.settle(large)
    incident.mend()

    report = incident.report("replay", "--allow-stale", status=1)
    assert held(report) == {"headers_lost": [0], "truncated": [1], "refused": [52]}
    assert origins(incident) == list(range(2, 52))


def test_a_stream_rule_is_retried_only_when_named_or_waived(incident):
    site = incident.site
    site.edit(stream={"unique": {"fields": ["order_id"], "within": "1h"}})
    incident.settle(incident.record(b"a"), incident.record(b"b"), also_broken="stream.unique")
    assert held(incident.report("replay", status=1)) == {"unchecked": [0, 1]}
    assert incident.report("replay", "--rule", "stream.unique", "--key", "a", status=0)["sent"] == 1
    waiver = {"rule": "stream.unique", "until": "2999-01-01", "by": "team-ml", "why": "a resend"}
    site.edit(waivers=[waiver])
    assert incident.report("replay", status=0)["sent"] == 1


def test_a_killed_replay_is_finished_by_the_next_with_nothing_sent_twice(incident):
    incident.settle(*[incident.franc(b"k%d" % (n % 7)) for n in range(50)])
    incident.mend()
    for moment in ("after", "before"):
        command = [sys.executable, "-c", KILLED_REPLAY, moment, "dlq", "replay", incident.site.file]
        assert subprocess.run([*command, *incident.flags], timeout=120).returncode == -9

    report = incident.report("replay", status=0)
    assert (report["already_replayed"], report["sent"]) == (30, 20)
    assert origins(incident) == list(range(50))
    assert len(incident.replayed(committed=False)) == 60  # one kill hit an open transaction
    assert replays_audited(incident) == [20, 10, 20]


def test_of_two_replays_at_once_the_earlier_is_shut_out(incident, monkeypatch):
    incident.settle(*[incident.franc(None)] * 30)
    incident.mend()
    monkeypatch.setattr(replay, "BATCH_RECORDS", 10)
    command = [sys.executable, "-m", "enforcer", "dlq", "replay", incident.site.file]
    commit = ReplaySender.commit

    def overtaken(*arguments):
        subprocess.run([*command, *incident.flags], check=True, timeout=120)
        commit(*arguments)

    monkeypatch.setattr(ReplaySender, "commit", overtaken)
    result = incident.dlq("replay")
    assert result.exit_code == 2
    assert "another replay" in result.stderr
    assert origins(incident) == list(range(30))
    assert replays_audited(incident) == [30]


def test_a_topic_made_again_does_not_inherit_the_marks(incident):
    site = incident.site
    strict = site.file.read_text()
    incident.settle(incident.franc(b"a"))
    incident.mend()
    assert incident.report("replay", status=0)["sent"] == 1

    kafka.delete_topics(site.bootstrap, site.ingress, site.published, site.dead_letter)
    site.file.write_text(strict)
    second = Incident(site)
    second.start = incident.start  # a backfill writes the same timestamps at the same offsets
    second.settle(second.franc(b"a"))
    second.mend()
    assert second.report("replay", status=0)["sent"] == 1


def test_letters_of_a_deleted_ingress_keep_their_marks_and_come_before_the_new_ones(incident):
    site, franc = incident.site, incident.franc
    strict = site.file.read_text()
    incident.settle(franc(b"sent"), franc(b"overtaken"), franc(b"both"))
    incident.mend()
    assert incident.report("replay", "--key", "sent", status=0)["sent"] == 1

    incident.replace_ingress()
    site.file.write_text(strict)
    # The same offsets and timestamps as the old topic's letters.
    incident.settle(franc(b"both"), incident.record(b"overtaken"), franc(b"new"))
    incident.mend()
    report = incident.report("replay", status=1)
    assert (report["sent"], report["already_replayed"], held(report)) == (3, 1, {"stale": [1]})
    assert [record.key for record in incident.replayed()] == [b"both", b"both", b"new"]
    assert origins(incident) == [2, 0, 2]
    again = incident.report("replay", status=1)
    assert (again["sent"], again["already_replayed"]) == (0, 4)


def test_marks_and_letters_without_topic_ids_still_apply(incident):
    site, at = incident.site, incident.start
    incident.settle(incident.franc(b"a"), incident.franc(b"b"), with_id=False)
    incident.settle(incident.franc(b"c"))
    copies = [Copy(0, at, 7, at, 0), Copy(2, at, 8, at, 2)]
    mark = ReplayMark(ingress=site.ingress, partition=0, replay="ab", copies=copies)
    write_rows(site.cluster, [(f"{site.namespace}.replays", mark.key, mark)], "test")
    incident.mend()
    assert [incident.report("replay", status=0)["sent"] for _ in range(2)] == [1, 0]
    assert origins(incident) == [1]


def test_nothing_is_sent_when_nothing_would_read_it_or_nothing_can_be_judged(incident):
    incident.settle(incident.franc(b"a"))
    incident.mend()
    wrong_path = incident.dlq("replay", "--registry", incident.site.registry + "/nowhere")
    incident.site.edit(mode="observe")
    observing = incident.dlq("replay")
    assert (wrong_path.exit_code, observing.exit_code) == (2, 2)
    assert "registry" in wrong_path.stderr
    assert "observe" in observing.stderr
    assert incident.replayed() == []


def test_a_stored_mark_still_opens():
    stored = b'{"format":1,"ingress":"orders.in","partition":3,"replay":"ab",'
    stored += b'"copies":[[7,100,41,100,5]]}'
    mark = ReplayMark.decode(stored)
    assert mark.copies == [
        Copy(offset=7, timestamp=100, new_offset=41, new_timestamp=100, origin=5)
    ]
    assert (mark.key, mark.encode()) == ("orders.in/3/41/ab", stored)
