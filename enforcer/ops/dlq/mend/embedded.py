"""`--set` inside an embedded record.

Such a record is mended as a letter of its own, under the contract of its schema. To the record
around it, that is one assignment to the carrier. Every expression still reads the whole record, in
which each carrier is the record that it holds.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.inner import inner_contract
from enforcer.engine.faults import Undecodable
from enforcer.formats.embedded import EmbeddedRecords
from enforcer.formats.loose import Typed
from enforcer.ops.dlq.letters import DeadLetter
from enforcer.ops.dlq.mend.assignment import Assignment, Unmendable
from enforcer.rules.cel import Context
from enforcer.schema.embedding import leading_to_carriers, opened
from enforcer.schema.kinds import branches_of, is_null, untag
from enforcer.schema.model import Array, Embedded, Primitive, Record, Schema, Union
from enforcer.schema.paths import find, join, steps_of
from enforcer.schema.resolution import pair_branch, pair_fields

MOST_SHAPES = 256

# Mends a letter of that contract by those assignments.
Mend: TypeAlias = Callable[[Contract, list[Assignment], DeadLetter], DeadLetter]
# An assignment as it was given, and the steps of its path that are still ahead.
_Ahead: TypeAlias = tuple[Assignment, list[str]]

_NULL = Primitive("null")


class _Delegating(Assignment):
    """It names a place in one contract, and leaves working out the value to a function."""

    def __init__(self, given: str, contract: Contract, value_of: Callable[..., Any]) -> None:
        super().__init__(given, contract, contract)
        self._value_of = value_of

    def evaluate(
        self, writer: Schema, record: Any, this: Typed | None, wanted: Schema, context: Context
    ) -> Any:
        return self._value_of((writer, record), this, wanted, context)


class CarrierMends:
    def __init__(self, target: Contract, mend: Mend) -> None:
        self._target, self._mend = target, mend
        self._records = EmbeddedRecords()
        self._inner = lru_cache(MOST_SHAPES)(self._contract_of)

    def assignments(self, given: list[Assignment], letter: DeadLetter) -> list[Assignment]:
        """Those to apply to the letter itself, in place of the ones that were given."""
        if not self._target.schema.embedded or not given:
            return given
        ahead = [(one, steps_of(one.path)) for one in given]
        return self._within(self._target, ahead, letter, None, {})

    def _within(
        self,
        contract: Contract,
        ahead: Sequence[_Ahead],
        letter: DeadLetter,
        root: Typed | None,
        entered: dict[int, Typed | None],
    ) -> list[Assignment]:
        """For the letter or an embedded record. `root` is the letter's own, once it is decoded.

        `entered` has the record in each carrier on the way here, by the id of the carrier's value.
        The last is this one, which is None until its own mender has read it.
        """

        def seen(record: Typed) -> tuple[Typed, dict[int, Typed | None]]:
            return root or record, {key: known or record for key, known in entered.items()}

        def value_of(given: Assignment, record: Typed, *rest: Any) -> Any:
            whole, known = seen(record)
            scope = untag(*self._opened(whole, self._target.schema.parsed, known))
            return given.evaluate(*scope, *rest)

        def carrier_of(
            embedded: Embedded, below: list[_Ahead], record: Typed, this: Typed | None, *_: Any
        ) -> Any:
            value = untag(*this)[1] if this else None
            return self._mended(embedded, value, below, letter, *seen(record))

        found: list[Assignment] = []
        carriers: dict[tuple[str, Embedded], list[_Ahead]] = {}
        for given, steps in ahead:
            paths = ((".".join(steps[:depth]), steps[depth:]) for depth in range(len(steps)))
            for path, rest in paths:
                if (target := find(contract.schema.parsed, path)) and target.embedded:
                    carriers.setdefault((path, target.embedded), []).append((given, rest))
                    break
            else:
                setting = f"{'.'.join(steps)}={given.text}"
                found.append(_Delegating(setting, contract, partial(value_of, given)))
                found[-1].reads = given.reads if root is None else set()
        return found + [
            _Delegating(f"{path}=this", contract, partial(carrier_of, embedded, below))
            for (path, embedded), below in carriers.items()
        ]

    def _mended(
        self,
        embedded: Embedded,
        value: Any,
        ahead: list[_Ahead],
        letter: DeadLetter,
        root: Typed,
        entered: dict[int, Typed | None],
    ) -> Any:
        """The carrier's new value. An Any's is the map of its two fields."""
        schema, body = embedded.schema, value.encode() if isinstance(value, str) else value
        if value is None or body in embedded.blanks:
            return value
        if isinstance(value, dict):
            name, body = str(value.get("type_url")).rpartition("/")[2], value.get("value")
            named = (one for one in branches_of(schema) if getattr(one, "full_name", "") == name)
            schema = next(named, _NULL)
        if schema is _NULL or not isinstance(body, bytes):
            raise Unmendable(f"{embedded.path} holds another type; --set the whole of it")
        inner = self._inner(embedded.path, schema)
        # Where the record may be of several types, this one may lack some of the paths.
        ahead = [one for one in ahead if schema is embedded.schema or find(schema, one[1][0])]
        assignments = self._within(inner, ahead, letter, root, entered | {id(value): None})
        try:
            mended = self._mend(inner, assignments, letter._replace(value=body)).value or b""
        except Unmendable as error:
            path = error.path and join(embedded.path, error.path)
            raise Unmendable(f"in {embedded.path}, {error}", path) from None
        if isinstance(value, dict):
            return value | {"value": mended}
        return mended.decode() if isinstance(value, str) else mended

    def _contract_of(self, path: str, schema: Schema) -> Contract:
        inner = inner_contract(self._target, path)
        spec = inner.spec.model_copy(update={"wire": "bare"})
        return replace(inner, spec=spec, schema=replace(inner.schema, parsed=schema), history=())

    def _opened(self, written: Typed, ours: Schema, known: dict[int, Typed | None]) -> Typed:
        """A carrier whose record can't be read stays text, so an expression can mend that."""
        node, value = untag(*written)
        if not leading_to_carriers(ours):
            return written
        if value is None:
            return _nullable(opened(ours)), None
        own = pair_branch(ours, node)
        if own is not None and own.embedded:
            with suppress(Undecodable):
                schema = own.embedded.schema
                held = known.get(id(value)) or (schema, self._records.read(own.embedded, value))
                return self._opened(held, schema, known)
        elif isinstance(own, Record) and isinstance(node, Record):
            types = {source: field.schema for field, source in pair_fields(own, node).items()}
            parts = [
                self._opened((one.schema, value.get(one.name)), types.get(one, _NULL), known)
                for one in node.fields
            ]
            values = {one.name: part[1] for one, part in zip(node.fields, parts, strict=True)}
            return _record(node, tuple(schema for schema, _ in parts)), values
        elif isinstance(own, Array) and isinstance(node, Array):
            items = [self._opened((node.items, item), own.items, known) for item in value]
            if len({schema for schema, _ in items}) <= 1:
                kind = items[0][0] if items else opened(own.items)
                return _array(kind), [item for _, item in items]
        return written


@lru_cache(MOST_SHAPES)  # an expression is compiled for each schema, so equal ones must be the same
def _record(written: Record, types: tuple[Schema, ...]) -> Schema:
    fields = zip(written.fields, types, strict=True)
    retyped = [
        one
        if one.schema is schema
        else replace(one, schema=_nullable(schema), implicit_presence=False)
        for one, schema in fields
    ]
    return replace(written, fields=retyped)


@lru_cache(MOST_SHAPES)
def _array(items: Schema) -> Schema:
    return Array(items)


@lru_cache(MOST_SHAPES)
def _nullable(schema: Schema) -> Schema:
    branches = branches_of(schema)
    return schema if any(map(is_null, branches)) else Union((*branches, _NULL))
