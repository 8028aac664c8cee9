"""Contracts that change under a running relay."""

import json
import shutil

from enforcer.contract.loading import load_contract
from enforcer.relay.reload import validation
from tests.support import kafka, orders

LOOSER = {"currency": {"in": ["USD", "EUR", "GBP", "INR", "CHF"]}}


def await_reloads(relay, outcome, count):
    relay.wait_until(
        lambda: relay.metric("enforcer_reloads_total", outcome=outcome) == count, f"{outcome}"
    )


def await_version(relay, line, version):
    """Probes until the dead letters carry it: a reload is accepted just before it takes effect."""

    def in_effect():
        line.send(line.bad(value=b"probe"))
        return line.assert_exactly_once()[1][-1].header("enforcer.version") == version

    relay.wait_until(in_effect, f"version {version}")


def test_changes_refusals_and_a_revert(bootstrap, new_line, run, unique):
    line, other = new_line("a"), new_line("b")
    relay = run().wait_until_ready()

    line.write(version="2.0.0", fields=LOOSER)
    await_version(relay, line, "2.0.0")
    line.send(line.breaking())

    line.write(version="3.0.0", fields={"nonsense": {"min": 1}})
    other.write(version="1.0.1")
    await_reloads(relay, "refused", 1)
    await_version(relay, other, "1.0.1")
    await_version(relay, line, "2.0.0")
    assert relay.metric("enforcer_reload_refused", contract=line.name) == 1
    assert "nonsense" in relay.logs("change refused")[0]["why"]

    line.write()
    await_version(relay, line, "1.0.0")
    line.send(line.bad())
    line.assert_exactly_once()
    assert relay.metric("enforcer_reload_refused") == 0

    def last_refusal_ended():
        events = [json.loads(r.value) for r in kafka.read_all(bootstrap, f"{unique}.events")]
        return [trouble for event in events for trouble in event["troubles"]][-1].get("ended")

    relay.wait_until(last_refusal_ended, "word of the mend")

    trail = [json.loads(record.value) for record in kafka.read_all(bootstrap, f"{unique}.audit")]
    versions = [entry["version"] for entry in trail if entry["contract"] == line.name]
    assert versions == ["1.0.0", "2.0.0", "1.0.0"]


def test_an_incompatible_schema_is_refused_also_by_a_fresh_replica(new_line, run):
    line = new_line()
    relay = run().wait_until_ready()
    schema = orders.schema()
    schema["fields"].append({"name": "channel", "type": "string"})
    relay.kill()
    line.write(version="2.0.0")
    (line.file.parent / "orders.avsc").write_text(json.dumps(schema))
    relay.restart()
    await_reloads(relay, "refused", 1)
    assert "schema.backward" in relay.logs("change refused")[0]["why"]
    line.send(line.good())
    await_version(relay, line, "1.0.0")


def test_a_widening_can_be_reverted_but_not_across_a_break(site):
    def offer(version, quantity, **clauses):
        schema = orders.schema()
        [lines] = (field for field in schema["fields"] if field["name"] == "lines")
        lines["type"]["items"]["fields"][1]["type"] = quantity
        site.edit(version=version, compatibility="backward", **clauses)
        (site.file.parent / "orders.avsc").write_text(json.dumps(schema))
        contracts = [load_contract(site.file)]
        found = validation.review(site.cluster, contracts, has_registry=True)
        validation.store(site.cluster, found, contracts)
        return found.refusals.get(site.name)

    kafka.create_topics(site.bootstrap, site.ingress, site.published, site.dead_letter)
    assert offer("1.0.0", "long") is None
    assert "schema.backward" in offer("2.0.0", "int")
    assert offer("2.0.0", "double") is None
    assert offer("1.0.0", "long") is None
    # A relay that was away may never see 3.0.0 itself.
    assert offer("3.1.0", "int", breaking={"version": "3.0.0", "why": "Agreed."}) is None
    assert offer("3.2.0", "float") is None
    assert "schema.backward" in offer("3.3.0", "long")


def test_a_config_maps_symlink_swap(new_line, run, directory, tmp_path):
    line = new_line()
    line.directory = tmp_path / "source"
    shutil.rmtree(directory)

    def mount(version):
        file = line.write(version=version)
        shutil.copytree(file.parent, directory / f"..{version}")
        shutil.copy(line.directory / "teams.yaml", directory / f"..{version}")
        (directory / "..new").symlink_to(f"..{version}")
        (directory / "..new").replace(directory / "..data")

    mount("1.0.0")
    for name in ("contract.yaml", "orders.avsc", "teams.yaml"):
        (directory / name).symlink_to(f"..data/{name}")
    relay = run()
    await_version(relay, line, "1.0.0")
    mount("1.0.1")
    shutil.rmtree(directory / "..1.0.0")
    await_version(relay, line, "1.0.1")


def test_a_topic_that_cannot_be_made_blocks_no_other_change(new_line, run, directory, unique):
    line = new_line()
    relay = run().wait_until_ready()
    colliding = {"ingress": line.ingress.replace(".", "_"), "published": f"{unique}-new"}
    orders.write_contract(directory, "newcomer", topics=colliding)
    relay.wait_until(lambda: relay.metric("enforcer_reload_refused", contract="newcomer"), "it")
    line.write(version="1.0.1")
    await_version(relay, line, "1.0.1")


def test_contracts_come_and_go(new_line, run):
    first = new_line("a")
    relay = run().wait_until_ready()
    second = new_line("b", partitions=0)
    await_reloads(relay, "accepted", 1)
    second.send(*second.mixed(10))
    second.assert_exactly_once()

    shutil.rmtree(first.file.parent)
    relay.wait_until(
        lambda: f'lag_records{{contract="{first.name}"' not in relay.get("/metrics").text, "it"
    )
    first.send(*first.mixed(10))
    second.send(*second.mixed(10))
    second.assert_exactly_once()
    assert first.read(first.published) == []
    first.write()
    first.assert_exactly_once()
