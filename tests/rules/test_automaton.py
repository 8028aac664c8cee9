import calendar
import itertools
import random

import pytest

from enforcer.rules.formats import FORMATS
from enforcer.rules.regex.automaton import choices_automaton, pattern_automaton
from enforcer.rules.regex.patterns import PatternError, compile_pattern

ATOMS = ["a", "b", "1", ".", r"\d", r"\S", r"\.", "[ab]", "[^a]", r"[a-b\n]", "[a-]", "^", "$"]
REPEATS = ["", "", "", "*", "+", "?", "+?", "{2}", "{0,2}", "{1,3}", "{2,}", "{0,}"]
TEXTS = ["".join(text) for n in range(5) for text in itertools.product("ab1\n", repeat=n)]


def accepts(table: bytes, text: str) -> bool:
    state = 1
    for byte in text.encode():
        state = table[state * 256 + byte]
    return bool(table[state * 256 + 255])


def some_pattern(chance: random.Random, depth: int = 2) -> str:
    def part() -> str:
        grouped = depth and chance.random() < 0.3
        atom = f"({some_pattern(chance, depth - 1)})" if grouped else chance.choice(ATOMS)
        return atom + chance.choice(REPEATS)

    branches = range(chance.choice([1, 1, 2]))
    return "|".join("".join(part() for _ in range(chance.randrange(4))) for _ in branches)


def test_automata_agree_with_the_engine():
    chance, compared = random.Random(1), 0
    for _ in range(400):
        pattern = chance.choice(["^(?:{})$", "{}"]).format(some_pattern(chance))
        try:
            matches = compile_pattern(pattern)
        except PatternError:
            continue
        if table := pattern_automaton(pattern):
            compared += 1
            assert [t for t in TEXTS[1:] if accepts(table, t) != matches(t)] == [], pattern
            # `$^` matches the empty text, which an automaton may leave to the engine.
            assert accepts(table, "") <= matches(""), pattern
    assert compared > 300


@pytest.mark.parametrize(
    "pattern", ["(?i)a", r"\pL", r"a\b", "[[:alpha:]]", "[]a]", "a{,2}", "a.{12}$", "(a{99}){99}"]
)
def test_rich_or_large_patterns_get_none(pattern):
    assert pattern_automaton(pattern) is None


def test_text_beyond_ascii_is_left_to_the_engine():
    assert not accepts(pattern_automaton("^[^a]{2}$"), "é")
    assert not accepts(choices_automaton(["é"], negated=True), "é")


@pytest.mark.parametrize("name", [name for name, known in FORMATS.items() if known.certain])
def test_formats_run_in_the_scanner(name):
    assert pattern_automaton(FORMATS[name].certain)


def test_the_date_format_knows_the_calendar():
    for year, month, day in itertools.product((1900, 2000, 2024, 2026), range(14), range(33)):
        exists = 1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]
        assert FORMATS["date"].holds(f"{year}-{month:02}-{day:02}") == exists
