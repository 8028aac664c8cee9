"""What is measured, in the order of a round, and the targets that the figures are held to."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import stream_state
from benchmarks.relay.contenders import (
    Orders,
    alerts,
    enforcer,
    masking_emails,
    python_loop,
    streams,
    with_allocator,
    with_mask_key,
)
from benchmarks.relay.measures import Figures, Idle, Latency, PrimedThroughput, Throughput
from benchmarks.relay.stage import Load, Stage
from enforcer.relay.processor import CAUGHT_UP_COMMIT_SECONDS

STREAM_RULES = {
    "key": {"format": "string", "partitioner": "custom"},  # a record's number is its place
    "stream": {
        "unique": {"fields": ["order_id", "status"], "within": "1h"},
        "transitions": {
            "field": "status",
            "within": "7d",
            "allow": {"PLACED": ["PAID", "CANCELLED"], "PAID": ["SHIPPED"]},
        },
    },
}
EVERY_FIGURE = {
    "freshness": {"field": "placed_at", "within": "5m", "max_silence": "15m"},
    "volume": {"min": "50%", "max": "300%", "of": "same_hour_last_4_weeks"},
    "null_rate": {"customer_id": "20%"},
    "distribution": ["total", "currency"],
    "invariants": {"basket_size": {"mean": "total", "window": "1h", "min": 20, "max": 2000}},
}


@dataclass(frozen=True)
class Scenario:
    title: str
    measure: Callable[[Stage, float, bool], Figures]
    once: bool = False  # too slow to repeat, and compared with nothing


def _in_format(format: str) -> Throughput:
    return Throughput(enforcer(contract=Orders(format=format)), Load(format=format))


SCENARIOS = {
    "enforcer": Scenario("**enforcer**", Throughput(enforcer())),
    "mimalloc": Scenario("**enforcer**, with mimalloc", Throughput(with_allocator(enforcer()))),
    "streams-ifs": Scenario("Kafka Streams, `if`s", Throughput(streams("ifs"))),
    "streams-cel": Scenario("Kafka Streams, cel-java", Throughput(streams("cel"))),
    "clean": Scenario("enforcer, no bad record", Throughput(enforcer(), Load(bad_share=0))),
    "all-bad": Scenario(
        "enforcer, every record bad", Throughput(enforcer(), Load(bad_share=1, scale=0.25))
    ),
    "stream-rules": Scenario(
        "enforcer, `unique` and `transitions`",
        Throughput(with_mask_key(enforcer(contract=Orders(STREAM_RULES)))),
    ),
    "mask": Scenario("enforcer, `mask: hash` on the email", Throughput(masking_emails())),
    "latency-enforcer": Scenario("**enforcer**", Latency(enforcer())),
    "latency-streams": Scenario(
        "Kafka Streams, `if`s", Latency(streams("ifs", CAUGHT_UP_COMMIT_SECONDS))
    ),
    "streams-mimalloc": Scenario(
        "Kafka Streams, `if`s, with mimalloc", Throughput(with_allocator(streams("ifs")))
    ),
    "copy": Scenario("Copy loop, no checks", Throughput(python_loop("copying", judges=False))),
    "fastavro": Scenario("Loop with fastavro, `if`s", Throughput(python_loop("with_fastavro"))),
    "confluent": Scenario(
        "Confluent's deserializer, CEL", Throughput(python_loop("with_confluent"))
    ),
    "no-figures": Scenario(
        "enforcer, no `service` clause", Throughput(enforcer(contract=Orders({"service": None})))
    ),
    "figures": Scenario(
        "enforcer, every drift figure",
        Throughput(enforcer(contract=Orders({"service": EVERY_FIGURE}))),
    ),
    "contracts": Scenario(
        "enforcer, 200 contracts",
        PrimedThroughput(enforcer(warm_up_seconds=10), Load(topics=200, scale=2)),
    ),
    # A worker is still starting at the first commit.
    "workers": Scenario(
        "enforcer, two workers", Throughput(enforcer("--workers", "2", warm_up_seconds=10))
    ),
    "json": Scenario("enforcer, JSON Schema", _in_format("json")),
    "protobuf": Scenario("enforcer, Protobuf", _in_format("protobuf")),
    "alerts": Scenario(
        "enforcer, ZTF alerts", Throughput(enforcer(contract=alerts), Load(scale=0.01, alerts=True))
    ),
    "state": Scenario("A million keys of stream state", stream_state.figures, once=True),
    "idle": Scenario("enforcer, idle", Idle(enforcer()), once=True),
    "backlog": Scenario(
        "enforcer, ten times the backlog",
        Throughput(enforcer(), Load(scale=10), to_the_end=True),
        once=True,
    ),
}
# These get --rounds; the others get --extra-rounds.
RIVALS = tuple(SCENARIOS)[: tuple(SCENARIOS).index("streams-mimalloc")]


@dataclass(frozen=True)
class Target:
    """A figure, named `scenario.figure`, or its ratio to another."""

    title: str
    figure: str
    over: str | None = None
    least: float | None = None
    most: float | None = None
    unit: str = "x"


def _per_cpu(title: str, ours: str, theirs: str, least: float | None = None) -> Target:
    figures = (f"{ours}.per_cpu_second", f"{theirs}.per_cpu_second")
    return Target(f"Records per CPU second, {title}", *figures, least=least)


TARGETS = (
    _per_cpu("against Kafka Streams with `if`s", "enforcer", "streams-ifs", 2),
    _per_cpu("the same with mimalloc", "mimalloc", "streams-ifs", 2.5),
    _per_cpu("the same with mimalloc for both", "mimalloc", "streams-mimalloc", 2.5),
    Target(
        "Peak memory, against Kafka Streams", "enforcer.peak_mb", "streams-ifs.peak_mb", most=0.4
    ),
    Target(
        "p99 latency, at the same commit interval",
        "latency-enforcer.p99_ms",
        "latency-streams.p99_ms",
        most=1,
    ),
    _per_cpu("against Kafka Streams with cel-java", "enforcer", "streams-cel", 4),
    _per_cpu("against the copy loop", "enforcer", "copy", 0.7),
    _per_cpu("against fastavro", "enforcer", "fastavro", 4),
    _per_cpu("against Confluent's deserializer", "enforcer", "confluent", 100),
    _per_cpu("all bad against all good", "all-bad", "clean", 0.4),
    _per_cpu("every drift figure against none", "figures", "no-figures", 0.9),
    _per_cpu("JSON against Avro", "json", "enforcer", 0.5),
    _per_cpu("Protobuf against Avro", "protobuf", "enforcer", 0.5),
    _per_cpu("200 contracts against one", "contracts", "enforcer", 0.8),
    _per_cpu("with stream rules against without", "stream-rules", "enforcer", 0.4),
    _per_cpu("with a mask against without", "mask", "enforcer", 0.5),
    Target(
        "Records per second, two workers against one", "workers.per_second", "enforcer.per_second"
    ),
    Target("Peak memory on ten times the backlog", "backlog.peak_mb", most=250, unit=" MB"),
    Target(
        "That peak, against its first tenth's", "backlog.peak_mb", "backlog.first_tenth_peak_mb"
    ),
    *(
        Target(
            f"CPU to rebuild a million keys of `{rule}`",
            f"state.{rule}_rebuild",
            most=2.7,
            unit=" s",
        )
        for rule in stream_state.RULES
    ),
    Target("CPU when idle", "idle.core_percent", most=2, unit="% of a core"),
)
