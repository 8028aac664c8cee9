"""`init`, `audit`, `pull` and `doctor` on many topics. test_debezium.py has the real connector."""

import json

import pytest

from enforcer.contract.catalog import load_catalog
from enforcer.contract.loading import load_contract
from enforcer.formats.avro.documents import inlined
from enforcer.formats.avro.parse import parse_schema
from enforcer.ops.doctor.unserved import unserved_findings
from tests.support import kafka, orders
from tests.support.debezium import change, envelope, named, optional
from tests.support.judging import contract, contract_file, record
from tests.support.processes import invoke


def status(allowed):
    return named("string", "data.Enum", **{"connect.parameters": {"allowed": allowed}})


def write(site, topic, schema, *events):
    if topic not in kafka.partition_counts(site.bootstrap):
        kafka.create_topics(site.bootstrap, topic)
    schema_id = orders.register(site.registry, f"{topic}-value", schema)
    kafka.produce(site.bootstrap, topic, [orders.framed(e, schema_id, schema) for e in events])


def test_many_tables_are_drafted_audited_and_added_to(site, tmp_path):
    out, prefix = tmp_path / "tables", site.name
    table = envelope(qty=optional("int"), status=status("new,a\\,b"))
    write(site, f"{prefix}.a", table, *[change(qty=1, status="new")] * 25, change("d", status=""))
    write(site, f"{prefix}.b", table, change(status="new"))
    kafka.create_topics(site.bootstrap, f"{prefix}.text", f"{prefix}.a.dlq")
    kafka.produce(site.bootstrap, f"{prefix}.text", [b"hello"])

    drafted = site.run("init", "--topic", f"{prefix}.*", "--owner", "shop", "-o", out)
    assert drafted.exit_code == 2
    assert f"{prefix}.text: none of its 1 newest records starts with a schema id" in drafted.stderr
    first, second = load_catalog([out]).contracts.values()
    assert first.document["fields"] == {"after.status": {"in": ["new", "a,b"]}}
    assert len(second.file.read_text().splitlines()) == 10
    assert invoke("lint", out).exit_code == 0
    write(site, f"{prefix}.b", table, change(status="other"))

    def rejected(*arguments):
        return {a["topic"]: a["rejected"] for a in site.report("audit", *arguments)["audits"]}

    both = {f"{prefix}.a": 0, f"{prefix}.b": 1}
    assert rejected(out) == both
    assert rejected(first.file, "--topic", f"{prefix}.a", "--topic", f"{prefix}.b") == both
    assert rejected(out, "--topic", "*.b") == {f"{prefix}.b": 1}
    assert "as in a shell" in site.run("audit", out, "--topic", r"t\..*").stderr

    shared = out / "cdc.yaml"
    shared.write_text(shared.read_text().replace("observe", "enforce"))
    write(site, f"{prefix}.c.in", table, change(status="new"))
    again = site.run("init", "--topic", f"{prefix}.[abc]*", "-o", out)
    assert f"{prefix}.a has a contract already" in again.stdout
    specs = [one.spec for one in load_catalog([out]).contracts.values()]
    assert [(spec.mode, spec.owner) for spec in specs[1:]] == [
        ("enforce", "shop"),
        ("observe", "shop"),
    ]
    assert specs[2].topics.published == f"{prefix}.c"


def test_init_says_why_it_refuses_a_topics_schema(site, stub_registry, tmp_path):
    schema_id = orders.register(stub_registry.url, "any-value", record(id="nothing"))
    kafka.create_topics(site.bootstrap, site.name)
    kafka.produce(site.bootstrap, site.name, [b"\0" + schema_id.to_bytes(4) + b"\2"])
    site.registry = stub_registry.url
    refused = site.run("init", "--topic", site.name, "-o", tmp_path / "out")
    assert f"schema {schema_id} is refused as an Avro schema" in refused.stderr
    assert "nothing" in refused.stderr.partition("Avro schema")[2]


@pytest.fixture
def pull(stub_registry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "teams.yaml").write_text("team-a: {}\n")

    def run(schema, *flags, contract="c"):
        schema_id = orders.register(stub_registry.url, "c.in-value", schema)
        flags = ("--registry", stub_registry.url, "--schema-id", schema_id, *flags)
        return invoke("pull", contract, *flags)

    return run


