"""Finds the observed contracts that git's history shows to have been enforced before."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from enforcer.contract.contract import Contract
from enforcer.contract.drafts import is_draft
from enforcer.gate.diff import predecessors
from enforcer.gate.git import GitError, Revision
from enforcer.gate.old_side import MAX_EARLIER_COMMITS, OldSide

# A commit that gives a contract another mode, or adds or deletes it, changes one of these lines.
_MODE_LINES = "observe|(mode|extends|enforcer).?:"


def with_history(
    old: Mapping[str, Contract], new: Mapping[str, Contract], revision: Revision, directory: Path
) -> dict[str, Contract]:
    """`old` as it is at `revision`, with `was_enforced` set on those that only look like drafts."""
    unchanged = {contract.digest for contract in new.values()}
    drafts = {n: one for n, one in old.items() if is_draft(one) and one.digest not in unchanged}
    history = _History(drafts, directory)
    enforced = [name for name in drafts if history.was_enforced(name, revision)]
    return {**old, **{name: replace(old[name], was_enforced=True) for name in enforced}}


class _History:
    def __init__(self, drafts: Mapping[str, Contract], directory: Path) -> None:
        self._drafts, self._directory = drafts, directory
        self._sides: dict[str, tuple[dict[str, Contract], set[str]]] = {}  # by commit

    def was_enforced(self, name: str, revision: Revision) -> bool:
        """Also true where a part of the history is there but cannot be read."""
        contract = self._drafts[name]
        try:
            for _ in range(MAX_EARLIER_COMMITS):
                files = [contract.file, *(contract.file.parent / n for n in contract.shared_files)]
                if (earlier := revision.before_last_change(files, _MODE_LINES)) is None:
                    return False
                versions, unreadable = self._at(earlier)
                revision, contract = earlier, versions.get(name, contract)
                if name in unreadable or contract.spec.mode != "observe":
                    return True
        except GitError:
            pass
        return True

    def _at(self, revision: Revision) -> tuple[dict[str, Contract], set[str]]:
        """Each draft's version there, and the drafts whose version there does not load."""
        if revision.ref not in self._sides:
            side = OldSide(self._drafts, whole=False)
            side.add_commit(revision, self._directory)
            versions = predecessors(side.contracts(), self._drafts)
            self._sides[revision.ref] = versions, side.incomparable
        return self._sides[revision.ref]
