"""Sets the engine up for a JSON Schema: its validators, and what its tokens mean."""

import base64
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cache, partial
from typing import Any

from enforcer.engine.faults import Undecodable, quoted
from enforcer.engine.hooks import Shortcut, Watch
from enforcer.engine.json_schema import Branches, JsonReader
from enforcer.engine.plan import BYTES_PER_PLAN, Candidates, Reading, plan_for
from enforcer.engine.tape import TOKEN_KINDS
from enforcer.engine.walker import Scanner
from enforcer.formats import untyped
from enforcer.formats.json import lookalikes
from enforcer.formats.json.compatibility import meaning
from enforcer.formats.json.connect import carried
from enforcer.formats.json.documents import asserted
from enforcer.formats.json.parse import is_base64_decimal, is_integer, is_timestamp
from enforcer.formats.json.refusals import refusal
from enforcer.formats.json.validators import Validators
from enforcer.schema.events import event_types
from enforcer.schema.kinds import branches_of, kind_of, scale_of
from enforcer.schema.model import Field, Map, Record, Schema
from enforcer.schema.resolution import pair_branch

MAX_DECIMAL_CHARACTERS = 512


def build_scanner(
    writer: Schema,
    reader: Schema,
    watch: Watch | None,
    slots: int,
    checked: Collection[Field] | None,
    *,
    enveloped: bool,
) -> Scanner:
    """A record must be valid for the reader too, since an open writer schema allows anything."""
    validators = Validators()
    plan = plan_for(reader, watch, _JsonReading(reader, validators, checked))
    held_to = _held_to(writer, reader)
    readers = [(None, 0, _unless_alike(validators, reader, held_to))]
    if has_types := bool(event_types(reader)):
        readers = _by_event_type(validators, reader, writer)
    envelope = carried.text_of(writer) if enveloped else None
    own = JsonReader(writer, _required(validators, held_to), readers, has_types, envelope, False)
    # A scan that only decodes a record has the writer's own schema as its reader.
    if reader is not writer and (demands := carried.demands_of(writer)):
        test, refuse = _required(validators, demands)
        own.demands = test, lambda datum: _against_its_envelope(refuse(datum))
    return Scanner(own, plan.root, slots, plan.size + BYTES_PER_PLAN * len(validators))


def writer_reader(
    writer: Schema, *, enveloped: bool, resumes: bool, ours: Schema | None = None
) -> JsonReader:
    """It holds a record to its writer's schema alone, or to `ours` in place of an envelope's."""
    held_to = writer if ours is None else _held_to(writer, ours)
    envelope = carried.text_of(writer) if enveloped else None
    return JsonReader(writer, _required(Validators(), held_to), [], False, envelope, resumes)


def _held_to(writer: Schema, ours: Schema) -> Schema:
    """An envelope's schema says too little, so ours of the same event type takes its place."""
    if not carried.is_converted(writer):
        return writer
    return (pair_branch(ours, writer) if event_types(ours) else None) or ours


def _required(validators: Validators, schema: Schema) -> tuple[Any, Callable[[Any], Undecodable]]:
    library = cache(schema.native.validator)
    return validators.of(schema.native), lambda datum: refusal(library(), schema, datum)


def _against_its_envelope(refused: Undecodable) -> Undecodable:
    expected = f"{refused.fault.expected}, as the schema in the record's own envelope says"
    refused.fault = refused.fault._replace(expected=expected)
    return refused


def _unless_alike(validators: Validators, reader: Schema, writer: Schema) -> Any:
    is_alike = reader is writer or meaning(reader.native) == meaning(writer.native)
    return None if is_alike else _required(validators, reader)


def _by_event_type(validators: Validators, reader: Schema, writer: Schema) -> list[Any]:
    """The writer's schema says which type a record is, and the reader's of that name reads it."""
    found: list[Any] = []
    for branch, is_last in _able(writer, dict):
        test = None if is_last or branch.native is None else validators.of(branch.native)
        if (taker := pair_branch(reader, branch)) is None:
            found.append((test, -1, None))
        else:
            position = branches_of(reader).index(taker)
            found.append((test, position, _unless_alike(validators, taker, branch)))
    return [*found, (None, -1, None)]


