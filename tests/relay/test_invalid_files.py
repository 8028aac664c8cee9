"""A process that starts while a contract cannot be served as it is on disk."""

import pytest

from enforcer.relay.reload.file_watcher import SETTINGS, ContractFiles
from enforcer.relay.reload.startup import restore_accepted
from tests.support import kafka, orders
from tests.support.daemons import free_port
from tests.support.doorway import Doorway

DAMAGE = {
    "a clause": lambda file: file.write_text(file.read_text() + "tierr: 1\n"),
    "the YAML": lambda file: file.write_text(file.read_text() + "a: [\n"),
    "the name": lambda file: file.write_text("enforcer: [\n"),
    "the encoding": lambda file: file.write_bytes(file.read_bytes() + b"# caf\xe9\n"),
    "emptied": lambda file: file.write_text(""),
    "cut short": lambda file: file.write_text("# Orders, as the shop\n"),
    "the schema": lambda file: (file.parent / "orders.avsc").write_text("{"),
    "no schema": lambda file: (file.parent / "orders.avsc").unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_an_invalid_file_is_laid_to_its_contract_until_it_is_mended(directory, damage):
    orders.write_contract(directory, "sound")
    DAMAGE[damage](orders.write_contract(directory, "broken"))
    files = ContractFiles([directory])
    assert (list(files.catalog.contracts), list(files.invalid)) == (["sound"], ["broken"])
    assert files.has_settings

    orders.write_contract(directory, "broken")
    assert [files.refresh(), files.refresh()] == [False, True]
    assert (set(files.catalog.contracts), files.invalid) == ({"broken", "sound"}, {})


@pytest.mark.parametrize("name", ["contract.yaml", "any-name.yml"])
@pytest.mark.parametrize("left", ["", "# a comment\n", "purpose: half a file\n"])
def test_an_emptied_file_is_refused_and_only_a_deleted_one_retires(directory, name, left):
    orders.write_contract(directory, "sound")
    file = orders.write_contract(directory, "cut")
    file = file.rename(file.with_name(name))
    files = ContractFiles([directory])

    def reload():
        files._look_at = 0
        assert [files.refresh(), files.refresh()] == [False, True]
        return set(files.catalog.contracts), list(files.invalid)

    file.write_text(left)
    assert reload() == ({"cut", "sound"}, ["cut"])
    orders.write_contract(directory, "other")
    assert reload() == ({"cut", "other", "sound"}, ["cut"])
    file.unlink()
    assert reload() == ({"other", "sound"}, [])


def test_a_file_that_was_emptied_before_the_start_is_known_by_what_was_accepted(site):
    site.file = site.file.rename(site.file.with_name(f"{site.name}.yaml"))
    site.accept()
    site.file.write_text("")
    (site.directory / "values.yaml").write_text("")
    orders.write_contract(site.directory, "sound")
    files = ContractFiles([site.directory])
    restore_accepted(site.cluster, files)
    assert (set(files.catalog.contracts), list(files.invalid)) == (
        {site.name, "sound"},
        [site.name],
    )


def test_contracts_load_without_their_teams(directory):
    orders.write_contract(directory, "sound")
    (directory / "teams.yaml").write_text("a: [")
    files = ContractFiles([directory])
    assert (list(files.catalog.contracts), list(files.invalid)) == (["sound"], [SETTINGS])
    assert not files.has_settings


def test_it_starts_with_the_last_accepted_versions(bootstrap, new_line, run, directory, unique):
    broken, sound = new_line("a"), new_line("b")
    relay = run(create_topics=False).wait_until_ready()
    assert relay.terminate() == 0
    broken.write(version="2.0.0", fields={"nonsense": {"min": 1}})
    orders.write_contract(directory, "never-valid", tier=9)
    new_line("unpublished", partitions=0)
    strays = [
        kafka.Record(b"hello", broken.ingress.encode()),
        kafka.Record(b'{"note": "hello"}', sound.ingress.encode()),
    ]
    kafka.produce(bootstrap, f"{unique}.contracts", strays)

    relay.restart().wait_until_ready()
    for line in (broken, sound):
        line.send(*line.mixed(10))
        assert line.assert_exactly_once()[1][0].header("enforcer.version") == "1.0.0"
    refused = {entry["contract"]: entry["why"] for entry in relay.logs("change refused")}
    assert refused.keys() == {broken.name, "never-valid", f"{unique}unpublished"}
    assert "nonsense" in refused[broken.name]
    assert relay.metric("enforcer_reload_refused") == 3
    assert {entry["key"] for entry in relay.logs("stray")} == {broken.ingress, sound.ingress}

    broken.write(version="2.0.0")
    relay.wait_until(lambda: relay.logs('"reloaded"'), "the mended file")
    relay.wait_until(lambda: relay.metric("enforcer_reload_refused") == 2, "the metric")


def told(relay, words):
    relay.wait_until(lambda: (got := relay.get("/readyz")) and words in got.text, words)
    assert relay.get("/healthz").status_code == 200


def test_a_sidecar_waits_for_its_contract(new_line, run):
    line = new_line(tier=9)
    relay = run("--wait", "--contract", line.name)
    told(relay, "tier")
    assert relay.metric("enforcer_reload_refused", contract=line.name) == 1
    line.write()
    line.send(*line.mixed(10))
    line.assert_exactly_once()


def test_a_sidecar_waits_for_an_absent_broker(bootstrap, new_line, run):
    line, port = new_line(), free_port()
    relay, leaving = (run("--wait", bootstrap=f"127.0.0.1:{port}", instance=name) for name in "ab")
    for sidecar in (relay, leaving):
        told(sidecar, "does not answer")
    assert leaving.terminate() == 0
    with Doorway(f"//{bootstrap}", port):
        line.send(*line.mixed(10))
        line.assert_exactly_once()
