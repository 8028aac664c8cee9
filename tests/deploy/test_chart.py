"""The chart and the sidecar example: rendered, then run as written against a real broker."""

import json
import re
import signal

import pytest
import yaml

from enforcer.judge.validation import load_checked
from tests.support import kafka, orders
from tests.support.deployment import (
    CHART,
    DEPLOY,
    REQUIRED_VALUES,
    ROOT,
    contract_values,
    get,
    project,
    render_chart,
    run,
    start_container,
)
from tests.support.requirements import require_program

ONE_MAP = {"contracts": {"configMaps": [{"name": "orders"}]}}
SECRETS = (
    "registryAuth",
    "registryToken",
    "registryOauth",
    "maskKey",
    "consoleToken",
    "kafkaConfig",
)
EVERYTHING = ONE_MAP | {
    "serviceMonitor": {"enabled": True, "labels": {"release": "metrics"}},
    "autoscaling": {
        "enabled": True,
        "prometheusUrl": "http://prometheus",
        "lagPerReplica": 2000000,
    },
    "secrets": {name: {"name": "vault", "key": name} for name in SECRETS},
    "envFromSecrets": ["channels"],
    "extraEnv": [{"name": "TZ", "value": "UTC"}],
    "extraArgs": ["--start", "orders=latest"],
    "podLabels": {"team": "data"},
}


def pod_of(objects):
    return objects["StatefulSet"]["spec"]["template"]["spec"]


@pytest.mark.parametrize("values", [ONE_MAP, EVERYTHING], ids=["least", "everything"])
def test_helm_lint(values):
    given = json.dumps(REQUIRED_VALUES | values)
    run(require_program("helm"), "lint", "--strict", CHART, "-f-", input=given)


def test_the_chart_has_the_packages_version():
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert f'\nversion = "{version}"\n' in (ROOT / "pyproject.toml").read_text()


def test_the_options_add_their_objects_and_select_the_pods():
    least, objects = render_chart(ONE_MAP), render_chart(EVERYTHING)
    assert set(least) == {"StatefulSet", "Service", "PodDisruptionBudget"}
    assert set(objects) - set(least) == {"ServiceMonitor", "ScaledObject"}
    labels = objects["StatefulSet"]["spec"]["template"]["metadata"]["labels"].items()
    assert objects["Service"]["spec"]["selector"].items() <= labels
    assert objects["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"].items() <= labels
    monitor, service = objects["ServiceMonitor"]["spec"], objects["Service"]["metadata"]["labels"]
    assert monitor["selector"]["matchLabels"].items() <= service.items()
    assert service[monitor["jobLabel"]] == "enforcer"
    assert "replicas" not in objects["StatefulSet"]["spec"]
    assert objects["ScaledObject"]["spec"]["triggers"][0]["metadata"]["threshold"] == "2000000"
    [container] = pod_of(objects)["containers"]
    by_reference = {e["name"] for e in container["env"] if "secretKeyRef" in e.get("valueFrom", {})}
    names = ("REGISTRY_AUTH", "REGISTRY_TOKEN", "REGISTRY_OAUTH", "MASK_KEY", "CONSOLE_TOKEN")
    assert by_reference == {f"ENFORCER_{name}" for name in names}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({}, "Set contracts.files"),
        (ONE_MAP | {"bootstrap": ""}, "Set bootstrap"),
        (ONE_MAP | {"replica": 3}, "replica"),
        (ONE_MAP | {"secrets": {"maskKey": "the key itself"}}, "maskKey"),
    ],
)
def test_faulty_values_are_refused(values, cause):
    with pytest.raises(AssertionError, match=cause):
        render_chart(values)


