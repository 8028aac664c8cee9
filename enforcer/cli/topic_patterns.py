"""A `--topic` that may be repeated, and may be a pattern."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from enforcer.errors import EnforcerError
from enforcer.text.terminal import printable

_WILDCARD = re.compile(r"[*?\[]")  # no topic's name holds one


def is_pattern(given: str) -> bool:
    return bool(_WILDCARD.search(given))


def topics_matching(given: Sequence[str], known: Collection[str], what: str = "topic") -> list[str]:
    """The names as they are, and in each pattern's place those of `known` that it matches."""
    found = []
    for one in given:
        matches = sorted(name for name in known if fnmatchcase(name, one))
        if is_pattern(one) and not matches:
            raise EnforcerError(
                f"no {what} matches {printable(one)}; write a pattern as in a shell, "
                "like 'shop.public.*'"
            )
        found += matches or [one]
    return list(dict.fromkeys(found))
