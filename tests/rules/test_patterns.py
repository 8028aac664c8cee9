import pytest

from enforcer.rules.regex.patterns import PatternError, compile_pattern


@pytest.mark.parametrize(
    ("pattern", "found", "absent"),
    [
        ("b+", "abba", "a"),
        (r"^\d$", "7", "\u0667"),
        (r"^[\w-]+$", "a-b_1", "é"),
        (r"^\S$", "\v", " "),
        (r"^[^\D]$", "1", "x"),
        (r"\bb", "éb", "ab"),
        (r"a\Bb", "ab", "a b"),
        ("a$", "a", "a\n"),
        ("(?m)a$", "a\nb", "ab"),
        ("(?i)straße", "STRAßE", "strase"),
        (r"\Qa.b\E+", "a.bb", "axb"),
        (r"\<a\>", "<a>", "a"),
        ("a{,2}", "a{,2}", "aa"),
        ("^{x}$", "{x}", "x"),
        ("[a&&b]", "&", "c"),
        ("[[a]", "[", "b"),
        ("[]a]", "]", "b"),
        ("^[+--]$", ",", "."),
        ("[[:upper:]]", "A", "É"),
        (r"\p{^Greek}", "a", "λ"),
        (r"\101\x42\x{43}", "ABC", "abc"),
        ("(?P<year>[0-9]{4})", "2024", "24"),
        (r"^(a+)+$", "aaa", "a" * 100_000 + "!"),
        ("^.$", "😀", "\ud800"),
        # Spellings that RE2 lacks, and that format 1 has always allowed.
        (r"^\d{02}-\d{1,02}$", "12-3", "1{02}-3{1,02}"),
        (r"^(\w{1,63}\.){2,127}$", "a." * 127, "a." * 128),
        ("^((a{10}|b){20}c){6,}$", ("b" * 20 + "c") * 7, ("b" * 20 + "c") * 5),
        ("^[[:Alpha:]][[:alpha:]]$", ":]b", "bb"),
        (r"^\p{Letter}\P{Letter}[\p{^Letter}x]$", "é1x", "é1y"),
        (r"^\\p{Letter}\Q{02}\E[{02}]$", r"\p{Letter}{02}{", "é"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_patterns_mean_what_they_do_in_re2(pattern, found, absent):
    matches = compile_pattern(pattern)
    assert matches(found)
    assert not matches(absent)


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("(?=a)", "look-ahead"),
        (r"(a)\1", "back-references"),
        ("a++", "follows another"),
        ("a{1001}", "1000"),
        ("(?x)a b", "flags"),
        ("[a", "missing ]"),
        ("(a", r"missing \)"),
        ("a\\", "trailing"),
        (r"\Z", r"writes \\Z as \\z"),
        ("[[:vowel:]]", "class range at `.:vowel:.`"),
        ("[z-a]", "range"),
        ("((a{1000}){1000}){1000}", "too large"),
        ("(a{0,1000}){400}" * 200, "too large"),
        (r"\pL{1000}", "too large"),
        (r"\p{Vowel}", "class range"),
        ("\ud800", "surrogate"),
        ("a" * 5000, "at most"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_bad_patterns_are_refused_with_the_reason(pattern, reason, capfd):
    with pytest.raises(PatternError, match=reason):
        compile_pattern(pattern)
    assert capfd.readouterr().err == ""
