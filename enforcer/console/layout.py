"""Draws a directed graph from left to right, in columns, with edges that pass between the boxes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

BOX_WIDTH, BOX_HEIGHT = 200, 50
COLUMN_GAP, ROW_GAP, FAMILY_GAP = 76, 14, 26
MARGIN = 8
# Past this, long edges go straight, behind the boxes.
MOST_WAYPOINTS = 1_000

Parents = Mapping[str, Sequence[str]]


class Box(NamedTuple):
    x: int  # of the top left corner
    y: int
    width: int


class Edge(NamedTuple):
    parent: str
    child: str
    path: str  # SVG path data


@dataclass
class Layout:
    boxes: dict[str, Box] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)
    width: int = 0
    height: int = 0
    box_height: int = BOX_HEIGHT


@dataclass(eq=False)
class _Spot:
    """A box, or a place where an edge crosses a column."""

    column: int
    height: int
    before: list["_Spot"] = field(default_factory=list)
    after: list["_Spot"] = field(default_factory=list)
    middle: float = 0.0
    x: int = 0
    width: int = BOX_WIDTH


def lay_out(parents: Parents, widths: Mapping[str, int] | None = None) -> Layout:
    """`widths` are what the boxes need. A column is as wide as its widest."""
    layout = Layout()
    columns = _columns(parents)
    top = float(MARGIN)
    for family in _families(parents):
        boxes = {name: _Spot(columns[name], BOX_HEIGHT) for name in family}
        spots, routes = list(boxes.values()), {}
        for child in family:
            for parent in parents[child]:
                between = range(columns[parent] + 1, columns[child])
                waypoints = [_Spot(column, 0) for column in between if len(spots) < MOST_WAYPOINTS]
                spots += waypoints
                routes[parent, child] = route = [boxes[parent], *waypoints, boxes[child]]
                for one, other in pairwise(route):
                    one.after.append(other)
                    other.before.append(one)
        top = _place(spots, top) + FAMILY_GAP
        _spread(spots, [(box, (widths or {}).get(name, 0)) for name, box in boxes.items()])
        for name, box in boxes.items():
            layout.boxes[name] = Box(box.x, round(box.middle - BOX_HEIGHT / 2), box.width)
            layout.width = max(layout.width, box.x + box.width + MARGIN)
        layout.edges += [Edge(*ends, _path(route)) for ends, route in routes.items()]
        layout.height = round(top - FAMILY_GAP + MARGIN)
    return layout


def _columns(parents: Parents) -> dict[str, int]:
    """One more than the last of its parents. A cycle is cut where the walk meets it."""
    columns: dict[str, int] = {}
    entered: set[str] = set()

    def column(name: str) -> int:
        if name not in entered:
            entered.add(name)
            columns[name] = max((column(parent) + 1 for parent in parents[name]), default=0)
        return columns.get(name, -1)

    for name in parents:
        column(name)
    return columns


def _families(parents: Parents) -> Iterator[list[str]]:
    neighbours = defaultdict(list)
    for child, above in parents.items():
        for parent in above:
            neighbours[child].append(parent)
            neighbours[parent].append(child)
    seen: set[str] = set()
    for start in parents:
        if start not in seen:
            seen.add(start)
            family = [start]
            for name in family:
                new = [other for other in dict.fromkeys(neighbours[name]) if other not in seen]
                seen.update(new)
                family += new
            yield family


def _place(spots: list[_Spot], top: float) -> float:
    """Sweeps to and fro, drawing each spot towards its neighbours. Returns the lowest edge."""
    by_column = defaultdict(list)
    for spot in spots:
        by_column[spot.column].append(spot)
    columns = [by_column[index] for index in sorted(by_column)]
    for forwards in (True, False, True, False, True):
        for column in columns if forwards else reversed(columns):
            wanted = {
                spot: fmean(
                    other.middle for other in (spot.before if forwards else spot.after) or [spot]
                )
                for spot in column
            }
            column.sort(key=wanted.__getitem__)
            _stack(column, wanted)
    shift = top - min(spot.middle - spot.height / 2 for spot in spots)
    for spot in spots:
        spot.middle += shift
    return max(spot.middle + spot.height / 2 for spot in spots)


def _spread(spots: list[_Spot], needs: list[tuple[_Spot, int]]) -> None:
    widths = [BOX_WIDTH] * (max(spot.column for spot in spots) + 1)
    for box, needed in needs:
        widths[box.column] = max(widths[box.column], needed)
    lefts = list(accumulate((width + COLUMN_GAP for width in widths), initial=MARGIN))
    for spot in spots:
        spot.x, spot.width = lefts[spot.column], widths[spot.column]


def _stack(column: list[_Spot], wanted: Mapping[_Spot, float]) -> None:
    """Keeps the order, and moves each run of spots that would overlap as little as it can."""
    offsets, edge = [], 0.0
    for spot in column:
        offsets.append(edge + spot.height / 2)
        edge += spot.height + ROW_GAP
    runs: list[list[float]] = []
    for spot, offset in zip(column, offsets, strict=True):
        runs.append([wanted[spot] - offset])
        while len(runs) > 1 and sum(runs[-2]) / len(runs[-2]) > sum(runs[-1]) / len(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    shifts = [sum(run) / len(run) for run in runs for _ in run]
    for spot, offset, shift in zip(column, offsets, shifts, strict=True):
        spot.middle = offset + shift


def _path(route: list[_Spot]) -> str:
    steps = [f"M{route[0].x + route[0].width} {route[0].middle:.0f}"]
    for one, other in pairwise(route):
        start, bend = one.x + one.width, COLUMN_GAP // 2
        steps.append(
            f"H{start}C{start + bend} {one.middle:.0f} {other.x - bend} {other.middle:.0f} "
            f"{other.x - 6} {other.middle:.0f}"
        )
    return "".join(steps) + "h5"
