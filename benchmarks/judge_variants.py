"""The judge's CPU time in each format, with masks, escapes and other writers' schemas.

python -m benchmarks.judge_variants

It needs no broker. The orders, keys and headers are those of the relay's scenarios of the same
names, but every record conforms.
"""

import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import click
import yaml

from benchmarks import change_events, order_styles
from benchmarks.change_events import EMAIL, PERSONAL_COLUMNS, Record
from benchmarks.order_styles import MASK_KEY, Style
from benchmarks.relay import data
from benchmarks.relay.contenders import Orders, Pipeline, with_later_schema
from benchmarks.timing import Work, microseconds
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import load_checked_contract
from enforcer.schema.varint import encode_long

RECORDS = 1000
LARGE_RECORDS = 2
PREFIX_BYTES = 5  # of Confluent's framing
TOPICS = Pipeline("orders.in", "orders", "orders.dlq")


@dataclass(frozen=True)
class Variant:
    title: str
    write_contract: Callable[[Path], Path]
    records: Callable[[], list[Record]]
    against: str | None = None
    masks: Callable[[bytes], bytes] | None = None  # what it must publish for a value
    writer_schema: dict | None = None  # where that is not the contract's own


@cache
def _order_records(format: str, style: Style) -> list[Record]:
    count = LARGE_RECORDS if style == "large" else RECORDS
    templates = data.order_templates(1, 0, format, style, count)
    numbered = ((one, data.digits(number)) for number, one in enumerate(templates))
    return [(one.value(end), one.key_start + end, one.headers) for one, end in numbered]


def _orders(
    title: str,
    format: str,
    style: Style = "reference",
    *,
    against: str | None = None,
    mask: bool = False,
    contract: Callable[[Path, str, Pipeline], Path] | None = None,
) -> Variant:
    contract = contract or Orders(
        {"fields": order_styles.fields_with_mask()} if mask else {}, format
    )
    return Variant(
        title,
        lambda folder: contract(folder, "orders", TOPICS),
        partial(_order_records, format, style),
        against,
        partial(order_styles.masked, format) if mask else None,
        json.loads(order_styles.writer_schema(format, style)) if style == "later" else None,
    )


def _embedded(title: str, *, mask: bool) -> Variant:
    """The JSON orders under the same clauses, each as the text of an Avro string."""
    plain = _orders(title, "json", mask=mask)

    def carried(framed: bytes) -> bytes:
        return encode_long(len(framed) - PREFIX_BYTES) + framed[PREFIX_BYTES:]

    def write_contract(folder: Path) -> Path:
        file = plain.write_contract(folder)
        clauses = yaml.safe_load(file.read_text())
        clauses["fields"][""] = {"embeds": clauses["schema"]}
        clauses |= {"format": "avro", "wire": "bare", "schema": "text.avsc"}
        file.with_name("text.avsc").write_text('"string"')
        file.write_text(yaml.safe_dump(clauses))
        return file

    @cache
    def originals() -> dict[bytes, bytes]:
        return {carried(value): value for value, _, _ in plain.records()}

    return Variant(
        title,
        write_contract,
        lambda: [(carried(value), key, headers) for value, key, headers in plain.records()],
        "embedded" if mask else "json",
        (lambda value: carried(order_styles.masked("json", originals()[value]))) if mask else None,
    )


def _changes(title: str, masks: dict[str, str]) -> Variant:
    return Variant(
        title,
        partial(change_events.write_contract, masks=masks),
        partial(change_events.changes, RECORDS // 4),
        "debezium" if masks else None,
        partial(change_events.masked, masks) if masks else None,
    )


VARIANTS = {
    "avro": _orders("Avro", "avro"),
    "mask": _orders("Avro, `mask: hash`", "avro", against="avro", mask=True),
    "protobuf": _orders("Protobuf", "protobuf", against="avro"),
    "protobuf-mask": _orders("Protobuf, `mask: hash`", "protobuf", against="protobuf", mask=True),
    "json": _orders("JSON", "json", against="avro"),
    "json-mask": _orders("JSON, `mask: hash`", "json", against="json", mask=True),
    "embedded": _embedded("JSON in an Avro string", mask=False),
    "embedded-mask": _embedded("JSON in an Avro string, `mask: hash`", mask=True),
    "json-utf8": _orders("JSON, accents in UTF-8", "json", "accented", against="json"),
    "json-escapes": _orders("JSON, accents as `\\u`", "json", "escaped", against="json-utf8"),
    "json-listed": _orders(
        "JSON, a later schema, listed", "json", "later", against="json", contract=with_later_schema
    ),
    "json-later": _orders("JSON, a later schema, unlisted", "json", "later", against="json-listed"),
    "large": _orders("900 kB of JSON", "json", "large"),
    "large-mask": _orders(
        "900 kB of JSON, `mask: hash`", "json", "large", against="large", mask=True
    ),
    "debezium": _changes("A Debezium row in Connect's envelope", {}),
    "debezium-mask": _changes("A Debezium row, `mask: hash`", EMAIL),
    "debezium-masks": _changes("A Debezium row, four masked columns", PERSONAL_COLUMNS),
}


def checked_work(variant: Variant, records: list[Record]) -> Work:
    """Judges each record once, and exits unless all are forwarded as they must be."""
    with tempfile.TemporaryDirectory() as folder:
        contract = load_checked_contract(variant.write_contract(Path(folder)))
    judge = ContractJudge(contract, mask_key=MASK_KEY)
    for part, ref in judge.schemas_needed(*records[0]):
        judge.learn(part, ref, (variant.writer_schema or contract.schema.document, []))
    rule_on, now_ms = judge.judge, time.time_ns() // 1_000_000

    for value, key, headers in records:
        ruling = rule_on(value, key, headers, now_ms)
        if ruling.violations:
            raise SystemExit(f"{variant.title}: a good record got {ruling.violations[0]}")
        if (ruling.value or value) != (variant.masks(value) if variant.masks else value):
            raise SystemExit(f"{variant.title}: the wrong value would be published")

    def work() -> None:
        for value, key, headers in records:
            rule_on(value, key, headers, now_ms)

    return work


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(VARIANTS)), metavar="[NAME]...")
@click.option("--rounds", type=click.IntRange(1), default=15, help="The least time counts.")
def main(names: tuple[str, ...], rounds: int) -> None:
    wanted = {*names, *(VARIANTS[name].against for name in names)} or set(VARIANTS)
    chosen = {name: variant for name, variant in VARIANTS.items() if name in wanted}
    records = {name: variant.records() for name, variant in chosen.items()}
    works = [checked_work(variant, records[name]) for name, variant in chosen.items()]
    totals = zip(chosen, microseconds(1, *works, rounds=rounds), strict=True)
    costs = {name: total / len(records[name]) for name, total in totals}

    click.echo("| The judge alone | Name | Bytes | CPU µs a record | Speed against |")
    click.echo("| --- | --- | --- | --- | --- |")
    for name, variant in chosen.items():
        size = sum(len(value) for value, _, _ in records[name]) // len(records[name])
        other = variant.against
        ratio = f"`{other}`: {costs[other] / costs[name]:.2f}x" if other in costs else ""
        click.echo(f"| {variant.title} | `{name}` | {size:,} | {costs[name]:,.2f} | {ratio} |")
    click.echo()


if __name__ == "__main__":
    main()
