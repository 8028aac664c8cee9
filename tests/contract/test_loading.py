import json
import pickle
import random
from datetime import date, timedelta
from decimal import Decimal

import jsonschema
import pytest

from enforcer.contract.files.yaml_writer import write_yaml
from enforcer.contract.json_schema import contract_json_schema
from enforcer.contract.loading import load_bundle, load_contract
from enforcer.contract.problems import ContractError
from enforcer.judge.validation import compile_problems
from tests.support.contract_files import (
    EXAMPLES,
    HEAD,
    bundle,
    contract,
    full_bundle,
    problems,
    record,
    write,
)

WAIVER = "waivers: [{rule: '%s', until: 2027-01-15, by: team-payments, why: x}]"
STATES = "stream: {transitions: {field: %s, within: 1d, allow: %s}}"


def test_every_clause_loads_with_exact_values():
    spec = load_bundle(full_bundle(), check=compile_problems).spec
    assert str(spec.fields["total"].min) == "0.10"
    assert spec.fields["currency"].in_ == ["USD", "NO", "1e3"]
    assert spec.fields["placed_at"].max_age == timedelta(minutes=90)
    assert spec.service.null_rate == {"customer_id": Decimal("0.005")}
    assert spec.service.volume.max == 3
    assert spec.waivers[0].until == date(2027, 1, 15)
    assert spec.topics.dead_letter == "orders.dlq"


def test_defaults():
    spec = contract("fields:\nrules:\nwaivers:\n").spec
    assert (spec.mode, spec.on_violation) == ("enforce", "quarantine")
    assert (spec.compatibility, spec.wire) == ("full_transitive", "confluent")
    assert spec.stream.reference_wait == timedelta(minutes=1)
    assert (spec.fields, spec.waivers) == ({}, [])


def test_every_problem_comes_at_once_with_its_line():
    clauses = """\
teir: 1
layer: silvr
history: [gone.avsc]
fields:
  totl: {min: 0}
  email: {pattern: '(', min: 1}
  currency: {in: USD}
rules:
  paid: {check: status != "PAYED"}
owner: team-other
"""
    with pytest.raises(ContractError) as caught:
        load_bundle(bundle(clauses), check=compile_problems)
    found = caught.value.problems
    assert [problem.line for problem in found] == [7, 8, 9, 11, 12, 12, 13, 15, 16]
    assert {problem.contract for problem in found} == {"orders"}
    assert "contract.yaml:7: teir: unknown key; did you mean tier?" in str(caught.value)
    assert pickle.loads(pickle.dumps(caught.value)).problems == found


