"""What the partitions of one process share: rebuild threads, the salt, and parents' values."""

import threading
from functools import partial

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.judge.judge import ContractJudge
from enforcer.kafka.cluster import Cluster
from enforcer.relay.state.changelog import Changelogs
from enforcer.relay.state.lookahead import Lookahead
from enforcer.relay.state.parent import ParentValues
from enforcer.relay.state.partition import PartitionState, has_state
from enforcer.relay.state.references import ReferenceCheck
from enforcer.relay.state.snapshots import SnapshotWait
from enforcer.relay.state.tails import Tails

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
        self._tails = Tails(cluster)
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
        self._tails.close()
        with self._lock:
            parents, self._parents = list(self._parents.values()), {}
        for parent in parents:
            parent.stop()
        for parent in parents:
            parent.join()

    def _references(self, contract: Contract, catalog: Catalog) -> list[ReferenceCheck]:
        return [
            self._reference(contract, catalog, path, *clause.referenced)
            for path, clause in contract.spec.fields.items()
            if clause.referenced
        ]

    def _reference(
        self, child: Contract, catalog: Catalog, path: str, name: str, target: str
    ) -> ReferenceCheck:
        parent = child if name == child.name else catalog.contracts.get(name)
        if parent is None:
            return ReferenceCheck(child, path, None)
        snapshots = None
        if parent.spec.cdc:
            tables = [one for one in catalog.contracts.values() if one.spec.cdc]
            look = partial(self._tails.look, [child, parent], tables)
            snapshots = SnapshotWait(child, name, look)
        looks_ahead = parent is child and child.spec.mode != "observe"
        values = self._parent(parent, target, path if looks_ahead else None)
        return ReferenceCheck(child, path, values, snapshots)

    def _parent(self, contract: Contract, path: str, own_child: str | None) -> ParentValues:
        """`own_child` is the field by which the contract refers to itself."""
        # Looking ahead judges records, so there every clause has a say.
        source = (path, own_child, contract.digest) if own_child else _source(contract, path)
        with self._lock:
            self._parents = {key: p for key, p in self._parents.items() if not p.stopped}
            parent = self._parents.get(source)
            if parent is None or not parent.retain():
                ahead = Lookahead(self._cluster, contract, path, own_child) if own_child else None
                parent = ParentValues(self._cluster, contract, path, ahead)
                self._parents[source] = parent
            return parent


def _source(parent: Contract, path: str) -> tuple[object, ...]:
    """All that a parent's values depend on, so that other edits do not read its topic again."""
    schemas = list(parent.schema_texts.values())
    clauses = [clause for clause in parent.document.items() if clause[0] not in _VERDICTS_ONLY]
    return path, parent.is_pii(path), parent.spec.mode == "observe", repr(clauses), *schemas
