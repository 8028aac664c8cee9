"""The level that `publish` sets refuses no change that the gate allows.

The registry is a real Apicurio whose default is BACKWARD, as Confluent's is.
"""

import json
from contextlib import closing

import httpx
import pytest
import yaml

from enforcer.gate.diff import diff_contracts
from enforcer.gate.rules import RULES, Outcome
from enforcer.journal.releases import SubjectLevel, read_releases
from enforcer.ops.cluster.subjects import Past, registrable, subject_plans
from enforcer.ops.publish.acceptance import Acceptance
from enforcer.ops.publish.subjects import SubjectWriter
from enforcer.registry.client import Registry
from enforcer.registry.errors import RegistryRefused
from enforcer.registry.schemas import RegisteredSchema
from tests.support import services
from tests.support.formats import contract_of, obj, proto
from tests.support.judging import record
from tests.support.processes import run_cli
from tests.support.releases import release_environment
from tests.support.site import Site, found, messages
from tests.support.stub_registry import error

MODES = [
    f"{way}{reach}" for way in ("full", "backward", "forward") for reach in ("", "_transitive")
]
ZERO, NULL = {"default": 0}, {"default": None}


def enum(*symbols):
    return {"type": "enum", "name": "E", "symbols": list(symbols), "default": "A"}


A, B, C = (record(name, n="int") for name in "ABC")
# A format, a schema and its successor.
CHANGES = {
    "a field with a default": ("avro", record(a="int"), record(a="int", b=("int", ZERO))),
    "a required field": ("avro", record(a="int"), record(a="int", b="int")),
    "a field less": ("avro", record(a="int", b="int"), record(a="int")),
    "a wider type": ("avro", record(a="int"), record(a="long")),
    "a symbol": ("avro", record(a=enum("A")), record(a=enum("A", "B"))),
    "a namespace": ("avro", record("x.R", a="int"), record("y.R", a="int")),
    "an alias": ("avro", record("R", a="int"), record("S", a="int") | {"aliases": ["R"]}),
    "a second event type": ("avro", A, [A, B]),
    "a third event type": ("avro", [A, B], [A, B, C]),
    "an event type less": ("avro", [A, B, C], [A, B]),
    "a property, open": ("json", obj(a="integer"), obj(a="integer", b="string")),
    "a property less": ("json", obj(a="integer", b="string"), obj(a="integer")),
    "a property, closed": (
        "json",
        *(obj(closed=True, **dict.fromkeys(p, "string")) for p in ("a", "ab")),
    ),
    "a new message": (
        "protobuf",
        proto("message R { int32 a = 1; }"),
        proto("message R { int32 a = 1; S s = 2; } message S { int32 n = 1; }"),
    ),
    "a message less": (
        "protobuf",
        proto("message R { int32 a = 1; S s = 2; } message S { int32 n = 1; }"),
        proto('message R { int32 a = 1; reserved 2; reserved "s"; }'),
    ),
    "a oneof's member": (
        "protobuf",
        proto("message R { oneof o { int32 a = 1; } }"),
        proto("message R { oneof o { int32 a = 1; string b = 2; } }"),
    ),
}


@pytest.fixture(scope="module")
def url():
    with closing(services.Run()) as run:
        url = services.registry_from_jars(run.folder)
        httpx.put(f"{url}/config", json={"compatibility": "BACKWARD"}).raise_for_status()
        yield url


@pytest.fixture
def registry(url):
    with closing(Registry(url)) as registry:
        yield registry


