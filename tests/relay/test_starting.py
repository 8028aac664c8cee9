"""Where a contract begins, and what keeps it from starting."""

import shutil
from contextlib import suppress
from pathlib import Path

from confluent_kafka import KafkaException, TopicPartition

import enforcer
from enforcer.kafka.clients import PLAIN_PATH
from tests.support import kafka, orders
from tests.support.daemons import free_port
from tests.support.processes import run_cli


def refusal(directory, bootstrap, unique, *flags):
    done = run_cli(
        *("run", directory, "--bootstrap", bootstrap, "--namespace", unique),
        *("--registry", "http://127.0.0.1:1", "--listen", f"127.0.0.1:{free_port()}", *flags),
    )
    assert done.returncode == 2
    return done.stderr


def test_without_the_plugin_it_starts_only_if_the_python_client_is_asked_for(
    bootstrap, new_line, run, directory, unique, tmp_path, monkeypatch
):
    # librdkafka splits its plugins' paths at each semicolon, so it can't load one from here.
    (tmp_path / "a;b").mkdir()
    (tmp_path / "a;b" / "enforcer").symlink_to(Path(enforcer.__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "a;b"))
    monkeypatch.setenv("PYTHONSAFEPATH", "1")
    line = new_line()
    line.send(*line.mixed(10))
    for setting, flags in (("", ()), ("0", ("--workers", "2", "--wait"))):
        monkeypatch.setenv(PLAIN_PATH, setting)
        said = refusal(directory, bootstrap, unique, *flags)
        assert "cannot load enforcer's plugin: dlopen() failed" in said
        assert f"set {PLAIN_PATH}=1" in said

    monkeypatch.setenv(PLAIN_PATH, "1")
    relay = run()
    line.assert_exactly_once()
    assert relay.metric("enforcer_native_path") == 0
    assert "cuts a header's name at a NUL" in relay.output()


def test_every_topic_problem_is_told_at_once_with_its_remedy(
    bootstrap, new_line, directory, unique
):
    missing = new_line("a", partitions=0)
    compacted = new_line("b", configs={"dead_letter": {"cleanup.policy": "compact"}})
    narrow = new_line("c")
    kafka.add_partitions(bootstrap, narrow.published, 3)
    said = refusal(directory, bootstrap, unique)
    assert f"{missing.ingress}, {missing.published}, {missing.dead_letter}" in said
    assert "--create-topics" in said
    assert f"{compacted.dead_letter} is compacted" in said
    assert f"Raise {narrow.ingress} to 3 partitions" in said


def test_an_unreachable_broker_is_named(directory, unique):
    orders.write_contract(directory, unique)
    address = f"127.0.0.1:{free_port()}"
    assert f"Kafka at {address} does not answer" in refusal(directory, address, unique)


def test_bad_settings_are_refused_before_any_connection(directory, unique):
    orders.write_contract(directory, unique)
    nowhere = "127.0.0.1:1"
    assert "acks cannot be changed" in refusal(directory, nowhere, unique, "-X", "acks=1")
    assert "whole number" in refusal(directory, nowhere, unique, "-X", "batch.size=64k")
    assert "no.such" in refusal(directory, nowhere, unique, "-X", "no.such=1")
    assert "no contract is called" in refusal(directory, nowhere, unique, "--contract", "other")


def test_with_nothing_to_serve_it_names_every_problem(bootstrap, directory, unique):
    orders.write_contract(directory, unique, tier=9, fields={"totl": {"min": 0}})
    said = refusal(directory, bootstrap, unique)
    assert "contract.yaml:7: tier" in said
    assert "did you mean total" in said


def test_missing_topics_follow_the_published_topic(bootstrap, new_line, run):
    line = new_line(partitions=0, retention="2d")
    kafka.create_topics(bootstrap, line.published, partitions=3, config={"retention.ms": "9999999"})
    run().wait_until_ready()
    assert kafka.partition_counts(bootstrap)[line.ingress] == 3
    ingress = kafka.topic_config(bootstrap, line.ingress)
    assert (ingress["retention.ms"], ingress["cleanup.policy"]) == ("172800000", "delete")
    assert kafka.topic_config(bootstrap, line.published)["retention.ms"] == "9999999"


def test_two_filled_topics_wait_for_a_choice(bootstrap, new_line, run):
    skipped, judged = new_line("a", partitions=2), new_line("b", partitions=2)
    for line in (skipped, judged):
        kafka.produce(bootstrap, line.published, [line.good()])
    kafka.produce(bootstrap, skipped.ingress, [b"old"] * 10)
    judged.send(*judged.mixed(10))
    relay = run()
    relay.wait_until(lambda: relay.metric("enforcer_paused", reason="start") == 4, "the hold")
    assert f"--start {judged.name}=earliest" in relay.output()
    assert relay.terminate() == 0

    run(
        "--start", f"{skipped.name}=latest", "--start", f"{judged.name}=earliest"
    ).wait_until_ready()
    skipped.send(*skipped.mixed(10))
    skipped.assert_exactly_once()
    judged.assert_exactly_once()


def test_progress_belongs_to_the_ingress_topic(new_line, run, directory):
    line = new_line()
    line.send(*line.mixed(20))
    shared = run()
    line.assert_exactly_once()
    assert shared.terminate() == 0

    topics = {"ingress": line.ingress, "published": line.published}
    shutil.rmtree(line.file.parent)
    orders.write_contract(directory, "renamed", topics=topics)
    new_line("other", partitions=0)
    line.send(*line.mixed(20))
    run("--contract", "renamed", "-X", "session.timeout.ms=3000", instance="sidecar")
    line.assert_exactly_once()


def test_a_paused_contract_commits_its_start_and_reports_what_retention_takes(
    bootstrap, new_line, run, unique
):
    line = new_line(mode="paused")
    kafka.produce(bootstrap, line.ingress, [b"doomed"] * 7)
    line.send(*line.mixed(5))
    relay = run()
    relay.wait_until(lambda: relay.metric("enforcer_lag_records") == 12, "the lag")
    assert kafka.committed(bootstrap, f"{unique}.relay", line.ingress) == {0: 0}
    assert relay.metric("enforcer_paused", reason="paused") == 1

    admin = kafka.admin(bootstrap)
    [deleted] = admin.delete_records([TopicPartition(line.ingress, 0, 7)]).values()
    deleted.result(60)
    line.write()
    line.assert_exactly_once()
    assert relay.metric("enforcer_lost_records_total") == 7
    [loss] = relay.logs("lost to retention")
    assert (loss["level"], loss["records"]) == ("error", 7)


def test_an_offset_past_the_end_doubles_nothing(bootstrap, new_line, run, unique):
    line = new_line()
    line.send(*line.mixed(50))
    relay = run("-X", "session.timeout.ms=3000")
    line.assert_exactly_once()
    assert relay.terminate() == 0

    def moved():
        with suppress(KafkaException):  # until the static member's session has ended
            kafka.commit_offsets(bootstrap, f"{unique}.relay", line.ingress, {0: 51})
            return True

    kafka.wait_until(moved, interval=0.5)
    relay.restart().wait_until(lambda: relay.logs("ends before our offset"), "the report")
    line.send(*line.mixed(10))
    line.assert_exactly_once()


def test_a_sidecar_drains_before_it_exits(bootstrap, new_line, run):
    line = new_line(partitions=2)
    relay = run("--drain-seconds", "60")
    line.send(*line.mixed(5000))
    relay.wait_until(lambda: relay.logs("listening"), "the signal handler")
    assert relay.terminate() == 0
    assert len(line.read(line.published)) == len(line.expected_published)
    line.assert_exactly_once()
