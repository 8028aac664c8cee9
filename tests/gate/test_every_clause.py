"""No clause can change unclassified, also one that joins the model later."""

import copy
import json
from typing import get_args

import pytest
from pydantic import BaseModel

from enforcer.contract.loading import load_text
from enforcer.contract.model import ContractSpec
from enforcer.gate.diff import diff_contracts
from enforcer.gate.rules import RULES, Outcome
from tests.support.gate import BASE, day

# Every clause, as a pair of values wherever there can be two. Each pair differs in effect.
CONSTRAINED = {
    "coupon": {
        "required": (True, False),
        "pattern": ("^a", "^b"),
        "format": ("email", "uri"),
        "min_length": (1, 2),
        "max_length": (50, 60),
        "not_in": (["ab@example.com"], ["ac@example.com"]),
    },
    "total": {"min": (0, 1), "max": (10, 11)},
    "lines.*.quantity": {"greater_than": (0, 1), "less_than": (10, 11)},
    "currency": {"in": (["USD"], ["EUR"])},
    "placed_at": {"max_age": ("1h", "2h"), "max_future": ("1m", "2m")},
}
HEADERS = {
    "ce_id": CONSTRAINED["coupon"],
    "ce_sequence": CONSTRAINED["total"],
    "attempt": CONSTRAINED["lines.*.quantity"],
    "ce_source": CONSTRAINED["currency"],
    "ce_time": CONSTRAINED["placed_at"],
}
CLAUSES = {
    "enforcer": 1,
    "contract": ("orders", "sales"),
    "version": "1.0.0",
    "owner": ("team-a", "team-b"),
    "purpose": ("One.", "Two."),
    "grain": ("an order", "a line"),
    "tier": (1, 2),
    "layer": ("silver", "gold"),
    "upstream": (["a"], ["b"]),
    "mode": ("enforce", "observe"),
    "topics": {
        "ingress": ("in", "in2"),
        "published": ("out", "out2"),
        "dead_letter": ("dead", "dead2"),
        "partitions": (1, 2),
    },
    "retention": {"published": ("1d", "2d"), "ingress": ("1d", "2d"), "dead_letter": ("1d", "2d")},
    "schema": ("orders.avsc", "wider.avsc"),
    "history": ([], ["older.avsc"]),
    "retired": ([], ["voucher"]),
    "compatibility": ("full", "backward"),
    "unlisted_schemas": ("allow", "warn"),
    "unlisted_fields": ("quarantine", "remove"),
    "wire": ("confluent", "single_object"),
    "registry": {
        "context": ("a", "b"),
        "subjects": ("topic", "record"),
        "compatibility": ("set", "keep"),
    },
    "key": {
        "format": "avro",
        "schema": ("int.avsc", "long.avsc"),
        "equals": ("order_id", "status"),
        "partitioner": ("murmur2", "crc32"),
        "order": ("latest", "any"),
    },
    "tombstones": ("forward", "quarantine"),
    "on_violation": ("quarantine", "warn"),
    "fields": CONSTRAINED
    | {
        "order_id": {
            "references": ("a.id", "b.id"),
            "means": ("this", "that"),
            "pii": (True, False),
            "action": ("warn", "halt"),
        },
        "email": {"mask": ("hash", "redact")},
        "payload": {"embeds": ("text.json", "number.json")},
    },
    "headers": HEADERS
    | {
        "tenant": {
            "required": True,
            "means": ("this", "that"),
            "pii": (True, False),
            "action": ("warn", "halt"),
        },
        "ce_subject": {"mask": ("hash", "redact")},
    },
    "type_header": {
        "name": ("ce_type", "type"),
        "types": ({"placed": "Order"}, {"made": "Order"}),
    },
    "rules": {
        "cheap": {
            "check": ("total < 5", "total < 6"),
            "message": ("One.", "Two."),
            "action": ("warn", "halt"),
            "rollout": ("10%", "20%"),
        }
    },
    "stream": {
        "unique": {"fields": (["order_id"], ["status"]), "within": ("1h", "2h")},
        "transitions": {
            "field": ("status", "channel"),
            "within": ("1h", "2h"),
            "allow": ({"PLACED": ["PAID"]}, {"PAID": ["PLACED"]}),
        },
        "reference_wait": ("1m", "2m"),
    },
    "service": {
        "freshness": {
            "field": ("placed_at", "paid_at"),
            "within": ("1m", "2m"),
            "max_silence": ("1m", "2m"),
        },
        "volume": {
            "min": ("10%", "20%"),
            "max": ("200%", "300%"),
            "of": "same_hour_last_4_weeks",
            "min_per_hour": (1, 2),
        },
        "null_rate": ({"coupon": "1%"}, {"coupon": "2%"}),
        "distribution": (["total"], ["currency"]),
        "invariants": {
            "a": {"mean": ("total", "lines.*.quantity"), "window": ("1h", "2h"), "min": (1, 2)},
            "b": {"sum": ("total", "lines.*.quantity"), "window": "1h", "max": (1, 2)},
        },
        "breaker": {"violations": ("1%", "2%"), "window": ("1m", "2m"), "min_records": (1, 2)},
    },
    "views": {
        "support": {
            "topic": ("help", "help2"),
            "unmask": ([], ["email"]),
            "retention": ("3d", "4d"),
        },
        "partners": {"topic": "partners", "mask": {"email": ("redact", "remove")}},
    },
    "consumers": {
        "mart": {
            "view": ("support", "partners"),
            "team": ("team-a", "team-b"),
            "reads": (["currency"], ["total"]),
            "group": ("a", "b"),
            "principal": ("User:a", "User:b"),
            "schema": ("orders.avsc", "wider.avsc"),
            "expects": {"fields": CONSTRAINED, "headers": HEADERS, "freshness": ("1m", "2m")},
            "accepts": ("0.1.0", "0.2.0"),
            "leaving": (False, True),
        }
    },
    "waivers": [
        {
            "rule": ("cheap", "total:min"),
            "until": (day(1), day(2)),
            "by": ("team-a", "team-b"),
            "why": ("one", "two"),
        }
    ],
    "breaking": {"version": ("0.1.0", "0.2.0"), "why": ("One.", "Two.")},
    "deprecated": {"sunset": (day(100), day(200)), "successor": ("a", "b")},
}
# One value only; the version, which is the verdict's subject; a format that `schema` pins here.
UNPAIRED = {"ContractSpec.enforcer", "Volume.of", "ContractSpec.version", "Key.format"}
UNPAIRED |= {"ContractSpec.format"}  # it needs another schema; see tests/formats/test_gate.py
UNPAIRED |= {"ContractSpec.extends", "ContractSpec.cdc"}  # see test_extends.py and test_cdc.py
UNPAIRED |= {"ContractSpec.root", "Rule.for_"}  # these need event types: test_event_types.py


