"""Every clause in every format and framing. Each pair works alike, or is refused at load.

A cell takes each of its row's records through the judge and the stream rules, the Python API, the
viewer and the advice of `dlq show`, and a mend. Pick cells with `-k "embeds and glue"`.
"""

import json
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import pytest

from enforcer.cli.dlq.next_steps import NextSteps
from enforcer.contract.problems import ContractError
from enforcer.ops.dlq.letters import Choice
from enforcer.ops.dlq.mend.headers import HeaderMender
from enforcer.ops.dlq.mend.mender import Mender
from enforcer.ops.dlq.remedies import Adviser
from enforcer.relay.telemetry.sampler import sampler_for
from enforcer.settings import Settings
from tests.clauses.cell import NOW_MS, Cell
from tests.clauses.columns import COLUMNS, REFUSED, Column
from tests.clauses.rows import ROWS
from tests.clauses.shapes import JsonText, changed, converted, from_text
from tests.clauses.table import NOW, Row

WITHHELD = "(withheld)"


@pytest.mark.parametrize(("pair", "words"), REFUSED.items(), ids=map("-".join, REFUSED))
def test_a_format_on_a_wire_that_cannot_carry_it_is_refused(registry, pair, words):
    assert_refused(Cell(Row("", {}, []), Column(*pair), registry), words)


@pytest.mark.parametrize("column", COLUMNS, ids=str)
@pytest.mark.parametrize("row", ROWS, ids=str)
def test_cell(row, column, registry):
    cell = Cell(row, column, registry)
    if (words := for_column(row.refused, column)) is not None:
        assert_refused(cell, words)
        return
    sampler = sampler_for(cell.contract, cell.judge)
    for number, sent in enumerate(row.records):
        print("record", number)
        sent = replace(sent, **for_column(sent.differs, column) or {})
        value, key, headers = cell.record(sent)
        ruling = cell.relay(value, key, headers)
        if (breaks := for_column(sent.instead, column)) is not None:
            assert (broken(ruling), ruling.action) == (
                breaks,
                "quarantine" if breaks else "forward",
            )
            continue
        action = sent.action or ("quarantine" if sent.breaks else "forward")
        assert (broken(ruling), ruling.action) == (tuple(sorted(sent.breaks)), action)
        if sent.read_by is not None:
            assert ruling.violations[0].read_by == sent.read_by
        assert_api_agrees(cell, sent)
        if action in ("forward", "warn"):
            assert_published(cell, sent, ruling, value, headers)
            if sampler:
                sampler.take(value, headers, NOW_MS)
            continue
        letter = cell.letter(ruling, value, key, headers)
        assert_shown(cell, sent, letter)
        if sent.advice:
            assert sent.advice in advice_for(cell, letter)
        if sent.set or sent.set_header or sent.reencode:
            assert_mended(cell, sent, letter)
    if sampler:
        sampler.commit()
        [figures] = sampler.drain(NOW_MS)
        sums = figures["measures"]
        assert {at: sums[at[0]].get(at[1]) for at in row.measures} == row.measures


def for_column(by_columns, column):
    return next((one for names, one in by_columns.items() if column.is_among(names)), None)


def broken(ruling):
    found = (f"{one.rule} at {one.path}".removesuffix(" at ") for one in ruling.violations)
    return tuple(sorted(found))


def assert_refused(cell, words):
    with pytest.raises(ContractError) as refusal:
        _ = cell.contract
    messages = [problem.message for problem in refusal.value.problems]
    assert all(words in message for message in messages), messages


def assert_api_agrees(cell, sent):
    """On the producer's own object, before it is serialized."""
    _, shape = cell.writer_of(sent)
    if sent.value is None or shape not in cell.row.types:
        return
    native, key = cell.column.dialect.native(shape, sent.value), sent.key
    if isinstance(key, dict):
        key = cell.key_column.dialect.native(cell.row.key, key)
    if len(cell.row.types) > 1 and cell.column.format == "avro":
        native["-type"] = shape.name
    if sent.ambiguous and cell.column.format == "json":
        return
    verdict = cell.api.check_record(native, NOW, key=key, headers=sent.headers)
    unchecked = set(verdict.unchecked) & set(cell.judge.unchecked)  # only those of the stream
    expected = (one for one in sent.breaks if one.split(" at ")[0] not in unchecked)
    assert broken(verdict) == tuple(sorted(expected))


