"""What is refused of `views`, and who is said to see what."""

import json

import pytest
import yaml
from markdown_it import MarkdownIt

import enforcer
from enforcer.contract.catalog import survey_catalog
from enforcer.contract.loading import load_bundle
from enforcer.contract.problems import ContractError
from enforcer.contract.visibility import visibility
from tests.support import judging
from tests.support.browser import parse
from tests.support.contract_files import HEAD, VIEWS, bundle, write
from tests.support.processes import invoke

MASKED = "fields: {email: {mask: hash}, home: {mask: remove}, home.street: {mask: hash}}\n"
HOME = ["null", judging.record("Home", street="string")]
ROW = judging.record(email="string", currency="string", total="int", home=HOME)
USER = 'headers.<b>"user'


@pytest.mark.parametrize(
    ("view", "clause", "said"),
    [
        ("unmask: [emial]", "unmask", "did you mean email?"),
        ("unmask: [currency]", "unmask", "no mask on currency"),
        ("unmask: email", "unmask", "list"),
        ("unmask: [email]\n    mask: {email: redact}", "unmask", "keep one"),
        ("unmask: [home.street]", "unmask", "another mask covers"),
        ("mask: {curency: hash}", "mask", "did you mean currency?"),
        ("mask: {headers.user: hash}", "mask", "under `headers` first"),
        ("mask: {total: hash}", "mask", "hash"),
        ("mask: {currency: hide}", "mask", "redact"),
        ("retention: 0d", "retention", "zero"),
        ("unmasks: [email]", "unmasks", "did you mean unmask?"),
    ],
)
def test_a_mistake_in_a_view_is_told_once_at_its_line(view, clause, said):
    with pytest.raises(ContractError) as caught:
        load_bundle(bundle(f"{MASKED}views:\n  a:\n    topic: a\n    {view}\n", ROW))
    [problem] = caught.value.problems
    assert (problem.keys[:3], problem.line) == (("views", "a", clause), HEAD.count("\n") + 5)
    assert said in problem.message


@pytest.mark.parametrize(
    ("clauses", "said"),
    [
        ("views: {a: {topic: orders}}", "also the published topic"),
        ("views: {a: {topic: orders.in}}", "also the ingress topic"),
        ("views: {a: {topic: orders.dlq}}", "also the dead_letter topic"),
        ("views: {a: {topic: t}, b: {topic: t}}", "also the topic of the view a"),
        ("views: {a: {}}", "topic"),
        ("views: {help: {topic: t}}\nconsumers: {c: {team: t, view: halp}}", "did you mean help?"),
    ],
)
def test_topics_and_names(clauses, said):
    with pytest.raises(ContractError) as caught:
        load_bundle(bundle(clauses))
    [problem] = caught.value.problems
    assert said in problem.message


@pytest.mark.parametrize(
    ("topic", "consumers", "refused", "said"),
    [
        ("d", {}, ["c"], "d writes to d too"),
        ("d.in", {}, ["d"], "add `d: {team: team-a, view: a}`"),
        ("d.in", {"d": {"team": "team-a"}}, ["d"], "only its consumers may read"),
        ("d.in", {"d": {"team": "team-a", "view": "a"}}, [], ""),
    ],
)
def test_another_contract_on_a_views_topic(tmp_path, topic, consumers, refused, said):
    schema = judging.record(id="string")
    write(tmp_path, {"teams.yaml": "team-a: {}"})
    write(
        tmp_path / "c", judging.bundle(schema, views={"a": {"topic": topic}}, consumers=consumers)
    )
    topics = {"ingress": "d.in", "published": "d"}
    write(tmp_path / "d", judging.bundle(schema, contract="d", topics=topics))
    _, problems = survey_catalog([tmp_path])
    assert [problem.contract for problem in problems] == refused
    assert all(said in problem.message for problem in problems)


def table(contract):
    paths, copies, _ = visibility(contract)
    return {path: [copy.forms[path] for copy in copies] for path in paths}