def test_pull_keeps_remarks_and_without_git_the_old_schema(pull, tmp_path):
    old = record(qty=("int", {"doc": "In boxes.", "aliases": ["count"]}))
    file = contract_file(tmp_path, old)
    assert "already lists" in pull(record(qty="int")).output
    pulled = pull(record(qty="int", note=optional("string")))
    assert (pulled.exit_code, "Make it 1.1.0" in pulled.output) == (1, True)
    qty, note = load_contract(file).schema.parsed.fields
    assert (qty.doc, qty.aliases, note.name) == ("In boxes.", ("count",), "note")
    assert json.loads((tmp_path / "history/1.0.0.avsc").read_text()) == old


def test_pull_lets_a_list_of_values_follow_its_enum(pull, tmp_path):
    fields = {"after.a": {"in": ["x", "y"]}, "after.b": {"in": ["x"]}}
    file = contract_file(tmp_path, envelope(a=status("x,y"), b=status("x,y")), fields=fields)
    assert pull(envelope(a=status("x,y,z"), b=status("x,y,z")), "--bump").exit_code == 0
    spec = load_contract(file).spec
    assert [clause.in_ for clause in spec.fields.values()] == [["x", "y", "z"], ["x"]]
    assert spec.version == "2.0.0"


def test_pull_changes_nothing_that_it_cannot_place(pull, tmp_path):
    file = contract_file(tmp_path, [record("A", x="int"), record("B", y="int")])
    before = load_contract(file).digest
    refused = pull(record("A", x="int", z=optional("int")))
    assert (refused.exit_code, "no file that holds only A" in refused.stderr) == (2, True)
    assert load_contract(file).digest == before
    assert "did you mean c?" in pull(record(), contract="cc").stderr


def test_pull_puts_an_event_type_into_its_own_file(pull, tmp_path):
    file = contract_file(tmp_path, ["A", "B"])
    for name in "AB":
        (tmp_path / f"{name}.avsc").write_text(json.dumps(record(name, x="int")))
    document = json.loads(file.read_text()) | {"schema": ["A.avsc", "B.avsc", "s.avsc"]}
    file.write_text(json.dumps(document))
    assert pull(record("A", x="int", z=optional("int")), "--bump").exit_code == 0
    assert [len(one.fields) for one in load_contract(file).schema.parsed.branches] == [2, 1]


def test_references_are_written_out_with_their_properties_and_namespaces():
    inner = record("Inner", n=status("a"))
    source = record("Source", inner="Inner") | {"connect.version": 1}
    outer = record("shop.Outer", a=["null", "Source"], b="int")
    whole = inlined(outer, [inner, source])
    parsed = parse_schema(whole).fields[0].schema.branches[1]
    assert (parsed.full_name, parsed.fields[0].schema.fields[0].schema.allowed) == ("Source", "a")
    assert whole["fields"][0]["type"][1]["connect.version"] == 1


def test_doctor_finds_only_the_unserved_topics_of_the_same_family():
    def table(name, **clauses):
        return contract(envelope(), topics={"ingress": f"{name}.in", "published": name}, **clauses)

    topics = ["shop.a.in", "shop.b.in", "shop.c.in", "shop.c", "shopping.d.in", "other.in"]
    [found] = unserved_findings([table("shop.a", cdc="debezium")], [table("shop.b")], topics)
    assert (found.severity, found.message.split()[0]) == ("error", "shop.c.in")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("id", "its records name schema 9999, which the registry lacks"),
        ("body", "but are not valid under it"),
        ("wire", "starts with a schema id as `wire: apicurio` has it"),
    ],
)
def test_init_drafts_nothing_from_records_that_it_cannot_read(
    site, stub_registry, tmp_path, fault, cause
):
    site.registry = stub_registry.url
    schema_id = orders.register(site.registry, "any-value", record(id="string"))
    framed = b"\0" + (9999 if fault == "id" else schema_id).to_bytes(4) + b"\x7e"
    value, flags = (b"hello", ("--wire", "apicurio")) if fault == "wire" else (framed, ())
    kafka.create_topics(site.bootstrap, site.name)
    kafka.produce(site.bootstrap, site.name, [value])
    result = site.run("init", "--topic", site.name, *flags, "-o", tmp_path / "drafts")
    assert (result.exit_code, cause in result.stderr) == (2, True), result.output
    assert not list(tmp_path.glob("drafts/**/*.yaml"))
