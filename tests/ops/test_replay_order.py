"""Replays of what Debezium really wrote, and `key.order`, on the real broker."""

import json
import shutil
import time
from pathlib import Path

import pytest
import yaml
from confluent_kafka import TopicPartition

from tests.ops.test_replay import before_first_send, held, origins
from tests.support import kafka
from tests.support.advice import follow, printed_commands
from tests.support.incident import Incident
from tests.support.processes import invoke

CASES = Path(__file__).parents[1] / "cases" / "cdc"


class Case(Incident):
    """One folder of tests/cases/cdc, on the site's topics."""

    def __init__(self, site, name):
        shutil.rmtree(site.directory)
        shutil.copytree(CASES / name / "contracts", site.directory)
        [site.file] = site.directory.glob("*/contract.yaml")
        site.edit(topics={"ingress": site.ingress, "published": site.published})
        super().__init__(site)
        lines = map(json.loads, (CASES / name / "records.jsonl").read_text().splitlines())
        self.records = [self._record(**line) for line in lines]

    def _record(self, ts, key, value, headers):
        headers = [(name, text.encode()) for name, text in headers]
        self._shift = getattr(self, "_shift", int(time.time() * 1000) - 60_000 - ts)
        return kafka.Record(
            value and value.encode(), key and key.encode(), headers, 0, ts + self._shift
        )

    def waive(self, rule):
        assert invoke("waive", self.site.file, rule, "--why", "it is real").exit_code == 0

    def order(self, order):
        key = yaml.safe_load(self.site.file.read_text())["key"]
        self.site.edit(key=key | {"order": order})


def dismissals(*results):
    return [words for one in results for words in printed_commands(one) if "dismiss" in words]


def test_an_overtaken_event_is_never_offered_for_dismissal(site):
    case = Case(site, "outbox-superseded")
    case.settle(*case.records)
    failing = case.dlq("replay"), case.dlq("show")
    case.waive("total:min")
    waived = case.dlq("replay"), case.dlq("show")
    assert not any("dismiss" in one.output for one in (*failing, *waived))
    assert ("order: any" in waived[0].stdout, "--allow-stale" in waived[0].stdout) == (True, True)
    assert held(case.report("replay", status=1)) == {"overtaken": [1]}
    assert case.report("dismiss", "--superseded", "--why", "x", status=0)["dismissed"] == 0

    case.order("any")
    assert case.report("list", status=1)["superseded"] == 0
    assert case.report("replay", status=0)["sent"] == 1
    assert [one.header("eventType") for one in case.replayed()] == ["OrderPlaced"]


def test_a_compacted_topic_implies_latest_unless_the_contract_says_otherwise(site):
    incident = Incident(site)
    incident.settle(incident.franc(b"k"), incident.record(b"k"))
    kafka.alter_config(site.bootstrap, site.published, {"cleanup.policy": "compact"})
    assert incident.report("list", status=1)["superseded"] == 1
    site.edit(key={"order": "any"})
    assert incident.report("list", status=1)["superseded"] == 0


def test_a_placeholder_supersedes_nothing(site):
    case = Case(site, "toast-superseded")
    case.settle(*case.records)
    case.waive("after.currency:in")
    assert held(case.report("replay", status=1)) == {"incomplete": [1]}
    said = case.dlq("replay"), case.dlq("show")
    assert all("REPLICA IDENTITY FULL" in one.output for one in said)
    assert dismissals(*said) == []
    assert case.report("dismiss", "--superseded", "--why", "x", status=0)["dismissed"] == 0

    case.settle(case.records[0])  # the row, whole
    follow(case.dlq("replay"))
    assert (case.report("list", status=0)["dismissed"], case.replayed()) == (1, [])


