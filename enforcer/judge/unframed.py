"""Judges records that never met Kafka: a producer's own objects, and those in files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache, cached_property
from typing import Any, Self
from uuid import UUID

from enforcer.contract.contract import Contract
from enforcer.contract.model import KEY_WIDTHS, ContractSpec, Key
from enforcer.contract.rule_ids import TYPE_RULES, header_rules
from enforcer.engine.faults import starred_path
from enforcer.formats import format_named
from enforcer.formats.base import MISSING, PLAIN, Misfit, SchemaFile
from enforcer.judge.framing import WriterPlan
from enforcer.judge.header_clauses.untyped import likeliest_types, mildest, own_type
from enforcer.judge.judge import ContractJudge
from enforcer.judge.ruling import ruling_of
from enforcer.judge.verdict import Headers, Ruling, Violation
from enforcer.rules.cel.context import context_calls
from enforcer.rules.cel.syntax import parse
from enforcer.rules.values import WITHHELD, quoted, shortened
from enforcer.schema.events import type_steps
from enforcer.schema.model import Record, Schema
from enforcer.schema.paths import walk

MAX_UNKNOWN_FIELDS = 20


class Unwritable(Exception):
    """No serializer could write this record or key."""

    def __init__(self, ruling: Ruling, encoding: str | None = None) -> None:
        super().__init__(ruling)
        self.ruling = ruling
        self.encoding = encoding  # the one that it seems to be in


class UnframedJudge:
    """Rules about a key or headers that a record doesn't come with are `unchecked`."""

    def __init__(self, judge: ContractJudge, encoding: str = PLAIN) -> None:
        self.judge = judge
        self._contract = judge.contract
        self._encode = self._contract.format.encoder(encoding)
        self._needs = _needs(self._contract.spec)
        self.unchecked = self.unchecked_with(MISSING, None)
        self.unknown_fields: set[str] = set()  # keys of records that a serializer would drop
        self._current = judge.writers.plan(self._contract.schema.parsed, None)
        self._plan_alone = cache(lambda named: judge.writers.plan(named, None))
        self.expire_waivers = judge.expire_waivers

    @classmethod
    def of(cls, contract: Contract, encoding: str = PLAIN) -> Self:
        """With a judge that takes keys and values bare, so that neither needs a schema id."""

        def bare(file: SchemaFile) -> SchemaFile:
            is_kept = file.format.wire.carries_schema  # so that a record's own envelope is judged
            return file if is_kept else replace(file, format=format_named(file.format.name))

        key = contract.key_schema and bare(contract.key_schema)
        unframed = replace(contract, schema=bare(contract.schema), key_schema=key)
        return cls(ContractJudge(unframed), encoding)

    @cached_property
    def field_names(self) -> set[str]:
        return {target.path.rpartition(".")[2] for target in walk(self._contract.schema.parsed)}

    def unchecked_with(self, key: Any, headers: Headers | None) -> tuple[str, ...]:
        return (*self._skipped(key, headers), *self.judge.unchecked)

    def _skipped(self, key: Any, headers: Headers | None) -> list[str]:
        lacking = {"key": key is MISSING, "header": headers is None}
        return [rule for rule, needs in self._needs.items() if any(map(lacking.get, needs))]

    def written_with(self, writer: Schema) -> None:
        """The records that follow are of this one event type, or of the whole schema again."""
        self._current = self.judge.writers.assume(writer)

    def plan(self, document: Any, references: Sequence[Any] = ()) -> WriterPlan:
        """For a writer schema as its format's document."""
        return self.judge.writers.prepare(None, (document, references))

    def schema(self, plan: WriterPlan, now_ms: int) -> Ruling:
        if plan.scanner is None:
            refusal: Ruling = plan.ruling
            return refusal
        found = self.judge.explainer.settled(plan.writer.findings, None, now_ms)
        return ruling_of(found, plan.ruling, readable=False)

    def datum(
        self,
        plan: WriterPlan,
        data: bytes,
        now_ms: int,
        key: bytes | None = MISSING,
        headers: Headers | None = None,
    ) -> Ruling:
        start = self._contract.format.body_start(plan.writer.schema, data) if plan.scanner else 0
        sent = None if key is MISSING else key
        ruling: Ruling = self.judge.dispatcher.judge_datum(plan, data, start, sent, headers, now_ms)
        if self.judge.type_check and headers is not None and plan.scanner:
            ruling = self.judge.type_check.confirmed(ruling, headers)
        return self._without_skipped(ruling, key, headers)

    def _without_skipped(self, ruling: Ruling, key: Any, headers: Headers | None) -> Ruling:
        if not ruling.violations:
            return ruling
        skipped = self._skipped(key, headers)
        kept = (one for one in ruling.violations if one.rule not in skipped)
        return ruling_of(kept, ruling, readable=ruling.readable)

    def record(
        self, record: Any, now_ms: int, key: Any = MISSING, headers: Headers | None = None
    ) -> Ruling:
        """Encodes it with the contract's schema, and judges the bytes."""
        try:
            return self.encoded(record, now_ms, key, headers)
        except Unwritable as refused:
            return refused.ruling

    def encoded(
        self, record: Any, now_ms: int, key: Any = MISSING, headers: Headers | None = None
    ) -> Ruling:
        """As `record`, but it raises `Unwritable`."""

        def judged_as(named: Record | None) -> Ruling:
            data = self.value_bytes(record, named)
            return self.written(data, now_ms, self.key_bytes(key), headers, named)

        named, contract = self.type_named(record, headers), self._contract
        if named is None and contract.type_header and contract.format.keyed_by_name:
            # JSON's types may overlap, and the header that would choose one was not given.
            return mildest(map(judged_as, likeliest_types(contract.schema.parsed, record)))
        return judged_as(named)

    def type_named(self, record: Any, headers: Headers | None) -> Record | None:
        """Under a `type_header`, the type that it or the record names. Raises `Unwritable`."""
        schema, values = self._contract.schema.parsed, self._contract.type_header
        if values is None or self.judge.type_check is None:
            return None
        own, _ = own_type(schema, record)
        if headers is None:
            return own
        written = Ruling("forward", type=type_steps(schema).get(own) if own else None)
        if (ruling := self.judge.type_check.confirmed(written, headers)).violations:
            raise Unwritable(ruling)
        return values.type_in(headers)

    def written(
        self,
        data: bytes | None,
        now_ms: int,
        key: bytes | None = MISSING,
        headers: Headers | None = None,
        named: Record | None = None,
    ) -> Ruling:
        """For what `value_bytes` and `key_bytes` gave. None is a tombstone."""
        if data is None:
            ruling = self.judge.judge(None, None if key is MISSING else key, headers, now_ms)
            return self._without_skipped(ruling, key, headers)
        plan = self._current if named is None else self._plan_alone(named)
        if self._contract.format.wire.carries_schema:
            own = self.judge.writers.framing.find(data, None)
            values, check = self._contract.type_header, self.judge.type_check
            if named is None or values is None or check is None:
                plan = own
            elif own.ruling.schema_id is not None:
                plan = check.select(own, [values.header_for(named)])
        return self.datum(plan, data, now_ms, key, headers)

    def value_bytes(self, record: Any, named: Record | None = None) -> bytes:
        """Raises `Unwritable`. `named` is from `type_named`, and the datum is then that type's."""
        if named is not None:
            _, record = own_type(named, record)
        unknown = set[str]()
        limit = f"{self._contract.format.name}.limit"
        try:
            return self._encode(named or self._contract.schema.parsed, record, unknown)
        except Misfit as misfit:
            # Text in a record's place may be that record, serialized once too often.
            private = self._contract.holds_pii(starred_path(misfit.trail))
            observed = "more" if misfit.rule == limit else _observed(misfit.value, private)
            refusal = self.refusal(misfit.rule, misfit.expected, observed, misfit.trail)
            if isinstance(branch := named or misfit.branch, Record):
                refusal.type = type_steps(self._contract.schema.parsed).get(branch)
                refusal.violations = (self.judge.explainer.typed(refusal, *refusal.violations),)
            raise Unwritable(refusal, misfit.encoding) from None
        except RecursionError:
            refusal = self.refusal(limit, "less nesting", "more than the stack can hold")
            raise Unwritable(refusal) from None
        finally:
            if len(self.unknown_fields) < MAX_UNKNOWN_FIELDS:
                self.unknown_fields |= unknown

    def key_bytes(self, key: Any) -> bytes | None:
        """As the stock serializer for the contract's key format writes it. Raises `Unwritable`."""
        schema, format = self._contract.key_schema, self._contract.spec.key.format
        if key is MISSING or key is None:
            absent: None = key
            return absent
        expected = f"a key of the format {format}" if format in KEY_WIDTHS else "text or bytes"
        try:
            if schema is not None:
                return schema.format.encode(schema.parsed, key, set())
            if isinstance(key, bytes | bytearray | memoryview):
                return bytes(key)
            if format not in KEY_WIDTHS and (isinstance(key, str | UUID) or type(key) is int):
                return str(key).encode(errors="surrogatepass")
            if type(key) is int:
                return key.to_bytes(KEY_WIDTHS[format], "big", signed=True)
        except Misfit as misfit:
            expected, key = f"a key with {misfit.expected}", misfit.value
        except OverflowError:
            pass
        observed = _observed(key, self._contract.has_pii)
        misfit_key = Violation("key.format", "", expected, observed, self._contract.read_by(""))
        raise Unwritable(self.judge.refuse(misfit_key))

    def refusal(self, rule: str, expected: str, observed: str, trail: Sequence[Any] = ()) -> Ruling:
        violation = self.judge.explainer.at(list(trail), rule, expected, observed)
        return Ruling(violation.action, (violation,))


def for_values_alone(contract: Contract) -> tuple[Contract, list[str]]:
    """The contract less the rules that depend on a key or headers, and the ids of those.

    A header that is given can still be judged by itself, so only `required` goes from `headers`.
    """
    spec = contract.spec
    # A rollout draws on the key, so there is no telling whether the relay would enforce it.
    partial = [name for name, rule in spec.rules.items() if rule.rollout not in (None, 1)]
    left_out = list(dict.fromkeys([*_needs(spec), *partial]))
    rules = {name: rule for name, rule in spec.rules.items() if name not in left_out}
    headers = {n: one.model_copy(update={"required": False}) for n, one in spec.headers.items()}
    alone = spec.model_copy(update={"key": Key(), "rules": rules, "headers": headers})
    return replace(contract, spec=alone, key_schema=None), left_out


def _needs(spec: ContractSpec) -> dict[str, set[str]]:
    """The rules that need more than the value: "key", "header" or both."""
    keyed = {
        "key.missing": spec.key.format != "any" or spec.key.equals,
        "key.format": spec.key.format != "any",
        "key.equals": spec.key.equals,
        "key.exposes": spec.masked_paths,
    }
    needs = {rule: {"key"} for rule, applies in keyed.items() if applies}
    needs |= {rule: {"header"} for rule in header_rules(spec)}
    needs |= {rule: {"header"} for rule in TYPE_RULES if spec.type_header}
    calls = {name: context_calls(parse(rule.check)) for name, rule in spec.rules.items()}
    return needs | {name: called for name, called in calls.items() if called}


def _observed(value: Any, private: bool) -> str:
    if value is MISSING or value is None:
        return "nothing" if value is MISSING else "null"
    if isinstance(value, Mapping):
        return "an object"
    if isinstance(value, list | tuple):
        return "a list"
    if private:
        return WITHHELD
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float | Decimal):
        return shortened(str(Decimal(value) if isinstance(value, int) else value))
    return f"a Python {type(value).__name__}"