def test_files_reach_the_config_map_unchanged():
    files = {"a/b.avsc": '  {{ "é<>&" }}\r\n\t#\n', "a_b.avsc": "", "ü x/😀.yaml": "---\n😀\u2028"}
    objects = render_chart({"contracts": {"files": files}})
    [items] = [v["configMap"]["items"] for v in pod_of(objects)["volumes"] if "configMap" in v]
    assert {item["path"]: objects["ConfigMap"]["data"][item["key"]] for item in items} == files


def test_the_charts_pod_relays(tmp_path, bootstrap, registry_url, unique):
    orders.write_contract(tmp_path / "contracts", unique)
    secrets = {name: {"name": "vault", "key": name} for name in ("consoleToken", "kafkaConfig")}
    values = {"bootstrap": bootstrap, "registry": registry_url, "namespace": unique}
    values |= {"createTopics": True, "secrets": secrets} | contract_values(tmp_path / "contracts")
    objects = render_chart(values)
    data = {
        "vault": {"consoleToken": "sesame", "kafkaConfig": "client.rack=a\n"},
        objects["ConfigMap"]["metadata"]["name"]: objects["ConfigMap"]["data"],
    }
    [container] = pod_of(objects)["containers"]
    with start_container(tmp_path / "pod", pod_of(objects), "enforcer", data) as relay:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            url = relay.url + container[probe]["httpGet"]["path"]
            relay.wait_until(lambda url=url: get(url), probe)
        schema_id = orders.register(registry_url, f"{unique}.in-value")
        good, bad = (orders.framed(orders.order(currency=c), schema_id) for c in ("EUR", "CHF"))
        kafka.produce(bootstrap, f"{unique}.in", [good, bad])
        assert [r.value for r in kafka.read_all(bootstrap, unique, at_least=1)] == [good]
        assert [r.value for r in kafka.read_all(bootstrap, f"{unique}.dlq", at_least=1)] == [bad]
        assert get(relay.url) is None
        assert get(relay.url, auth=("", "sesame"))
        assert relay.terminate() == 0


def test_the_sidecar_drains_what_the_producer_wrote_last(tmp_path, bootstrap, registry_url, unique):
    pod = yaml.safe_load((DEPLOY / "sidecar.yaml").read_text())["spec"]["template"]["spec"]
    folder = orders.write_contract(tmp_path / "contracts", unique, contract="orders").parent
    files = {
        file.name: file.read_text() for file in [*folder.iterdir(), folder.parent / "teams.yaml"]
    }
    kafka.create_topics(bootstrap, f"{unique}.in", unique, f"{unique}.dlq")
    schema_id = orders.register(registry_url, f"{unique}.in-value")
    values = [orders.framed(order, schema_id) for order in orders.orders(100)] * 300
    addresses = {"ENFORCER_BOOTSTRAP": bootstrap, "ENFORCER_REGISTRY": registry_url}
    addresses["ENFORCER_NAMESPACE"] = unique
    data = {"orders-contract": files}
    with start_container(tmp_path / "pod", pod, "enforcer", data, **addresses) as sidecar:
        sidecar.wait_until(lambda: get(f"{sidecar.url}/readyz"), "/readyz")
        # Frozen meanwhile, so that SIGTERM provably finds every record still on ingress.
        sidecar.process.send_signal(signal.SIGSTOP)
        kafka.produce(bootstrap, f"{unique}.in", values)
        sidecar.process.terminate()
        sidecar.process.send_signal(signal.SIGCONT)
        assert sidecar.wait() == 0
    assert [record.value for record in kafka.read_all(bootstrap, unique)] == values


def test_the_sidecars_config_map_command_packs_the_orders_contract(tmp_path):
    text = (DEPLOY / "sidecar.yaml").read_text()
    files = [ROOT / "contracts" / name for name in re.findall(r"--from-file=(\S+)", text)]
    [volume, *_] = yaml.safe_load(text)["spec"]["template"]["spec"]["volumes"]
    data = {"orders-contract": {file.name: file.read_text() for file in files}}
    assert "orders" in load_checked([project(tmp_path / "mounted", volume, data)]).contracts
