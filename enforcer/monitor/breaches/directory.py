"""What the contracts and `teams.yaml` say of a breach: who mends it, by when, and whom it hurts."""

from collections.abc import Mapping
from functools import cached_property

from enforcer.clock import milliseconds
from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.journal.ledger import DAY_MS, Breach, is_ours
from enforcer.judge.typed_rules import typed_rules
from enforcer.monitor.breaches.conditions import day_start
from enforcer.monitor.breaches.signals import Signal

UNNAMED_PLATFORM = "platform"  # when no team says `platform: true`
UNKNOWN_OWNER = "unknown"


class Directory:
    def __init__(self, catalog: Catalog, others: Mapping[str, Contract], namespace: str) -> None:
        self.namespace = namespace
        self.teams = catalog.teams
        self.served = catalog.contracts
        self.contracts: dict[str, Contract] = {**others, **catalog.contracts}
        self.quiet_ms = milliseconds(catalog.policy.quiet_time)
        self.platform = tuple(sorted(name for name, team in self.teams.items() if team.platform))
        self.responsible_for_ours = (*self.platform, UNNAMED_PLATFORM)[0], self.platform[1:]
        self._catalog = catalog

    def responsible(self, signal: Signal) -> tuple[str, tuple[str, ...]]:
        """The team that must act, and the teams that are copied."""
        if is_ours(signal.kind, signal.rule):
            return self.responsible_for_ours
        contract = self.contracts.get(signal.contract)
        owner = contract.spec.owner if contract else signal.owner or UNKNOWN_OWNER
        return owner, self.copied_with(owner)

    def copied_with(self, owner: str) -> tuple[str, ...]:
        return tuple(team for team in self.platform if team != owner)

    def new_owner(self, breach: Breach) -> str | None:
        """The contract's owner, if the breach is with another team and should not be."""
        contract = self.contracts.get(breach.contract)
        if contract is None or breach.ours or contract.spec.owner == breach.team:
            return None
        return contract.spec.owner

    def describe(self, breach: Breach) -> None:
        if contract := self.contracts.get(breach.contract):
            breach.version = str(contract.spec.version)
        self.name_affected(breach)

    def name_affected(self, breach: Breach) -> bool:
        """Returns whether they changed."""
        contract = self.contracts.get(breach.contract)
        if contract is None:
            return False
        before = breach.consumers, breach.downstream, breach.read_by
        breach.consumers = tuple(sorted(contract.spec.consumers))
        breach.downstream = tuple(sorted(self._everything.downstream(contract.name)))
        paths = _paths_of(breach, contract)
        breach.read_by = tuple(sorted({name for path in paths for name in contract.read_by(path)}))
        return before != (breach.consumers, breach.downstream, breach.read_by)

    def repair_ms(self, breach: Breach) -> int:
        tier = 1 if breach.kind == "outage" else breach.tier
        return milliseconds(self._catalog.policy.repair_time(tier))

    def waived_until(self, breach: Breach) -> int:
        contract = self.contracts.get(breach.contract)
        waivers = contract.spec.waivers if contract else ()
        return max(
            (day_start(w.until) + DAY_MS for w in waivers if w.rule == breach.rule), default=0
        )

    def escalation(self, team: str) -> str | None:
        known = self.teams.get(team)
        return known.escalate_to if known else None

    def consumer_teams(self, name: str) -> list[str]:
        contract = self.contracts.get(name)
        consumers = contract.spec.consumers.values() if contract else ()
        return sorted({consumer.team for consumer in consumers if consumer.team})

    @cached_property
    def _everything(self) -> Catalog:
        return Catalog(self.contracts, self.teams, self._catalog.policy)


def _paths_of(breach: Breach, contract: Contract) -> list[str]:
    """The fields that the broken rule is about."""
    spec = contract.spec
    path, _, constraint = breach.rule.partition(":")
    if constraint:
        return [path]
    if rule := spec.rules.get(breach.rule):
        typed = typed_rules(rule, contract.schema.parsed)
        return [path for one in typed for path in one.reads or [one.step]]
    if breach.rule == "stream.unique" and spec.stream.unique:
        return list(spec.stream.unique.fields)
    return [breach.path] if breach.path else []
