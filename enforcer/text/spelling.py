"""The valid name that a mistyped one was probably meant to be."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches
from itertools import islice, takewhile

# difflib is quadratic, and a name may come from a stranger's schema.
_MAX_LENGTH = 100
_MAX_CANDIDATES = 2_000


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    folded = {
        candidate.lower()[:_MAX_LENGTH]: candidate
        for candidate in islice(candidates, _MAX_CANDIDATES)
    }
    typed = name.lower()[:_MAX_LENGTH]

    def likeness(match: str) -> float:
        # People mistype the start of a word least: PAYED is PAID, though PLACED shares more.
        same = takewhile(bool, (a == b for a, b in zip(typed[:4], match, strict=False)))
        return SequenceMatcher(None, match, typed).ratio() + 0.1 * sum(same)

    matches = get_close_matches(typed, folded)
    return folded[max(matches, key=likeness)] if matches else None


def suggestion(name: str, candidates: Iterable[str]) -> str:
    """The end of an error message: "; did you mean x?", or nothing."""
    match = nearest(name, candidates)
    return f"; did you mean {match}?" if match else ""