class Subjects:
    """`publish`, as far as it concerns the registry."""

    def __init__(self, registry, name, format, /, **clauses):
        self.registry, self.format, self.past = registry, format, Past()
        self.ingress, self.published = self.both = f"{name}.in-value", f"{name}-value"
        topics = {"ingress": f"{name}.in", "published": name}
        self.clauses = {"wire": "confluent", "topics": topics, **clauses}

    def contract(self, schema, **clauses):
        return contract_of(self.format, schema, **self.clauses | clauses)

    def planned(self, contract):
        plans = subject_plans(self.registry, contract, self.past)
        acceptance = Acceptance(self.registry, contract, self.past.contract)
        return plans, [finding for plan in plans for finding in acceptance.findings(plan)]

    def refusals(self, schema, **clauses):
        return {(f.rule, f.severity) for f in self.planned(self.contract(schema, **clauses))[1]}

    def release(self, schema, **clauses):
        contract = self.contract(schema, **clauses)
        plans, findings = self.planned(contract)
        assert [one.message for one in findings if one.severity == "error"] == []
        with SubjectWriter(self.registry, forced=False).supplying(plans):
            levels = {**self.past.levels, **{plan.subject: plan.to_remember for plan in plans}}
        self.past = Past(contract, {subject: one for subject, one in levels.items() if one})
        again = subject_plans(self.registry, contract, self.past)
        assert not any(plan.sets_level or plan.additions for plan in again)

    def produce(self, schema, subjects=None):
        """As a serializer that registers its schema does, and then the relay."""
        for subject in subjects or self.both:
            self.registry.register(subject, registrable(self.contract(schema).schema))

    @property
    def levels(self):
        return [self.registry.compatibility(subject) for subject in self.both]


def gate_allows(old, new):
    """With whatever bump and approvals it takes."""
    rules = (RULES.get(finding.rule) for finding in diff_contracts(old, new))
    return not any(rule and rule.outcome is Outcome.BREAKING for rule in rules)


@pytest.mark.parametrize("change", CHANGES)
def test_what_the_gate_allows_the_registry_takes(registry, unique, change):
    format, old, new = CHANGES[change]
    allowed = 0
    # Only Avro's level depends on the mode.
    for mode in MODES if format == "avro" else MODES[1::2]:
        site = Subjects(registry, f"{unique}-{mode}", format, compatibility=mode)
        if not gate_allows(site.contract(old), site.contract(new, version="2.0.0")):
            continue
        allowed += 1
        site.release(old)
        if change != "a second event type":  # the relay, too, refuses that until it is released
            site.produce(new, [site.ingress])
        site.release(new, history=[old])
        if format == "avro" and isinstance(new, dict):
            site.produce(new | {"fields": [*new["fields"], {"name": "z", "type": "int", **ZERO}]})
    assert allowed


def test_an_incompatible_avro_producer_is_still_stopped(registry, unique):
    site = Subjects(registry, unique, "avro")
    site.release(record(a="int"))
    assert site.levels == ["FULL_TRANSITIVE"] * 2
    with pytest.raises(RegistryRefused):
        site.produce(record(a="long"))


@pytest.mark.parametrize("how", ["adopted", "agreed break", "dropped from history", "reverted"])
def test_versions_that_the_gate_no_longer_sees_refuse_nothing(registry, unique, how):
    site = Subjects(registry, unique, "avro", compatibility="backward_transitive")
    now = record(a="int")
    if how == "adopted":
        site.produce(record(a="string"), [site.published])
        registry.configure(site.published, {"compatibility": "NONE"})
        site.produce(now, [site.published])
    elif how == "agreed break":
        site.release(record(a="string"))
        site.release(now, version="2.0.0", breaking={"version": "2.0.0", "why": "a is a number"})
    elif how == "dropped from history":
        site.release(first := record(a="int", b=("string", {"default": ""})))
        site.release(now, history=[first])
    else:
        site.release(now)
        site.release(record(a="long"), history=[now])
    site.release(now)
    site.produce(record(a="int", b=("int", ZERO)))


def test_the_dry_run_finds_a_schema_that_the_registry_cannot_parse(registry, unique):
    site = Subjects(registry, unique, "avro")
    site.release(record(a="int"))
    newer_avro = record(a="int", b=(["int", "null"], NULL))
    assert site.refusals(newer_avro) == {("release.subject", "error")}