def _able(union: Schema, held: type) -> list[tuple[Schema, bool]]:
    """The branches that can hold such a value. A valid one is of the last, if of no other."""
    able = [branch for branch in branches_of(union) if held in holders(branch)]
    return [(branch, branch is able[-1]) for branch in able]


class _JsonReading(Reading):
    """With `checked`, no consumer can find another value for such a field than the checks do.

    Consumers differ in how they match an object's keys. One may ignore case, and another may take
    the object for a different branch of an `anyOf`.
    """

    by_name = True

    def __init__(
        self, root: Schema, validators: Validators, checked: Collection[Field] | None
    ) -> None:
        self._typed = root if event_types(root) else None
        self._validators, self._checked = validators, checked or ()
        self.overlaps = checked is not None
        self._is_guarded = cache(
            lambda one: self.overlaps and (one in self._checked or lookalikes.is_constrained(one))
        )

    def view(self, node: Schema) -> str:
        return "time" if is_timestamp(node) else "whole" if is_integer(node) else super().view(node)

    def converter(self, node: Schema) -> Callable[[Any], Any] | None:
        if is_base64_decimal(node):
            return partial(unscaled_decimal, scale_of(node))
        return untyped.converter(node)

    def shortcut(self, node: Schema, shortcut: Shortcut) -> Shortcut:
        """The bounds of Connect's decimal are unscaled, and a number's token is not."""
        return Shortcut() if is_base64_decimal(node) else shortcut

    def is_checked(self, node: Schema) -> bool:
        if isinstance(node, Record):
            return any(map(self._is_guarded, node.fields))
        return is_timestamp(node) or is_base64_decimal(node)

    def candidates(self, union: Schema) -> Candidates | None:
        if union is self._typed:
            return None
        if untyped.is_deepest(branches_of(union)[-1]):
            return untyped.candidates(union)
        return {
            kind: [
                (None if is_last else self._test(one), branches_of(union).index(one))
                for one, is_last in _able(union, held)
            ]
            for held, kind in TOKEN_KINDS.items()
        }

    def guard(self, nodes: Sequence[Schema]) -> Callable[[str], Undecodable | None] | None:
        fields = [field for node in nodes if isinstance(node, Record) for field in node.fields]
        guarded = [field.name for field in fields if self._is_guarded(field)]
        return lookalikes.guard(guarded) if guarded else None

    def fitter(self, part: Field | Map) -> Any:
        return None if isinstance(part, Field) and part not in self._checked else self._test(part)

    def _test(self, part: Field | Schema) -> Any:
        return None if part.native is None else self._validators.of(part.native)


def other_types(writer: Schema, *, enveloped: bool) -> Callable[[bytes, int], Any] | None:
    """None where the event types are the branches of one `oneOf`, so no record fits two."""
    types, keywords = event_types(writer), asserted(writer.native.schema)
    if not types or ("anyOf" not in keywords and len(keywords.get("oneOf", ())) == len(types)):
        return None
    validators = Validators()
    reader = writer_reader(writer, enveloped=enveloped, resumes=True)
    tests = {one: validators.of(one.native) for one in types}
    return Branches(reader, None, 0, 0, tests).after_the_first


def holders(node: Schema) -> list[type]:
    """The Python types that a value of this node is decoded as."""
    if is_integer(node):
        return [int, float, Decimal]
    if is_base64_decimal(node):
        return [str, int, float, Decimal]
    return [held for held, kinds in untyped.KINDS.items() if kind_of(node) in kinds]


def unscaled_decimal(scale: int, written: str | float | Decimal) -> int:
    """Connect writes a decimal in base64, or under `decimal.format=NUMERIC` as a number."""
    if not isinstance(written, str):
        unscaled: Fraction = Fraction(str(written)) * 10**scale
        if unscaled.denominator != 1:
            expected = f"at most {scale} digits after the point"
            raise Undecodable("schema", expected, "more", (), str(written))
        return unscaled.numerator
    with suppress(ValueError):
        if 0 < len(written) <= MAX_DECIMAL_CHARACTERS:
            return int.from_bytes(base64.b64decode(written, validate=True), signed=True)
    raise Undecodable("schema", "a decimal's bytes in base64", "other text", (), quoted(written))
