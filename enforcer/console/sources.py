"""Where the pages get what they show: the catalog, the monitor's view and the dead letters."""

import time
from collections.abc import Callable

from enforcer.console.reads import BackgroundReads, Read
from enforcer.console.samples import Samples, read_samples
from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.journal.ledger import Breach
from enforcer.kafka.cluster import Cluster
from enforcer.monitor.leader.remote_contracts import RemoteContracts
from enforcer.monitor.query.view import View

PATIENCE_SECONDS = 4.0
REMOTE_CONTRACTS_SECONDS = 60.0


class StillReading(Exception):
    """The view is locked by a refresh that Kafka has not answered."""


class Sources:
    def __init__(self, cluster: Cluster, catalog: Callable[[], Catalog]) -> None:
        self.settings = cluster.settings
        self.view = View(cluster)
        self._cluster = cluster
        self._own = catalog
        self._remote = RemoteContracts(cluster)
        self._remote_due = 0.0
        self._refreshes: BackgroundReads[None] = BackgroundReads(
            PATIENCE_SECONDS, 1, retry_seconds=20
        )
        self._samples: BackgroundReads[Samples] = BackgroundReads(
            PATIENCE_SECONDS, 20, retry_seconds=20
        )

    def refresh(self) -> str | None:
        """Returns why what the view holds may be out of date."""
        read = self._refreshes.ask("view", self._refresh)
        if read is None:
            raise StillReading
        if read.failure:
            return f"this may be out of date: {read.failure}"
        return self.view.caveat()

    def catalog(self) -> Catalog:
        """With the contracts that only other replicas serve."""
        own, others = self._own(), self._remote.contracts
        if others:
            retired = self.view.retired()
            others = {name: contract for name, contract in others.items() if name not in retired}
        return Catalog({**others, **own.contracts}, own.teams, own.policy) if others else own

    def samples(self, contract: Contract, breach: Breach) -> Read[Samples] | None:
        # The digest is in the key, so a field that becomes pii is withheld from then on.
        key = breach.id, contract.digest
        return self._samples.ask(key, lambda: read_samples(self._cluster, contract, breach))

    def close(self) -> None:
        self._refreshes.close()
        self._samples.close()
        self.view.close()

    def _refresh(self) -> None:
        self.view.refresh()
        own = self._own()
        strangers = set(self.view.contract_names()) - own.contracts.keys()
        if strangers and time.monotonic() >= self._remote_due:
            self._remote.read(own)
            self._remote_due = time.monotonic() + REMOTE_CONTRACTS_SECONDS
