"""`--workers N`: relay processes, restarted when they die, behind one metrics endpoint."""

import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

import structlog
from prometheus_client import CollectorRegistry, Counter, Metric
from prometheus_client.registry import Collector

from enforcer.backoff import Backoff
from enforcer.errors import EnforcerError
from enforcer.kafka.cluster import Cluster
from enforcer.logs import configure_logging
from enforcer.registry.client import Registry
from enforcer.relay.group import Displaced
from enforcer.relay.reload.file_watcher import ContractFiles
from enforcer.relay.reload.startup import WATCH_SECONDS
from enforcer.relay.service import Relay
from enforcer.relay.starts import Start
from enforcer.runtime.process import Watcher, calm_the_collector, new_metrics, stop_on_signals
from enforcer.settings import Settings

log = structlog.get_logger()

ANSWER_SECONDS = 2.0
SILENCE_SECONDS = 60.0
STOP_SECONDS = 20.0
MOST_RESTART_PAUSE_SECONDS = 30.0
STEADY_SECONDS = 60.0
COULD_NOT_RUN, DISPLACED = 2, 3


@dataclass(frozen=True)
class Job:
    settings: Settings
    dirs: Sequence[Path]
    only: Sequence[str]
    choices: Mapping[str, Start]
    drain_seconds: float
    wait: bool


class WorkerReport(NamedTuple):
    metrics: list[Metric]
    stuck: bool
    unready: list[str]


_STARTING = WorkerReport([], False, ["starting"])


@dataclass
class _Worker:
    job: Job
    process: BaseProcess | None = None
    pipe: Connection | None = None
    report: WorkerReport = _STARTING
    heard_at: float = 0.0
    started_at: float = 0.0
    restarts: Backoff = field(default_factory=lambda: Backoff(0.5, MOST_RESTART_PAUSE_SECONDS))
    has_run: bool = False
    asking: threading.Lock = field(default_factory=threading.Lock)

    def start(self) -> None:
        # Spawned, because a Kafka client does not survive a fork.
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(self.job, theirs))
        self.process.start()
        theirs.close()
        self.started_at = self.heard_at = time.monotonic()

    def ask(self, with_metrics: bool) -> WorkerReport:
        """Its answer now, or else its last one."""
        with self.asking:
            try:
                if (pipe := self.pipe) is not None:
                    pipe.send(with_metrics)
                    wait = ANSWER_SECONDS
                    while pipe.poll(wait):  # late answers to earlier questions come too
                        report: WorkerReport = pipe.recv()
                        self.report = report._replace(metrics=report.metrics or self.report.metrics)
                        self.heard_at, wait = time.monotonic(), 0
                        self.has_run |= not report.unready
            except (OSError, EOFError):
                pass  # it has died, which the supervisor is about to notice
            return self.report


class Supervisor(Watcher, Collector):
    def __init__(
        self,
        cluster: Cluster,
        files: ContractFiles,
        metrics: CollectorRegistry,
        job: Job,
        count: int,
    ) -> None:
        super().__init__(cluster, files)
        ids = (f"{job.settings.instance_id}-{number}" for number in range(count))
        self._workers = [
            _Worker(replace(job, settings=replace(job.settings, instance_id=id_))) for id_ in ids
        ]
        self._restarts = Counter(
            "enforcer_worker_restarts", "Workers started again.", registry=metrics
        )
        metrics.register(self)

    def run(self, stop: threading.Event, drain_seconds: float) -> None:
        try:
            while not stop.is_set():
                for worker in self._workers:
                    self._tend(worker)
                self.refresh()
                stop.wait(WATCH_SECONDS)
        finally:
            self._stop_workers(drain_seconds + STOP_SECONDS)

    def stuck(self) -> bool:
        """A stuck worker is replaced from here, and the others need not go with it."""
        return False

    def unready(self) -> list[str]:
        return sorted({why for worker in self._workers for why in worker.ask(False).unready})

    def collect(self) -> Iterator[Metric]:
        """Each worker's series, told apart by a label so that a restart resets only its own."""
        families: dict[str, Metric] = {}
        for number, worker in enumerate(self._workers):
            for family in worker.ask(True).metrics:
                if family.name.startswith("enforcer_"):
                    merged = Metric(family.name, family.documentation, family.type)
                    families.setdefault(family.name, merged).samples += [
                        sample._replace(labels={**sample.labels, "worker": str(number)})
                        for sample in family.samples
                    ]
        yield from families.values()

    def _tend(self, worker: _Worker) -> None:
        now, name = time.monotonic(), worker.job.settings.instance_id
        if worker.process is None:
            if worker.restarts.due(now):
                worker.start()
        elif (status := worker.process.exitcode) is None:
            if worker.ask(False).stuck or now - worker.heard_at > SILENCE_SECONDS:
                log.error("killing a stuck worker", worker=name)
                worker.process.kill()
        elif status == DISPLACED or (status == COULD_NOT_RUN and not worker.has_run):
            raise EnforcerError(f"the worker {name} could not run; its log line above says why")
        else:
            if now - worker.started_at >= STEADY_SECONDS:
                worker.restarts.reset()
            worker.restarts.failed(now)
            pause = worker.restarts.delay(worker.restarts.failures)
            log.error("a worker died; restarting it", worker=name, status=status, in_seconds=pause)
            self._restarts.inc()
            with worker.asking:
                worker.process, worker.pipe, worker.report = None, None, _STARTING

    def _stop_workers(self, seconds: float) -> None:
        processes = [worker.process for worker in self._workers if worker.process is not None]
        deadline = time.monotonic() + seconds
        for process in processes:
            process.terminate()
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()


def _work(job: Job, pipe: Connection) -> None:
    configure_logging(job.settings.log_level)
    stop = stop_on_signals()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us through the supervisor
    calm_the_collector()
    metrics = new_metrics()
    try:
        cluster, registry = Cluster(job.settings), Registry.if_configured(job.settings)
        files = ContractFiles(job.dirs)
        relay = Relay(cluster, registry, files, metrics, job.only, job.choices, job.wait)
        threading.Thread(target=_answer, args=(pipe, relay, metrics, stop), daemon=True).start()
        relay.run(stop, job.drain_seconds)
    except EnforcerError as error:
        log.error("a worker cannot run", worker=job.settings.instance_id, why=str(error))
        sys.exit(DISPLACED if isinstance(error, Displaced) else COULD_NOT_RUN)


def _answer(
    pipe: Connection, relay: Relay, metrics: CollectorRegistry, stop: threading.Event
) -> None:
    try:
        while True:
            families = list(metrics.collect()) if pipe.recv() else []
            pipe.send(WorkerReport(families, relay.stuck(), relay.unready()))
    except (OSError, EOFError):
        stop.set()  # the supervisor is gone, and its successor will need our instance id