def test_a_key_has_the_level_of_its_own_format(registry, unique):
    site = Subjects(registry, unique, "avro", key={"format": "json", "schema": "k.json"})
    site.clauses["schema"] = "s.avsc"
    site.release(record(a="int"), files={"k.json": obj(id="string")})
    levels = [registry.compatibility(f"{unique}.in-{part}") for part in ("key", "value")]
    assert levels == ["NONE", "FULL_TRANSITIVE"]


def test_an_imported_file_may_change_and_its_subject_keeps_its_level(registry, unique):
    name = f"{unique}.proto"
    # Apicurio 2.3 tells versions apart by their text alone.
    main, later = (proto(f"message R {{ S s = 1; {one} }}", name) for one in ("", "bool b = 2;"))
    versions = ("int32 a = 1; int32 b = 2;", "int32 a = 1;", "int32 c = 3;")
    first, second, third = ({name: proto(f"message S {{ {one} }}")} for one in versions)
    site = Subjects(registry, unique, "protobuf")
    site.release(main, files=first)
    with pytest.raises(RegistryRefused):
        registry.register(name, RegisteredSchema(second[name], "PROTOBUF"))
    site.release(later, files=second)
    assert (len(registry.versions(name)), registry.compatibility(name)) == (2, None)
    registry.configure(name, {"compatibility": "BACKWARD"})
    assert site.refusals(later, files=third) == {("release.subject", "error")}


def test_a_producers_own_schema_is_not_refused_in_silence(registry, unique):
    site = Subjects(registry, unique, "json")
    site.release(obj(a="integer"))
    site.produce(obj(a="integer", b="string"))
    assert site.refusals(obj(a="integer", b="integer")) == {("release.writer", "error")}
    assert site.refusals(obj(a="integer", c="integer")) == set()


def test_the_dry_run_asks_under_a_level_that_is_not_ours(registry, unique):
    site = Subjects(registry, unique, "json", registry={"compatibility": "keep"})
    site.release(obj("a", a="integer"))
    assert site.levels == [None, None]
    assert site.refusals(obj("a", a="integer") | {"description": "Orders."}) == set()
    assert site.refusals(obj("a", a="integer", b="string")) == {("release.subject", "error")}
    with pytest.raises(RegistryRefused):
        site.produce(obj("a", a="integer", b="string"))


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ((200, {"is_compatible": True}), set()),
        ((200, {"is_compatible": False, "messages": ["PROPERTY_ADDED"]}), {"release.subject"}),
        (error(403, 40301, "denied"), {"release.unchecked"}),
    ],
)
def test_confluents_answers(stub_registry, answer, expected):
    site = Subjects(Registry(stub_registry.url), "t", "json", registry={"compatibility": "keep"})
    site.release(obj(a="integer"))
    stored = stub_registry.answer
    stub_registry.answer = lambda *asked: (
        answer if asked[1][0] == "compatibility" else stored(*asked)
    )
    findings = site.planned(site.contract(obj(a="integer", b="string")))[1]
    assert {finding.rule for finding in findings} == expected
    assert all("PROPERTY_ADDED" in f.message for f in findings if f.severity == "error")


def test_a_registry_that_is_stricter_than_the_gate_gets_a_level_that_forgets(stub_registry):
    site = Subjects(Registry(stub_registry.url), "t", "avro")
    site.release(old := record(a="int"))
    stored, answer = stub_registry.answer, error(422, 42201, "Invalid schema")
    stub_registry.answer = lambda *asked: (
        answer if asked[1][0] == "compatibility" else stored(*asked)
    )
    new = record(a="int", b=("int", ZERO))
    assert site.refusals(new, history=[old]) == {("release.subject", "error")}
    answer = 200, {"is_compatible": False}
    site.release(new, history=[old])
    assert site.levels == ["FULL", "FULL"]


