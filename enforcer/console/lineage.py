"""The graph of contracts and their consumers, and what a breach reaches in it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from enforcer.console.layout import Layout, lay_out
from enforcer.contract.catalog import Catalog

MOST_NODES = 160
# In pixels, with room for a wide font.
NAME_CHARACTER, DETAIL_CHARACTER, PADDING = 9.0, 7.0, 36


@dataclass(frozen=True)
class GraphNode:
    name: str
    detail: str
    is_contract: bool
    light: Literal["", "source", "reached"]

    @property
    def width(self) -> int:
        """Names are never cut, since long ones tend to differ only at one end."""
        return PADDING + round(
            max(len(self.name) * NAME_CHARACTER, len(self.detail) * DETAIL_CHARACTER)
        )


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, GraphNode]
    layout: Layout
    left_out: int
    # The whole blast radius, drawn or not.
    reached_contracts: int
    reached_consumers: int


def lineage(catalog: Catalog, breached: Iterable[str], around: str | None = None) -> Graph:
    """`around` keeps one contract, what it is derived from, and all that it feeds."""
    contracts = catalog.contracts
    sources = {name for name in breached if name in contracts}
    reached = sources.union(*map(catalog.downstream, sources))
    fed = {around, *catalog.downstream(around)} if around else set(contracts)
    shown = fed | _ancestors(catalog, around) if around else fed
    nodes: dict[str, GraphNode] = {}
    edges: list[tuple[str, str]] = []
    # Where not everything fits, the blast radius comes first.
    for name in sorted(shown, key=lambda n: (n != around, n not in sources, n not in reached, n)):
        if len(nodes) >= MOST_NODES:
            break
        spec = contracts[name].spec
        detail = " · ".join(filter(None, [spec.layer, spec.owner]))
        lit = name in reached
        nodes[name] = GraphNode(
            name, detail, True, "source" if name in sources else "reached" if lit else ""
        )
        edges += [(parent, name) for parent in spec.upstream]
        for consumer, clause in spec.consumers.items() if name in fed else ():
            key = f"{clause.team}/{consumer}"
            if key not in nodes and len(nodes) >= MOST_NODES:
                continue
            if key not in nodes or lit:
                nodes[key] = GraphNode(consumer, clause.team, False, "reached" if lit else "")
            edges.append((name, key))
    parents = defaultdict(list)
    for parent, child in dict.fromkeys(edges):
        if parent in nodes and child in nodes and parent != child:
            parents[child].append(parent)
    widths = {key: node.width for key, node in nodes.items()}
    layout = lay_out({key: parents[key] for key in nodes}, widths)
    left_out = len(shown) + len(_consumers(catalog, fed)) - len(nodes)
    return Graph(nodes, layout, left_out, len(reached - sources), len(_consumers(catalog, reached)))


def _consumers(catalog: Catalog, names: Iterable[str]) -> set[tuple[str, str]]:
    specs = (catalog.contracts[name].spec for name in names)
    return {(clause.team, name) for spec in specs for name, clause in spec.consumers.items()}


def _ancestors(catalog: Catalog, name: str) -> set[str]:
    found, pending = {name}, [name]
    while pending:
        upstream = catalog.contracts[pending.pop()].spec.upstream
        parents = {parent for parent in upstream if parent in catalog.contracts} - found
        found |= parents
        pending += parents
    return found
