"""What is measured, in the order of a round, and which figures are compared."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import stream_state
from benchmarks.order_styles import Style
from benchmarks.relay.contenders import (
    Orders,
    alerts,
    enforcer,
    masking_emails,
    python_loop,
    released,
    streams,
    with_allocator,
    with_later_schema,
    with_mask_key,
    with_view,
)
from benchmarks.relay.key_order import WAITING_KEYS, BesideUnordered, KeyRelease
from benchmarks.relay.measures import Figures, Idle, Latency, PrimedThroughput, Throughput
from benchmarks.relay.release import RELEASE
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


def _in_format(format: str, style: Style = "reference") -> Throughput:
    return Throughput(enforcer(contract=Orders(format=format)), Load(format=format, style=style))


def _masked(format: str) -> Throughput:
    return Throughput(masking_emails(format), Load(format=format))


LARGE = Load(bad_share=0, scale=0.001, format="json", style="large")

SCENARIOS = {
    "enforcer": Scenario("**enforcer**", Throughput(enforcer())),
    "release": Scenario(f"enforcer at {RELEASE}", Throughput(released(enforcer()))),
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
    "view": Scenario("enforcer, a view that hashes the email", Throughput(with_view(masked=True))),
    "view-copy": Scenario("enforcer, a view without masks", Throughput(with_view(masked=False))),
    "json-mask": Scenario("enforcer, JSON, `mask: hash`", _masked("json")),
    "json-utf8": Scenario("enforcer, JSON, accents in UTF-8", _in_format("json", "accented")),
    "json-escapes": Scenario("enforcer, JSON, accents as `\\u`", _in_format("json", "escaped")),
    "json-listed": Scenario(
        "enforcer, JSON, a later schema, listed",
        Throughput(enforcer(contract=with_later_schema), Load(format="json", style="later")),
    ),
    "json-later": Scenario("enforcer, JSON, a later schema, unlisted", _in_format("json", "later")),
    "protobuf": Scenario("enforcer, Protobuf", _in_format("protobuf")),
    "protobuf-mask": Scenario("enforcer, Protobuf, `mask: hash`", _masked("protobuf")),
    "large": Scenario(
        "enforcer, 900 kB of JSON", Throughput(enforcer(contract=Orders(format="json")), LARGE)
    ),
    "large-mask": Scenario(
        "enforcer, 900 kB of JSON, `mask: hash`", Throughput(masking_emails("json"), LARGE)
    ),
    "alerts": Scenario(
        "enforcer, ZTF alerts", Throughput(enforcer(contract=alerts), Load(scale=0.01, alerts=True))
    ),
    "strict": Scenario("No key waits", BesideUnordered(waiting_keys=0)),
    "strict-waiting": Scenario(
        f"{WAITING_KEYS:,} keys wait, and the others flow", BesideUnordered(WAITING_KEYS)
    ),
    "strict-replay": Scenario("A release", KeyRelease(scale=0.05)),
    "strict-replay-quarter": Scenario("A quarter of that", KeyRelease(scale=0.0125)),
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
GROUPS = {
    "rivals": RIVALS,
    "formats": (
        *("enforcer", "release", "mask"),
        *(name for name in SCENARIOS if name.startswith(("json", "protobuf", "large"))),
    ),
    "order": tuple(name for name in SCENARIOS if name.startswith("strict")),
}


@dataclass(frozen=True)
class Summary:
    """A figure, named `scenario.figure`, or its ratio to another."""

    title: str
    figure: str
    over: str | None = None
    unit: str = "x"


def _per_cpu(title: str, ours: str, theirs: str) -> Summary:
    figures = (f"{ours}.per_cpu_second", f"{theirs}.per_cpu_second")
    return Summary(f"Records per CPU second, {title}", *figures)


SUMMARIES = (
    _per_cpu(f"against {RELEASE}", "enforcer", "release"),
    _per_cpu("against Kafka Streams with `if`s", "enforcer", "streams-ifs"),
    _per_cpu("the same with mimalloc", "mimalloc", "streams-ifs"),
    _per_cpu("the same with mimalloc for both", "mimalloc", "streams-mimalloc"),
    Summary("Peak memory, against Kafka Streams", "enforcer.peak_mb", "streams-ifs.peak_mb"),
    Summary(
        "p99 latency, at the same commit interval",
        "latency-enforcer.p99_ms",
        "latency-streams.p99_ms",
    ),
    _per_cpu("against Kafka Streams with cel-java", "enforcer", "streams-cel"),
    _per_cpu("against the copy loop", "enforcer", "copy"),
    _per_cpu("against fastavro", "enforcer", "fastavro"),
    _per_cpu("against Confluent's deserializer", "enforcer", "confluent"),
    _per_cpu("all bad against all good", "all-bad", "clean"),
    _per_cpu("every drift figure against none", "figures", "no-figures"),
    _per_cpu("JSON against Avro", "json", "enforcer"),
    _per_cpu("Protobuf against Avro", "protobuf", "enforcer"),
    _per_cpu("`\\u` escapes against plain JSON", "json-escapes", "json"),
    _per_cpu("`\\u` escapes against the same text in UTF-8", "json-escapes", "json-utf8"),
    _per_cpu("a later schema against plain JSON", "json-later", "json"),
    _per_cpu("a later schema against the same one listed", "json-later", "json-listed"),
    _per_cpu("200 contracts against one", "contracts", "enforcer"),
    _per_cpu("with stream rules against without", "stream-rules", "enforcer"),
    _per_cpu("Avro with a mask against without", "mask", "enforcer"),
    _per_cpu("a masked view against the same mask and no view", "view", "mask"),
    _per_cpu("a view without masks against no view", "view-copy", "enforcer"),
    _per_cpu("Protobuf with a mask against without", "protobuf-mask", "protobuf"),
    _per_cpu("JSON with a mask against without", "json-mask", "json"),
    _per_cpu("900 kB of JSON with a mask against without", "large-mask", "large"),
    Summary(
        "Records per second, two workers against one", "workers.per_second", "enforcer.per_second"
    ),
    *(
        Summary(
            f"{title} to release four times the records",
            f"strict-replay.{figure}",
            f"strict-replay-quarter.{figure}",
        )
        for title, figure in (("Time", "release_seconds"), ("The command's memory", "command_mb"))
    ),
    Summary("Peak memory on ten times the backlog", "backlog.peak_mb", unit=" MB"),
    Summary(
        "That peak, against its first tenth's", "backlog.peak_mb", "backlog.first_tenth_peak_mb"
    ),
    *(
        Summary(f"CPU to rebuild a million keys of `{rule}`", f"state.{rule}_rebuild", unit=" s")
        for rule in stream_state.RULES
    ),
    Summary("CPU when idle", "idle.core_percent", unit="% of a core"),
)
