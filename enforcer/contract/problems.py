"""What is wrong with a contract's files, and where."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from enforcer.errors import EnforcerError
from enforcer.text.terminal import printable

Keys: TypeAlias = tuple[str | int, ...]  # the way from a document's root to one of its values

MAX_PROBLEMS_SHOWN = 200


@dataclass(frozen=True)
class Problem:
    file: Path
    line: int | None
    message: str
    contract: str | None = None  # None where the file is no contract, or too broken to tell
    # For the gate's rule ids: invalid, name, version, team, schema, field, topic or reference.
    kind: str = "invalid"
    keys: Keys = ()  # the clause at fault, where there is one

    def __str__(self) -> str:
        return printable(f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}")


class ContractError(EnforcerError):
    """Contracts could not be loaded. `problems` holds every cause."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = in_file_order(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:MAX_PROBLEMS_SHOWN]]
        if len(self.problems) > len(lines):
            lines.append(f"and {len(self.problems) - len(lines):,} more")
        heading = [f"{len(self.problems):,} problems"] if len(lines) > 1 else []
        return "\n".join(heading + lines)


def in_file_order(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(dict.fromkeys(problems), key=lambda problem: (problem.file, problem.line or 0))


def dotted(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
