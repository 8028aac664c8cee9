import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from enforcer.gate.findings import Finding
from enforcer.gate.formats import FORMATS, render
from tests.support.gate import BASE, write_catalog
from tests.support.processes import invoke

TEXT = 'né\n::error::x\r\x1b[2J\x00 100% <b>"&amp;" | `a` [b](http://c) @team #12 ]]> \ud800\u202e'
PLAIN = Finding("schema.forward", "error", "o.avsc", 14, "total", "total is gone.", ("a", "b"))
ODD = Finding("field.default", "warning", "a,b:c%\n.yaml", 2, TEXT, TEXT)
UNPLACED = Finding("contract.added", "notice", None, None, None, "new.")


def rendered(output_format, *findings):
    text = render(findings, output_format, "enforcer diff")
    text.encode()
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", text)
    return text


def test_text_has_one_line_for_each_finding():
    first, _, third, last = rendered("text", PLAIN, ODD, UNPLACED).splitlines()
    assert first == "o.avsc:14: schema.forward: total is gone. Affects a, b."
    assert third == "contract.added: notice: new."
    assert last == "enforcer diff: 1 error, 1 warning, 1 notice"


def test_json_has_the_designed_keys_and_the_exact_text():
    plain, odd = json.loads(rendered("json", PLAIN, ODD))["findings"]
    assert plain == {
        "rule": "schema.forward",
        "severity": "error",
        "file": "o.avsc",
        "line": 14,
        "path": "total",
        "message": "total is gone.",
        "consumers": ["a", "b"],
    }
    assert odd["message"] == TEXT


def test_github_gets_one_command_for_each_finding():
    first, second, third, _ = rendered("github", PLAIN, ODD, UNPLACED).splitlines()
    assert first == "::error file=o.avsc,line=14,title=schema.forward::total is gone. Affects a, b."
    assert second.startswith(r"::warning file=a%2Cb%3Ac%25\n.yaml,line=2,title=field.default::né\n")
    assert "100%25 " in second
    assert third == "::notice title=contract.added::new."


def test_junit_parses_and_fails_only_errors():
    suite = ElementTree.fromstring(rendered("junit", PLAIN, ODD, UNPLACED)).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    [failure] = suite.iter("failure")
    assert failure.get("type") == "schema.forward"
    assert '<b>"&amp;"' in suite[1].findtext("system-out")
    assert len(ElementTree.fromstring(rendered("junit")).findall("*/testcase")) == 1


def test_markdown_keeps_text_inside_its_cell():
    row = rendered("markdown", ODD).splitlines()[-1]
    unescaped = re.sub(r"\\.|&#8203;", "", row)
    assert unescaped.count("|") == 6
    assert not re.search(r"[<>`\[\]&]", unescaped)
    assert not re.search("@team|#12|http://", row)


def test_a_comment_fits_githubs_limit_and_keeps_the_errors():
    text = rendered("markdown", *[replace(ODD, rule="rule.nullable")] * 2000, PLAIN)
    assert len(text) < 65_536
    assert "total is gone" in text
    assert "more did not fit" in text


@pytest.mark.parametrize("output_format", FORMATS)
def test_every_command_speaks_every_format(tmp_path, output_format):
    new = write_catalog(tmp_path / "new", {"grain": None, "expects": {"total": {"max": 1}}})
    for rule, arguments in {
        "complete.grain": ["lint", new],
        "meaning.changed": ["diff", BASE, new],
        "verify.expects": ["verify", new],
    }.items():
        result = invoke(*arguments, "--format", output_format)
        assert (result.exit_code, rule in result.stdout) == (1, True)
