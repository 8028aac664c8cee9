"""The last release of each contract, on `<namespace>.releases`, by the contract's name.

Earlier releases are audit records of the kind `release`.
"""

from enforcer.journal.entry import Entry
from enforcer.journal.names import Names
from enforcer.journal.table import read_entries
from enforcer.kafka.cluster import Cluster


class Release(Entry):
    contract: str
    version: str
    digest: str
    at: int
    origin: str  # where its file lives, so that only that place's `publish` can retire it
    bundle: dict[str, str]  # every file that the contract was loaded from, by name
    retired: bool = False
    draft: bool | None = None  # true if this version and all before it were drafts


def read_releases(cluster: Cluster) -> dict[str, Release]:
    return read_entries(cluster, Names.of(cluster).releases, Release)
