import os
from decimal import Decimal
from pathlib import Path

import pytest
import yaml

from enforcer.contract.files.schema_file import parse_schema_files
from enforcer.contract.files.yaml_reader import read_yaml
from enforcer.contract.files.yaml_writer import inline, write_yaml
from enforcer.contract.loading import load_contract
from enforcer.contract.problems import ContractError
from tests.support.contract_files import bundle, contract, full_bundle, problems, write

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
}
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))
COMMENTED = """\
// The order. {
{"type": "record", "name": "R", /* a "quoted }
  remark */ "doc": "see http://example.com/* too", "fields": [
  {"name": "a", "type": {"type": "record", "name": "P", "fields": [
    {
      "name": "b", "type": "int"}]}},
  {"name": "c", "type": "%s"}]}
"""


def read(text):
    return read_yaml(text, Path("x.yaml")).value


@pytest.mark.parametrize("how", SAVED)
def test_the_result_is_the_clean_files(tmp_path, how):
    clean = load_contract(write(tmp_path / "clean", full_bundle()))
    files = {name: SAVED[how](text) for name, text in full_bundle().items()}
    saved = load_contract(write(tmp_path / "saved", files))
    assert (saved.spec, saved.schema.identity) == (clean.spec, clean.schema.identity)
    assert saved.line_of("rules", "big_orders") == clean.line_of("rules", "big_orders") == 38


def test_scalars_follow_yaml_1_2():
    texts = ["NO", "on", "y", "1_000", "12:30", "2027-01-15", "0b1"]
    assert read(f"[{', '.join(texts)}]") == texts
    assert read("[010, 0o10, 0x10, 1e3, 0.1, TRUE, ~]") == [
        *(10, 8, 16, 1000, Decimal("0.1"), True, None)
    ]
    assert read("{null: 1, 1.10: 2}") == {"null": 1, "1.10": 2}


def test_anchors_and_merges():
    fields = contract(
        "fields:\n  total: &money {min: 0, max: 9}\n  discount_pct: {max: 100, <<: *money}\n"
    ).spec.fields
    assert fields["discount_pct"].constraints() == {"min": 0, "max": 100}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LAUGHS, "counting its aliases"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100}]", "counting its aliases"),
        ("a: &a [*a]", "no complete anchor"),
        ("[" * 40, "nested more than"),
        ("[" * 100_000, "nest"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "nested"),
        ("a: " + "9" * 5000, "digits"),
        ("a: 1\n---\nb: 2", "second YAML document"),
        ("a:\xa01\nb: 2", "no-break space"),
        ("a:\n\tb: 1", "indent with spaces"),
        ('a: "\\d+"', "single quotes"),
        ("check: !has(a)", "quote text that starts with !"),
        ("check: ! paid", "quote text that starts with !"),
        ("a: !!python/object:os.system x", "reads as a tag"),
        ("a: \x07", "control characters"),
    ],
    ids=lambda value: value[:20],
)
def test_yaml_that_is_refused(text, cause):
    with pytest.raises(ContractError, match=cause) as caught:
        read(text)
    assert caught.value.problems[0].line


def test_a_duplicate_key_names_both_lines():
    [problem] = problems("fields:\n  total: {min: 0}\n  total: {max: 9}\n")
    assert (problem.line, problem.message) == (9, "duplicate key total; it is also on line 8")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("purpose: café".encode("cp1252"), "save it as UTF-8"),
        (b"#" * (2**20 + 1), "larger than the limit"),
        (b"", "not a contract"),
    ],
    ids=["cp1252", "oversized", "empty"],
)
def test_files_that_are_refused(tmp_path, content, cause):
    with pytest.raises(ContractError, match=cause):
        load_contract(write(tmp_path, {"contract.yaml": content}))


def test_a_pipe_is_refused_without_waiting(tmp_path):
    file = write(tmp_path, {"contract.yaml": bundle()["contract.yaml"]})
    os.mkfifo(tmp_path / "orders.avsc")
    with pytest.raises(ContractError, match="not a regular file"):
        load_contract(file)


def test_comments_in_a_schema_leave_its_lines_and_strings():
    schema = parse_schema_files([(Path("r.avsc"), COMMENTED % "int")])
    assert schema.document["doc"] == "see http://example.com/* too"
    assert [schema.place_of(path)[1] for path in ("a", "a.b", "a.gone", "c")] == [4, 6, 4, 7]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (COMMENTED % "integer", 7, "unknown type"),
        ('{"type": "int",\n}', None, "not valid JSON"),
        ('[\n{"type": "int", "type": "long"}]', 2, "twice"),
        ('"int" /* never closed', 1, "not valid JSON"),
        ("[" * 100_000, None, "nested"),
    ],
    ids=["type", "comma", "duplicate", "comment", "deep"],
)
def test_schemas_that_are_refused(text, line, cause):
    with pytest.raises(ContractError, match=cause) as caught:
        parse_schema_files([(Path("r.avsc"), text)])
    assert line in (None, caught.value.problems[0].line)


@pytest.mark.parametrize(
    "text", ["NO", "1e3", "0o7", "", " a", "a: b", "a, b #c", "é\n'x'\n", "\x85\t", "<<", "*", "!x"]
)
def test_written_text_reads_back_under_both_versions_of_yaml(text):
    value = {text: [text, {"k": text}]}
    assert read(write_yaml(value)) == yaml.safe_load(write_yaml(value)) == value
    assert read(f"key: {inline(text)}") == {"key": text}
    assert "\n" not in inline(value)