def test_keep_and_observe_give_back_what_publish_found(registry, unique):
    site = Subjects(registry, unique, "avro")
    site.produce(schema := record(a="int"), [site.published])
    registry.configure(site.published, {"compatibility": "FORWARD"})
    site.release(schema)
    site.release(schema, compatibility="full")
    assert site.past.levels[site.published] == SubjectLevel(set="FULL", found="FORWARD")
    site.release(schema, registry={"compatibility": "keep"})
    assert (site.levels, site.past.levels) == (["FORWARD", "FORWARD"], {})

    site.release(schema)
    site.release(schema, mode="observe")
    assert site.levels == ["FULL_TRANSITIVE", "FORWARD"]
    registry.configure(site.ingress, {"compatibility": "BACKWARD_TRANSITIVE"})
    site.release(schema, registry={"compatibility": "keep"})
    assert site.levels == ["BACKWARD_TRANSITIVE", "FORWARD"]


def as_json(site, schema, **clauses):
    (site.file.parent / "orders.json").write_text(json.dumps(schema))
    head = yaml.safe_load(site.file.read_text().split("\nfields:")[0]) | {"tier": 3}
    head |= {"format": "json", "schema": "orders.json", "key": {"format": "any"}, **clauses}
    site.file.write_text(yaml.safe_dump(head))


def publish_with(commit, site, tmp_path):
    flags = ("--bootstrap", site.bootstrap, "--registry", site.registry)
    flags += ("--namespace", site.namespace, "--force", "a bare contract")
    done = run_cli("publish", site.directory, *flags, env=release_environment(commit, tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_level_that_9d1a284_set_is_mended_and_the_users_is_not(
    registry, url, unique, bootstrap, tmp_path
):
    site = Site(tmp_path / "contracts", unique, bootstrap, url)
    ingress, published = f"{site.ingress}-value", f"{site.name}-value"
    as_json(site, old := obj(a="integer"))
    registry.register(published, RegisteredSchema(json.dumps(old), "JSON"))
    registry.configure(published, {"compatibility": "FULL_TRANSITIVE"})
    publish_with("9d1a284", site, tmp_path / "released")
    said = messages(site.doctor(status=1), "subject.compatibility").splitlines()
    [ours], [theirs] = ([m for m in said if m.startswith(f"{s} ")] for s in (ingress, published))
    assert ("Run `enforcer publish`" in ours, "compatibility: set" in theirs) == (True, True)

    forced = ("--force", "a bare contract")
    assert site.publish(*forced)["releases"][0]["actions"] == [f"set {ingress} to NONE"]
    as_json(site, obj(a="integer", b="string"), version="1.1.0")
    refused = site.publish("--dry-run", *forced, status=1)
    assert found(refused) == {"release.subject"}
    assert "compatibility: set" in messages(refused, "release.subject")

    as_json(site, obj(a="integer", b="string"), version="1.1.0", registry={"compatibility": "set"})
    site.publish(*forced)
    assert read_releases(site.cluster)[unique].levels == {
        ingress: SubjectLevel(set="NONE"),
        published: SubjectLevel(set="NONE", found="FULL_TRANSITIVE"),
    }


def test_keep_undoes_the_level_that_a926b40_set(registry, url, unique, bootstrap, tmp_path):
    site = Site(tmp_path / "contracts", unique, bootstrap, url)
    site.file.write_text(site.file.read_text().split("\nfields:")[0] + "\n")
    publish_with("a926b40", site, tmp_path / "released")
    subjects = (f"{site.ingress}-value", f"{site.name}-value")
    assert [registry.compatibility(subject) for subject in subjects] == ["FULL_TRANSITIVE"] * 2
    site.file.write_text(site.file.read_text() + "registry: {compatibility: keep}\n")
    assert "Run `enforcer publish`" in messages(site.doctor(), "subject.compatibility")
    site.publish("--force", "a bare contract")
    assert [registry.compatibility(subject) for subject in subjects] == [None, None]
    assert site.publish("--force", "a bare contract")["outcome"] == "unchanged"
