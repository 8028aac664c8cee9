"""The Action's scripts, with a stand-in for `gh` and without what macOS's bash 3.2 lacks."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.requirements import require_program

ACTION = Path(__file__).parents[2] / "deploy" / "action"
BASH_4 = r"mapfile|readarray|coproc|(declare|local) -\w*[Agn]|\|&|&>>|;;?&|\$\{\w+(,|\^|@)|\[-\d"

GH = """\
import json, os, subprocess, sys
from pathlib import Path

store, words = Path(os.environ["COMMENTS"]), sys.argv[1:]
comments = json.loads(store.read_text())
after = lambda flag: words[words.index(flag) + 1]
if "--jq" in words:
    sys.exit(subprocess.run(["jq", after("--jq"), store]).returncode)
body = Path(after("--field").removeprefix("body=@")).read_text()
if after("--method") == "POST":
    comments.append({"id": len(comments), "user": {"type": "Bot"}, "body": body})
else:
    comments[int(after("PATCH").rpartition("/")[2])]["body"] = body
store.write_text(json.dumps(comments))
"""


def program(folder, name, text):
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)


def run(script, folder, **variables):
    (folder / "old-bash").write_text("enable -n mapfile readarray\n")
    given = {
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "BASH_ENV": str(folder / "old-bash"),
        "BASH_COMPAT": "32",
        "RUNNER_TEMP": str(folder),
    }
    return subprocess.run([ACTION / script], env=given | variables, capture_output=True, text=True)


def test_the_comment_replaces_only_its_own(tmp_path):
    require_program("jq")
    program(tmp_path, "gh", f"#!{sys.executable}\n{GH}")
    store = tmp_path / "comments.json"
    store.write_text("[]")
    job = {"GITHUB_REPOSITORY": "a/b", "GITHUB_WORKFLOW": "CI", "GITHUB_JOB": "gate", "NUMBER": "1"}

    def comment(report, contracts="contracts"):
        (tmp_path / "enforcer.md").write_text(report)
        done = run("comment.sh", tmp_path, COMMENTS=str(store), CONTRACTS=contracts, **job)
        assert done.returncode == 0, done.stderr
        return json.loads(store.read_text())

    [ours] = comment("first")
    coverage = {"id": 1, "user": {"type": "Bot"}, "body": "coverage is 90%"}
    quoted = {"id": 2, "user": {"type": "User"}, "body": ours["body"]}
    store.write_text(json.dumps([ours, coverage, quoted]))
    comment("another directory", "elsewhere")
    last_lines = [one["body"].splitlines()[-1] for one in comment("second")]
    assert last_lines == ["second", "coverage is 90%", "first", "another directory"]


def test_the_gate_reads_its_directories_without_bash_4(tmp_path):
    program(tmp_path, "enforcer", '#!/bin/sh\nprintf "[%s]" "$@"\n')
    rest = {"AGAINST": "", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    done = run("gate.sh", tmp_path, CONTRACTS="my contracts\n\nmore\n", **rest)
    assert done.returncode == 0, done.stderr
    for command in ("lint", "test"):
        assert f"[{command}][--format][github][--][my contracts][more]" in done.stdout
    cluster = rest | {"AGAINST": "live", "ENFORCER_BOOTSTRAP": "unused"}
    program(tmp_path, "git", "#!/bin/sh\necho git was asked\nexit 1\n")
    done = run("gate.sh", tmp_path, CONTRACTS="c", **cluster)
    assert ("[--against=live][--][c]" in done.stdout, "git was" in done.stdout) == (True, False)
    done = run("gate.sh", tmp_path, CONTRACTS="\n", **rest)
    assert (done.returncode, "names no directory" in done.stdout) == (2, True)


@pytest.mark.parametrize("file", sorted(ACTION.iterdir()), ids=lambda file: file.name)
def test_no_script_uses_the_syntax_of_bash_4(file):
    assert not re.search(BASH_4, file.read_text())
