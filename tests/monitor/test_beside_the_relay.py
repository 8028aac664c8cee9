"""The monitor inside `enforcer run`, on what a real relay reports."""

import json
import threading

from tests.support import orders
from tests.support.events import write_teams
from tests.support.kafka import produce, read_all
from tests.support.processes import invoke

GOOD = orders.encode(orders.order())
BAD = orders.encode(orders.order(currency="CHF"))


def asking(bootstrap, namespace):
    flags = ["--bootstrap", bootstrap, "--namespace", namespace, "--format", "json"]
    return lambda *words: json.loads(invoke(*words, *flags).stdout)


def test_a_halt_and_records_stranded_by_observe_page_the_owner(
    bootstrap, unique, tmp_path, start_relay, receiver
):
    strict, watched, folder = f"{unique}-strict", f"{unique}-watched", tmp_path / "contracts"
    file = orders.write_contract(folder, strict, wire="bare", on_violation="halt")
    orders.write_contract(folder, watched, wire="bare", mode="observe")
    teams = {"team-payments": {"notify": [{"webhook": receiver.url}]}}
    write_teams(folder, teams, quiet_time="1s")
    relay, ask = (
        start_relay(folder, bootstrap=bootstrap).wait_until_ready(),
        asking(bootstrap, unique),
    )

    def heard():
        told = [(got.json["type"], got.json["breach"]) for got in receiver.accepted]
        return {(what, b["contract"], b["rule"], b["severity"]) for what, b in told}

    produce(bootstrap, f"{strict}.in", [GOOD, BAD, GOOD])
    produce(bootstrap, f"{watched}.in", [GOOD])
    pages = {
        ("breach.opened", strict, "currency:in", "page"),
        ("breach.opened", watched, "observe.ingress", "page"),
    }
    relay.wait_until(lambda: pages <= heard(), "both pages")
    states = [(one["state"], len(one["halts"])) for one in ask("status")["contracts"]]
    assert states == [("halted", 1), ("observing", 0)]

    ask("resume", file)
    produce(bootstrap, f"{strict}.in", [GOOD])  # the evidence that all is well again
    recovered = ("breach.resolved", strict, "currency:in", "page")
    relay.wait_until(lambda: recovered in heard(), "the recovery")
    # The sample orders are old, so a freshness breach may have opened as well.
    breaches = ask("breaches", "--all", "--contract", strict)["breaches"]
    [breach] = [one for one in breaches if one["rule"] == "currency:in"]
    assert (breach["count"], breach["quarantined"]) == (1, 1)


def test_the_counts_equal_the_dead_letters_after_crashes(bootstrap, unique, tmp_path, start_relay):
    folder, ask = tmp_path / "contracts", asking(bootstrap, unique)
    orders.write_contract(folder, unique, wire="bare")
    relay = start_relay(folder, "-X", "session.timeout.ms=6000", bootstrap=bootstrap)
    relay.wait_until_ready()
    stop, batches = threading.Event(), []

    def keep_producing():
        while not stop.is_set():
            produce(bootstrap, f"{unique}.in", [GOOD, BAD] * 50)
            batches.append(50)
            stop.wait(0.02)

    producer = threading.Thread(target=keep_producing)
    producer.start()
    try:
        relay.wait_until(lambda: relay.metric("enforcer_breaches_open"), "a stored breach")
        for _ in range(2):
            relay.restart()
            relay.wait_until(lambda: relay.metric("enforcer_records_total"), "records to flow")
    finally:
        stop.set()
        producer.join()

    letters = len(read_all(bootstrap, f"{unique}.dlq", at_least=sum(batches)))
    assert sum(week["quarantined"] for week in ask("ledger")["weeks"]) == letters == sum(batches)

    def counts():
        return [one["count"] for one in ask("breaches")["breaches"] if one["rule"] == "currency:in"]

    relay.wait_until(lambda: counts() == [letters], "the next monitor to count the rest")
