"""Patterns that need backtracking. The schemas in tests/cases/generated are real tools' output."""

import json
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest

from enforcer.engine.faults import Unchecked
from enforcer.formats.base import SchemaError
from enforcer.formats.json.patterns import backtracking_search
from enforcer.journal.ledger import PLATFORM_RULES
from tests.formats.json.test_gate import UNDECIDED, objections
from tests.support.formats import DRAFT_2020, found, judge_of, obj

GENERATED = Path(__file__).parents[2] / "cases" / "generated"
SLOW, STALLING = "^(?=(a+)+b)", "a" * 60


def generated(name):
    return json.loads((GENERATED / name).read_text()) | {"required": []}


def test_pydantic_s_decimals():
    judge = judge_of("json", generated("pydantic-2.12.json"))
    assert found(judge, {"a": "-12.50", "b": "12345678.90", "c": 3, "d": "0" * 5000}) == []
    for name, text in [("a", "."), ("a", "1,5"), ("c", "1.234"), ("b", "+")]:
        assert found(judge, {name: text}) == [("json.schema", name)]
    [violation] = judge.judge(b'{"a": "x"}', None, None, 0).violations
    assert violation.expected == r"a match for ^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"


@pytest.mark.parametrize("draft", ["draft-4", "draft-2020-12"])
def test_zod_s_formats(draft):
    judge = judge_of("json", generated(f"zod-4.6-{draft}.json"))
    for name, good, bad in [
        ("hostname", ".".join(["a" * 63] * 3), ".".join(["a" * 63] * 5)),
        ("duration", "P1Y2M3DT4H5.5S", "P1W2D"),
        ("emoji", "😀👍", "12"),
        ("email", "a.b@example.com", "a..b@example.com"),
        ("pos", 0.5, 0),
        ("tuple", ["a", 1], ["a", 1, 2]),
    ]:
        assert found(judge, {name: good}) == []
        assert found(judge, {name: bad}) == [("json.schema", name)]


@pytest.mark.parametrize("mask", ["hash", "redact"])
def test_a_mask_on_zod_s_email_writes_an_address(mask):
    body, fields = b'{"email": "ada@example.com"}', {"email": {"mask": mask}}
    zod = judge_of("json", generated("zod-4.6-draft-2020-12.json"), fields=fields)
    plain = judge_of("json", obj(email="string"), fields=fields)
    address, text = (json.loads(one.judge(body, None, None, 0).value) for one in (zod, plain))
    assert address == {"email": text["email"].strip("[]") + "@masked.invalid"}
    assert found(zod, address) == []


def test_a_pattern_that_a_linear_engine_runs_stays_with_it():
    assert backtracking_search("^(a+)+b") is None
    assert found(judge_of("json", {"pattern": "^(a+)+b"}), "a" * 10**5) == [("json.schema", "")]


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^(?<q>['\"]).*\k<q>$", "'a'", "'a\""),
        (r"(?<=^\d+)x", "12x", "a2x"),
        (r"(?<=\1(a))b", "aab", "cab"),  # a look-behind runs from right to left
        (r"^(?:(a)|b)*\1$", "ab", "ba"),  # each round forgets the capture
        (r"^(?=(a+))\1b", "aab", "aa"),
        (r"^(?!x)\w\b", "aé", "ab"),
        (r"^(?!x).$", "😀", "\n"),
        (r"^(?!x)\ud83d\ude00[^]$", "😀\n", "😀"),
        (r"^(?!x)\d$", "1", "٣"),
        (r"^(?!x)a{,2}]$", "a{,2}]", "a]"),
    ],
)
def test_the_dialect_is_ecmascript_s(pattern, good, bad):
    search = backtracking_search(pattern)
    assert (search(good), search(bad)) == (True, False)


@pytest.mark.parametrize(
    "pattern", ["(?=a))", r"(?=a)\2", "(?=a)[", "(?=a)**", r"(?=a)\Z", "(?=a)(ab){99999}", "(" * 99]
)
def test_what_is_no_pattern_is_refused(pattern):
    with pytest.raises(SchemaError, match="the pattern"):
        backtracking_search(pattern)


def pattern_from(chance, depth=0):
    terms = []
    for _ in range(chance.randint(1, 3)):
        kind = chance.random() if depth < 2 else 1
        if kind < 0.2:
            terms.append(f"(?{chance.choice('=!')}{pattern_from(chance, depth + 1)})")
        elif kind < 0.3:
            terms.append(chance.choice(["^", "$", r"\b", "(?<=a)", "(?<![ab]-)"]))
        else:
            atom = chance.choice(["a", "b", ".", "[^a]", r"\w"])
            atom = f"({pattern_from(chance, depth + 1)})" if kind < 0.55 else atom
            terms.append(atom + chance.choice(["", "", "*", "+", "?", "*?", "{2}", "{1,2}?"]))
    return "".join(terms) + (f"|{pattern_from(chance, 2)}" if chance.random() < 0.2 else "")


