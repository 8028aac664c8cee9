"""What the partitions of one process share: rebuild threads, the salt, and parents' values."""

import threading

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.judge.judge import ContractJudge
from enforcer.kafka.cluster import Cluster
from enforcer.relay.state.changelog import Changelogs
from enforcer.relay.state.parent import ParentValues
from enforcer.relay.state.partition import PartitionState, has_state
from enforcer.relay.state.references import ReferenceCheck

# These clauses have no say in which records can be read, or in what is read from them.
_VERDICTS_ONLY = frozenset(
    {"version", "purpose", "owner", "consumers", "mode", "on_violation", "waivers"}
    | {"fields", "rules", "stream", "service"}
)


class StreamRules:
    """Safe from any thread; each PartitionState belongs to one."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._changelogs = Changelogs(cluster)
        self._parents: dict[tuple[object, ...], ParentValues] = {}
        self._lock = threading.Lock()

    def open(
        self,
        contract: Contract,
        catalog: Catalog,
        judge: ContractJudge,
        partition: int,
        generation: str = "",
    ) -> PartitionState | None:
        """None where the contract has no such rules. Never blocks.

        State stored under another `generation` of ingress does not apply. Parents' values come
        from their published topics, so they outlive any ingress.
        """
        if not has_state(contract):
            return None
        return PartitionState(
            contract, catalog, judge, partition, generation, self._changelogs, self._references
        )

    def close(self) -> None:
        self._changelogs.close()
        with self._lock:
            parents, self._parents = list(self._parents.values()), {}
        for parent in parents:
            parent.stop()
        for parent in parents:
            parent.join()

    def _references(self, contract: Contract, catalog: Catalog) -> list[ReferenceCheck]:
        return [
            ReferenceCheck(contract, path, self._parent(catalog, *clause.referenced))
            for path, clause in contract.spec.fields.items()
            if clause.referenced
        ]

    def _parent(self, catalog: Catalog, name: str, path: str) -> ParentValues | None:
        contract = catalog.contracts.get(name)
        if contract is None:
            return None
        source = _source(contract, path)
        with self._lock:
            self._parents = {key: p for key, p in self._parents.items() if not p.stopped}
            parent = self._parents.get(source)
            if parent is None or not parent.retain():
                parent = ParentValues(self._cluster, contract, path)
                self._parents[source] = parent
            return parent


def _source(parent: Contract, path: str) -> tuple[object, ...]:
    """All that a parent's values depend on, so that other edits do not read its topic again."""
    schemas = list(parent.schema_texts.values())
    clauses = [clause for clause in parent.document.items() if clause[0] not in _VERDICTS_ONLY]
    return path, parent.is_pii(path), parent.spec.mode == "observe", repr(clauses), *schemas
