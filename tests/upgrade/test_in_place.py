"""The last release runs, is killed, and this code takes over all that it stored."""

import json

import pytest

from tests.support import kafka
from tests.support.processes import invoke, run_cli
from tests.support.releases import release_environment
from tests.support.streams import TRANSITIONS, UNIQUE, step, write_contract

RELEASE = "a926b40"
MASK_KEY = {"ENFORCER_MASK_KEY": "k" * 32}


@pytest.fixture
def released(tmp_path) -> dict[str, str]:
    return release_environment(RELEASE, tmp_path / "released") | MASK_KEY


@pytest.mark.timeout(400)
def test_all_that_the_release_stored_opens(released, bootstrap, unique, tmp_path, start_relay):
    directory, flow, strict = tmp_path / "contracts", f"{unique}-flow", f"{unique}-strict"
    flags = ("--bootstrap", bootstrap, "--namespace", unique)

    def write_flow(version, least):
        fields = {"id": {"pii": True}, "amount": {"min": least}}
        stream = {"unique": UNIQUE, "transitions": TRANSITIONS}
        return write_contract(directory, flow, version=version, fields=fields, stream=stream)

    def send(name, *records):
        kafka.produce(bootstrap, f"{name}.in", records)

    def read(topic, at_least=0):
        return kafka.read_all(bootstrap, topic, at_least=at_least)

    def old(*words):
        return run_cli(*words, *flags, env=released)

    def new(*words):
        return invoke(*words, *flags, env=MASK_KEY)

    def report(command, *words):
        return json.loads(command(*words, "--format", "json").stdout)

    def breaches(command):
        return {
            (each["contract"], each["rule"]): each
            for each in report(command, "breaches")["breaches"]
        }

    flow_file = write_flow("1.0.0", least=0)
    strict_file = write_contract(
        directory, strict, fields={"amount": {"min": 0}}, on_violation="halt"
    )
    kafka.create_topics(bootstrap, flow, f"{flow}.in", f"{flow}.dlq", partitions=2)
    kafka.create_topics(bootstrap, strict, f"{strict}.in", f"{strict}.dlq")

    # The release forwards, dead-letters, halts, replays one letter and keeps a ledger.
    before = start_relay(directory, bootstrap=bootstrap, env=released).wait_until_ready()
    placed = [step(f"order-{n}", "PLACED") for n in range(200)]
    refused = [step("replayed", "PLACED", amount=-1), step("pending", "PLACED", amount=-2)]
    send(flow, *placed, *refused)
    halting = [step("first"), step("bad", amount=-1), step("behind")]
    send(strict, *halting)
    read(f"{flow}.dlq", 2)
    write_flow("1.1.0", least=-5)
    before.wait_until(lambda: before.logs('"version": "1.1.0"'), "the reload")
    assert report(old, "dlq", "replay", flow_file, "--key", "replayed")["sent"] == 1
    read(flow, 201)
    stored = before.wait_until(lambda: len(found := breaches(old)) >= 2 and found, "both breaches")
    halt_id = stored[strict, "amount:min"]["id"]
    assert old("breaches", "ack", halt_id, "--note", "looking").returncode == 0

    # It dies with records under way, and more arrive while nothing runs.
    paid = [step(f"order-{n}", "PAID") for n in range(100)]
    send(flow, *paid[:50])
    before.kill()
    wrong = [step("order-150", "PLACED"), step("order-151", "SHIPPED")]
    send(flow, *paid[50:], *wrong)

    after = start_relay(directory, bootstrap=bootstrap, env=MASK_KEY).wait_until_ready()
    letters = {each.key: each.header("enforcer.rules") for each in read(f"{flow}.dlq", 4)}
    assert letters[b"order-150"] == "stream.unique"
    assert letters[b"order-151"] == "stream.transitions"

    after.wait_until(lambda: after.metric("enforcer_paused", reason="halt"), "the halt")
    assert len(read(strict)) == 1
    opened = breaches(new)
    for key, breach in stored.items():
        assert (opened[key]["id"], opened[key]["opened_at"]) == (breach["id"], breach["opened_at"])
    assert opened[flow, "amount:min"]["count"] == 2
    assert opened[strict, "amount:min"]["acknowledged"]["note"] == "looking"
    assert new("resume", strict_file).exit_code == 0

    shown = new("dlq", "show", flow_file, "--rule", "amount:min", "--format", "jsonl").stdout
    decoded = [json.loads(line)["record"]["value"] for line in shown.splitlines()]
    assert sorted(value["amount"] for value in decoded) == [-2, -1]
    assert report(new, "dlq", "replay", flow_file, "--rule", "amount:min")["sent"] == 1

    expected = {
        flow: placed + paid + refused,
        f"{flow}.dlq": refused + wrong,
        strict: halting[::2],
        f"{strict}.dlq": [halting[1]],
    }
    for topic, records in expected.items():
        found = read(topic, len(records))
        assert sorted(each.value for each in found) == sorted(each.value for each in records)

    # The ledger counts on from where the release left it.
    def counted():
        weeks = report(new, "ledger", "--contract", flow)["weeks"]
        return [
            sum(week[count] for week in weeks) for count in ("records", "quarantined", "replayed")
        ]

    after.wait_until(lambda: counted() == [306, 4, 2], "the ledger to equal the outputs")
    assert not after.logs("no longer applies")
