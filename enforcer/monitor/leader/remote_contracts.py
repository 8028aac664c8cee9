"""Contracts that other replicas serve, as a sidecar does, read from the versions they accepted."""

import structlog
from cachetools import LRUCache

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.contract.loading import load_bundle
from enforcer.errors import EnforcerError
from enforcer.journal.accepted import read_accepted
from enforcer.journal.events import Event
from enforcer.kafka.cluster import Cluster

log = structlog.get_logger()

MAX_ASKED = 10_000


class RemoteContracts:
    def __init__(self, cluster: Cluster) -> None:
        self.contracts: dict[str, Contract] = {}
        self._cluster = cluster
        self._asked: LRUCache[tuple[str, str], None] = LRUCache(MAX_ASKED)

    def lacks(self, event: Event, catalog: Catalog) -> bool:
        """Whether the event names a version worth a `read`. Each is worth only one."""
        own = catalog.contracts
        named = {(t.contract, t.version) for t in event.tallies if t.contract not in own}
        # An edit, such as a new owner or a pii marking, need not change the version.
        theirs = (p for p in event.positions if p.contract not in own)
        named |= {(p.contract, p.digest or p.version) for p in theirs}
        new = [version for version in named if version not in self._asked]
        self._asked.update(dict.fromkeys(new))
        return bool(new)

    def read(self, catalog: Catalog) -> None:
        contracts = {}
        for accepted in sorted(read_accepted(self._cluster).values(), key=lambda one: one.at):
            if accepted.contract in catalog.contracts:
                continue
            self._asked[accepted.contract, accepted.version] = None
            self._asked[accepted.contract, accepted.digest] = None
            known = self.contracts.get(accepted.contract)
            try:
                unchanged = known is not None and known.digest == accepted.digest
                contracts[accepted.contract] = (unchanged and known) or load_bundle(accepted.bundle)
            except EnforcerError as error:
                log.warning("cannot load a contract", contract=accepted.contract, why=str(error))
        self.contracts = contracts