def test_each_personal_value_has_a_form_on_each_topic():
    contract = load_bundle(bundle(VIEWS))
    assert table(contract) == {
        "customer_id": ["clear", "clear", "removed", "clear", "clear"],
        "email": ["hashed", "clear", "redacted", "clear", "clear"],
        USER: ["clear", "clear", "removed", "clear", "clear"],
    }
    readers = [copy.readers for copy in visibility(contract).copies[:3]]
    assert readers == [("mart (team-payments)",), ("helpdesk (team-payments)",), ()]


def test_an_observed_contract_masks_nothing():
    forms = table(load_bundle(bundle(VIEWS + "mode: observe")))["email"]
    assert forms == ["clear", *["not written"] * 4]


def test_other_uses_of_a_type_and_parts_that_differ_are_listed():
    address = judging.record("Address", street="string", city="string")
    schema = judging.record(billing=address, shipping="Address", id="string")
    views = {"a": {"topic": "a", "mask": {"billing.street": "hash"}}}
    found = table(judging.contract(schema, fields={"billing": {"pii": True}}, views=views))
    assert {path: forms[1] for path, forms in found.items()} == {
        "billing": "clear",
        "billing.street": "hashed",
        "shipping.street": "hashed",
        "shipping.city": "clear",
    }


def test_every_export_says_who_sees_what(tmp_path):
    file = write(tmp_path, bundle(VIEWS))
    markdown, graph, odcs = (
        invoke("export", file, "--format", form).stdout for form in ("markdown", "mermaid", "odcs")
    )
    page = parse(MarkdownIt().enable("table").render(markdown))
    rows = [[cell.text for cell in row.all("td")] for row in page.all("tr")]
    assert [USER, "clear", "clear", "removed", "clear", "clear"] in rows
    assert ["view support", "orders.support", "helpdesk (team-payments)"] in rows
    assert ["support", "orders.support", "3d", "helpdesk"] in rows

    lines = [line.strip() for line in graph.splitlines()]
    [support] = (line for line in lines if "view support" in line)
    assert "email: clear<br/>headers.#60;b#62;#34;user: clear" in support
    assert {f"{support.partition('[')[0]} --> r1", "c0 --> r0"} <= set(lines)
    assert graph.count("raw copy") == 2

    custom = {one["property"]: one["value"] for one in yaml.safe_load(odcs)["customProperties"]}
    forms = {c["topic"]: c["values"]["email"] for c in custom["enforcerPersonalData"]["copies"]}
    assert forms == {
        "orders": "hashed",
        "orders.support": "clear",
        "orders.partners": "redacted",
        "orders.in": "clear",
        "orders.dlq": "clear",
    }


def test_every_judge_knows_what_only_a_view_masks(tmp_path):
    schema = judging.record(id="string", email="string")
    views = {"a": {"topic": "a", "mask": {"email": "hash"}}}
    fields = {"email": {"format": "email"}}
    file = judging.contract_file(tmp_path, schema, wire="bare", fields=fields, views=views)
    judge, good = enforcer.Judge.from_file(file), {"id": "1", "email": "ann@example.com"}
    bad = good | {"email": "secret"}
    assert judge.check_record(good, key="1")
    assert "key.exposes" in judge.check_record(good).unchecked
    exposed = judge.check_record(good, key=good["email"])
    assert [violation.rule for violation in exposed.violations] == ["key.exposes"]

    serialize = enforcer.Serializer(judge, lambda value, _context: judging.encode(schema, value))
    assert serialize(good, None) == judging.encode(schema, good)
    with pytest.raises(enforcer.ContractViolation) as caught:
        serialize(bad, None)
    assert "secret" not in str(caught.value)

    (tmp_path / "records.jsonl").write_text(json.dumps(bad))
    checked = invoke("check", file, tmp_path / "records.jsonl")
    assert (checked.exit_code, "secret" in checked.output) == (1, False)
    case = {"name": "keyed by it", "record": good, "key": good["email"], "breaks": ["key.exposes"]}
    (tmp_path / "cases.yaml").write_text(json.dumps({"cases": [case]}))
    assert "passes 1 of 1" in invoke("test", file).output
