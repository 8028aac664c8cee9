"""The compose stack without Docker: its own settings and commands, as processes on loopback."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml

from enforcer.monitor.delivery.channels.alertmanager import SEVERITIES
from tests.support.brokers import SETTINGS, Broker
from tests.support.daemons import Daemon, free_port
from tests.support.deployment import DEPLOY, ROOT, Container, get, render_chart, run
from tests.support.requirements import require_program

COMPOSE = ROOT / "docker-compose.yml"
SERVICES = yaml.safe_load(COMPOSE.read_text())["services"]
DASHBOARD = json.loads((DEPLOY / "grafana" / "enforcer.json").read_text())
ALERTS = DEPLOY / "prometheus" / "alerts.yml"


def test_compose_accepts_the_file():
    program = require_program("docker-compose", "docker")
    command = [program] if program.endswith("compose") else [program, "compose"]
    if subprocess.run([*command, "version"], capture_output=True).returncode:
        require_program("docker-compose")
    services = json.loads(run(*command, "--file", COMPOSE, "config", "--format=json"))["services"]
    for name, service in services.items():
        assert service["healthcheck"]["test"], name
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+", service["image"]), name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ())), name
        assert all((ROOT / volume["source"]).exists() for volume in service.get("volumes", ()))


def test_the_alert_rules_pass_their_tests():
    tests = ALERTS.with_name("alerts.test.yml")
    run(require_program("promtool"), "test", "rules", tests)
    assert all(
        name in tests.read_text() for name in re.findall(r"alert: (\w+)", ALERTS.read_text())
    )


class Stack:
    """`local` turns the stack's addresses into those of the processes that stand for it."""

    def __init__(self, folder, registry_url, running: ExitStack):
        self._folder, self._running = folder, running
        broker = Broker(folder / "kafka")
        self.prometheus, self.alertmanager = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self._addresses = {
            "http://registry:8080/apis/ccompat/v6": registry_url,
            "kafka:29092": broker.bootstrap,
            "//:29092": f"//{broker.bootstrap}",
            "//:9092": (for_the_host := f"//127.0.0.1:{free_port()}"),
            "//127.0.0.1:9092": for_the_host,
            "//:9093": f"//127.0.0.1:{broker.controller_port}",
            "1@localhost:9093": broker.voter,
            "alertmanager:9093": self.alertmanager,
        }
        # Only what makes a broker small is added, so that no missing setting is covered up.
        broker.settings = {k: v for k, v in SETTINGS.items() if "partitions" in k or "index" in k}
        broker.settings["log.dirs"] = "data"
        for name, value in SERVICES["kafka"]["environment"].items():
            broker.settings[name.removeprefix("KAFKA_").lower().replace("_", ".")] = self.local(
                value
            )
        running.enter_context(broker)

        self._server("alertmanager", "--cluster.listen-address=", self.alertmanager)
        self.enforcer = self._container("enforcer")
        address = self.enforcer.url.removeprefix("http://")
        self._addresses |= {"enforcer:9464": address, "127.0.0.1:9464": address}
        self._wait_until_healthy("enforcer", self.enforcer)
        self._server("prometheus", "--storage.tsdb.path=data", self.prometheus)
        self._wait_until_healthy("producer", self._container("producer"))

    def local(self, text: str) -> str:
        text = re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", text)
        text = re.sub(
            "|".join(map(re.escape, self._addresses)), lambda m: self._addresses[m[0]], text
        )
        assert not re.search(rf"\b({'|'.join(SERVICES)}):\d", text), text
        return text

    def query(self, expression: str) -> list:
        answer = get(f"http://{self.prometheus}/api/v1/query", params={"query": expression})
        assert answer, f"Prometheus refused {expression}"
        return answer.json()["data"]["result"]

    def _container(self, name: str) -> Container:
        service, folder = SERVICES[name], self._folder / name
        for volume in service.get("volumes", ()):
            source, target, _ = volume.split(":")
            copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
            copy(ROOT / source, f"{folder}{target}")
        variables = {
            key: self.local(value) for key, value in service.get("environment", {}).items()
        }
        arguments = map(self.local, service["command"])
        mounts = {"/contracts": folder / "contracts"}
        return self._running.enter_context(Container(folder, arguments, variables, mounts))

    def _wait_until_healthy(self, name: str, container: Container) -> None:
        _, python, *arguments = map(self.local, SERVICES[name]["healthcheck"]["test"])
        assert python == "python"
        check = [sys.executable, *arguments]
        container.wait_until(
            lambda: subprocess.run(check, capture_output=True).returncode == 0, f"a healthy {name}"
        )

    def _server(self, name: str, flag: str, address: str) -> None:
        folder = self._folder / name
        folder.mkdir()
        for volume in SERVICES[name]["volumes"]:
            source = ROOT / volume.partition(":")[0]
            text = self.local(source.read_text()).replace("interval: 5s", "interval: 1s")
            (folder / source.name).write_text(text)
        program = require_program(name, f"prometheus-{name}")
        command = [program, f"--config.file={name}.yml", f"--web.listen-address={address}", flag]
        command += ["--storage.path=data"] * (name == "alertmanager")
        server = self._running.enter_context(Daemon(command, folder / "output.log", cwd=folder))
        server.wait_until(lambda: get(f"http://{address}/-/ready"), name)


@pytest.mark.timeout(600)
def test_the_stack_runs_and_every_query_finds_data(tmp_path, registry_url):
    with ExitStack() as running:
        stack = Stack(tmp_path, registry_url, running)
        wait_until = stack.enforcer.wait_until

        def alerted():
            alerts = get(f"http://{stack.alertmanager}/api/v2/alerts").json()
            return any(alert["labels"].get("team") == "team-payments" for alert in alerts)

        wait_until(alerted, "a breach in Alertmanager")

        # The held and the refused have no series until there is one of each.
        contracts = tmp_path / "enforcer" / "contracts"
        for name, clause in {"customers": "mode: paused", "revenue_daily": "mode: asleep"}.items():
            file = contracts / name / "contract.yaml"
            file.write_text(re.sub(r"(?m)^mode:.*\n", "", file.read_text()) + f"\n{clause}\n")

        expressions = [target["expr"] for p in DASHBOARD["panels"] for target in p["targets"]]
        assert len(expressions) > 10
        for expression in expressions:
            filled = expression.replace("$contract", ".*").replace("$__rate_interval", "1m")
            filled = filled.replace('"halt|breaker"', '"paused"').removesuffix(" or vector(0)")
            wait_until(lambda filled=filled: stack.query(filled), filled)

        scaling = {"autoscaling": {"enabled": True, "prometheusUrl": "http://prometheus"}}
        chart = render_chart(scaling | {"contracts": {"configMaps": [{"name": "orders"}]}})
        lag = chart["ScaledObject"]["spec"]["triggers"][0]["metadata"]["query"]
        assert stack.query(re.sub(r"\{.*?\}", "", lag).removesuffix(" or vector(0)"))
        assert stack.query(lag)
        for metric in set(re.findall(r"enforcer_\w+", ALERTS.read_text())):
            wait_until(lambda metric=metric: stack.query(metric), metric)

        run(
            require_program("promtool"),
            "check",
            "metrics",
            input=get(f"{stack.enforcer.url}/metrics").text,
        )
        assert stack.enforcer.terminate() == 0


def test_one_route_catches_the_pages_of_the_rules_and_of_the_monitor():
    used = set(re.findall(r"severity: (\w+)", ALERTS.read_text()))
    assert used == {SEVERITIES["alert"], SEVERITIES["page"]}
