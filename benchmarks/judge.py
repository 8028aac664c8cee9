"""The judge alone, against fastavro's decoding of the same records: `python -m benchmarks.judge`.

Each figure is the least CPU time of several rounds. Exits with 1 on a wrong verdict.
"""

import io
import json
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import fastavro
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from benchmarks.timing import ROUNDS, Work, microseconds
from enforcer import Judge, Serializer
from enforcer.contract.files.yaml_writer import write_yaml
from enforcer.contract.loading import load_bundle
from enforcer.judge.dead_letter import DeadLetters
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import load_checked_contract
from tests.support import orders
from tests.support.judging import PREFIX, contract_file
from tests.support.stub_registry import StubRegistry

RECORDS = 10_000
EVENT_TYPES = 4
ALERT = Path(__file__).parents[2] / "shared/public/ztf/alert-3.2.avro"
KEY, HEADERS = b"a-key", [("trace", b"0123456789abcdef")]


def judge_of(contract: Path) -> ContractJudge:
    judge = ContractJudge(load_checked_contract(contract))
    judge.learn("value", 1, (judge.contract.schema.document, []))
    return judge


def judging(judge: ContractJudge, values: list[bytes], now_ms: int) -> Work:
    rule_on = judge.judge
    if any(rule_on(value, KEY, HEADERS, now_ms).violations for value in values):
        raise SystemExit("a record that should conform does not")

    def work() -> None:
        for value in values:
            rule_on(value, KEY, HEADERS, now_ms)

    return work


def checking(contract: Path, records: list[dict]) -> Work:
    with StubRegistry() as registry:
        schema_id = registry.add(orders.schema())
        values = [orders.framed(order, schema_id) for order in records]
        check = Judge.from_file(contract, registry.url).check
        if not all(check(value, KEY, HEADERS).conforms for value in values):
            raise SystemExit("a record that should conform does not")

    def work() -> None:
        for value in values:
            check(value, KEY, HEADERS)

    return work


def row(title: str, ours: float, theirs: float) -> None:
    print(f"| {title} | {ours:.3g} | {theirs:.3g} | {theirs / ours:.1f}x |")


def dead_lettering(judge: ContractJudge, values: list[bytes], now_ms: int) -> Work:
    rule_on, write = judge.judge, DeadLetters(judge.contract).write
    if any(rule_on(value, KEY, HEADERS, now_ms).action != "quarantine" for value in values):
        raise SystemExit("a record that should be quarantined is not")

    def fits(key: object, value: object, headers: object) -> bool:
        return True

    def work() -> None:
        for offset, value in enumerate(values):
            ruling = rule_on(value, KEY, HEADERS, now_ms)
            write(ruling, KEY, value, HEADERS, "orders.in", 0, offset, now_ms, fits)

    return work


def decoding(schema: dict, values: list[bytes]) -> Work:
    parsed, bodies = fastavro.parse_schema(schema), [value[len(PREFIX) :] for value in values]

    def work() -> None:
        for body in bodies:
            fastavro.schemaless_reader(io.BytesIO(body), parsed)

    return work


def reference_orders() -> None:
    now_ms = time.time_ns() // 1_000_000
    contract = orders.REFERENCE / "orders" / "contract.yaml"
    judge = judge_of(contract)
    records, mistakes = orders.orders(RECORDS, 1, now_ms), list(orders.MISTAKES.values())
    good = [orders.framed(order, 1) for order in records]
    bad = [orders.framed(order | mistakes[i % len(mistakes)], 1) for i, order in enumerate(records)]
    public, ours, refusing, theirs = microseconds(
        RECORDS,
        checking(contract, records),
        judging(judge, good, now_ms),
        dead_lettering(judge, bad, now_ms),
        decoding(orders.schema(), good),
    )
    row(f"`Judge.check`, an order of {sum(map(len, good)) // RECORDS} bytes", public, theirs)
    row("The relay's own call, the same order", ours, theirs)
    row("A bad order, with its dead letter", refusing, theirs)


