import json

import pytest

from enforcer.contract.loading import load_bundle
from enforcer.contract.problems import ContractError
from enforcer.schema.kinds import branches_of
from tests.support.judging import bundle, record

FILES = {
    "placed.avsc": record("shop.Placed", total="long", buyer=record("Buyer", name="string")),
    "refunded.avsc": record("shop.Refunded", amount="long"),
    "other.avsc": record("bank.Refunded", iban="string"),
}


def load(root, **clauses):
    files = bundle("int", root=root, **clauses)
    files["contract.yaml"] = json.dumps(json.loads(files["contract.yaml"]) | {"schema": [*FILES]})
    return load_bundle(files | {name: json.dumps(schema) for name, schema in FILES.items()})


def names(schema):
    return [branch.full_name for branch in branches_of(schema)]


@pytest.mark.parametrize(
    ("root", "expected"),
    [
        ("Placed", ["shop.Placed"]),
        (["Buyer"], ["shop.Buyer"]),
        (["Placed", "shop.Refunded"], ["shop.Placed", "shop.Refunded"]),
    ],
)
def test_root_chooses_the_top_level_and_the_text_that_a_registry_gets(root, expected):
    file = load(root).schema
    assert names(file.parsed) == expected
    assert names(file.format.parse(file.document)) == expected


@pytest.mark.parametrize(
    ("root", "message"),
    [
        ("Plaecd", "no record type Plaecd; did you mean Placed"),
        ("Refunded", "could be shop.Refunded or bank.Refunded"),
        (["Placed", "shop.Placed"], "listed twice"),
        ([], "a record type's name"),
    ],
)
def test_a_root_that_names_no_one_type_is_refused(root, message):
    with pytest.raises(ContractError, match=message):
        load(root)


def test_an_earlier_schema_keeps_the_types_that_it_had():
    union = [record("shop.Placed", total="long"), record("shop.Gone")]
    contract = load(["Placed", "shop.Refunded"], history=[record("shop.Placed"), union])
    assert [names(old.parsed) for old in contract.history] == [
        ["shop.Placed"],
        ["shop.Placed", "shop.Gone"],
    ]
