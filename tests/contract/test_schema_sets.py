import json

import pytest

from enforcer.contract.loading import load_bundle, load_contract
from enforcer.contract.problems import ContractError
from tests.support.judging import array, record

SHOP = {"namespace": "shop"}
COUNTRY = {"type": "enum", "name": "Country", "symbols": ["DE"], **SHOP}
ADDRESS = record("Address", country="Country") | SHOP
ORDER = record("Order", ship_to="shop.Address", past=array("Address")) | SHOP
FILES = {"s/a_order.avsc": ORDER, "s/m/address.avsc": ADDRESS, "s/z_country.avsc": COUNTRY}


def load(folder, files=FILES, **clauses):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    head = {"enforcer": 1, "contract": "c", "version": "1.0.0", "owner": "t"}
    topics = {"topics": {"ingress": "c.in", "published": "c"}}
    (folder / "contract.yaml").write_text(json.dumps(head | topics | clauses))
    contract = load_contract(folder / "contract.yaml")
    again = load_bundle(contract.bundle)
    assert (again.digest, again.schema.identity) == (contract.digest, contract.schema.identity)
    return contract


@pytest.mark.parametrize(
    "schema",
    ["s", "s/", "./s", ".", "s/**/*.avsc", "s/**", ["s/*.avsc", "s/m"], ["s", "s/a_order.avsc"]],
)
def test_files_load_in_dependency_order(tmp_path, schema):
    contract = load(
        tmp_path, FILES | {"s/..data/copy.avsc": ORDER, "s/notes.md": "x"}, schema=schema
    )
    assert contract.schema.parsed.full_name == "shop.Order"
    assert list(contract.bundle)[1:] == list(reversed(FILES))


def test_unrelated_schemas_need_a_root_and_are_left_out(tmp_path):
    files = FILES | {"s/refund.avsc": record("Refund", n="int"), "s/x.avsc": record("X", n="int")}
    with pytest.raises(ContractError, match=r"3 unrelated schemas \(shop.Order, Refund, X\).*root"):
        load(tmp_path, files, schema="s")
    assert set(load(tmp_path, files, schema="s", root="Order").bundle) == {"contract.yaml", *FILES}
    both = load(tmp_path, files, schema="s", root=["Order", "Refund"])
    assert [one.name for one in both.schema.parsed.branches] == ["Order", "Refund"]
    with pytest.raises(ContractError, match="none of its files defines Ordre"):
        load(tmp_path, files, schema="s", root="Ordre")


def test_generated_files_each_hold_a_copy_of_what_they_use(tmp_path):
    address = record("Address", country=COUNTRY) | SHOP
    whole = record("Order", ship_to=address) | SHOP
    files = {"s/Order.avsc": whole, "s/Address.avsc": address, "s/Country.avsc": COUNTRY}
    assert list(load(tmp_path, files, schema="s").bundle)[1:] == ["s/Order.avsc"]


def test_history_and_readers_in_the_folder_are_not_the_schema(tmp_path):
    old = record("Order", ship_to="Address") | SHOP
    reader = {"r": {"team": "t", "schema": "s/0_old.avsc"}}
    files = FILES | {"s/0_old.avsc": old}
    contract = load(tmp_path, files, schema="s", history=["s/0_old.avsc"], consumers=reader)
    assert [len(one.parsed.fields) for one in (contract.schema, *contract.history)] == [2, 1]


def test_a_file_named_like_a_glob_is_that_file(tmp_path):
    assert load(tmp_path, {"v[1].avsc": COUNTRY}, schema="v[1].avsc").schema.parsed.symbols


@pytest.mark.parametrize(
    ("files", "schema", "message"),
    [
        ({}, "target/*.avsc", "holds no .avsc file; if they are generated, build first"),
        ({"s/o.avdl": "protocol P {}"}, "s", "idl2schemata"),
        ({"o.avdl": "protocol P {}"}, "o.avdl", "idl2schemata.*--against live"),
        (FILES | {"s/m/address.avsc": "{\n,"}, "s", r"s/m/address.avsc:2: not valid JSON"),
        ({"s/a_order.avsc": ORDER}, "s", "a_order.avsc:1: .*unknown type 'shop.Address'"),
    ],
)
def test_the_cause_is_named(tmp_path, files, schema, message):
    with pytest.raises(ContractError, match=message):
        load(tmp_path, files, schema=schema)
