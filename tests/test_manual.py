"""The README and docs/ say only what works."""

import json
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest
import yaml

from enforcer.cli.main import COMMANDS, main
from enforcer.contract.model import ContractSpec
from enforcer.judge.validation import load_checked_contract
from tests.support.embeds import BUS, OUTER, PAYLOAD
from tests.support.judging import record

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
CLAUSES = {field.alias or name for name, field in ContractSpec.model_fields.items()}
LEAST = """
enforcer: 1
contract: orders
version: 1.0.0
owner: team-payments
topics: {ingress: orders.in, published: orders}
schema: orders.avsc
"""
ROW = record(id="long", customer_id="long", replaces="long", ref="string", status="string")
CHANGE = record(after=ROW | {"name": "Row"})


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def contracts_shown():
    for page in PAGES:
        for number, text in enumerate(blocks(page, "yaml")):
            if isinstance(shown := yaml.safe_load(text), dict) and shown.keys() & CLAUSES:
                yield pytest.param(text, shown, id=f"{page.stem}-{number}")


@pytest.mark.parametrize(("text", "shown"), list(contracts_shown()))
def test_every_contract_shown_loads(text, shown, tmp_path):
    """An excerpt gets the required clauses that it leaves out."""
    shutil.copytree(ROOT / "contracts" / "orders", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "contracts" / "parcels" / "events", tmp_path / "events")
    (tmp_path / "payload.json").write_text(json.dumps(PAYLOAD))
    (tmp_path / "outbox.avsc").write_text(json.dumps(OUTER["avro"]))
    (tmp_path / "shop_public_orders.avsc").write_text(json.dumps(CHANGE))
    (tmp_path / "bus.proto").write_text(BUS)
    missing = [line for line in LEAST.splitlines() if line.partition(":")[0] not in shown]
    (tmp_path / "contract.yaml").write_text("\n".join([*missing, text]))
    assert load_checked_contract(tmp_path / "contract.yaml").document.keys() >= shown.keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_shown_has_its_flags(page):
    inline = re.findall(r"`(enforcer [^`]+)`", page.read_text())
    lines = [
        line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()
    ]
    for line in filter(re.compile(r"enforcer \w").match, [*inline, *lines]):
        command, words = main, shlex.split(line, comments=True)[1:]
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(None, words.pop(0))
            assert command is not None, line
        known = {flag for param in command.params for flag in param.opts} | {"--help"}
        assert {w.partition("=")[0] for w in words if w.startswith("--")} <= known, line


def test_every_command_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in COMMANDS if f"enforcer {name}" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    links = re.findall(r"\]\(([^)#]+)", index.read_text())
    listed = {(index.parent / path).resolve() for path in links}
    assert set(PAGES) - listed == {ROOT / "README.md", index}


def test_every_clause_is_in_the_reference():
    page = (ROOT / "docs" / "reference" / "contract.md").read_text()
    assert [name for name in CLAUSES if not re.search(rf"(?m)(^|`){name}[`:]", page)] == []


def test_every_page_that_the_source_names_exists():
    named = {
        path
        for pattern in ("enforcer/**/*.py", "benchmarks/**/*.py", "contracts/**/*.yaml")
        for file in ROOT.glob(pattern)
        for path in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())
    }
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []
