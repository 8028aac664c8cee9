"""The `key` clause: that a key is there, has its format, and equals a field."""

from decimal import Decimal
from functools import cache
from typing import Any, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.model import KEY_WIDTHS
from enforcer.engine.hooks import PathWatch, Shape
from enforcer.judge.checks import Checks
from enforcer.judge.enforcement import Enforcement
from enforcer.judge.verdict import Headers, Violation
from enforcer.judge.writers import Writer, Writers
from enforcer.rules.values import WITHHELD, counted, plain, shown, shown_bytes
from enforcer.schema.aliases import under_own_names
from enforcer.schema.kinds import kind_of, untag
from enforcer.schema.model import Record, Schema
from enforcer.schema.paths import resolve
from enforcer.schema.resolution import pair_fields
from enforcer.text.phrases import listing
from enforcer.violation import JSON_UNCHECKED

Typed: TypeAlias = tuple[Schema, Any]


class KeyCheck:
    """Gives a violation whose action is yet to be settled, or None."""

    def __init__(self, contract: Contract, checks: Checks, enforcement: Enforcement) -> None:
        self._contract = contract
        self._format, self._path = contract.spec.key.format, contract.spec.key.equals
        self._width = KEY_WIDTHS.get(self._format)
        self._everyone = contract.read_by("")
        self._plain = cache(plain)
        self.writers: Writers | None = None
        self._slots: list[tuple[Schema, int]] = []
        if self._path is not None:
            # A path through a union of records can name fields of several types.
            for node in resolve(contract.schema.parsed, self._path).nodes:
                self._slots.append((node, checks.capture(self._path, Shape(tagged=True), node)))
            self._read_by = contract.read_by(self._path)
            self._private = contract.holds_pii(self._path)
        if contract.key_schema is not None:
            self._schema, self._key_format = contract.key_schema.parsed, contract.key_schema.format
            self._watch = PathWatch()
            if self._path is not None:
                self._watch.capture((), 0, Shape(tagged=True))
            self.writers = Writers(contract, "key", [contract.key_schema], enforcement, self._admit)

    def __call__(
        self, key: bytes | None, headers: Headers | None, slots: list[Any] | None
    ) -> Violation | None:
        """`slots` is None for a tombstone, which has no field for the key to equal."""
        if key is None:
            return Violation("key.missing", "", "a key", "null", self._everyone)
        field: Typed | None = None
        for node, slot in self._slots:
            if slots is not None and (value := slots[slot]) is not None:
                field = node, value[1] if type(value) is tuple else value
        if self.writers is not None:
            return self._framed(self.writers, key, headers, field)
        if self._width is not None:
            return self._number(key, field)
        if field is not None and type(field[1]) is str and field[1].encode() == key:
            return None
        if self._format == "string" and not key.isascii():
            try:
                key.decode()
            except UnicodeDecodeError:
                return self._misfit("a key in UTF-8", self._shown(key))
        if field is None or self._spells(key, field):
            return None
        return self._unequal(field, self._shown(key))

    def _number(self, key: bytes, field: Typed | None) -> Violation | None:
        if len(key) != self._width:
            expected = f"a big-endian {self._format} of {self._width} bytes"
            return self._misfit(expected, counted(len(key), "byte"))
        digits = b"%d" % int.from_bytes(key, "big", signed=True)
        if field is None or self._spells(digits, field):
            return None
        return self._unequal(field, self._shown(digits))

    def _spells(self, key: bytes, field: Typed) -> bool:
        node, value = field
        if isinstance(value, bool):
            return key == (b"true" if value else b"false")
        is_count = type(value) is int and kind_of(node) != "decimal"
        raw = b"%d" % value if is_count else value
        return key == raw or key == str(self._plain(node)(value)).encode()

    def _framed(
        self, writers: Writers, key: bytes, headers: Headers | None, field: Typed | None
    ) -> Violation | None:
        plan = writers.framing.find(key, headers)
        if plan.scanner is None:
            why = plan.ruling.violations[0]
            misfit = self._misfit(f"{writers.format.noun} key: {why.expected}", why.observed)
            spec = self._contract.spec
            return misfit._replace(action=spec.on_refused_schema) if plan.writer else misfit
        if plan.scanner.scan(writers.framing.buffer(key), writers.framing.start, 0) < 0:
            why = writers.format.describe_fault(plan.scanner.fault, private=self._contract.has_pii)
            if why.rule == JSON_UNCHECKED:  # unlike `key.format`, it can't be eased into a pass
                expected = f"for the key, {why.expected}"
                return why._replace(expected=expected, read_by=self._everyone)
            return self._misfit(f"{writers.format.noun} key: {why.expected}", why.observed)
        if field is None:
            return None
        ours = self._comparable(*field)
        theirs = self._comparable(self._schema, plan.scanner.slots[0])
        if isinstance(theirs, dict) and isinstance(ours, dict):
            equal = all(name in ours and ours[name] == part for name, part in theirs.items())
        else:
            if isinstance(theirs, dict) and len(theirs) == 1:
                (theirs,) = theirs.values()
            elif isinstance(theirs, dict):
                theirs = theirs.get(str(self._path).rpartition(".")[2])
            equal = ours == theirs or str(ours) == str(theirs)
        if equal:
            return None
        private = self._contract.has_pii
        return self._unequal(field, self._shown(key if private else str(theirs).encode()))

    def _comparable(self, schema: Schema, value: Any) -> Any:
        node, value = untag(schema, value)
        if isinstance(node, Record):
            return {one.name: self._comparable(one.schema, value[one.name]) for one in node.fields}
        if value is None:
            return None
        spelt = self._plain(node)(value)
        return Decimal(spelt) if kind_of(node) == "decimal" else spelt

    def _admit(self, schema: Schema) -> Writer:
        format, ours = self._key_format, self._schema
        named = under_own_names(ours, schema)
        problems = format.read_problems(ours, named) or format.meaning_changes(ours, schema)
        if problems:
            expected = "a schema that the contract's key schema can read"
            return Writer(schema, (Violation("key.format", "", expected, problems[0].message),))
        if self._contract.spec.cdc and (change := _other_columns(ours, schema)):
            return Writer(schema, (change,))
        return Writer(schema, scanner=format.scanner(schema, ours, self._watch, 1))

    def _misfit(self, expected: str, observed: str) -> Violation:
        return Violation("key.format", "", expected, observed, self._everyone)

    def _unequal(self, field: Typed, observed: str) -> Violation:
        node, value = field
        expected = (
            f"a key equal to {self._path}, {WITHHELD if self._private else shown(node)(value)}"
        )
        return Violation("key.equals", self._path or "", expected, observed, self._read_by)

    def _shown(self, key: bytes) -> str:
        return shown_bytes(key, private=self._contract.has_pii)


def _other_columns(ours: Schema, theirs: Schema) -> Violation | None:
    """Another primary key moves rows to other partitions, even where its schema can be read."""
    if not (isinstance(ours, Record) and isinstance(theirs, Record)):
        return None
    if set(pair_fields(ours, theirs).values()) == set(theirs.fields):
        return None
    expected, observed = (listing(field.name for field in key.fields) for key in (ours, theirs))
    return Violation("key.format", "", f"the columns {expected}", f"the columns {observed}")
