"""The graph of `upstream`: its cycles, depth, fan-out and layers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter

from enforcer.contract.catalog import Catalog
from enforcer.contract.graph import cycles
from enforcer.gate.findings import Finding
from enforcer.gate.possible import spelled
from enforcer.gate.rules import Lint
from enforcer.text.spelling import suggestion

# Finding the nearest name costs a pass over every contract.
MAX_SUGGESTIONS = 20


def lineage_findings(catalog: Catalog) -> Iterator[Finding]:
    contracts = catalog.contracts
    parents = {
        name: [parent for parent in dict.fromkeys(contract.spec.upstream) if parent in contracts]
        for name, contract in contracts.items()
    }
    yield from _edges(catalog)
    yield from _fan_out(catalog, parents)
    for cycle in cycles(parents):
        message = (
            f"{cycle[0]} is derived from itself, through {spelled(cycle)}; remove the `upstream` "
            "entry that points the wrong way."
        )
        yield Lint.CYCLE.at(contracts[cycle[0]], ("upstream",), message)
        parents |= {name: [] for name in cycle}
    yield from _depth(catalog, parents)


def _edges(catalog: Catalog) -> Iterator[Finding]:
    unknown = 0
    for name, contract in catalog.contracts.items():
        layer = contract.spec.layer
        for index, parent in enumerate(contract.spec.upstream):
            if parent not in catalog.contracts:
                unknown += 1
                hint = suggestion(parent, catalog.contracts) if unknown <= MAX_SUGGESTIONS else ""
                message = f"no contract {parent} is in the directories given"
                message += hint or "; add its directory to check the lineage."
                yield Lint.UPSTREAM.at(contract, ("upstream", index), message)
                continue
            theirs = catalog.contracts[parent].spec.layer
            if (
                layer
                and theirs
                and theirs not in (allowed := catalog.policy.readable_layers(layer))
            ):
                message = (
                    f"{name} is {layer}, and may not read {parent}, which is {theirs}; derive it "
                    f"from a contract of {spelled(allowed)}."
                )
                yield Lint.READS_LAYER.at(contract, ("upstream", index), message)


def _fan_out(catalog: Catalog, parents: Mapping[str, list[str]]) -> Iterator[Finding]:
    children = defaultdict(list)
    for name, sources in parents.items():
        for parent in sources:
            children[parent].append(name)
    for name, derived in children.items():
        if len(derived) > catalog.policy.max_fan_out:
            message = (
                f"{len(derived)} contracts derive from {name}, and policy allows "
                f"{catalog.policy.max_fan_out}: {spelled(derived)}. Merge those that overlap, or "
                "raise `max_fan_out`."
            )
            yield Lint.FAN_OUT.at(catalog.contracts[name], ("contract",), message)


def _depth(catalog: Catalog, parents: Mapping[str, list[str]]) -> Iterator[Finding]:
    """Only the first contract past the limit is named, not all that follow it."""
    limit = catalog.policy.max_depth
    depth: dict[str, int] = {}
    for name in TopologicalSorter(parents).static_order():
        depth[name] = max((depth[parent] + 1 for parent in parents[name]), default=0)
        if depth[name] == limit + 1:
            chain = [name]
            while parents[chain[-1]]:
                chain.append(max(parents[chain[-1]], key=depth.__getitem__))
            message = (
                f"{name} is {depth[name]} steps from its source, and policy allows {limit}: "
                f"{' <- '.join(chain)}. Derive it from an earlier step, or raise `max_depth`."
            )
            yield Lint.DEPTH.at(catalog.contracts[name], ("upstream",), message)
