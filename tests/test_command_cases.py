"""The cases in tests/cases/field that are one command each. They are model-labelled.

In `case.json`, `run` is the command, `exit` its status, `says` and `never` are patterns for its
output, and `why` gives the right behaviour.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support.processes import invoke

FILES = sorted((Path(__file__).parent / "cases" / "field").glob("*/case.json"))
CASES = {file.parent: case for file in FILES if "run" in (case := json.loads(file.read_text()))}


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_a_command_on_what_users_really_have(folder, tmp_path, monkeypatch):
    case = CASES[folder]
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "case"))
    result = invoke(*case["run"])
    assert result.exit_code == case["exit"], f"{case['why']}\n{result.output}"
    assert [one for one in case["says"] if not re.search(one, result.output)] == [], result.output
    assert [one for one in case["never"] if re.search(one, result.output)] == [], result.output
