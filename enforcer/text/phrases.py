"""Small pieces of sentences."""

from collections.abc import Iterable

NAMES_SHOWN = 20


def listing(names: Iterable[str], most: int = NAMES_SHOWN) -> str:
    every = list(names)
    more = len(every) - most
    return ", ".join(every[:most]) + (f" and {more} more" if more > 0 else "")
