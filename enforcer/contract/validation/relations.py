"""What is wrong only when contracts are seen together: teams, topics and references."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from enforcer.contract.contract import Contract
from enforcer.contract.graph import cycles
from enforcer.contract.model import ContractSpec
from enforcer.contract.problems import Keys, Problem
from enforcer.contract.validation.model_errors import Fault
from enforcer.schema.kinds import kind_of
from enforcer.schema.paths import PathError, Target, resolve
from enforcer.text.spelling import suggestion


def team_faults(spec: ContractSpec, teams: Collection[str]) -> Iterator[Fault]:
    named: list[tuple[Keys, str]] = [(("owner",), spec.owner)]
    named += [(("consumers", name, "team"), entry.team) for name, entry in spec.consumers.items()]
    named += [(("waivers", index, "by"), waiver.by) for index, waiver in enumerate(spec.waivers)]
    for keys, team in named:
        if team not in teams:
            yield Fault(keys, f"teams.yaml has no team {team}{suggestion(team, teams)}", "team")


def shared_names(contracts: Sequence[Contract]) -> Iterator[Problem]:
    """Both claimants are refused: the order of files must not decide who gets a topic."""
    by_name, by_ingress = defaultdict(list), defaultdict(list)
    for contract in contracts:
        by_name[contract.name].append(contract)
        by_ingress[contract.spec.topics.ingress].append(contract)
    for contract in contracts:
        ingress = contract.spec.topics.ingress
        if rival := _other(by_name[contract.name], contract):
            message = f"{contract.name} is also the name of the contract in {rival.file}"
            yield contract.problem(("contract",), message, "name")
        elif rival := _other(by_ingress[ingress], contract):
            message = f"{ingress} is also the ingress of {rival.name} ({rival.file})"
            yield contract.problem(("topics", "ingress"), message, "topic")


def _other(claimants: list[Contract], one: Contract) -> Contract | None:
    return next((contract for contract in claimants if contract is not one), None)


def topic_problems(contracts: Mapping[str, Contract]) -> Iterator[Problem]:
    by_ingress = {c.spec.topics.ingress: name for name, c in contracts.items()}
    by_published = {c.spec.topics.published: name for name, c in contracts.items()}
    feeds: dict[str, dict[str, str]] = {}
    for name, contract in contracts.items():
        topics, (_, *outputs) = contract.spec.topics, contract.spec.named_topics.items()
        feeds[name] = {by_ingress[t]: clause for clause, t in outputs if t in by_ingress}
        if victim := by_published.get(topics.dead_letter):
            message = f"{topics.dead_letter} is the published topic of {victim}, "
            message += "whose consumers would be given these dead letters"
            yield contract.problem(("topics", "dead_letter"), message, "topic")
    yield from _shared_views(contracts)
    yield from _undeclared_readers(contracts, by_ingress)
    for loop in cycles(feeds):
        members = set(loop)
        route = " -> ".join(contracts[name].spec.topics.ingress for name in _route(loop))
        for name in loop:
            clause = next(clause for fed, clause in feeds[name].items() if fed in members)
            message = f"the topics form a loop, so records would circle for ever: {route}"
            yield contracts[name].problem(tuple(clause.split(".")), message, "topic")


def _shared_views(contracts: Mapping[str, Contract]) -> Iterator[Problem]:
    """A view's topic has one writer, or its audience would not be the one that was approved."""
    writers = defaultdict(set)
    for name, contract in contracts.items():
        for topic in list(contract.spec.named_topics.values())[1:]:
            writers[topic].add(name)
    for name, contract in contracts.items():
        for view, clause in contract.spec.views.items():
            if others := writers[clause.topic] - {name}:
                message = f"{min(others)} writes to {clause.topic} too; give the view its own topic"
                yield contract.problem(("views", view, "topic"), message, "topic")


def _undeclared_readers(
    contracts: Mapping[str, Contract], by_ingress: Mapping[str, str]
) -> Iterator[Problem]:
    """A contract that is fed from a view reads it, so it needs a consumer's approval to do so."""
    for name, contract in contracts.items():
        for view, output in contract.views.items():
            fed = by_ingress.get(topic := output.spec.topics.published)
            if fed is not None and fed != name and fed not in output.audience:
                entry = f"{fed}: {{team: {contracts[fed].spec.owner}, view: {view}}}"
                message = f"{topic} is the view {view} of {name}, which only its consumers may "
                message += f"read; add `{entry}` to the `consumers` of {name}"
                yield contracts[fed].problem(("topics", "ingress"), message, "topic")


def reference_problems(contracts: Mapping[str, Contract]) -> Iterator[Problem]:
    parents: dict[str, dict[str, str]] = {name: {} for name in contracts}
    for name, contract in contracts.items():
        for path, clause in contract.spec.fields.items():
            if clause.referenced and clause.referenced[0] in contracts:
                parent, parent_path = clause.referenced
                if parent != name:  # the relay looks ahead for a contract's own rows
                    parents[name][parent] = path
                if why := _reference_misfit(contract, path, contracts[parent], parent_path):
                    yield contract.problem(("fields", path, "references"), why, "reference")
    for cycle in cycles(parents):
        members = set(cycle)
        route = " -> ".join(_route(cycle))
        message = f"references form a cycle, so each would wait for the next: {route}"
        for name in cycle:
            path = next(path for parent, path in parents[name].items() if parent in members)
            yield contracts[name].problem(("fields", path, "references"), message, "reference")


def missing_parents(contract: Contract, known: Collection[str]) -> Iterator[Problem]:
    """Only a warning: the parent may live in a repository that this command was not given."""
    for path, clause in contract.spec.fields.items():
        if clause.referenced and (parent := clause.referenced[0]) not in known:
            message = f"no contract {parent} is loaded, so this cannot be checked"
            keys = ("fields", path, "references")
            yield contract.problem(keys, message + suggestion(parent, known), "reference")


def _route(cycle: list[str]) -> list[str]:
    return [*cycle[:20], cycle[0]]


def _reference_misfit(child: Contract, path: str, parent: Contract, parent_path: str) -> str | None:
    try:
        theirs = resolve(parent.schema.parsed, parent_path)
    except PathError as error:
        return f"in {parent.name}, {error}"
    ours = resolve(child.schema.parsed, path)
    if _families(ours).isdisjoint(_families(theirs)):
        return (
            f"{path} is {ours.describe()}, but {parent.name}.{parent_path} is {theirs.describe()}"
        )
    if mask := parent.mask_of(parent_path):
        return f"{parent.name}.{parent_path} has mask: {mask}, so its values are never published"
    return None


def _families(target: Target) -> set[str]:
    return {"string" if kind_of(node) == "enum" else kind_of(node) for node in target.nodes}