def pairs(node, keys=()):
    if isinstance(node, tuple):
        yield keys
    elif isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from pairs(child, (*keys, key))


def chosen(node, second_at, keys=()):
    if isinstance(node, tuple):
        return copy.deepcopy(node[keys == second_at])
    if isinstance(node, dict):
        return {key: chosen(child, second_at, (*keys, key)) for key, child in node.items()}
    if isinstance(node, list):
        return [chosen(child, second_at, (*keys, i)) for i, child in enumerate(node)]
    return node


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        for field in annotation.model_fields.values():
            yield from models_in(field.annotation)
    for argument in get_args(annotation):
        yield from models_in(argument)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clauses")
    schema = json.loads((BASE / "orders" / "orders.avsc").read_text())
    schema["fields"].append({"name": "paid_at", "type": "long"})
    schema["fields"].append({"name": "payload", "type": "string"})
    for name, kind in (("text", "string"), ("number", "number")):
        (folder / f"{name}.json").write_text(json.dumps({"type": kind}))
    extra = {"name": "note", "type": "string", "default": ""}
    older = [field for field in schema["fields"] if field["name"] != "coupon"]
    files = {
        "orders": schema,
        "wider": schema | {"fields": [*schema["fields"], extra]},
        "older": schema | {"fields": older},
        "int": "int",
        "long": "long",
    }
    for name, document in files.items():
        (folder / f"{name}.avsc").write_text(json.dumps(document))
    return lambda second_at: load_text(json.dumps(chosen(CLAUSES, second_at)), folder / "c.yaml")


def test_the_pairs_cover_the_model(load):
    paired, spec = set(), load(None).spec
    for keys in pairs(CLAUSES):
        value = spec
        for key in keys:
            if isinstance(value, BaseModel):
                name = {f.alias or n: n for n, f in type(value).model_fields.items()}[key]
                paired.add(f"{type(value).__name__}.{name}")
                value = getattr(value, name)
            else:
                value = value[key]
    declared = {f"{m.__name__}.{n}" for m in models_in(ContractSpec) for n in m.model_fields}
    assert declared - paired == UNPAIRED


@pytest.mark.parametrize("keys", list(pairs(CLAUSES)), ids=lambda keys: ".".join(map(str, keys)))
def test_a_change_either_way_has_a_class_of_its_own(load, keys):
    one, other = load(None), load(keys)
    for old, new in ((one, other), (other, one)):
        found = [f for f in diff_contracts(old, new) if RULES[f.rule].outcome is not Outcome.ERROR]
        assert [finding for finding in found if "restated" not in finding.message]


@pytest.mark.parametrize(
    ("old", "new", "weakened"),
    [
        ("7d", {"published": "7d", "ingress": "7d"}, []),
        ("7d", {"published": "9d", "ingress": "3d"}, ["retention.ingress"]),
        ({}, {"dead_letter": "30d"}, ["retention.dead_letter"]),
        ({"dead_letter": "30d"}, {}, []),
    ],
)
def test_a_shorter_retention_of_any_topic_is_a_weakening(old, new, weakened):
    def contract(retention):
        topics = {"ingress": "in", "published": "out"}
        clauses = {"enforcer": 1, "contract": "c", "version": "1.0.0", "owner": "team-a"}
        clauses |= {"topics": topics, "schema": "orders.avsc", "retention": retention}
        return load_text(json.dumps(clauses), BASE / "orders" / "c.yaml")

    found = diff_contracts(contract(old), contract(new))
    said = [one.message for one in found if one.rule == "service.weakened"]
    assert all(clause in message for clause, message in zip(weakened, said, strict=True))
