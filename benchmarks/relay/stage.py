"""The broker and registry that all runs share, and a contender running on them."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from confluent_kafka import ConsumerGroupTopicPartitions

from benchmarks import order_styles
from benchmarks.relay import data
from benchmarks.relay.contenders import Contender, Job, Pipeline
from tests.support import formats, kafka, orders
from tests.support.daemons import Daemon
from tests.support.waiting import wait_until

PROJECT = Path(__file__).resolve().parents[2]
PARTITIONS = 4
POLL_SECONDS = 0.04
PATIENCE_SECONDS = 120


class Failed(Exception):
    """A contender crashed, stalled or reached a wrong verdict, so it has no figure."""


class TooShort(Exception):
    """The verdicts were right, but the backlog ran out before the contender could be timed."""


@dataclass(frozen=True)
class Load:
    """A backlog to be, in proportion to the benchmark's --records."""

    bad_share: float = 0.01
    scale: float = 1
    topics: int = 1
    alerts: bool = False
    format: str = "avro"
    style: order_styles.Style = "reference"
    hashed: bool = False  # as in `Backlog`, and so is `keys`
    keys: int | None = None
    bad_first: int = 0  # so many records come before the others, and break `OPENING_RULE`


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu_seconds: float
    committed: int
    peak_bytes: int


def plain_environment() -> dict[str, str]:
    """The caller's own ENFORCER_* settings would make it something other than a plain run."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("ENFORCER_")}
    return kept | {"PYTHONPATH": str(PROJECT)}


class Stage:
    def __init__(self, bootstrap: str, registry: str, folder: Path, records: int) -> None:
        self.bootstrap = bootstrap
        self.registry = registry
        self.admin = kafka.admin(bootstrap)
        self._folder = folder
        self._records = records
        self._prefix = f"bench-{uuid.uuid4().hex[:8]}"
        self._loaded: dict[Load, data.Backlog] = {}

    def backlog(self, load: Load) -> data.Backlog:
        """Loaded on first use, and read again by every run that wants it."""
        if load not in self._loaded:
            self._loaded[load] = self.fresh_backlog(load)
        return self._loaded[load]

    def fresh_backlog(self, load: Load) -> data.Backlog:
        name, opening = self._fresh_name(), []
        if load.alerts:
            schema_id = orders.register(self.registry, f"{name}-value", data.read_alert()[0])
            templates = data.alert_templates(schema_id)
        else:
            schema = order_styles.writer_schema(load.format, load.style)
            schema_id = formats.register(self.registry, f"{name}-value", load.format, schema)
            templates = data.order_templates(schema_id, load.bad_share, load.format, load.style)
            if load.bad_first:
                opening = data.order_templates(
                    schema_id, 1, load.format, load.style, load.bad_first, [data.OPENING_RULE]
                )
        topics = [f"{name}.{position}.in" for position in range(load.topics)]
        partitions = PARTITIONS if load.topics == 1 else 1
        each = int(self._records * load.scale / load.topics) + len(opening)
        backlog = data.Backlog(topics, partitions, each, templates, opening, load.hashed, load.keys)
        kafka.create_topics(self.bootstrap, *topics, partitions=partitions)
        data.Loader(self.bootstrap).load(backlog)
        return backlog

    @contextmanager
    def running(self, contender: Contender, backlog: data.Backlog) -> Iterator["Running"]:
        name = self._fresh_name()
        pipelines = [
            Pipeline(ingress, f"{name}.{position}", f"{name}.{position}.dlq")
            for position, ingress in enumerate(backlog.topics)
        ]
        outputs = [
            topic for pipeline in pipelines for topic in (pipeline.published, pipeline.dead_letter)
        ]
        kafka.create_topics(self.bootstrap, *outputs, partitions=backlog.partitions)
        job = Job(self.bootstrap, self.registry, name, self._folder / name, pipelines)
        job.folder.mkdir()
        try:
            command = contender.command(job)
            environment = plain_environment() | contender.environment()
            with Daemon(command, job.folder / "log", cwd=job.folder, env=environment) as daemon:
                yield Running(self, job, daemon)
        finally:
            self._delete_topics(name)

    def close(self) -> None:
        self._delete_topics(self._prefix)

    def _fresh_name(self) -> str:
        return f"{self._prefix}-{uuid.uuid4().hex[:6]}"

    def _delete_topics(self, prefix: str) -> None:
        if ours := [t for t in kafka.partition_counts(self.bootstrap) if t.startswith(prefix)]:
            kafka.delete_topics(self.bootstrap, *ours)


class Running:
    """Watched from outside, by its committed offsets and its processes, like every other."""

    def __init__(self, stage: Stage, job: Job, daemon: Daemon) -> None:
        self.job = job
        self._stage = stage
        self._daemon = daemon
        self._processes = [psutil.Process(daemon.process.pid)]
        self._listed_at = 0.0
        self._peak_bytes = 0

    def offsets(self) -> dict[tuple[str, int], int]:
        request = [ConsumerGroupTopicPartitions(self.job.group)]

        def ask():
            asked = self._stage.admin.list_consumer_group_offsets(request)[self.job.group]
            return None if asked.exception(60) else asked.result()  # a coordinator may be loading

        answer = wait_until(ask, "the group's offsets")
        ingress = {pipeline.ingress for pipeline in self.job.pipelines}
        found = [at for at in answer.topic_partitions if at.topic in ingress and at.offset >= 0]
        return {(at.topic, at.partition): at.offset for at in found}

    def sample(self) -> Sample:
        if not self._daemon.running:
            raise self.failure(f"it exited with {self._daemon.process.returncode}")
        committed = sum(self.offsets().values())
        now = time.monotonic()
        if now - self._listed_at > 1:  # listing children reads every process of the machine
            self._processes[1:] = self._processes[0].children(recursive=True)
            self._listed_at = now
        cpu_seconds, resident = 0.0, 0
        for process in self._processes:
            try:
                cpu_seconds += sum(process.cpu_times()[:4])  # with the children that have ended
                resident += process.memory_info().rss
            except psutil.NoSuchProcess:
                continue
        self._peak_bytes = max(self._peak_bytes, resident)
        return Sample(now, cpu_seconds, committed, self._peak_bytes)

    def commits(self, until: int) -> Iterator[Sample]:
        """A sample just after each commit, up to the one that reaches `until` records."""
        last = Sample(time.monotonic(), 0, 0, 0)
        while last.committed < until:
            time.sleep(POLL_SECONDS)
            sample = self.sample()
            if sample.committed > last.committed:
                yield (last := sample)
            elif sample.seconds - last.seconds > PATIENCE_SECONDS:
                raise self.failure(f"it stalled at {last.committed:,} of {until:,} records")

    def stop(self) -> None:
        self._daemon.terminate()

    def failure(self, what: str) -> Failed:
        return Failed(f"{what}. Its log ends:\n{self._daemon.output()[-2000:]}")
