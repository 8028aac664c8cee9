import re
import shlex
from pathlib import Path

import httpx

from enforcer.cli.demo.stage import MemoryRegistry
from enforcer.registry.client import Registry
from enforcer.registry.schemas import RegisteredSchema
from tests.support import kafka
from tests.support.browser import parse
from tests.support.daemons import Daemon, free_port
from tests.support.processes import ENFORCER, run_cli

RULES = ["currency:in", "total:min", "email:format", "shipped_after_placed", "schema.meaning"]


def assert_whole_story(done):
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("  published  ") == 5
    assert done.stdout.count("owner team-payments  consumers ml_churn, revenue_job") == 6
    assert all(rule in done.stdout for rule in RULES)
    assert 'observed  "CHF"' in done.stdout
    assert "7700 9" not in done.stdout  # the phone number in a pii field


def test_on_the_embedded_cluster(tmp_path):
    done = run_cli("demo", cwd=tmp_path)
    assert_whole_story(done)
    assert "no real transactions" in " ".join(done.stdout.split())
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    assert readme.split("```text\n")[1].split("```")[0] in done.stdout


def test_a_served_breach_shows_samples_and_a_command_that_runs(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    command = [*ENFORCER, "demo", "--serve", "--listen", address]
    with (
        Daemon(command, tmp_path / "demo.log", cwd=tmp_path) as demo,
        httpx.Client(base_url=f"http://{address}", timeout=30, verify=False) as client,
    ):

        def shown(path, pattern):
            return demo.wait_until(lambda: re.search(pattern, client.get(path).text), pattern)

        demo.wait_until(lambda: f"http://{address}" in demo.output(), "the console's address")
        path = shown("/", r'href="\.(/breaches/\w+)">orders breaks currency:in')[1]
        page = parse(shown(path, "<details").string)
        assert '"currency": "CHF"' in page.all("pre", "record")[0].text
        assert "@example.com" not in page.text
        assert "1 of " in parse(client.get("/").text).one("h1").text  # no example is left waiting
        done = run_cli(*shlex.split(page.one("pre", "command").text)[1:], cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert "SKU-" in done.stdout


def test_the_demos_registry_answers_what_a_mend_asks():
    memory, schema = MemoryRegistry(), RegisteredSchema('"string"')
    schema_id, client = memory.register("orders.in-value", schema), Registry(memory.serve())
    assert client.lookup("orders.in-value", schema).id == schema_id
    assert [one.text for one in client.versions("orders.in-value").values()] == [schema.text]
    assert client.fetch(schema_id + 1) is None


def test_on_a_real_cluster_it_leaves_no_topic(bootstrap):
    done = run_cli("demo", "--bootstrap", bootstrap)
    assert_whole_story(done)
    [namespace] = {w.partition(".")[0] for w in done.stdout.split() if "enforcer-demo-" in w}
    kafka.wait_until(lambda: not any(namespace in t for t in kafka.partition_counts(bootstrap)))
