"""The relay as a service: which contracts it serves, their reloading, and its health."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import structlog
from prometheus_client import CollectorRegistry

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.journal.events import Trouble
from enforcer.journal.names import Names
from enforcer.kafka.clients import why_plain
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.transactions import transaction_seconds
from enforcer.registry.client import Registry
from enforcer.relay.controller import Controller
from enforcer.relay.group import Displaced
from enforcer.relay.partition import Partition
from enforcer.relay.pipeline.pipeline import Pipeline, makeup
from enforcer.relay.processor import Processor
from enforcer.relay.reload.file_watcher import SETTINGS, ContractFiles
from enforcer.relay.reload.mask_key import NamespaceKey
from enforcer.relay.reload.startup import NOTHING_TO_SERVE, WATCH_SECONDS, Startup, restore_accepted
from enforcer.relay.reload.validation import ReloadReview, review, store
from enforcer.relay.starts import Start
from enforcer.relay.state import StreamRules
from enforcer.relay.telemetry.metrics import Metrics
from enforcer.text.spelling import suggestion

log = structlog.get_logger()

REVIEW_AGAIN_SECONDS = 10.0
REMINDER_SECONDS = 60.0
STUCK_AFTER_TRANSACTIONS = 3
STOP_SECONDS = 15.0
FENCED_AGAIN_SECONDS = 300.0
UNLOADED = "no valid file holds this contract, and no version of it was ever accepted"


class Relay:
    def __init__(
        self,
        cluster: Cluster,
        registry: Registry | None,
        files: ContractFiles,
        metrics: CollectorRegistry,
        only: Collection[str] = (),
        choices: Mapping[str, Start] | None = None,
        wait: bool = False,
    ) -> None:
        self.catalog: Catalog = files.catalog  # with the versions that are in service
        self._cluster = cluster
        self._files = files
        self._only = only
        self._choices = choices or {}
        self._startup = Startup(files, wait)
        self._registry = registry
        self._stream = StreamRules(cluster)
        self._key = NamespaceKey(cluster)
        self._metrics = Metrics(metrics, self._partitions, lambda: self._refused)
        self._processors: dict[bool, Processor] = {}  # by whether it observes
        self._handing_over = threading.Lock()  # so that a new processor misses no reload
        self._pipelines: dict[tuple[str, bool], Pipeline] = {}
        self._serving: dict[str, Contract] = {}  # by ingress topic
        self._refused: dict[str, str] = {}
        self._review_at = self._remind_at = float("inf")
        self._threads: list[threading.Thread] = []
        self._crashes: list[Exception] = []
        self._stop = threading.Event()

    def run(self, stop: threading.Event, drain_seconds: float = 0) -> None:
        """Serves until `stop` is set. Without `wait`, raises what keeps it from starting."""
        self._stop = stop
        if why := why_plain():
            log.warning("records take the plain path, which is slower", why=why)
        else:
            log.info("records take the native path")
        with ExitStack() as unless_started:
            unless_started.callback(self._key.close)
            if not self._startup.run(self._start, stop):
                return
            unless_started.pop_all()
        self._in_background(self._watch, "reload")
        try:
            self._run_processor(False, drain_seconds)
        finally:
            stop.set()
        for thread in self._threads:
            thread.join(STOP_SECONDS if thread.name == "observer" else WATCH_SECONDS)
        self._stream.close()
        if self._crashes:
            raise self._crashes[0]

    def stuck(self) -> bool:
        """No wait in the loop is longer than a transaction, whatever Kafka does."""
        limit = STUCK_AFTER_TRANSACTIONS * transaction_seconds(self._cluster)
        return any(
            time.monotonic() - processor.beat > limit
            for processor in list(self._processors.values())
        )

    def unready(self) -> list[str]:
        """Why records do not flow, where the cause is not one contract's."""
        processors = list(self._processors.values())
        return self._startup.unready or [why for p in processors if (why := p.unready())]

    def _partitions(self) -> Iterator[Partition]:
        for processor in list(self._processors.values()):
            yield from processor.partitions()

    def _in_background(self, work: Callable[[], None], name: str) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._crashes.append(error)
                self._stop.set()

        self._threads.append(threading.Thread(target=guarded, name=name, daemon=True))
        self._threads[-1].start()

    def _start(self) -> None:
        files = self._files
        self._serving, self._refused = {}, dict(files.invalid)
        if not files.invalid:  # else an unknown name may be that of an invalid file
            for name in (*self._only, *self._choices):
                if name not in files.catalog.contracts:
                    hint = suggestion(name, files.catalog.contracts)
                    raise EnforcerError(f"no contract is called {name}{hint}")
        self._accept(starting=True)

    def _watch(self) -> None:
        while not self._stop.wait(WATCH_SECONDS):
            if self._key.changed():
                self._withdraw_keyed()
            if self._files.refresh() or time.monotonic() >= self._review_at:
                try:
                    self._accept(starting=False)
                except EnforcerError as error:
                    log.warning("cannot review the changed contracts yet", why=str(error))
                    self._review_at = time.monotonic() + REVIEW_AGAIN_SECONDS
            if time.monotonic() >= self._remind_at:
                self._report(self._refused)
                self._remind_at = time.monotonic() + REMINDER_SECONDS
        self._key.close()

    def _withdraw_keyed(self) -> None:
        """Stops hashing with a replaced key at once, since the review that follows may fail."""
        self._serving = {
            ingress: contract
            for ingress, contract in self._serving.items()
            if not self._key.obstacle(contract)
        }
        self._serve()
        self._review_at = 0

    def _accept(self, starting: bool) -> None:
        restore_accepted(self._cluster, self._files, self._only)
        on_disk = self._files.catalog
        ours = [c for n, c in on_disk.contracts.items() if not self._only or n in self._only]
        running = {c.name: self._serving.get(c.spec.topics.ingress) for c in ours}
        offered = [c for c in ours if not (was := running[c.name]) or was.digest != c.digest]
        found = review(self._cluster, offered, self._registry is not None)
        blocked = {obstacle.contract: obstacle.message for obstacle in found.obstacles}
        if starting:
            blocked = _blocked_at_start(found, ours)
        refused = blocked | found.refusals
        for contract in offered:
            if contract.name not in refused and (why := self._key.obstacle(contract)):
                refused[contract.name] = why
        store(self._cluster, found, [c for c in offered if c.name not in refused])

        serving: dict[str, Contract] = {}
        for contract in ours:
            chosen: Contract | None = contract
            if contract.name in refused:
                chosen = running[contract.name] or self._serving_by_name(contract.name)
                if starting or contract.name in found.refusals:
                    chosen = found.last_accepted.get(contract.name, chosen)
            elif contract in offered and not starting:
                log.info("reloaded", contract=contract.name, version=str(contract.spec.version))
                self._metrics.reloads.labels(contract.name, "accepted").inc()
            if chosen is None:
                continue
            # The version that stands in may need the key where the file does not.
            if why := self._key.obstacle(chosen):
                causes = dict.fromkeys([refused.get(contract.name, why), why])
                refused[contract.name] = "; ".join(causes)
            elif chosen is contract or chosen.spec.topics.ingress not in serving:
                serving[chosen.spec.topics.ingress] = chosen
        if starting and refused and not serving:
            raise EnforcerError("\n".join(f"{name}: {why}" for name, why in refused.items()))
        others = {n: c for n, c in on_disk.contracts.items() if c not in ours}
        # Other replicas may serve what this one cannot, and its children still refer to it.
        others |= {n: c for n, c in found.last_accepted.items() if n in refused and c.name == n}
        self._serving = serving
        self.catalog = replace(on_disk, contracts=others | {c.name: c for c in serving.values()})
        self._serve()

        retry = bool(refused)  # the cluster may change, or another replica accept it
        refused |= self._files.invalid
        if self._files.invalid:
            refused |= {n: UNLOADED for n in self._only if n not in {*on_disk.contracts, *refused}}
        news = {n: why for n, why in refused.items() if starting or self._refused.get(n) != why}
        for name in news:
            self._metrics.reloads.labels(name, "refused").inc()
        for name in self._refused.keys() - refused.keys():
            mended = Trouble(kind="reload_refused", contract=name, detail="", ended=True)
            self._processors[False].report(mended)
        self._refused = refused
        self._report(news)
        self._remind_at = min(self._remind_at, time.monotonic() + REMINDER_SECONDS)
        self._review_at = time.monotonic() + REVIEW_AGAIN_SECONDS if retry else float("inf")

    def _serving_by_name(self, name: str) -> Contract | None:
        return next((c for c in self._serving.values() if c.name == name), None)

    def _report(self, refusals: Mapping[str, str]) -> None:
        for name, why in refusals.items():
            outcome = "the last good version keeps running"
            elsewhere = self._only and name not in self._only and name in self.catalog.contracts
            if name != SETTINGS and not elsewhere and not self._serving_by_name(name):
                outcome = "no earlier version can run, so records wait on ingress"
            log.error(f"change refused; {outcome}", contract=name, why=why)
            trouble = Trouble(kind="reload_refused", contract=name, detail=why)
            self._processors[False].report(trouble)

    def _serve(self) -> None:
        pipelines = {}
        for ingress, contract in self._serving.items():
            for observing in (False, True) if contract.spec.mode == "observe" else (False,):
                pipeline = self._pipelines.get((ingress, observing))
                if pipeline is None or pipeline.makeup != makeup(contract, self.catalog):
                    mask_key = self._cluster.settings.mask_key
                    pipeline = Pipeline(contract, self.catalog, mask_key, observing=observing)
                    self._metrics.introduce(pipeline)
                    for warning in contract.warnings:
                        log.warning("contract warning", contract=contract.name, why=str(warning))
                pipelines[ingress, observing] = pipeline
        self._pipelines = pipelines
        for observing in (False, True):
            theirs = [
                pipeline for pipeline in pipelines.values() if pipeline.observing == observing
            ]
            with self._handing_over:
                if observing not in self._processors and (theirs or not observing):
                    self._processors[observing] = self._new_processor(observing)
                    if observing:
                        self._in_background(partial(self._run_processor, True), "observer")
                if observing in self._processors:
                    self._processors[observing].serve(theirs)

    def _new_processor(self, observing: bool) -> Processor:
        names = Names.of(self._cluster)
        group = names.observer_group if observing else names.relay_group
        return Processor(
            Controller(
                self._cluster, group, self._registry, self._stream, self._metrics, self._choices
            )
        )

    def _run_processor(self, observing: bool, drain_seconds: float = 0) -> None:
        """Kafka also fences a member with its own late request, when the coordinator has moved.

        So the first time it joins again. Of two real twins, the older is fenced twice first.
        """
        fenced_at = float("-inf")
        while True:
            processor = self._processors[observing]
            try:
                return processor.run(self._stop, drain_seconds)
            except Displaced:
                if time.monotonic() - fenced_at < FENCED_AGAIN_SECONDS or self._stop.is_set():
                    raise
                fenced_at = time.monotonic()
            log.warning("the group has fenced our instance id; joining once more")
            threading.Thread(target=processor.discard, name="discard", daemon=True).start()
            with self._handing_over:
                successor = self._new_processor(observing)
                successor.serve(processor.served())
                self._processors[observing] = successor


def _blocked_at_start(found: ReloadReview, contracts: Collection[Contract]) -> dict[str, str]:
    """The changes to refuse, as a running relay would. Raises if nothing is left to serve."""
    unchanged = {c.name for c in contracts if found.last_accepted.get(c.name) is c}
    blocked = {o.contract: o.message for o in found.obstacles if o.contract not in unchanged}
    waiting = [o for o in found.obstacles if o.contract in unchanged]
    unserved = {*blocked, *found.refusals} - {*found.last_accepted} | {o.contract for o in waiting}
    # A deleted topic must not keep the other contracts from restarting. But a replica that lacks
    # a setting which an accepted version needs must not replace the replicas that have it.
    if len(unserved) == len(contracts) or not all(o.missing_topic for o in waiting):
        causes = [f"{obstacle.contract}: {obstacle.message}" for obstacle in found.obstacles]
        causes += (f"{name}: {why}" for name, why in found.refusals.items())
        raise EnforcerError("\n".join(causes) or NOTHING_TO_SERVE)
    for obstacle in waiting:
        log.error("a contract must wait", contract=obstacle.contract, why=obstacle.message)
    return blocked
