from datetime import UTC, datetime, timedelta

import pytest

from enforcer.contract.files.editing import EditError, append_item, set_value
from enforcer.contract.loading import load_contract
from tests.support.contract_files import bundle, write
from tests.support.processes import invoke

CLAUSES = "fields:  # é 😀\n  currency: {in: [USD]}  # for now\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a: 1  # one", "a: 1  # one\n\nh:\n  - x\n"),
        ("h: [w]  # old\na: 1\n", "h: [w, x]  # old\na: 1\n"),
        ("h: []\n", "h: [x]\n"),
        ("h: [\n  w,  # old\n]\n", "h: [\n  w, x,  # old\n]\n"),
        ("h:  # none\na: 1\n", "h:  # none\n  - x\na: 1\n"),
        ("h:\n- w  # old\n\n# next\na: 1\n", "h:\n- w  # old\n- x\n\n# next\na: 1\n"),
        ("h:\n    - k: |\n        😀\n\na: 1\n", "h:\n    - k: |\n        😀\n    - x\n\na: 1\n"),
        ("---\na: 1\n...\n", "---\na: 1\n\nh:\n  - x\n...\n"),
        ('{"a": 1}\n', '{"a": 1, h: [x]}\n'),
    ],
)
def test_append_item(before, after):
    assert append_item(before, "h", "x") == after


def test_set_value():
    assert set_value("é: 😀\nv: '1.0.0'  # kept\n", ("v",), "1.1.0") == "é: 😀\nv: 1.1.0  # kept\n"


def test_an_edit_that_would_change_an_alias_too_is_refused():
    with pytest.raises(EditError, match="by hand"):
        set_value("v: &v 1.0.0\naccepts: *v\n", ("v",), "2.0.0")


def test_waive_keeps_the_files_bytes_mode_and_link(tmp_path):
    files = bundle(CLAUSES)
    saved = files["contract.yaml"].replace("\n", "\r\n").encode("utf-8-sig")
    real = write(tmp_path, files | {"contract.yaml": saved})
    real.chmod(0o640)
    (link := tmp_path / "link.yaml").symlink_to(real)
    why = 'CHF: a "pilot", #1\nmode: observe'
    assert invoke("waive", link, "currency:in", "--why", why).exit_code == 0
    assert real.read_bytes().startswith(saved)
    assert real.read_bytes().count(b"\n") == real.read_bytes().count(b"\r\n")
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    [waiver] = load_contract(real).spec.waivers
    assert (waiver.rule, waiver.by, waiver.why) == ("currency:in", "team-payments", why)


def test_waiving_again_renews(tmp_path):
    lapsed = "waivers:\n  - rule: currency:in\n    until: 2020-01-01  # ask finance\n"
    file = write(tmp_path, bundle(CLAUSES + lapsed + "    by: team-x\n    why: old\n"))
    day = datetime.now(UTC).date() + timedelta(days=3)
    assert invoke("waive", file, "currency:in", "--why", "new", "--until", day).exit_code == 0
    assert [(w.until, w.why) for w in load_contract(file).spec.waivers] == [(day, "new")]
    assert "# ask finance" in file.read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["currency:inn"], "did you mean currency:in?"),
        (["avro.malformed"], "cannot be waived"),
        (["currency:in", "--until", "2020-01-01"], "has passed"),
        (["currency:in", "--until", "11d"], "max_waiver is 10d"),
        (["currency:in", "--until", "friday"], "--until takes"),
        (["currency:in", "--by", "team-payment"], "did you mean team-payments?"),
    ],
)
def test_a_refused_waiver_changes_nothing(tmp_path, arguments, cause):
    write(tmp_path, {"teams.yaml": "team-payments: {}", "policy.yaml": "max_waiver: 10d"})
    file = write(tmp_path / "orders", bundle(CLAUSES))
    result = invoke("waive", file, *arguments, "--why", "x")
    assert (result.exit_code, cause in result.output) == (2, True)
    assert file.read_text() == bundle(CLAUSES)["contract.yaml"]
