"""Runs what a deployment's files say as local processes, with loopback for every address."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import yaml

from tests.support.daemons import Daemon, free_port
from tests.support.requirements import require_program

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm" / "enforcer"
REQUIRED_VALUES = {"image": {"repository": "enforcer"}, "bootstrap": "kafka:9092"}


def run(*command, **options) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def get(url: str, **options) -> httpx.Response | None:
    """None unless it answers with success."""
    with suppress(httpx.TransportError):
        response = httpx.get(url, timeout=30, verify=False, **options)
        return response if response.is_success else None
    return None


def contract_values(directory: Path) -> dict:
    return json.loads(run(sys.executable, DEPLOY / "helm" / "contract_values.py", directory))


def render_chart(values: dict) -> dict[str, dict]:
    """The chart's objects by kind, for the release `prod` in the namespace `data`."""
    command = [require_program("helm"), "template", "prod", CHART, "--namespace=data", "-f-"]
    text = run(*command, input=json.dumps(REQUIRED_VALUES | values, ensure_ascii=False))
    return {document["kind"]: document for document in yaml.safe_load_all(text) if document}


class Container(Daemon):
    """The image's entry point and variables. `mounts` maps its paths to local ones."""

    def __init__(self, folder: Path, arguments, variables, mounts):
        dockerfile = (DEPLOY / "Dockerfile").read_text()
        [program] = json.loads(re.search(r"(?m)^ENTRYPOINT (.*)", dockerfile)[1])
        variables = dict(re.findall(r"(ENFORCER_\w+)=(\S+)", dockerfile)) | variables
        assert variables["ENFORCER_LISTEN"] == "0.0.0.0:9464"
        variables["ENFORCER_LISTEN"] = address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        (folder / "state").mkdir(parents=True)
        mounts = {"/var/lib/enforcer": folder / "state"} | mounts

        def local(text):
            inside = next((path for path in mounts if f"{text}/".startswith(f"{path}/")), None)
            return text if inside is None else f"{mounts[inside]}{text.removeprefix(inside)}"

        super().__init__(
            [Path(sys.executable).with_name(program), *map(local, arguments)],
            folder / "output.log",
            cwd=folder,
            env=os.environ | {name: local(value) for name, value in variables.items()},
        )


def start_container(folder: Path, pod: dict, name: str, objects: dict, **overrides) -> Container:
    """As a kubelet would. `objects` maps the names of ConfigMaps and Secrets to their data."""
    [container] = [
        c for c in pod["containers"] + pod.get("initContainers", []) if c["name"] == name
    ]
    variables = {}
    for entry in container["env"]:
        source = entry.get("valueFrom", {})
        if "fieldRef" in source:
            value = {"metadata.name": "pod-0"}[source["fieldRef"]["fieldPath"]]
        elif reference := source.get("secretKeyRef"):
            if reference.get("optional") and reference["name"] not in objects:
                continue
            value = objects[reference["name"]][reference["key"]]
        else:
            value = re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], entry["value"])
        variables[entry["name"]] = value
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = {
        mount["mountPath"]: project(
            folder / "volumes" / mount["name"], volumes[mount["name"]], objects
        )
        for mount in container["volumeMounts"]
    }
    return Container(folder, container["args"], variables | overrides, mounts)


def project(folder: Path, volume: dict, objects: dict) -> Path:
    """A kubelet's layout: the files in a dated folder, reached through links."""
    folder.mkdir(parents=True)
    if source := volume.get("configMap") or volume.get("secret"):
        data = objects[source.get("name") or source["secretName"]]
        dated = folder / "..2026_01_01_00_00_00.1"
        for item in source.get("items") or [{"key": key, "path": key} for key in data]:
            if source.get("optional") and item["key"] not in data:
                continue
            (dated / item["path"]).parent.mkdir(parents=True, exist_ok=True)
            (dated / item["path"]).write_text(data[item["key"]])
        (folder / "..data").symlink_to(dated.name)
        for entry in dated.iterdir():
            (folder / entry.name).symlink_to(f"..data/{entry.name}")
    return folder
