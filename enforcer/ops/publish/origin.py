"""Where released files came from."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from enforcer.contract.files.discovery import repository_of

GIT_TIMEOUT_SECONDS = 30

# The scheme and any credentials go, so clones over SSH and HTTPS agree and no token is stored.
_REMOTE = re.compile(
    r"(?:[a-z+]+://)?(?:.*@)?([^:/?#]*)(?::\d+/|[:/])([^?#]*?)(?:\.git)?/?(?:[?#].*)?"
)


@dataclass(frozen=True)
class _Checkout:
    root: Path
    name: str  # the same in every clone that has a remote
    commit: str | None


class Origins:
    """Asks git once for each repository."""

    def __init__(self) -> None:
        self._checkouts: dict[Path, _Checkout] = {}

    def of(self, path: Path) -> str:
        """The repository and the place within it; outside git, the absolute path."""
        place = path.resolve()
        checkout = self._checkout(place)
        if checkout is None:
            return place.as_posix()
        return "/".join([checkout.name, *place.relative_to(checkout.root).parts])

    def commit(self, files: list[Path]) -> str | None:
        """The first file's commit, with `-dirty` if any of the files is not as committed."""
        places = [file.resolve() for file in files]
        checkout = self._checkout(places[0])
        if checkout is None or checkout.commit is None:
            return None
        status = _git(checkout.root, "status", "--porcelain", "--ignored", "--", *map(str, places))
        return checkout.commit if status == "" else f"{checkout.commit}-dirty"

    def _checkout(self, place: Path) -> _Checkout | None:
        root = repository_of(place)
        if root is None:
            return None
        if root not in self._checkouts:
            remote = _REMOTE.fullmatch(_git(root, "config", "--get", "remote.origin.url") or "")
            name = f"{remote[1].lower()}/{remote[2]}" if remote else root.as_posix()
            commit = _git(root, "rev-parse", "--verify", "HEAD")
            self._checkouts[root] = _Checkout(root, name, commit)
        return self._checkouts[root]


def is_within(origin: str, folder: str) -> bool:
    return origin == folder or origin.startswith(folder.rstrip("/") + "/")


def _git(root: Path, *arguments: str) -> str | None:
    """None where git is missing or fails: a release goes on without knowing its commit."""
    command = ["git", "--literal-pathspecs", "--no-optional-locks", "-C", str(root), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=GIT_TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout.decode(errors="replace").strip()
