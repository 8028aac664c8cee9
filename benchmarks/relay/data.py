"""The records that contenders read. A number decides the key, place and verdict of each."""

import io
import itertools
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import fastavro
from confluent_kafka import Producer, murmur2

from benchmarks import order_styles
from tests.support import formats, orders

ALERT = Path(__file__).resolve().parents[3] / "shared/public/ztf/alert-3.2.avro"

# Far more bytes than lz4 looks back over, so that repeating them doesn't flatter compression.
DISTINCT_ORDERS = 7000
DISTINCT_ALERTS = 20
DISTINCT_LARGE_ORDERS = 20
OPENING_RULE = "currency:in"
NUMBER_DIGITS = 12  # the last group of the UUID


@dataclass(frozen=True)
class Template:
    """A record but for its number, which ends the key and, in an order, the order_id."""

    key_start: bytes
    headers: list[tuple[str, bytes]]
    before: bytes
    after: bytes | None = None  # None: the value is `before` alone
    broken: str | None = None

    def value(self, digits: bytes) -> bytes:
        return self.before if self.after is None else self.before + digits + self.after


@dataclass(frozen=True)
class Backlog:
    """Each topic holds `each` records: number n is at offset n // partitions."""

    topics: list[str]
    partitions: int
    each: int
    templates: list[Template]
    opening: Sequence[Template] = ()  # for the first records, in place of `templates`
    hashed: bool = False  # whether murmur2 would put each key where it is
    keys: int | None = None  # a multiple of `partitions`; by default each record has its own

    @property
    def records(self) -> int:
        return self.each * len(self.topics)

    @property
    def mean_bytes(self) -> float:
        return sum(len(t.value(digits(0))) for t in self.templates) / len(self.templates)

    def template(self, number: int) -> Template:
        if number < len(self.opening):
            return self.opening[number]
        return self.templates[number % len(self.templates)]

    def key(self, number: int) -> bytes:
        number %= self.keys or number + 1
        key, salt = self.template(number).key_start + digits(number), 0
        while self.hashed and murmur2(key, self.partitions) != number % self.partitions:
            key, salt = b"%04x" % salt + key[4:], salt + 1
        return key


def digits(number: int) -> bytes:
    return b"%012x" % number


def number_of(key: bytes) -> int:
    return int(key[-NUMBER_DIGITS:], 16)


def order_templates(
    schema_id: int,
    bad_share: float,
    format: str = "avro",
    style: order_styles.Style = "reference",
    count: int | None = None,
    rules: Sequence[str] = tuple(orders.MISTAKES),
) -> list[Template]:
    count = count or (DISTINCT_LARGE_ORDERS if style == "large" else DISTINCT_ORDERS)
    chance = random.Random(0)
    bad = set(chance.sample(range(count), round(count * bad_share)))
    mistakes = itertools.cycle((rule, orders.MISTAKES[rule]) for rule in rules)
    templates = []
    for position, order in enumerate(order_styles.styled_orders(style, count)):
        rule, change = next(mistakes) if position in bad else (None, {})
        value = formats.prefix(format, schema_id) + order_styles.body(format, style, order | change)
        key_start = order["order_id"][:-NUMBER_DIGITS].encode()
        cut = value.index(key_start) + len(key_start)
        before, after = value[:cut], value[cut + NUMBER_DIGITS :]
        templates.append(Template(key_start, _headers(chance), before, after, rule))
    return templates


def read_alert() -> tuple[dict, dict]:
    """The schema and the record. Apicurio refuses the mistyped defaults, so all are left out."""
    with ALERT.open("rb") as file:
        reader = fastavro.reader(file)
        schema = json.loads(reader.metadata["avro.schema"], object_hook=_without_default)
        return schema, next(reader)


def _without_default(node: dict) -> dict:
    return {name: value for name, value in node.items() if name != "default"}


def alert_templates(schema_id: int) -> list[Template]:
    """The real alert, with noise for its gzipped images so that copies don't compress."""
    chance = random.Random(0)
    schema, alert = read_alert()
    templates = []
    for _ in range(DISTINCT_ALERTS):
        for name in ("cutoutScience", "cutoutTemplate", "cutoutDifference"):
            alert[name]["stampData"] = chance.randbytes(len(alert[name]["stampData"]))
        body = io.BytesIO()
        fastavro.schemaless_writer(body, schema, alert)
        value = b"\0" + schema_id.to_bytes(4) + body.getvalue()
        templates.append(Template(b"alert-", _headers(chance), value))
    return templates


def _headers(chance: random.Random) -> list[tuple[str, bytes]]:
    return [("trace-id", chance.randbytes(8).hex().encode())]


class Loader:
    def __init__(self, bootstrap: str, linger_ms: int = 50, transaction: str = "") -> None:
        """What it sends within a `transaction` is hidden from every contender until `release`."""
        self._failures = []
        hiding = {"transactional.id": transaction, "transaction.timeout.ms": 900_000}
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "enable.idempotence": True,
                "compression.type": "lz4",
                "linger.ms": linger_ms,
                "batch.size": 256 * 1024,
                "queue.buffering.max.kbytes": 128 * 1024,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: self._failures.append(error),
                **(hiding if transaction else {}),
            }
        )
        if transaction:
            self._producer.init_transactions(120)
            self._producer.begin_transaction()

    def release(self) -> None:
        self._producer.commit_transaction(120)
        self._producer.close()

    def load(self, backlog: Backlog) -> None:
        for topic in backlog.topics:
            self.send(backlog, topic, range(backlog.each))
        self.flush()

    def send(self, backlog: Backlog, topic: str, numbers: range, timestamp: int = 0) -> None:
        produce = self._producer.produce
        for number in numbers:
            template = backlog.template(number)
            while True:
                try:
                    produce(
                        topic,
                        template.value(digits(number)),
                        backlog.key(number),
                        number % backlog.partitions,
                        timestamp=timestamp,
                        headers=template.headers,
                    )
                    break
                except BufferError:
                    self._producer.poll(0.02)

    def flush(self) -> None:
        if self._producer.flush(120) or self._failures:
            raise RuntimeError(f"the broker did not take every record: {self._failures[:1]}")
