"""Contract directories for the gate's tests, each an edit of tests/gate/cases/base/.

An edit maps a place to its new value, and null deletes. A place is one of:

  fields/total/min    the keys of a clause of the orders contract
  avro/NAME           a field of its schema
  FILE.avsc           another schema: the base one with these fields replaced, or a whole type
  customers, another  an edit of the customers contract, or of a copy of orders under that name
  policy              all of policy.yaml
  cases               all of the orders contract's cases.yaml
  expects             the fields that finance_mart expects; it then reads every field

`today+N` is a day.
"""

import copy
import json
import os
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from tests.support.processes import invoke

CASES = Path(__file__).resolve().parents[1] / "gate" / "cases"
BASE = CASES / "base"
_BASE_FILES = {
    name: yaml.safe_load((BASE / name / "contract.yaml").read_text())
    for name in ("orders", "customers")
}


def write_catalog(directory: Path, *edits: dict) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(BASE, directory)
    contracts = copy.deepcopy(_BASE_FILES)
    fields = {}
    for place, value in (item for edit in copy.deepcopy(edits) for item in edit.items()):
        if place == "policy":
            (directory / "policy.yaml").write_text(json.dumps(value))
        elif place == "cases":
            (directory / "orders" / "cases.yaml").write_text(json.dumps(value, indent=1))
        elif place.startswith("avro/"):
            fields[place.removeprefix("avro/")] = value
        elif place.endswith((".json", ".proto")):
            text = value if isinstance(value, str) else json.dumps(value)
            (directory / "orders" / place).write_text(text)
        elif place.endswith(".avsc"):
            (directory / "orders" / place).write_text(_schema(value))
        elif place == "expects":
            entry = {"team": "team-finance", "expects": {"fields": value}}
            contracts["orders"]["consumers"]["finance_mart"] = entry
        elif place == "customers" and value is None:
            shutil.rmtree(directory / contracts.pop(place)["contract"])
        elif place in ("customers", "another"):
            topics = {"ingress": "another.in", "published": "another"}
            own = {"contract": place, "topics": topics, "schema": "../orders/orders.avsc"}
            contracts.setdefault(place, copy.deepcopy(_BASE_FILES["orders"]) | own)
            for keys, inner in value.items():
                put(contracts[place], keys, inner)
        else:
            put(contracts["orders"], place, value)
    (directory / "orders" / "orders.avsc").write_text(_schema(fields))
    for name, document in contracts.items():
        text = re.sub(r"today([+-]\d+)", lambda m: day(int(m[1])), json.dumps(document, indent=1))
        (directory / name).mkdir(exist_ok=True)
        (directory / name / "contract.yaml").write_text(text)
    return directory


def put(document, keys: str, value) -> None:
    *parents, last = keys.split("/")
    for key in parents:
        document = document[int(key)] if key.isdigit() else document.setdefault(key, {})
    if value is None:
        document.pop(last, None)
    else:
        document[last] = value


def day(offset: int) -> str:
    return str(datetime.now(UTC).date() + timedelta(days=offset))


def findings(*arguments) -> list[dict]:
    """Runs a gate command, and checks that its exit status agrees with what it found."""
    result = invoke(*arguments, "--format", "json")
    assert result.exit_code in (0, 1), result.output
    found = json.loads(result.stdout)["findings"]
    assert result.exit_code == bool(errors(found))
    return found


def rules(found: list[dict]) -> set[str]:
    return {finding["rule"] for finding in found}


def errors(found: list[dict]) -> set[str]:
    return {finding["rule"] for finding in found if finding["severity"] == "error"}


def git(repository: Path, *arguments) -> str:
    clean = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run(
        ["git", "-C", repository, *identity, *map(str, arguments)],
        env=clean | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"},
        check=True,
        capture_output=True,
        text=True,
    ).stdout


def commit(repository: Path) -> None:
    """Commits all that is there, in a new repository on `main` if need be."""
    if not (repository / ".git").exists():
        git(repository, "init", "--initial-branch=main")
    git(repository, "add", "--all")
    git(repository, "commit", "--allow-empty", "--message=Change")


def replace_in(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def _schema(replaced: dict | str) -> str:
    if isinstance(replaced, str) or replaced.get("type") == "record":
        return json.dumps(replaced)
    schema = json.loads((BASE / "orders" / "orders.avsc").read_text())
    fields = {field["name"]: field for field in schema["fields"]} | replaced
    schema["fields"] = [{"name": name, **field} for name, field in fields.items() if field]
    return json.dumps(schema, indent=1)
