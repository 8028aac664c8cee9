"""The last version of each contract that a relay accepted, on `<namespace>.contracts`.

The key is the ingress topic, so a contract keeps its past when it is renamed.
"""

from enforcer.journal.entry import Entry
from enforcer.journal.names import Names
from enforcer.journal.table import read_entries
from enforcer.kafka.cluster import Cluster


class Accepted(Entry):
    contract: str
    version: str
    digest: str
    at: int
    bundle: dict[str, str]  # every file that the contract was loaded from, by name
    # Digests of the schemas accepted since the last break, oldest first. For reverts.
    earlier_schemas: tuple[str, ...] | None = None
    draft: bool | None = None  # true if this version and all before it were drafts


def read_accepted(cluster: Cluster) -> dict[str, Accepted]:
    return read_entries(cluster, Names.of(cluster).contracts, Accepted)
