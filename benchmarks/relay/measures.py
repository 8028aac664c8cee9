"""The three ways to measure a contender: on a backlog, at a steady rate, and with nothing to do."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from confluent_kafka import Consumer, KafkaException, TopicPartition

from benchmarks.relay.contenders import Contender
from benchmarks.relay.data import Backlog, Loader, number_of
from benchmarks.relay.stage import PATIENCE_SECONDS, Load, Running, Stage, TooShort
from benchmarks.relay.verdicts import check_verdicts, reader

Figures = dict[str, float]

WARM_UP_SHARE = 0.4  # of a backlog, at most
PRIMING_SHARE = 0.01
STEADY_PER_SECOND = 5000
SETTLING_SECONDS = 3
# Times --seconds. In a short run, one stall of the machine is more than 1% of the records.
LATENCY_STRETCH = 3
MEGABYTE = 1e6


@dataclass(frozen=True)
class Throughput:
    contender: Contender
    load: Load = Load()  # noqa: RUF009 (it is frozen)
    to_the_end: bool = False

    def __call__(self, stage: Stage, seconds: float, thorough: bool) -> Figures:
        with self._started(stage) as (running, backlog):
            samples, window = [], []
            for sample in running.commits(until=backlog.records):
                samples.append(sample)
                warm = sample.seconds - samples[0].seconds >= self.contender.warm_up_seconds
                # The last commit waits out an interval with nothing left to read.
                draining = sample.committed >= backlog.records
                if (warm or sample.committed >= backlog.records * WARM_UP_SHARE) and not draining:
                    window.append(sample)
                    if not self.to_the_end and sample.seconds - window[0].seconds >= seconds:
                        break
            running.stop()
            published = thorough and not self.to_the_end
            checked = check_verdicts(running, backlog, self.contender, published=published)
            if len(window) < 2:
                raise TooShort(
                    f"{checked:,} records were right, but too few to time; raise --records"
                )

        first, last = window[0], window[-1]
        records = last.committed - first.committed
        per_second = records / (last.seconds - first.seconds)
        first_tenth = next((s for s in samples if s.committed >= backlog.records / 10), last)
        return {
            "per_second": per_second,
            "per_cpu_second": records / max(last.cpu_seconds - first.cpu_seconds, 0.01),
            "mb_per_second": per_second * backlog.mean_bytes / MEGABYTE,
            "peak_mb": samples[-1].peak_bytes / MEGABYTE,
            "first_tenth_peak_mb": first_tenth.peak_bytes / MEGABYTE,
            "timed_records": records,
            "checked_records": checked,
        }

    @contextmanager
    def _started(self, stage: Stage) -> Iterator[tuple[Running, Backlog]]:
        backlog = stage.backlog(self.load)
        with stage.running(self.contender, backlog) as running:
            yield running, backlog


class PrimedThroughput(Throughput):
    """Shows the backlog only once every topic has had its first records.

    Topics are fetched one after another, so otherwise some contract would be starting, and looking
    its schema up, at every moment of the run.
    """

    @contextmanager
    def _started(self, stage: Stage) -> Iterator[tuple[Running, Backlog]]:
        first = stage.fresh_backlog(replace(self.load, scale=self.load.scale * PRIMING_SHARE))
        backlog = replace(first, each=round(first.each / PRIMING_SHARE))
        loader = Loader(stage.bootstrap, transaction=backlog.topics[0])
        for topic in backlog.topics:
            loader.send(backlog, topic, range(first.each, backlog.each))
        loader.flush()
        with stage.running(self.contender, backlog) as running:
            for _ in running.commits(until=first.records):
                pass
            loader.release()
            yield running, backlog


@dataclass(frozen=True)
class Latency:
    """From when a record was due to be sent until a read_committed reader has it."""

    contender: Contender

    def __call__(self, stage: Stage, seconds: float, thorough: bool) -> Figures:
        seconds *= LATENCY_STRETCH
        backlog = stage.fresh_backlog(Load(scale=WARM_UP_SHARE))
        with stage.running(self.contender, backlog) as running:
            for _ in running.commits(until=backlog.records):
                pass
            consumer = reader(stage.bootstrap)
            try:
                delays = sorted(_steady_delays(running, backlog, consumer, seconds))
            finally:
                consumer.close()
        return {"p50_ms": delays[len(delays) // 2], "p99_ms": delays[len(delays) * 99 // 100]}


def _steady_delays(
    running: Running, backlog: Backlog, consumer: Consumer, seconds: float
) -> list[float]:
    [pipeline] = running.job.pipelines
    places = [TopicPartition(pipeline.published, p) for p in range(backlog.partitions)]
    for place in places:
        place.offset = consumer.get_watermark_offsets(place, PATIENCE_SECONDS)[1]
    consumer.assign(places)
    loader = Loader(running.job.bootstrap, linger_ms=5)

    first = sent = backlog.each
    # Sending goes on past the last timed record, so that it meets the same traffic as the others.
    timed = range(
        first + SETTLING_SECONDS * STEADY_PER_SECOND,
        first + round((SETTLING_SECONDS + seconds) * STEADY_PER_SECOND),
    )
    expected = sum(backlog.template(number).broken is None for number in timed)
    delays: list[float] = []
    started = time.monotonic()
    while len(delays) < expected:
        due = first + int((time.monotonic() - started) * STEADY_PER_SECOND)
        if due > timed.stop + PATIENCE_SECONDS * STEADY_PER_SECOND:
            raise running.failure(f"only {len(delays):,} of {expected:,} records arrived")
        loader.send(backlog, pipeline.ingress, range(sent, due))
        sent = due
        messages = consumer.consume(500, 0.002)
        elapsed = time.monotonic() - started
        for message in messages:
            if message.error():
                raise KafkaException(message.error())
            if (number := number_of(message.key())) in timed:
                delays.append(1000 * (elapsed - (number - first) / STEADY_PER_SECOND))
    loader.flush()
    return delays


@dataclass(frozen=True)
class Idle:
    contender: Contender

    def __call__(self, stage: Stage, seconds: float, thorough: bool) -> Figures:
        # It forwards something first: a relay that never got going would be idle too.
        backlog = stage.backlog(Load(scale=0.01))
        with stage.running(self.contender, backlog) as running:
            for _ in running.commits(until=backlog.records):
                pass
            time.sleep(SETTLING_SECONDS)
            first = running.sample()
            time.sleep(2 * seconds)
            last = running.sample()
        share = (last.cpu_seconds - first.cpu_seconds) / (last.seconds - first.seconds)
        return {"core_percent": 100 * share, "peak_mb": last.peak_bytes / MEGABYTE}