@pytest.mark.parametrize(
    ("clauses", "cause"),
    [
        ("fields: {total: {minimum: 0}}", "did you mean min?"),
        ("fields: {total: {means: gross, with tax}}", "quote text that holds a comma"),
        ("fields: {total: {min: }}", "has no value"),
        ("fields: {total: {min: '0'}}", "expected a number"),
        ("fields: {total: {min: .nan}}", "finite"),
        ("fields: {total: {max: 1e999999999}}", "finite"),
        ("fields: {email: {pii: yes}}", "true or false"),
        ("fields: {email: {min: 1}}", "did you mean min_length?"),
        ("fields: {total: {pattern: x}}", "needs a string"),
        ("fields: {total: {max_length: 3}}", "needs a string, bytes"),
        ("fields: {placed_at: {min: 0}}", "max_age"),
        ("fields: {email: {max_age: 1h}}", "needs a timestamp"),
        ("fields: {status: {in: [PAYED]}}", "did you mean PAID?"),
        ("fields: {currency: {in: [978]}}", "put it in quotes"),
        ("fields: {currency: {in: []}}", "empty"),
        ("fields: {lines.*.quantity: {in: [1.5]}}", "can never be 1.5"),
        ("fields: {tags: {pattern: x}}", "tags.*"),
        ("fields: {total: {mask: hash}}", "plain text"),
        ("fields: {order_id: {mask: hash}}", "uuid"),
        ("fields: {email: {mask: remove}}", "never null"),
        ("fields: {email: {mask: hash}}\nkey: {equals: email}", "unmasked"),
        ("fields: {customer_id: {references: customers}}", "CONTRACT.PATH"),
        ("fields: {customer_id: {references: orders.customer_id}}", "itself"),
        ("key: {equals: lines.*.sku}", "has many"),
        ("key: {format: avro}", "go together"),
        ("retention: 30", "not a duration"),
        ("retention: 0s", "more than zero"),
        ("retention: 999999999999w", "longer than"),
        ("tier: 4", "less than or equal to 3"),
        ("tier: true", "whole number"),
        ("rules: {Paid: {check: 'true'}}", "not a valid name"),
        ("rules: {paid: {check: 'true', rollout: 0.1}}", "not a percentage"),
        ("rules: {paid: {check: 'true', rollout: 110%}}", "more than 100%"),
        ("rules: {paid: {chek: 'true'}}", "did you mean check?"),
        ("stream: {unique: {fields: [order], within: 1h}}", "did you mean order_id?"),
        ("stream: {unique: {fields: [address], within: 1h}}", "plain value"),
        (STATES % ("status", "{PLACED: [PAYED]}"), "did you mean PAID?"),
        (STATES % ("total", "{}"), "needs an enum"),
        ("service: {freshness: {field: email, within: 5m}}", "needs a timestamp"),
        ("service: {freshness: {field: placed_at}}", "give within"),
        ("service: {null_rate: {customer: 1%}}", "did you mean customer_id?"),
        ("service: {distribution: [address]}", "needs a number"),
        ("service: {distribution: [email]}\nfields: {email: {pii: true}}", "is pii"),
        ("service: {invariants: {x: {sum: email, window: 1h, min: 0}}}", "needs a number"),
        ("service: {invariants: {x: {sum: total, window: 1h}}}", "give min or max"),
        (WAIVER % "avro.malformed", "cannot be waived"),
        (WAIVER % "wire.framing", "cannot be waived"),
        (WAIVER % "schema.forward", "cannot be waived"),
        (WAIVER % "total:mn" + "\nfields: {total: {min: 0}}", "did you mean total:min?"),
        ("deprecated: {sunset: 2027-02-30}", "no day"),
        ("rules: {some: total > 0}", "its keys are check, message"),
        ("key: order_id", "its keys are format"),
        ("fields: {total: {type: decimal}}", "comes from the schema"),
        ("fields: {total: {nullable: false}}", "required: true"),
        ("fields: {order_id: {unique: true}}", "write stream:"),
    ],
)
def test_one_mistake_gives_one_problem(clauses, cause):
    [problem] = problems(clauses)
    assert cause in problem.message
    assert problem.line >= 7


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("1.0.0", "1.10", "like 1.10.0"),
        ("enforcer: 1", "enforcer: 2", "file format 1"),
        ("owner: team-payments\n", "", "owner: is required"),
        ("owner:", "ownr:", "did you mean owner?"),
        ("orders.in", "orders", "must differ"),
        ("orders.in", "orders in", "not a topic name"),
        ("orders.avsc", "order.avsc", "no such file"),
    ],
)
def test_mistakes_in_the_required_keys(before, after, cause):
    [problem] = problems(head=HEAD.replace(before, after))
    assert cause in problem.message


def test_a_key_of_a_map_is_no_path():
    schema = record(tags={"type": "map", "values": "string"})
    [problem] = problems("fields: {tags.colour: {required: true}}", schema)
    assert "tags.* names all of a map's values" in problem.message


def test_an_odcs_file_is_sent_to_import():
    [problem] = problems(head="apiVersion: v3.1.0\nkind: DataContract\nversion: 1.0.0\n")
    assert "enforcer import" in problem.message


def test_a_flood_of_mistakes_is_counted_and_cut_short():
    clauses = "fields:\n" + "".join(f"  gone{n}: {{mn: 0}}\n" for n in range(500))
    with pytest.raises(ContractError) as caught:
        contract(clauses)
    assert len(caught.value.problems) == 1000
    assert str(caught.value).endswith("and 800 more")


def test_whole_numbers_can_be_states():
    schema = record(step="int")
    loaded = contract(STATES % ("step", "{1: [2]}"), schema)
    assert loaded.spec.stream.transitions.allow == {"1": ["2"]}
    assert problems(STATES % ("step", "{one: [2]}"), schema)


