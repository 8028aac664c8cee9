"""The writer schemas that the judge has met, each admitted or refused once.

`prepare` does the costly part and may run on any thread. All else belongs to the judge's own.
"""

import hashlib
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from cachetools import FIFOCache

from enforcer.contract.contract import Contract
from enforcer.engine.hooks import whole_record
from enforcer.engine.walker import Scanner
from enforcer.formats.base import SchemaError, SchemaFile
from enforcer.formats.masks import Masker
from enforcer.judge.dispatch import RuleCall
from enforcer.judge.enforcement import Enforcement
from enforcer.judge.framing import Framing, WriterPlan
from enforcer.judge.ruling import ruling_of
from enforcer.judge.verdict import Ruling
from enforcer.rules.values import counted, shortened, shown_bytes
from enforcer.schema.events import event_types
from enforcer.schema.kinds import holders_within
from enforcer.schema.model import Schema
from enforcer.violation import Violation
from enforcer.wire.base import Carried, Headers, Misframed, Part, Rooted, SchemaId, SchemaRef, id_of
from enforcer.wire.resemblance import wire_hint

MAX_KNOWN_IDS = 1_000
MAX_UNKNOWN_IDS = 10_000
MAX_WRITER_BYTES = 32 * 1024 * 1024
BYTES_PER_TYPE = 400  # a parsed node, and the field that holds it

# A schema and its references as the format's documents; None for "no such schema"; or why it is
# not of this format.
Answer: TypeAlias = tuple[Any, Sequence[Any]] | str | None


@dataclass(eq=False)
class Writer:
    """A writer schema. Without a scanner it is refused, for `findings`."""

    schema: Schema
    findings: tuple[Violation, ...] = ()
    listed: bool = False
    scanner: Scanner | None = None
    mask: Masker | None = None
    waived_mask: Masker | None = None  # it removes what `mask` refuses as unlisted
    readers: dict[Hashable, Scanner] = field(default_factory=dict)  # other scans of its records
    size: int = 0  # an estimate, in bytes
    type: str | None = None  # where it is one event type: that type's step, and its rules
    calls: list[RuleCall] | None = None
    # Where it is a union of event types: each by its step, and under None any that is unknown.
    branches: dict[str | None, "Writer"] = field(default_factory=dict)
    # Where a record can fit several of them: what finds the later ones, and each as a schema alone.
    other_types: Callable[[bytes, int], list[Schema]] | None = None
    alone: dict[Schema, "Writer"] = field(default_factory=dict)
    views: list["Writer"] = field(default_factory=list)  # as each view's masks would admit it


