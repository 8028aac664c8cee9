"""What a finding says happened, and that the mend which it names really works."""

import json

import pytest

from tests.support.gate import findings
from tests.support.judging import contract_file, logical, record
from tests.support.processes import invoke

TEXT = ["null", "string"]
READER = {"consumers": {"mart": {"team": "team-a"}}}


def enum(*symbols, **more):
    return {"type": "enum", "name": "E", "symbols": list(symbols), **more}


@pytest.fixture
def sides(tmp_path):
    def write(old, new, **clauses):
        for name in ("old", "new"):
            (tmp_path / name).mkdir(exist_ok=True)
        before = contract_file(tmp_path / "old", old, **clauses, **READER)
        return before, contract_file(tmp_path / "new", new, **clauses, **READER)

    return write


def breaking(paths):
    return [f["message"] for f in findings("diff", *paths) if f["message"].startswith("breaking")]


@pytest.mark.parametrize(
    ("mode", "old", "new", "said", "mended"),
    [
        (
            "full",
            record(a="int"),
            record(a="int", b=TEXT),
            'b was added without a default, and earlier records lack it. Give it `"default": null`',
            record(a="int", b=(TEXT, {"default": None})),
        ),
        (
            "backward",
            record(a="int", zip="string"),
            record(a="int", postcode="string"),
            'zip was renamed to postcode. Give postcode `"aliases": ["zip"]`',
            record(a="int", postcode=("string", {"aliases": ["zip"]})),
        ),
        (
            "full",
            record(zip="string"),
            record(postcode="string"),
            "zip was renamed to postcode, and old readers know only zip. Keep zip, and add",
            record(zip="string", postcode=("string", {"default": ""})),
        ),
        (
            "full",
            record(a="int", b="string"),
            record(a="int"),
            "b was removed, and old readers have no default for it. Give it a default in this",
            record(a="int", b=("string", {"default": ""})),
        ),
        (
            "backward",
            record("Order", a="int"),
            record("Sale", a="int"),
            'the type Order was renamed to Sale. Give Sale `"aliases": ["Order"]`',
            record("Sale", a="int") | {"aliases": ["Order"]},
        ),
        ("full", record(a="string"), record(a=TEXT), "a became nullable, and old readers", None),
        ("full", record(a=TEXT), record(a="string"), "new nulls with `required: true`", None),
        ("full", record(a="int"), record(a="long"), "a changed from int to long. Keep", None),
        ("full", record(a=enum("X")), record(a=enum("X", "Y")), "a gained Y, and old", None),
        ("full", record(a=enum("X", "Y")), record(a=enum("X")), "a lost Y, which earlier", None),
        (
            "full",
            record(a=logical("long", "timestamp-millis")),
            record(a=logical("long", "timestamp-micros")),
            "so values are misread. Keep its type",
            None,
        ),
    ],
)
def test_a_break_names_the_edit_and_its_cheapest_mend(sides, mode, old, new, said, mended):
    messages = breaking(sides(old, new, compatibility=mode))
    assert messages
    for message in messages:
        assert said in message
        assert message.index(said) < message.index("--break") < message.index("successor")
    if mended:
        assert breaking(sides(old, mended, compatibility=mode)) == []


def test_a_moved_namespace_is_told_once(sides):
    old, new = (record(a=enum("X"), b=record("B")) | {"namespace": n} for n in ("shop", "com.shop"))
    said = [f["message"] for f in findings("diff", *sides(old, new)) if f["severity"] == "notice"]
    assert said == ["safe: types moved from the namespace shop to com.shop."]


def test_a_large_diff_is_grouped_for_people_and_whole_for_programs(sides):
    optional = (TEXT, {"default": None})
    old = {f"n{i}": "int" for i in range(30)} | {f"gone{i}": optional for i in range(200)}
    new = {f"n{i}": "long" for i in range(30)} | {f"new{i}": optional for i in range(775)}
    paths = sides(record(**old), record(**new))
    assert len(findings("diff", *paths)) == 1005
    lines = invoke("diff", *paths).stdout.splitlines()
    assert [": breaking: " in line for line in lines] == [True] * 30 + [False] * 3
    assert "each of 200 fields (gone0, gone1, gone2, gone3, gone4 and 195 more) is" in lines[30]
    assert lines[30].endswith("Affects mart.")
    assert lines[-1] == "enforcer diff: 230 errors, 775 notices"
    for output_format in ("github", "markdown"):
        assert len(invoke("diff", *paths, "--format", output_format).stdout.splitlines()) < 40


def test_a_draft_that_only_observes_is_warned_of_what_it_lacks(tmp_path):
    def severities(mode):
        file = contract_file(tmp_path, record(a="int"), mode=mode)
        return [finding["severity"] for finding in findings("lint", file)]

    assert (severities("observe"), severities("enforce")) == (["warning"] * 6, ["error"] * 6)


def test_a_key_that_a_schema_repeats_is_named_on_its_own_line(tmp_path):
    file = contract_file(tmp_path, "int")
    text = json.dumps(record(a="int"), indent=1).replace('"int"', '"int",\n\n"type": "long"')
    (tmp_path / "s.avsc").write_text(text)
    [finding] = findings("lint", file)
    assert '"type" twice' in finding["message"]
    assert text.splitlines()[finding["line"] - 1] == '"type": "long"'
