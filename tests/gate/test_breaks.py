"""`bump --break`, and what the gate makes of the result."""

import json

import pytest
import yaml

from enforcer.contract.breaks import why_no_break
from enforcer.contract.files.editing import replace_clause
from enforcer.contract.loading import load_bundle
from tests.support.gate import errors, findings, write_catalog
from tests.support.processes import invoke

DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 18}
RESCALED = {"avro/total": {"type": DECIMAL | {"scale": 4}}}
WITH_HISTORY = {"older.avsc": {"coupon": None}, "history": ["older.avsc"]}


def bump(tmp_path, was, edit, *flags):
    old, new = write_catalog(tmp_path / "old", was), write_catalog(tmp_path / "new", was, edit)
    file = new / "orders" / "contract.yaml"
    before = file.read_text()
    result = invoke("bump", file, "--from", old, *flags)
    assert result.exit_code == 0 or file.read_text() == before
    return result, old, new, file


def test_a_break_needs_every_consumer_and_counts_once(tmp_path):
    refused, *_ = bump(tmp_path, WITH_HISTORY, RESCALED)
    assert (refused.exit_code, "--break" in refused.output) == (1, True)

    result, old, new, file = bump(tmp_path, WITH_HISTORY, RESCALED, "--break", "four places")
    text = file.read_text()
    document = yaml.safe_load(text)
    assert document["breaking"] == {"version": "2.0.0", "why": "four places"}
    assert (document["version"], "history" in document) == ("2.0.0", False)
    assert "`accepts: 2.0.0` from finance_mart, ml_churn" in result.output
    assert invoke("bump", file, "--from", old, "--break", "four places").exit_code == 0
    assert file.read_text() == text

    for name in ("finance_mart", "ml_churn"):
        assert errors(findings("diff", old, new)) == {"schema.agreed_break"}
        document["consumers"][name]["accepts"] = "2.0.0"
        file.write_text(json.dumps(document))
    assert not errors(findings("diff", old, new)) | errors(findings("lint", new))

    again = {"avro/total": {"type": DECIMAL | {"scale": 6}}, "version": "3.0.0"}
    later = write_catalog(tmp_path / "later", {"breaking": document["breaking"]}, again)
    assert "schema.meaning" in errors(findings("diff", new, later))


def test_a_draft_without_consumers_corrects_a_name(tmp_path):
    was = {"consumers": None, "avro/adress": {"type": "string"}}
    edit = {"avro/adress": None, "avro/address": {"type": "string"}}
    _, old, new, _ = bump(tmp_path, was, edit, "--break", "a typo")
    assert not errors(findings("diff", old, new))


@pytest.mark.parametrize(
    ("was", "edit", "status", "said"),
    [
        ({}, {"purpose": "Other."}, 2, "leave --break out"),
        ({"wire": "single_object"}, RESCALED, 2, "misread"),
        ({"wire": "bare"}, {"avro/vat": {"type": "int"}}, 1, "schema.layout"),
        ({}, RESCALED | {"key/equals": "currency"}, 1, "key.changed"),
    ],
)
def test_what_no_agreement_can_cover(tmp_path, was, edit, status, said):
    result, *_ = bump(tmp_path, was, edit, "--break", "why not")
    assert (result.exit_code, said in result.output) == (status, True)


@pytest.mark.parametrize(
    ("format", "file", "text", "allowed"),
    [
        ("protobuf", "s.proto", 'syntax = "proto3"; message M { %s x = 1; }', False),
        ("json", "s.json", '{"type": "object", "properties": {"x": {"type": "%s"}}}', True),
    ],
)
def test_bare_records_must_show_that_they_are_of_the_old_schema(format, file, text, allowed):
    def contract(type_):
        document = {"enforcer": 1, "contract": "c", "version": "1.0.0", "owner": "us"}
        document |= {"topics": {"ingress": "c.in", "published": "c"}, "wire": "bare"}
        document |= {"format": format, "schema": file}
        return load_bundle({"contract.yaml": json.dumps(document), file: text % type_})

    old, new = map(contract, ("integer", "string") if allowed else ("int64", "sint64"))
    assert (why_no_break(old, new) is None) == allowed


@pytest.mark.parametrize("history", ["history: [a]  # old\n", "history:\n  - a\n  - b\n", ""])
def test_a_clause_is_replaced_between_comments(history):
    text = f"# top\nowner: us\n{history}# rules\ntier: 1"
    assert replace_clause(text, "history", None) == "# top\nowner: us\n# rules\ntier: 1\n"
    assert "history: {why: 'a: b'}\n" in replace_clause(text, "history", {"why": "a: b"}).replace(
        '"', "'"
    )