class Writers:
    """For the keys or the values of one contract."""

    def __init__(
        self,
        contract: Contract,
        part: Part,
        own: Sequence[SchemaFile],
        enforcement: Enforcement,
        admit: Callable[[Schema], Writer],
    ) -> None:
        """`own` are the contract's schemas for this part, the current one last."""
        self._contract, self._enforcement, self._admit = contract, enforcement, admit
        self._part, self._listed = part, [file.parsed for file in own]
        # Whether a schema that a record carries raises `SchemaNeeded`, as a registry's does.
        self.defers_carried = False
        self.format = own[-1].format
        # What builds each of an admitted writer's `readers`, so that `prepare` can do it.
        self.readers: dict[Hashable, Callable[[Schema], Scanner]] = {}
        self._everyone = contract.read_by("")
        self._compiling = threading.Lock()
        self._by_digest: WeakValueDictionary[bytes, Writer] = WeakValueDictionary()
        self._plans: dict[
            Any, WriterPlan
        ] = {}  # a plain dict, since every record is looked up in it
        self._kept = _KeptWriters(self._plans)
        # Apart from the plans, so that a flood of made-up ids evicts no real one.
        self._unknown: FIFOCache[SchemaRef, WriterPlan] = FIFOCache(MAX_UNKNOWN_IDS)
        wire = self.format.wire
        self.framing = Framing(wire, part, self._plans, self._missing, self._misframed)
        if wire.name == "bare" or wire.carries_schema:
            self._plans[None] = self.plan(own[-1].parsed, None)
        elif not wire.uses_registry:
            # Schemas that differ only in meaning share a fingerprint; the newest stands for them.
            for file in own:
                for schema in (*event_types(file.parsed), file.parsed):
                    mark = self.format.fingerprint(schema)
                    self._plans[mark] = self.plan(schema, mark)

    def prepare(self, ref: SchemaRef | None, answer: tuple[Any, Sequence[Any]] | str) -> WriterPlan:
        """A ref that carries its schema needs no answer."""
        schema_id = None if ref is None else id_of(ref)
        try:
            if isinstance(ref, Carried):
                schema = self.format.carried(ref.text, self._listed)
                return self._plan(self._writer(schema, ref.text), schema_id)
            if not isinstance(answer, str):
                root = ref.root if isinstance(ref, Rooted) else None
                return self.plan(self.format.parse_like(self._listed[-1], *answer, root), schema_id)
        except SchemaError as error:
            answer = str(error)
        assert isinstance(answer, str)
        expected = f"{self.format.noun} schema"
        return self._refusal("schema.invalid", expected, shortened(answer, 300), schema_id)

    def install(self, ref: SchemaRef, plan: WriterPlan | None) -> None:
        """None says that the registry has no such schema."""
        ref = ref.id if isinstance(ref, Carried) else ref  # its text could be of any size
        if plan is None:
            self._unknown[ref] = self._unknown_plan(id_of(ref), "the registry")
            return
        self._unknown.pop(ref, None)
        if plan.writer is not None:
            self._kept[plan.writer] = min(plan.writer.size, MAX_WRITER_BYTES)
        if ref not in self._plans and len(self._plans) >= MAX_KNOWN_IDS:
            del self._plans[next(one for one in self._plans if one is not None)]
        self._plans[ref] = plan

    def assume(self, schema: Schema) -> WriterPlan:
        """Takes this for the writer's schema of the bare records that follow."""
        self._plans[None] = self.plan(schema, None)
        return self._plans[None]

    def forget_unknown(self) -> None:
        self._unknown = FIFOCache(MAX_UNKNOWN_IDS)

    def decoder(self, writer: Writer, *, tagged: bool) -> Scanner:
        """Builds a whole record in its one slot, as the writer's own schema has it."""
        if (name := (self, tagged)) not in writer.readers:
            watch = whole_record(tagged=tagged)
            writer.readers[name] = self.format.scanner(writer.schema, writer.schema, watch, 1)
        return writer.readers[name]

    def plan(self, schema: Schema, schema_id: SchemaId | None) -> WriterPlan:
        return self._plan(self._writer(schema), schema_id)

    def _plan(self, writer: Writer, schema_id: SchemaId | None) -> WriterPlan:
        like = Ruling("forward", (), schema_id, writer.listed, type=writer.type)
        ruling = ruling_of(writer.findings, like, readable=writer.scanner is not None)
        by_type = {step: self._plan(one, schema_id) for step, one in writer.branches.items()}
        alone = {
            schema: self._plan(one, schema_id)
            for schema, one in writer.alone.items()
            if one.scanner is not None
        }
        views = [self._plan(one, schema_id) for one in writer.views]
        return WriterPlan(ruling, writer, by_type or None, alone or None, views or None)

    def _writer(self, schema: Schema, carried: bytes = b"") -> Writer:
        """Equal schemas share one, whatever their ids, unless records carry them in other words."""
        text = self.format.identity(schema) + self.format.standalone(schema)
        digest = hashlib.sha256(text.encode(errors="surrogatepass") + carried).digest()
        # The lock also guards the checks that admission compiles on first use.
        with self._compiling:
            writer = self._by_digest.get(digest)
            if writer is None:
                writer = self._admit(schema)
                types = sum(map(len, holders_within(schema).values())) + 1
                writer.size = len(text) + 2 * len(carried) + BYTES_PER_TYPE * types
                if writer.scanner is not None:
                    builders = self.readers.copy().items()
                    writer.readers = {name: build(schema) for name, build in builders}
                    for one in writer.alone.values() if self._contract.type_header else ():
                        if one.scanner is not None:
                            one.readers = {name: build(one.schema) for name, build in builders}
                    scans = 1 + (writer.mask is not None) + len(writer.readers) + bool(writer.alone)
                    writer.size += writer.scanner.size * (scans + 2 * len(writer.views))
                self._by_digest[digest] = writer
        return writer

    def _missing(self, ref: SchemaRef, data: bytes, headers: Headers | None) -> WriterPlan | None:
        if isinstance(ref, Carried):
            plan = None if self.defers_carried else self.prepare(ref, "")
            if plan is not None:
                self.install(ref, plan)
            return plan
        if not self.format.wire.uses_registry:
            return self._unknown_plan(id_of(ref), "the contract")
        plan = self._unknown.get(ref)
        if plan is not None and (hint := self._hint(data, headers)):
            return self._unknown_plan(id_of(ref), "the registry", hint)
        return plan

    def _hint(self, data: bytes, headers: Headers | None) -> str:
        return wire_hint(self.format.wire.name, data, headers, self._part)

    def _unknown_plan(self, ref: SchemaId, source: str, hint: str = "") -> WriterPlan:
        # What passes for an id may be the first bytes of something else, which can be personal.
        private = self._contract.has_pii and isinstance(ref, str)
        observed = "an unknown id" if private else f"schema {ref}"
        observed += hint
        expected = f"a schema that {source} has"
        return self._refusal("wire.unknown_schema", expected, observed, None if private else ref)

    def _misframed(self, fault: Misframed, data: bytes, headers: Headers | None) -> WriterPlan:
        hint = self._hint(data, headers)
        where, data = ("", data) if fault.header is None else ("a header of ", fault.header)
        observed = where + counted(len(data), "byte")
        if data and not self._contract.has_pii:
            observed += f" that start {shown_bytes(data[:16], private=False)}"
        return self._refusal("wire.framing", fault.expected, observed + hint, None)

    def _refusal(self, rule: str, expected: str, observed: str, ref: SchemaId | None) -> WriterPlan:
        refused = self._contract.spec.on_refused_schema
        action = refused if rule == "schema.invalid" else self._enforcement.strictly
        violation = Violation(rule, "", expected, observed, self._everyone, action)
        return WriterPlan(Ruling(action, (violation,), ref))


class _KeptWriters(FIFOCache[Writer, int]):
    """Writers and their sizes. Evicting one forgets every id that names it."""

    def __init__(self, plans: dict[Any, WriterPlan]) -> None:
        super().__init__(MAX_WRITER_BYTES, getsizeof=int)
        self._plans = plans

    def popitem(self) -> tuple[Writer, int]:
        writer, size = super().popitem()
        for ref in [ref for ref, plan in self._plans.items() if plan.writer is writer]:
            del self._plans[ref]
        return writer, size
