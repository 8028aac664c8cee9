"""The last release of each contract, on `<namespace>.releases`, by the contract's name.

Earlier releases are audit records of the kind `release`.
"""

import re
from collections.abc import Iterable

from enforcer.journal.audit import read_audit
from enforcer.journal.entry import Entry, EntryPart
from enforcer.journal.names import Names
from enforcer.journal.table import read_entries
from enforcer.kafka.cluster import Cluster

_SET_LEVEL = re.compile(r"set (.+) to ([A-Z_]+)")  # an action in a release's audit record


class SubjectLevel(EntryPart):
    """A compatibility level that `publish` set. It is ours while the subject still has it."""

    set: str
    found: str | None = None  # the subject's own before that; None if it had none, or is unknown


class ViewStart(EntryPart):
    """Where the published topic ended when a view was first released."""

    at: int
    offsets: dict[int, int]  # of the partitions that had ever held a record
    written_before: bool = False  # relays had the view before its release, so it starts earlier


class Release(Entry):
    contract: str
    version: str
    digest: str
    at: int
    origin: str  # where its file lives, so that only that place's `publish` can retire it
    bundle: dict[str, str]  # every file that the contract was loaded from, by name
    retired: bool = False
    draft: bool | None = None  # true if this version and all before it were drafts
    levels: dict[str, SubjectLevel] | None = None  # by subject; read it with `read_levels`
    views: dict[str, ViewStart] | None = None  # by topic


def read_releases(cluster: Cluster) -> dict[str, Release]:
    return read_entries(cluster, Names.of(cluster).releases, Release)


def read_levels(
    cluster: Cluster, releases: Iterable[Release]
) -> dict[str, dict[str, SubjectLevel]]:
    """The levels that `publish` has set for these releases, by contract and then by subject.

    A release from before `levels` was stored says what it set only in its audit records, and
    nowhere what it found.
    """
    levels = {release.contract: release.levels for release in releases}
    told: dict[str, dict[str, SubjectLevel]] = {n: {} for n, own in levels.items() if own is None}
    for record in read_audit(cluster) if told else ():
        if record.kind == "release" and record.contract in told:
            for action in record.details.get("actions", ()):
                if said := _SET_LEVEL.fullmatch(str(action)):
                    told[record.contract][said[1]] = SubjectLevel(set=said[2])
    return {name: told[name] if own is None else own for name, own in levels.items()}
