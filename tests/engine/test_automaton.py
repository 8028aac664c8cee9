import itertools
import random

import pytest

from enforcer.engine.automaton import choices_shortcut, pattern_shortcut
from enforcer.engine.checks import Check
from enforcer.formats.base import SchemaError
from enforcer.formats.json.patterns import linear_search
from enforcer.rules.formats import FORMATS
from enforcer.rules.regex.patterns import PatternError, re2_search, shortcut_of
from tests.support.formats import found, judge_of, obj

ATOMS = ["a", "b", "1", ".", r"\d", r"\S", r"\.", "[ab]", "[^a]", r"[a-b\n]", "[a-]", "^", "$"]
REPEATS = ["", "", "", "*", "+", "?", "+?", "{2}", "{0,2}", "{1,3}", "{2,}", "{0,}"]
TEXTS = ["".join(text) for n in range(5) for text in itertools.product("ab1\n", repeat=n)]
# Pieces that the dialects read differently, or that join into something else.
PIECES = [*"ab1é-^$.|()[]{},*+?:&~<", "(?:", "(?i)", "[^", "&&", "--", "{2}", "{02}", "{0}", "{,2}"]
PIECES += [rf"\{one}" for one in "sSwWdDbBAzQE<>.-]/ n"] + ["[[:alpha:]]", "[a&&b]", r"[^\s]"]
LIBRARIES = pytest.mark.parametrize("library", [re2_search, linear_search])


def some_pattern(chance: random.Random, depth: int = 2) -> str:
    def part() -> str:
        grouped = depth and chance.random() < 0.3
        atom = f"({some_pattern(chance, depth - 1)})" if grouped else chance.choice(ATOMS)
        return atom + chance.choice(REPEATS)

    branches = range(chance.choice([1, 1, 2]))
    return "|".join("".join(part() for _ in range(chance.randrange(4))) for _ in branches)


def both_tests(patterns, library):
    """For each valid pattern that gets an automaton, the quick test and the library's."""
    for pattern in patterns:
        try:
            exact = library(pattern)
        except (PatternError, SchemaError):
            continue
        if (shortcut := pattern_shortcut(pattern, library)).kind == "automaton":
            yield pattern, Check(shortcut).passes_text, exact


@LIBRARIES
def test_automata_agree_with_the_library(library):
    chance, compared = random.Random(1), 0
    patterns = [chance.choice(["^(?:{})$", "{}"]).format(some_pattern(chance)) for _ in range(400)]
    for pattern, quick, exact in both_tests(patterns, library):
        compared += 1
        assert [t for t in TEXTS[1:] if quick(t) != exact(t)] == [], pattern
        # `$^` matches the empty text, which an automaton may leave to the library.
        assert quick("") <= exact(""), pattern
    assert compared > 300


@LIBRARIES
def test_an_automaton_never_says_yes_where_the_library_says_no(library):
    chance, accepted = random.Random(2), 0
    letters = "aabb1Aé-&<>{},2[] \n\r\v\0"
    texts = ["".join(chance.choices(letters, k=chance.randrange(5))) for _ in range(150)]
    patterns = ["".join(chance.choices(PIECES, k=chance.randint(1, 5))) for _ in range(4000)]
    patterns = [chance.choice(["{}", "^{}$", "^[{}]+$"]).format(one) for one in patterns]
    for pattern, quick, exact in both_tests(patterns, library):
        passed = list(filter(quick, texts))
        accepted += len(passed)
        assert [text for text in passed if not exact(text)] == [], pattern
    assert accepted > 5000


@pytest.mark.parametrize(
    "pattern", ["(?i)a", r"\pL", r"a\b", "[[:alpha:]]", "[]a]", "a{,2}", "a.{12}$", "(a{99}){99}"]
)
def test_rich_or_large_patterns_get_none(pattern):
    assert shortcut_of(pattern).kind == "ask"


def test_a_long_list_of_codes_gets_one():
    codes = map("".join, itertools.product("ABCDEFGHIJKLMNOP", repeat=2))
    quick = Check(shortcut_of(f"^({'|'.join(codes)})$")).passes_text
    assert quick("PA")
    assert not quick("PZ")


def test_text_beyond_ascii_is_left_to_the_library():
    for shortcut in (shortcut_of("^[^a]{2}$"), choices_shortcut(["é"], negated=True)):
        assert len(shortcut.low) > 256
        assert not any(any(shortcut.low[byte::256]) for byte in range(128, 255))


@pytest.mark.parametrize("name", [name for name, known in FORMATS.items() if known.certain])
def test_formats_run_in_the_scanner(name):
    assert shortcut_of(FORMATS[name].certain).kind == "automaton"


def test_a_json_schemas_pattern_asks_the_library_only_about_what_it_cannot_accept(monkeypatch):
    asked = []
    monkeypatch.setattr("enforcer.formats.json.validators._library", lambda source: asked.append)
    judge = judge_of("json", obj(sku={"type": "string", "pattern": r"^SKU-\d{5}$"}))
    assert found(judge, {"sku": "SKU-12345"}) == found(judge, b'{"sku": "\\u0053KU-12345"}') == []
    assert asked == []
    assert found(judge, {"sku": "SKU-1"}) == [("json.schema", "sku")]
    assert "SKU-1" in asked


def test_each_dialect_keeps_its_own_meaning():
    """A vertical tab is a space in JSON Schema, and not in RE2."""
    in_schema = judge_of("json", obj(s={"type": "string", "pattern": r"^a\Sb$"}))
    in_contract = judge_of("json", obj(s="string"), fields={"s": {"pattern": r"^a\Sb$"}})
    assert found(in_schema, {"s": "a\vb"}) == [("json.schema", "s")]
    assert found(in_contract, {"s": "a\vb"}) == []
