"""Starting while files are invalid, or while the cluster is away."""

import threading
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import structlog

from enforcer.backoff import Backoff
from enforcer.contract.loading import load_bundle
from enforcer.contract.problems import ContractError
from enforcer.errors import EnforcerError
from enforcer.journal.accepted import Accepted
from enforcer.journal.entry import UnreadableEntry
from enforcer.kafka.cluster import Cluster
from enforcer.relay.reload.file_watcher import ContractFiles
from enforcer.relay.reload.validation import accepted_rows

log = structlog.get_logger()

WATCH_SECONDS = 1.0
MOST_RETRY_SECONDS = 15.0
NOTHING_TO_SERVE = "no contract is valid, and the cluster holds no accepted version of one"


class Startup:
    """With `wait`, what keeps a service from starting fails its readiness, not the process."""

    def __init__(self, files: ContractFiles, wait: bool) -> None:
        self.unready = ["starting"]
        self._files = files
        self._wait = wait

    def run(self, start: Callable[[], None], stop: threading.Event) -> bool:
        """Calls `start` until it succeeds. False if `stop` was set first."""
        backoff = Backoff(WATCH_SECONDS, MOST_RETRY_SECONDS)
        while True:
            if self._files.refresh() or backoff.due(time.monotonic()):
                try:
                    start()
                except EnforcerError as error:
                    problems = self._files.problems
                    causes = [ContractError(problems), error] if problems else [error]
                    why = "\n".join(map(str, causes))
                    if not self._wait:
                        raise EnforcerError(why) from error
                    log.error("cannot start yet; records wait on ingress", why=why)
                    self.unready = ["starting", why]
                    backoff.failed(time.monotonic())
                else:
                    self.unready = []
                    return True
            if stop.wait(WATCH_SECONDS):
                return False


def restore_accepted(cluster: Cluster, files: ContractFiles, wanted: Collection[str] = ()) -> None:
    """Lets the last accepted version stand in for each contract whose file is invalid.

    The `wanted` contracts are looked for too, as a file may be too broken to tell its name.
    """
    empty = files.empty_files()
    missing = {*files.invalid, *wanted} - {*files.catalog.contracts} if files.invalid else set()
    if not missing and not empty:
        return
    # A contract that moved to another ingress topic has a row for each.
    rows = sorted(_readable(accepted_rows(cluster).values()), key=lambda row: row.at)
    for name, row in {row.contract: row for row in rows}.items():
        try:
            if name in empty and empty[name].name in row.bundle:
                files.refuse_emptied(replace(load_bundle(row.bundle), file=empty[name]))
            elif name in missing:
                files.keep([load_bundle(row.bundle)])
        except ContractError as error:
            log.error("cannot read the last accepted version", contract=name, why=str(error))


def _readable(values: Iterable[bytes]) -> Iterable[Accepted]:
    for value in values:
        try:
            yield Accepted.decode(value)
        except UnreadableEntry as error:
            log.error("cannot read a last accepted version", why=str(error))
