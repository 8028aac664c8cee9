"""A rule that a schema states and that parsing a record does not enforce.

JSON Schema's `format` and protovalidate's options are such rules. Policy lives in the contract,
so they bind only once the contract has them too; gate/stated.py sees to that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class StatedRule:
    """`constraints` and `check` together mean what `words` do. With neither, nothing does."""

    path: str  # as a contract spells it, with the event type in front if there are several
    words: str  # as the schema states it, such as `"format": "email"`
    constraints: Mapping[str, Any] = field(default_factory=dict)  # as in `fields`
    check: str | None = None  # CEL, whose names are those of the path's event type
    name: str = "rule"  # follows the path in the name that `rules` gives the check
    message: str | None = None  # what a violation of the check says was expected
    why_not: str | None = None  # why a contract has no way to say it

    @property
    def is_expressed(self) -> bool:
        return bool(self.constraints or self.check)