def serializers() -> None:
    """Confluent's stock serializer, alone and inside ours. The registry is asked only at first."""
    records = orders.orders(RECORDS // 10, 1, time.time_ns() // 1_000_000)
    context = SerializationContext("orders.in", MessageField.VALUE)

    def serializing(serialize: Callable[..., object]) -> Work:
        def work() -> None:
            for order in records:
                serialize(order, context)

        return work

    with StubRegistry() as registry:
        client = SchemaRegistryClient({"url": registry.url})
        stock = AvroSerializer(client, json.dumps(orders.schema()))
        judge = Judge.from_file(orders.REFERENCE / "orders/contract.yaml", registry.url)
        contenders = [serializing(stock), serializing(Serializer(judge, stock))]
        # The difference is small, so the two take many short turns.
        times = microseconds(len(records), *contenders * 10)
    theirs, ours = min(times[::2]), min(times[1::2])
    print("| CPU µs a record | In `Serializer` | `AvroSerializer` alone | Ratio |")
    print("| --- | --- | --- | --- |")
    print(f"| A reference order, serialized | {ours:.2f} | {theirs:.2f} | {ours / theirs:.3f} |")


def event_types() -> None:
    """The same orders and checks, spread over types that take turns, against one type."""
    now_ms = time.time_ns() // 1_000_000
    file = orders.REFERENCE / "orders" / "contract.yaml"
    single, records = judge_of(file), orders.orders(RECORDS, 1, now_ms)
    bodies = [orders.framed(order, 1)[len(PREFIX) :] for order in records]
    types = [orders.schema() | {"name": f"Order{n}"} for n in range(EVENT_TYPES)]
    files = {f"{one['name']}.avsc": json.dumps(one) for one in types}
    clauses = single.contract.document | {"schema": [*files], "root": [t["name"] for t in types]}
    typed = ContractJudge(load_bundle({file.name: write_yaml(clauses), **files}))
    typed.learn("value", 1, (typed.contract.schema.document, []))
    for n, one in enumerate(types):
        typed.learn("value", 2 + n, (one, []))
    turns = list(zip(cycle(range(EVENT_TYPES)), bodies))
    own_ids = [PREFIX[:-1] + bytes([2 + n]) + body for n, body in turns]
    as_union = [PREFIX + bytes([2 * n]) + body for n, body in turns]
    one, *several = microseconds(
        RECORDS,
        judging(single, [PREFIX + body for body in bodies], now_ms),
        judging(typed, own_ids, now_ms),
        judging(typed, as_union, now_ms),
        rounds=5 * ROUNDS,
    )
    own, union = (cost / one for cost in several)
    print(
        f"As {EVENT_TYPES} event types in turn, a good order costs {own:.2f}x under their own ids "
        f"and {union:.2f}x as a union.\n"
    )


def alerts() -> None:
    if not ALERT.exists():
        print(f"ZTF alerts: skipped, as {ALERT} is absent", file=sys.stderr)
        return
    blocks = fastavro.block_reader(io.BytesIO(ALERT.read_bytes()))
    schema = json.loads(blocks.metadata["avro.schema"])
    values = [PREFIX + next(blocks).bytes_.getvalue()] * 200
    fields = {"objectId": {"pattern": "^ZTF"}, "prv_candidates.*.ra": {"min": 0, "max": 360}}
    with tempfile.TemporaryDirectory() as folder:
        judge = judge_of(contract_file(Path(folder), schema, fields=fields))
    ours, theirs = microseconds(len(values), judging(judge, values, 0), decoding(schema, values))
    row(f"A ZTF alert of {len(values[0]):,} bytes, mostly images", ours, theirs)


if __name__ == "__main__":
    print(
        "| CPU µs a record | Judged | fastavro, decoding only | Ratio |\n| --- | --- | --- | --- |"
    )
    reference_orders()
    alerts()
    print()
    serializers()
    print()
    event_types()