def assert_published(cell, sent, ruling, value, headers):
    published = headers if ruling.headers is None else ruling.headers
    own = {name: text.decode() for name, text in published if not is_framing(name)}
    assert own == (sent.headers if sent.publishes_headers is None else sent.publishes_headers)
    assert [one for one in published if is_framing(one[0])] == [
        one for one in headers if is_framing(one[0])
    ]
    if not sent.publishes:
        assert ruling.value in (None, value)
        return
    read = cell.serde.read(*cell.writer_of(sent), ruling.value or value, published)
    assert without_nulls(read) == without_nulls(changed(sent.value, sent.publishes))


def is_framing(name):
    return name.startswith(("apicurio.", "__value_schema_id", "__key_schema_id"))


def without_nulls(value):
    """JSON may leave out what the other formats write as null."""
    if isinstance(value, dict):
        return {name: without_nulls(one) for name, one in value.items() if one is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def assert_shown(cell, sent, letter):
    shown = cell.shower.show(letter)
    assert sorted(shown["rules"]) == sorted({one.split(" at ")[0] for one in sent.breaks})
    if sent.value is None or sent.breaks[0].startswith("type_header."):
        return  # without a type, bare bytes can't be decoded
    assert shown["record"]["decoded"]
    _, shape = cell.writer_of(sent)
    record = changed(shown["record"]["value"], dict.fromkeys(sent.withheld))
    for path in sent.withheld:
        assert value_at(shown["record"]["value"], path) in (WITHHELD, *SIZES)
        assert str(value_at(sent.value, path)) not in json.dumps(shown)
    seen = converted(shape, record, lambda *leaf: as_shown(cell, *leaf))
    assert without_nulls(seen) == without_nulls(changed(sent.value, dict.fromkeys(sent.withheld)))


SIZES = [f"({count} characters)" for count in range(100)]


def value_at(value, path):
    for step in path.split("."):
        value = value[int(step) if step.isdigit() else step]
    return value


def as_shown(cell, shape, shown):
    """What a person reads in the viewer's spelling of a plain value."""
    if isinstance(shape, JsonText):
        return from_text(shown) if isinstance(shown, str) else shown
    if shape == "bytes":
        is_json = cell.column.format == "json"
        return cell.column.dialect.reading["bytes"](shown) if is_json else bytes.fromhex(shown[2:])
    readers = {"timestamp": datetime.fromisoformat, "date": date.fromisoformat}
    readers |= {"float": float, "double": float, "decimal": Decimal}
    return readers.get(shape, lambda same: same)(shown)


def advice_for(cell, letter):
    adviser = Adviser(None, cell.registry, cell.contract)
    adviser.note(letter)
    steps = NextSteps(Settings(), "c", Choice(), bool(cell.contract.spec.cdc))
    return next(steps.for_rejected(adviser.remedies))


def assert_mended(cell, sent, letter):
    contract, registry = cell.contract, cell.registry
    types, shape = cell.writer_of(sent)
    if sent.set_header:
        letter = HeaderMender(registry, contract, contract, sent.set_header).mend(letter)
    if sent.set or sent.reencode:
        mender = Mender(None, registry, contract, contract, sent.set, reencodes=sent.reencode)
        letter = mender.mend(letter)
    ruling = cell.relay(letter.value, letter.key, letter.headers)
    assert broken(ruling) == ()
    if sent.value is not None:
        if sent.reencode:
            [shape] = types = tuple(one for one in cell.row.types if one.name == shape.name)
        read = cell.serde.read(types, shape, letter.value, letter.headers)
        assert without_nulls(read) == without_nulls(changed(sent.value, sent.mended))
