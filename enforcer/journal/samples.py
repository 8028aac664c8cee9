"""What relays sample for the drift checks, as it travels in `Event.figures`.

Every figure is a sum over sampled records, each weighted by the number of records that it stands
for. Sums add up across replicas and across time, so the monitor needs nothing else to merge them.
"""

import math
from collections.abc import Mapping
from typing import TypeAlias

from enforcer.journal.entry import Entry

Sums: TypeAlias = dict[str, float]

MINUTE = 60_000

# A share (`null:PATH`, `late:PATH:MILLIS`) and a mix (`mix:PATH`) both have these.
WEIGHT = "w"
WEIGHT_SQUARED = "ww"
# A share: the weight that is null or late, and for late records the sum of their ages in ms.
HITS = "hits"
AGE = "age"
# A mix: the weight of each category or size class, under this prefix.
BIN = "="
# A total (`total:PATH`). A record has c values that add up to x, and v = w(w - 1) is its part
# in the sampling error, which is zero for as long as every record is read.
RECORDS = "r"
COUNT = "c"
TOTAL = "x"
MAGNITUDE = "abs"
ERROR_XX = "vxx"
ERROR_XC = "vxc"
ERROR_CC = "vcc"

# Size classes are half an octave wide, from 2**-20 to 2**64; the outermost are open.
_CLASSES_PER_OCTAVE = 2
_SMALLEST_OCTAVE = -20
_LARGEST_CLASS = 168


class Figures(Entry):
    contract: str
    minute: int  # since the epoch, of the records' Kafka timestamps
    minutes: int = 1  # more while a relay works through a backlog
    measures: dict[str, Sums]


def null_measure(path: str) -> str:
    return f"null:{path}"


def late_measure(path: str, within_ms: int) -> str:
    return f"late:{path}:{within_ms}"


def mix_measure(path: str) -> str:
    return f"mix:{path}"


def total_measure(path: str) -> str:
    return f"total:{path}"


def revealed_path(measure: str, sums: Mapping[str, float]) -> str | None:
    """The field whose values these sums can give away. A share alone tells none."""
    kind, _, path = measure.partition(":")
    if kind == "late":
        return path.rpartition(":")[0] if AGE in sums else None
    return path if kind in ("mix", "total") else None


def add_sums(into: Sums, more: Mapping[str, float], times: float = 1.0) -> None:
    for name, amount in more.items():
        into[name] = into.get(name, 0.0) + amount * times


def sample_size(sums: Sums) -> float:
    """How many equally weighted records would carry as much evidence (Kish)."""
    squared = sums.get(WEIGHT_SQUARED, 0.0)
    return sums.get(WEIGHT, 0.0) ** 2 / squared if squared else 0.0


def size_class(number: float) -> int:
    """Rises with the number; zero has class 0 to itself."""
    if number == 0:
        return 0
    rank = int((math.log2(abs(number)) - _SMALLEST_OCTAVE) * _CLASSES_PER_OCTAVE) + 1
    rank = min(max(rank, 1), _LARGEST_CLASS)
    return rank if number > 0 else -rank


def class_value(rank: int, through: float) -> float:
    """The number that lies the fraction `through` of the way up a size class."""
    if rank == 0:
        return 0.0
    steps = rank - 1 + through if rank > 0 else -rank - through
    return math.copysign(2 ** (steps / _CLASSES_PER_OCTAVE + _SMALLEST_OCTAVE), rank)


def keep_commonest(sums: Sums, count: int) -> None:
    """Forget the rarest bins. Their weight stays in the total, as "anything else"."""
    bins = [name for name in sums if name.startswith(BIN)]
    if len(bins) > count:
        for name in sorted(bins, key=sums.__getitem__, reverse=True)[count:]:
            del sums[name]
