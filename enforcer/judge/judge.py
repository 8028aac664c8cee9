"""The one judge behind the relay, the gate, the CLI and the Python API."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any

from enforcer.contract.contract import Contract
from enforcer.engine.hooks import Mark, Shape, watch_for
from enforcer.formats.base import Format
from enforcer.judge.admission import Admission
from enforcer.judge.checks import Checks
from enforcer.judge.dispatch import Dispatcher, PathReader
from enforcer.judge.enforcement import Enforcement
from enforcer.judge.explainer import Explainer
from enforcer.judge.framing import WriterPlan
from enforcer.judge.header_clauses.checks import HeaderChecks
from enforcer.judge.header_clauses.privacy import HeaderPrivacy
from enforcer.judge.header_clauses.type_check import TypeCheck
from enforcer.judge.keys import KeyCheck
from enforcer.judge.render import RecordViewer
from enforcer.judge.ruling import ruling_of
from enforcer.judge.verdict import Headers, Part, Ruling, SchemaNeeded, SchemaRef, Violation
from enforcer.judge.views import Views, admitted_with_views
from enforcer.judge.writers import Answer, Writers
from enforcer.rules.values import WITHHELD, shortened
from enforcer.schema.events import type_steps
from enforcer.wire.resemblance import ID_HEADERS


class ContractJudge:
    """Judges the records of one contract. It does no I/O, reads no clock and is single-threaded.

    `judge(value, key, headers, now_ms)` gives a `Ruling`, or raises `SchemaNeeded`. A conforming
    record without masks gets the same `Ruling` object as every other of its schema id.
    """

    def __init__(self, contract: Contract, *, mask_key: bytes | str | None = None) -> None:
        """Without `mask_key`, `mask: hash` redacts. Whoever publishes calls `require_mask_key`."""
        spec = contract.spec
        self.contract = contract
        self.unchecked = _unchecked(contract)
        self.enforcement = Enforcement(spec)
        self.checks = Checks(contract)
        # The headers on which a ruling can depend. None stands for any.
        reads_any = self.checks.uses_context or any(one.masks for one in contract.outputs)
        named = [*ID_HEADERS, *spec.headers, *([spec.type_header.name] if spec.type_header else ())]
        self.read_headers = None if reads_any else tuple(name.lower().encode() for name in named)
        keyed = spec.key.format != "any" or spec.key.equals is not None
        self._check_key = KeyCheck(contract, self.checks, self.enforcement) if keyed else None
        operation = self.checks.capture("op", Shape()) if contract.has_envelope and keyed else None
        secret = mask_key.encode() if isinstance(mask_key, str) else mask_key
        first, *others = (
            Admission(one, self.checks, self.enforcement, secret) for one in contract.outputs
        )
        admit = partial(admitted_with_views, first, others)
        own = [*contract.history, contract.schema]
        self.writers = Writers(contract, "value", own, self.enforcement, admit)
        self._key_writers = self._check_key.writers if self._check_key else None
        privacy = HeaderPrivacy(contract)
        header_checks = HeaderChecks(contract, privacy, secret) if spec.headers else None
        strictly = self.enforcement.strictly
        self.type_check = TypeCheck(contract, strictly) if spec.type_header else None
        self.explainer = Explainer(
            contract, self.enforcement, self._check_key, header_checks, operation, secret
        )
        self._holds_pii = lru_cache(1024)(contract.holds_pii)
        self.show = RecordViewer(
            contract, self.writers, self._key_writers, self.type_check, privacy
        ).show
        views = _views(contract, self.enforcement, secret)
        framing = self.writers.framing
        self.dispatcher = Dispatcher(
            framing, self.checks, self._check_key, self.type_check, self.explainer, views
        )
        self.judge: Callable[[bytes | None, bytes | None, Headers | None, int], Ruling]
        self.judge = self.dispatcher.judge

    def learn(self, part: Part, ref: SchemaRef, answer: Answer) -> bool:
        """Takes the registry's answer about `ref`, and says whether the schema is admitted."""
        plan = self.prepare(part, ref, answer)
        self.install(part, ref, plan)
        return plan is not None and plan.scanner is not None

    def prepare(self, part: Part, ref: SchemaRef, answer: Answer) -> WriterPlan | None:
        """The costly half of `learn`, and the one method that any thread may call."""
        writers = self._writers_of(part)
        return None if writers is None or answer is None else writers.prepare(ref, answer)

    def install(self, part: Part, ref: SchemaRef, plan: WriterPlan | None) -> None:
        if writers := self._writers_of(part):
            writers.install(ref, plan)

    def defer_admission(self) -> None:
        """For a loop that must never stall: a schema that a record carries is asked for too.

        Pass its ref to `prepare` with any text for an answer.
        """
        for writers in filter(None, (self.writers, self._key_writers)):
            writers.defers_carried = True

    def format_of(self, part: Part) -> Format:
        return (self._writers_of(part) or self.writers).format

    def _writers_of(self, part: Part) -> Writers | None:
        return self.writers if part == "value" else self._key_writers

    def forget_unknown(self) -> None:
        """Lets ids that the registry lacked be asked about again."""
        for writers in filter(None, (self.writers, self._key_writers)):
            writers.forget_unknown()

    def expire_waivers(self, now_ms: int) -> None:
        """Takes the wall clock. A week after its end, a waiver applies to no record.

        Producers choose a record's time, so by itself it could revive any waiver.
        """
        self.enforcement.expire_waivers(now_ms)

    def schemas_needed(
        self, value: bytes | None, key: bytes | None, headers: Headers | None
    ) -> list[tuple[Part, SchemaRef]]:
        needed = []
        for writers, data in ((self.writers, value), (self._key_writers, key)):
            try:
                if writers is not None and data is not None:
                    writers.framing.find(data, headers)
            except SchemaNeeded as unseen:
                needed.append((unseen.part, unseen.ref))
        return needed

    def violation(self, rule: str, path: str, expected: str, observed: str) -> Violation:
        """One found outside the judge. `observed` is withheld if the value at `path` is pii."""
        if path and self._holds_pii(path):
            observed = WITHHELD
            if rule == "stream.transitions":
                expected = "an allowed transition"  # it would name the previous state
        read_by = self.explainer.read_by(path)
        return Violation(rule, path, shortened(expected, 600), shortened(observed, 600), read_by)

    def amend(
        self, ruling: Ruling, violations: Iterable[Violation], key: bytes | None, now_ms: int
    ) -> Ruling:
        """Adds violations found outside the judge, under the contract's actions and waivers."""
        added = []
        for one in map(partial(self.explainer.typed, ruling), violations):
            if one.rule == "stream.unchecked":  # the platform's, so it never halts
                added.append(one)
            else:
                added += self.explainer.settled([one], key, now_ms)
        found = [*ruling.violations, *added]
        amended = ruling_of(found, ruling, readable=ruling.readable, value=ruling.value)
        amended.headers, amended.copies = ruling.headers, ruling.copies
        return amended

    def refuse(self, violation: Violation) -> Ruling:
        """The ruling on a record that could not be judged at all."""
        refusal = violation._replace(action=self.enforcement.strictly)
        return Ruling(refusal.action, (refusal,))

    def reader(
        self, paths: Sequence[str], absent: Hashable = None
    ) -> Callable[[bytes, Headers | None], tuple[Any, ...]]:
        """Reads the values at `paths` from records whose ruling is `readable`.

        Values are raw, in the units of the contract's schema: a decimal is its unscaled integer,
        and a time its count. A path with `*` gives one flat list, and a null ancestor None.
        A path that the record's event type lacks gives `absent`, which must be falsy.
        """
        schema = self.contract.schema
        watch = watch_for(schema.parsed, self.checks.watch.opener)
        for slot, path in enumerate(paths):
            watch.capture_path(path, slot)
            for step in type_steps(schema.parsed).values() if absent is not None else ():
                if not self.contract.meets(step, path):
                    watch.mark(step, Mark(slot, absent))
        nested = [(slot, p.count("*")) for slot, p in enumerate(paths) if p.count("*") > 1]
        name = (*paths, absent)
        build = partial(
            schema.format.guarding_scanner,
            reader=schema.parsed,
            watch=watch,
            slots=len(paths),
            checked=self.checks.fields,
        )
        self.writers.readers[name] = build
        return PathReader(self.writers.framing, self.type_check, name, build, nested).read


def _views(contract: Contract, enforcement: Enforcement, secret: bytes | None) -> Views | None:
    explainers = []
    for view in contract.views.values():
        headers = HeaderChecks(view, HeaderPrivacy(view), secret) if view.spec.headers else None
        explainers.append(Explainer(view, enforcement, None, headers, None, secret))
    return Views(explainers) if explainers else None


def _unchecked(contract: Contract) -> tuple[str, ...]:
    spec = contract.spec
    stream = {"stream.unique": spec.stream.unique, "stream.transitions": spec.stream.transitions}
    references = [f"{path}:references" for path, one in spec.fields.items() if one.references]
    return (*(rule for rule, clause in stream.items() if clause), *references)