def test_matches_are_those_of_python_s_engine():
    chance, verdicts = random.Random(1), []
    for _ in range(300):
        pattern = "(?!c)" + pattern_from(chance)
        search = backtracking_search(pattern)
        for _ in range(20):
            text = "".join(chance.choices("ab-", k=chance.randint(1, 5)))
            with suppress(Unchecked):
                verdicts.append(search(text))
                assert verdicts[-1] == bool(re.search(pattern, text)), (pattern, text)
    assert len(verdicts) > 0.99 * 300 * 20
    assert 0.1 < sum(verdicts) / len(verdicts) < 0.9


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": SLOW}, STALLING),
        ({"pattern": "(?=.*x)y"}, "a" * 10**5),  # it never backtracks far, but scans and scans
        ({"not": {"pattern": SLOW}}, STALLING),
        ({"if": {"pattern": SLOW}, "then": False}, STALLING),
        ({"oneOf": [{"pattern": SLOW}, {"type": "string"}]}, STALLING),
        ({"propertyNames": {"not": {"pattern": SLOW}}}, {STALLING: 1}),
        ({"patternProperties": {SLOW: False}}, {STALLING: 1}),
        ({"not": {"patternProperties": {SLOW: False}}}, {STALLING: 1}),
    ],
    ids=range(8),
)
def test_running_out_of_steps_is_the_platform_s_and_never_a_pass_or_a_halt(schema, value):
    judge = judge_of("json", obj(a=schema), on_violation="halt")
    ruling = judge.judge(json.dumps({"a": value}).encode(), None, None, 0)
    assert (ruling.action, [one.rule for one in ruling.violations]) == (
        "quarantine",
        ["json.unchecked"],
    )
    assert "json.unchecked" in PLATFORM_RULES
    assert STALLING not in str(ruling.violations)
    assert found(judge, {}) == []


def test_a_branch_that_only_a_check_tries_can_run_out_too():
    branches = [obj("n", n="integer", s={"pattern": SLOW}), obj(s="string")]
    judge = judge_of("json", obj(a={"anyOf": branches}), fields={"a.n": {"min": 1}})
    assert found(judge, {"a": {"s": STALLING, "n": 1}})[0][0] == "json.unchecked"


@pytest.mark.parametrize("closing", ["additionalProperties", "unevaluatedProperties"])
def test_look_around_in_the_patterns_of_keys(closing):
    patterns = {"^(?!x-)[a-z.]+$": {"type": "integer"}, "^(?=a)": {"minimum": 1}}
    schema = {"$schema": DRAFT_2020, "patternProperties": patterns, closing: False}
    judge = judge_of("json", schema | {"properties": {"b": {"maximum": 5}}, "required": ["a"]})
    assert found(judge, {"a": 1, "b": 0, "c.d": 9}) == []
    for more in ({"a": 0}, {"b": 6}, {"b": 0.5}, {"c": "x"}, {"x-c": 1}):
        [(rule, path)] = found(judge, {"a": 1} | more)
        assert (rule, next(iter(more)) in path) == ("json.schema", True)
    assert found(judge, {}) == [("json.schema", '["a"]')]


def test_a_mask_follows_such_a_pattern():
    person = {"$ref": "#/definitions/person"}
    schema = obj(owner=person) | {"patternProperties": {"^(?!owner)": person}}
    schema["definitions"] = {"person": obj(name="string")}
    masks = {"fields": {"owner.name": {"mask": "redact"}}, "unlisted_fields": "forward"}
    ruling = judge_of("json", schema, **masks).judge(b'{"heir": {"name": "Ada"}}', None, None, 0)
    assert (ruling.action, b"Ada" in ruling.value) == ("forward", False)


def test_the_gate_compares_around_such_a_pattern():
    old = generated("pydantic-2.12.json")
    wider = old | {"properties": old["properties"] | {"e": {"type": "string"}}}
    assert objections(old, wider) == set()
    short, long = (obj(a={"type": "string", "pattern": "(?=a)", "maxLength": n}) for n in (5, 9))
    assert objections(short, long, compatibility="backward") == {UNDECIDED}  # for old readers
    assert objections(obj(a={"pattern": "(?=a)"}), obj(a={"pattern": "(?=b)"})) == {UNDECIDED}