@pytest.mark.parametrize(
    ("name", "rule", "partition"),
    [("truncate-replay", "after.carrier:in", 1), ("key-widened", "after.city:in", 0)],
)
def test_a_truncate_or_a_widened_key_supersedes(site, name, rule, partition):
    case = Case(site, name)
    letter, later = case.records
    case.settle(letter, later._replace(partition=partition))
    case.waive(rule)
    assert held(case.report("replay", status=1)) == {"stale": [0]}
    follow(case.dlq("replay"))
    assert (case.report("list", status=0)["dismissed"], case.replayed()) == (1, [])


def test_a_truncate_counts_after_ingress_has_lost_it(site):
    case = Case(site, "truncate-replay")
    letter, truncate = case.records
    case.settle(letter, truncate._replace(partition=1))
    admin = kafka.admin(site.bootstrap)
    [deleted] = admin.delete_records([TopicPartition(site.ingress, 1, 1)]).values()
    deleted.result(kafka.TIMEOUT)
    case.waive("after.carrier:in")
    assert held(case.report("replay", status=1)) == {"stale": [0]}


def test_a_truncate_that_arrives_elsewhere_during_the_replay_counts(site, monkeypatch):
    case = Case(site, "truncate-replay")
    letter, truncate = case.records
    case.settle(letter)
    case.waive("after.carrier:in")
    before_first_send(monkeypatch, lambda: case.arrive(truncate._replace(partition=1)))
    assert (held(case.report("replay", status=1)), case.replayed()) == ({"stale": [0]}, [])


def test_of_two_letters_on_two_partitions_only_the_newer_is_sent(site):
    case = Case(site, "key-widened")
    site.edit(fields={"after.city": {"in": ["Berlin"]}})
    older, newer = case.records
    case.settle(older._replace(partition=1), newer)
    case.waive("after.city:in")
    assert held(case.report("replay", status=1)) == {"stale": [0]}
    assert [one.value for one in case.replayed()] == [newer.value]


@pytest.mark.parametrize(("had_tombstone", "flags"), [(True, ["--allow-stale"]), (False, [])])
def test_a_replayed_delete_is_followed_by_its_tombstone(site, had_tombstone, flags):
    case = Case(site, "delete-after-tombstone")
    # Without the mask, the tombstone goes ahead whatever becomes of keys that expose a value.
    rules = {"kept": {"check": "op != 'd'"}}
    site.edit(fields={"after.email": {"pii": True}}, rules=rules)
    records = case.records[: 1 + had_tombstone]
    case.settle(*records)
    case.waive("kept")
    assert case.report("replay", *flags, status=0)["sent"] == 1
    assert [one[:2] for one in case.replayed()] == [one[:2] for one in records]


def test_the_added_tombstone_does_not_supersede_a_row_that_came_back(site):
    case = Case(site, "delete-after-tombstone")
    rules = {"kept": {"check": "op != 'd'"}, "closed": {"check": "op != 'c'"}}
    site.edit(fields={"after.email": {"pii": True}}, rules=rules)
    delete, tombstone = case.records
    event = json.loads(delete.value)
    event["payload"] |= {"op": "c", "before": None, "after": event["payload"]["before"]}
    case.settle(delete, tombstone, delete._replace(value=json.dumps(event).encode()))
    case.waive("kept")
    assert held(case.report("replay", status=1)) == {"still_failing": [2]}
    case.settle()
    case.waive("closed")
    assert case.report("replay", status=0)["sent"] == 1
    assert origins(case) == [0, 0, 2]


def test_under_a_mask_a_delete_and_its_tombstone_wait_and_go_together(site, monkeypatch):
    monkeypatch.setenv("ENFORCER_MASK_KEY", "a secret of some length")
    case = Case(site, "delete-after-tombstone")
    case.settle(*case.records)
    assert held(case.report("replay", status=1)) == {"still_failing": [0, 1]}
    case.waive("key.exposes")
    assert case.report("replay", status=0)["sent"] == 2
    assert [one[:2] for one in case.replayed()] == [one[:2] for one in case.records]
