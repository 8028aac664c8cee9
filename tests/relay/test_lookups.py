"""The relay and a registry that is away, read-only, or asked about made-up ids."""

from tests.support import orders
from tests.support.processes import invoke
from tests.support.registry_habits import Karapace


def evolved():
    schema = orders.schema()
    schema["fields"].append({"name": "note", "type": "string", "default": ""})
    return schema


def test_an_outage_holds_only_the_partition_with_an_unseen_schema(new_line, run, stub_registry):
    line = new_line(partitions=2)
    relay = run()
    line.send(line.good(partition=0), line.good(partition=1))
    line.assert_exactly_once()

    newer = orders.framed(orders.order(note=""), stub_registry.add(evolved()), evolved())
    stub_registry.down = True
    line.send(line.good(partition=0, value=newer), line.good(partition=0), line.good(partition=1))
    relay.wait_until(lambda: relay.logs("waiting for the schema registry"), "the reason")
    assert [record.partition for record in line.read(line.published, 3)] == [0, 1, 1]
    assert relay.metric("enforcer_paused", contract=line.name, reason="registry") == 1
    assert relay.get("/healthz").status_code == 200

    stub_registry.down = False
    line.assert_exactly_once()
    assert len(stub_registry.subjects[f"{line.published}-value"]) == 2


def test_a_wrong_registry_path_is_our_outage(new_line, run, stub_registry):
    line = new_line()
    line.send(line.good())
    relay = run(registry=f"{stub_registry.url}/wrong")
    relay.wait_until(lambda: relay.logs("waiting for the schema registry"), "the reason")
    assert line.read(line.dead_letter) == line.read(line.published) == []


def test_made_up_ids_stall_nothing_and_are_asked_about_once(new_line, run, stub_registry):
    flooded, quiet = new_line("a"), new_line("b")
    body = orders.encode(orders.order())
    ids = [*range(1000, 1300), *[5000] * 3000]
    flooded.send(*(flooded.bad(value=b"\0" + n.to_bytes(4, "big") + body) for n in ids))
    flooded.send(flooded.good())
    quiet.send(*quiet.mixed(100))
    run()
    quiet.assert_exactly_once()
    _, dead = flooded.assert_exactly_once()
    assert {letter.header("enforcer.rules") for letter in dead} == {"wire.unknown_schema"}
    # A miss takes two requests, with and without the subject; 3,000 repeats must not add theirs.
    assert len(stub_registry.requests) < 2 * 301 + 100


def test_only_admitted_schemas_are_registered_and_a_refusal_warns_once(
    new_line, run, stub_registry
):
    line = new_line()
    broken = orders.schema()
    broken["fields"].append({"name": "note", "type": "string"})
    wrong = orders.framed(orders.order(note=""), stub_registry.add(broken), broken)
    newer = orders.framed(orders.order(note=""), stub_registry.add(evolved()), evolved())
    stub_registry.read_only = True
    line.send(line.bad(value=wrong), line.good(), line.good(value=newer))
    relay = run()
    line.assert_exactly_once()
    assert stub_registry.requests.count(("POST", f"/subjects/{line.published}-value/versions")) == 2
    assert len(relay.logs("cannot register")) == 1


def test_an_avro_key_is_registered_too(new_line, run, stub_registry):
    line = new_line(key={"format": "avro", "schema": "key.avsc"})
    (line.file.parent / "key.avsc").write_text('"long"')
    line.send(line.good(key=b"\0" + stub_registry.add('"long"').to_bytes(4, "big") + b"\2"))
    run()
    line.assert_exactly_once()
    assert f"{line.published}-key" in stub_registry.subjects


def test_denials_hold_only_what_cannot_be_read_and_skip_gets_past(new_line, run, bootstrap, unique):
    line = new_line()
    with Karapace() as karapace:
        karapace.add(orders.schema(), f"{line.ingress}-value")
        karapace.writable = set()
        secret = {"ENFORCER_REGISTRY_AUTH": "relay:test-password"}
        relay = run(registry=karapace.url, env=secret)
        line.send(line.good(), line.bad(value=b"\0\0\0\1\0"))
        line.assert_exactly_once()

        karapace.readable = set()
        hidden = orders.framed(orders.order(note=""), karapace.add(evolved(), "hidden"), evolved())
        line.send(line.bad(value=hidden), line.good())
        line.send(line.good(value=hidden))
        relay.wait_until(lambda: relay.logs("Grant read on that subject"), "the reason")
        cluster = ("--bootstrap", bootstrap, "--namespace", unique)
        skipped = invoke("resume", line.file, "--skip", "--partition", 0, *cluster)
        assert (skipped.exit_code, "passed" in skipped.output) == (0, True), skipped.output
        assert len(line.read(line.published, 2)) == 2

        karapace.readable = None
        _, dead = line.assert_exactly_once()
    assert [one.header("enforcer.rules") for one in dead] == [
        "wire.unknown_schema",
        "enforcer.error",
    ]


def test_a_write_that_hangs_holds_no_partition(new_line, run, stub_registry):
    answer = stub_registry.answer
    stub_registry.answer = lambda method, *rest: (
        answer(method, *rest) if method == "GET" else stub_registry.closing.wait()
    )
    line = new_line()
    line.send(line.good())
    relay = run()
    line.assert_exactly_once()
    assert not relay.logs("waiting for the schema registry")
