import json
import re

import pytest

from enforcer.contract.loading import load_bundle, load_contract
from enforcer.gate.draft.drafting import draft
from enforcer.gate.draft.seed import Seed
from enforcer.judge.validation import load_checked
from tests.support import kafka, orders
from tests.support.contract_files import EXAMPLES, record
from tests.support.processes import invoke


def drafted(schema, records):
    files = draft(Seed("a", "team", "a", {"a.avsc": json.dumps(schema)}, records=records))
    return load_bundle(files), files["contract.yaml"]


def test_a_schema_gives_a_directory_that_loads(tmp_path):
    schema = EXAMPLES / "orders/orders.avsc"
    assert invoke("init", schema, "--owner", "team-pay", "-o", tmp_path).exit_code == 0
    contract = load_checked([tmp_path]).contracts["orders"]
    assert (contract.spec.mode, contract.spec.owner) == ("observe", "team-pay")
    assert [path for path, f in contract.spec.fields.items() if f.pii] == [
        "email",
        "address.street",
    ]
    assert contract.schema.file.read_bytes() == schema.read_bytes()
    assert invoke("init", schema, "-o", tmp_path).exit_code == 2
    assert (
        "Add to teams.yaml: b"
        in invoke("init", schema, "-o", tmp_path, "--owner", "b", "--force").output
    )


def test_the_commented_clauses_load_once_uncommented():
    contract, text = drafted(orders.schema(), [])
    text = re.sub(r"(?m)^# (?=purpose|grain|tier|layer|service|consumers|  (?!name_of))", "", text)
    spec = load_bundle(contract.bundle | {"contract.yaml": text.replace("\n  # ", "\n  ")}).spec
    assert (spec.service.freshness.field, list(spec.consumers)) == ("placed_at", ["their_app"])


@pytest.mark.parametrize("schema", ["string", ["null", record(a="int")], record(), record(no="R")])
def test_odd_schemas_draft(schema):
    assert drafted(schema, [])[0].name == "a"


def test_real_schemas_draft(public, tmp_path):
    assert invoke("init", public / "avro/interop.avsc", "-o", tmp_path).exit_code == 0
    assert load_contract(tmp_path / "interop/contract.yaml").name == "interop"


@pytest.mark.parametrize(
    "secret",
    [
        "kim@example.com",
        "call +44 20 7946 0958",
        "(212) 555-0142",
        "4111 1111 1111 1111",
        "192.0.2.44",
        "2001:db8::1",
        "DE89370400440532013000",
        "078-05-1120",
    ],
)
def test_values_that_look_personal_mark_their_field(secret):
    contract, text = drafted(record(kind="string"), [{"kind": secret}] * 30)
    assert contract.is_pii("kind")
    assert secret not in text


def test_values_are_copied_only_from_a_vocabulary():
    schema = record(status="string", who="string", birthCountry="string")
    rows = [{"status": s, "who": f"Zed{s}", "birthCountry": f"Zed{s}"} for s in ("NO", "on") * 15]
    contract, text = drafted(schema, rows)
    assert contract.spec.fields["status"].in_ == ["NO", "on"]
    assert "Zed" not in text


@pytest.mark.parametrize(
    ("schema", "compacted", "order"),
    [
        (record(n="int"), False, None),
        (record(n="int"), True, "latest"),
        ([record(n="int") | {"name": name} for name in ("Placed", "Shipped")], False, "any"),
    ],
)
def test_the_order_is_drafted_where_something_shows_it(schema, compacted, order):
    files = draft(Seed("a", "team", "a", {"a.avsc": json.dumps(schema)}, compacted=compacted))
    assert load_bundle(files).spec.key.order == order
    assert "order: " in files["contract.yaml"]


def test_a_small_sample_suggests_nothing():
    assert drafted(record(n="int"), [{"n": 1}] * 5)[0].spec.fields == {}


def test_a_live_topic_gives_a_contract_that_its_records_keep(
    bootstrap, registry_url, unique, tmp_path
):
    kafka.create_topics(bootstrap, unique, partitions=2, config={"cleanup.policy": "compact"})
    schema_id = orders.register(registry_url, f"{unique}-value")
    sent = orders.orders(200)
    records = [kafka.Record(orders.framed(o, schema_id), str(o["order_id"]).encode()) for o in sent]
    kafka.produce(bootstrap, unique, records)
    cluster = ("--bootstrap", bootstrap, "--registry", registry_url, "--namespace", unique)
    result = invoke("init", "--topic", unique, "--name", "live", "-o", tmp_path, *cluster)
    assert result.exit_code == 0, result.output
    file = tmp_path / "live/contract.yaml"
    spec = load_contract(file).spec
    assert (spec.topics.published, spec.key.equals) == (unique, "order_id")
    assert spec.key.order == "latest"
    assert spec.fields["currency"].in_ == sorted({order["currency"] for order in sent})
    assert (spec.fields["email"].pii, spec.fields["email"].format) == (True, "email")
    assert (spec.fields["total"].min, spec.fields["lines"].min_length) == (0, 1)
    everything = file.read_text() + result.output
    assert not any(o["email"] in everything or o["address"]["street"] in everything for o in sent)
    audit = invoke("audit", file, *cluster)
    assert (audit.exit_code, "200" in audit.output) == (0, True), audit.output