def test_every_branch_of_a_union_must_fit():
    assert not problems("fields: {v: {min: 0}}", record(v=["null", "int", "double"]))
    assert problems("fields: {v: {min: 0}}", record(v=["int", "string"]))


def test_any_damage_gives_a_contract_or_a_contract_error():
    chance, files = random.Random(1), full_bundle()
    document = load_bundle(files).document
    junk = [None, True, -1, Decimal("1.5"), "", "x", "*", [], [None], [[1]], {}, {"x": None}]

    def damaged(value):
        if chance.random() < 0.015:
            return chance.choice(junk)
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items() if chance.random() > 0.005}
        return [damaged(item) for item in value] if isinstance(value, list) else value

    outcomes = set()
    for _ in range(150):
        text = write_yaml(damaged(document))
        try:
            outcomes.add(load_bundle(files | {"contract.yaml": text}, check=compile_problems).name)
        except ContractError as error:
            outcomes.add(len(error.problems) > 0)
    assert outcomes >= {"orders", True}
    assert False not in outcomes


def test_history_may_use_the_types_that_schema_lists():
    money, order = json.dumps(record("Money", cents="long")), record(total="Money")
    loaded = contract(
        "history: [old.avsc]\nfields: {total.cents: {min: 0}}",
        order,
        head=HEAD.replace("orders.avsc", "[money.avsc, orders.avsc]"),
        **{"money.avsc": money, "old.avsc": json.dumps(order)},
    )
    assert [reference.text for reference in loaded.schema.references] == [money]
    assert loaded.history[0].identity == loaded.schema.identity


def test_a_bundle_loads_as_its_files_did(tmp_path):
    loaded = load_contract(write(tmp_path, full_bundle()))
    stored = json.loads(json.dumps(loaded.bundle, sort_keys=True))
    assert load_bundle(stored).spec == loaded.spec
    assert load_bundle(stored).digest == loaded.digest
    stored["history/0.9.0.avsc"] += "\n"
    assert load_bundle(stored).digest != loaded.digest


def test_read_by():
    loaded = load_bundle(full_bundle())
    assert loaded.read_by("lines[2].sku") == loaded.read_by("lines") == ("archive", "finance_mart")
    assert loaded.read_by("lines.*.quantity") == ("archive",)


def test_pii_covers_descendants_and_every_use_of_a_type():
    row = record(
        "Row", id="long", email="string", home=record("Place", city="string"), work="Place"
    )
    envelope = record(before=["null", row], after=["null", "Row"], op="string")
    loaded = contract("fields: {after.email: {mask: hash}, after.home: {pii: true}}", envelope)
    for path in ("after.email", "before.email", "before.home.city", "after.work.city", "unknown"):
        assert loaded.is_pii(path), path
    assert not any(map(loaded.is_pii, ("after", "after.id", "op")))
    assert [loaded.holds_pii(path) for path in ("", "before", "op")] == [True, True, False]
    assert loaded.mask_of("before.email") == "hash"
    assert problems("fields: {after.email: {mask: hash}, before.email: {mask: redact}}", envelope)
    assert problems("fields: {after.email: {mask: hash}}\nkey: {equals: before.email}", envelope)


def test_a_key_may_not_equal_a_record_with_a_mask_inside():
    person = record("Person", email="string")
    key = "key: {format: avro, schema: key.avsc, equals: who}\n"
    files = {"key.avsc": json.dumps(person)}
    assert not problems(key, record(who=person), **files)
    [problem] = problems(key + "fields: {who.email: {mask: hash}}", record(who=person), **files)
    assert "unmasked" in problem.message


def test_the_json_schema_takes_what_loads_and_refuses_slips():
    validator = jsonschema.Draft202012Validator(contract_json_schema())
    validator.check_schema(validator.schema)
    full = load_bundle(full_bundle()).document
    for document in [full, *(load_contract(f).document for f in EXAMPLES.glob("*/contract.yaml"))]:
        validator.validate(document)
    for slip in ({"teir": 1}, {"version": "1.10"}, {"retention": 30}, {"purpose": None}):
        assert not validator.is_valid(full | slip)


def test_the_shipped_json_schema_is_current():
    shipped = json.loads((EXAMPLES.parent / "docs/contract.schema.json").read_text())
    assert shipped == contract_json_schema(), "run: enforcer export --format json-schema -o ..."
