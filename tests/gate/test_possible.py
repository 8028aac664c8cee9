"""The prover against the judge: whatever it proves holds of every record that is forwarded."""

import json
import random
from decimal import Decimal

import pytest

from enforcer import Judge
from enforcer.contract.loading import load_contract
from enforcer.gate.possible import Possible
from enforcer.schema.paths import resolve

BOUNDS = ("min", "max", "greater_than", "less_than")
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 1}
WORDS = ["", "a", "b", "ab", "ba", "abc"]
TYPES = {
    "int": ("int", list(range(-5, 6))),
    "double": ("double", [n / 4 for n in range(-20, 21)]),
    "decimal": (DECIMAL, [Decimal(n) / 10 for n in range(-45, 46)]),
    "string": ("string", [*WORDS, "c", "bbbb", "aaaaa"]),
}


def constraint(chance, kind):
    if kind == "string":
        key = chance.choice(["in", "not_in", "min_length", "max_length", "pattern"])
        if key == "pattern":
            return key, chance.choice(["^a", "b"])
        return key, chance.sample(WORDS, 3) if "in" in key.split("_") else chance.randint(0, 3)
    key = chance.choice([*BOUNDS, *BOUNDS, "in", "not_in"])
    return key, chance.randint(-8, 8) / 4 if key in BOUNDS else chance.sample(range(-3, 4), 4)


@pytest.mark.parametrize("kind", TYPES)
def test_what_is_proved_is_true(tmp_path, kind):
    avro, values = TYPES[kind]
    schema = {"type": "record", "name": "R", "fields": [{"name": "x", "type": avro}]}
    (tmp_path / "r.avsc").write_text(json.dumps(schema))
    file, chance = tmp_path / "contract.yaml", random.Random(kind)

    def contract_with(constraints):
        head = {
            "enforcer": 1,
            "contract": "r",
            "version": "1.0.0",
            "owner": "t",
            "schema": "r.avsc",
        }
        topics = {"ingress": "in", "published": "out"}
        file.write_text(json.dumps(head | {"topics": topics, "fields": {"x": constraints}}))
        judge, contract = Judge.from_file(file), load_contract(file)
        passing = {value for value in values if judge.check_record({"x": value}).conforms}
        return contract, contract.spec.fields["x"].constraints().items(), passing

    claims = [contract_with(dict([constraint(chance, kind)])) for _ in range(25)]
    proved = 0
    for _ in range(40):
        contract, given, passing = contract_with(dict(constraint(chance, kind) for _ in range(3)))
        possible = Possible(resolve(contract.schema.parsed, "x"), given)
        assert not (possible.is_empty() and passing), given
        for _, [claim], meeting in claims:
            if passing and possible.proves(*claim):
                proved += 1
                assert passing <= meeting, (given, claim)
    assert proved > 50
