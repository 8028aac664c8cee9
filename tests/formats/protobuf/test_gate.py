import copy
import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from enforcer.contract.evolution import succession_findings
from enforcer.formats import format_named
from enforcer.gate.diff import diff_contracts
from enforcer.gate.rules import RULES, Outcome
from enforcer.wire.base import Rooted
from tests.support.formats import contract_of, found, judge_of, proto
from tests.support.requirements import require_program

OLD = "int32 a = 1; string b = 2;"
RESERVED = 'int32 a = 1; reserved 2; reserved "b";'


def schema(fields):
    return proto(f"message M {{ {fields} }}")


def breaks(old, new, **clauses):
    clauses.setdefault("wire", "confluent")
    sides = (contract_of("protobuf", schema(one), **clauses) for one in (old, new))
    return {f.rule for f in diff_contracts(*sides) if RULES[f.rule].outcome is Outcome.BREAKING}


@pytest.mark.parametrize("compatibility", ["backward", "forward", "full_transitive"])
def test_a_reused_number_is_refused_under_every_mode(compatibility):
    reuse, mode = "int32 a = 1; string c = 2;", {"compatibility": compatibility}
    assert breaks(OLD, reuse, **mode) == {"schema.retired"}
    assert "schema.retired" in breaks(RESERVED, reuse, **mode)
    assert "schema.retired" in breaks("int32 a = 1;", reuse, history=[schema(OLD)], **mode)
    judge = judge_of("protobuf", schema(OLD), wire="confluent", **mode)
    assert not judge.learn("value", Rooted(1, (0,)), (schema(reuse), []))
    assert found(judge, b"\0\0\0\0\1\0") == [("schema.retired", "c")]


def test_only_the_gate_asks_for_a_reservation():
    assert breaks(OLD, "int32 a = 1;") == {"field.unreserved"}
    assert breaks(OLD, RESERVED) == set()
    judge = judge_of("protobuf", schema(OLD), wire="confluent")
    assert judge.learn("value", Rooted(1, (0,)), (schema("int32 a = 1;"), []))


def test_bare_records_may_gain_a_field_and_never_lose_one():
    assert breaks(OLD, f"{OLD} bool c = 3;", wire="bare") == set()
    assert breaks(OLD, RESERVED, wire="bare") == {"schema.layout"}


TYPES = ["int32", "uint32", "sint32", "int64", "uint64", "fixed32", "sfixed32", "bool", "string"]
TYPES += ["bytes", "double", "float", "E", "F", "Inner", "Other", "map<string, int32>"]
LABELS = ["", "optional", "repeated", "oneof one", "oneof two"]


def shape_from(chance):
    def members():
        return {
            "fields": [
                [f"f_{n}", n, chance.choice(TYPES), chance.choice(LABELS), ""] for n in (1, 2, 3)
            ],
            "reserved": ["9"],
        }

    values = [["Z", 0], ["A", 1], ["B", 2]]
    return {"M": members(), "Inner": members(), "E": {"fields": values, "reserved": ["9"]}}


def edited(chance, shape):
    shape = copy.deepcopy(shape)
    name = chance.choice(["M", "M", "Inner", "E"])
    fields, reserved = shape[name].values()
    field, kind = chance.choice(fields[1:]), chance.randrange(6 if name == "E" else 10)
    if kind == 0:
        fields.append(["added", 4, *field[2:]])
    elif kind in (1, 2):
        fields.remove(field)
        reserved += [str(field[1]), f'"{field[0]}"'][: chance.choice([0, 1, 2, 2])]
    elif kind == 3:
        field[0] = "renamed"
    elif kind == 4:
        field[1] = 5
    elif kind == 5:
        reserved[0] = chance.choice(["8 to 10", "8"])
    elif kind in (6, 7):
        near = TYPES.index(field[2]) + chance.choice([-1, 1])
        field[2] = TYPES[near % len(TYPES)]
    elif kind == 8:
        field[3] = chance.choice(LABELS)
    else:
        field[4] = chance.choice([' [json_name = "other"]', " [deprecated = true]"])
    return shape


def source(shape, package):
    lines = [f'syntax = "proto3"; package {package}; message Other {{}} enum F {{ Y = 0; }}']
    for name, (fields, reserved) in ((name, one.values()) for name, one in shape.items()):
        groups = {}
        for field, number, *more in fields:
            kind, label, options = more or ("", "", "")
            label = "" if kind.startswith("map") else label
            group = label if label.startswith("oneof") else ""
            text = f"{'' if group else label} {kind} {field} = {number}{options};"
            groups.setdefault(group, []).append(text)
        body = [f"{g} {{ {' '.join(own)} }}" if g else " ".join(own) for g, own in groups.items()]
        body += [f"reserved {one};" for one in reserved]
        body += ["Inner inner = 20; E e = 21;"] * (name == "M")
        lines.append(f"{'enum' if name == 'E' else 'message'} {name} {{ {' '.join(body)} }}")
    return "\n".join(lines)


def test_generated_pairs_break_exactly_where_buf_says(tmp_path):
    """Each pair has a package of its own, so that each side is compiled once."""
    buf, chance, format = require_program("buf"), random.Random(1), format_named("protobuf")
    pairs = 400
    olds = [shape_from(chance) for _ in range(pairs)]
    sides = []
    for side, shapes in (("old", olds), ("new", [edited(chance, one) for one in olds])):
        texts = [(Path(f"p{n}.proto"), source(one, f"p{n}")) for n, one in enumerate(shapes)]
        (tmp_path / side).mkdir()
        (tmp_path / side / "buf.yaml").write_text("version: v2\nbreaking: {use: [WIRE_JSON]}\n")
        for file, text in texts:
            (tmp_path / side / file).write_text(text)
        sides.append({one.full_name: one for one in format.record_types(format.load(texts))})
    command = [buf, "breaking", "new", "--against", "old", "--error-format", "json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 100, done.stderr
    theirs = {
        int(re.search(r"p(\d+)\.", json.loads(line)["path"])[1])
        for line in done.stdout.splitlines()
    }
    ours = set()
    for number in range(pairs):
        old, new = (side[f"p{number}.M"] for side in sides)
        problems = succession_findings(format, [("old", old)], ("new", new), "full")
        ours |= {number} if problems or format.unreserved(old, new) else set()
    assert ours == theirs
    assert pairs / 4 < len(ours) < pairs * 3 / 4
