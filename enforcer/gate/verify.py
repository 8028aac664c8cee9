"""The consumer-driven test: does what each consumer relies on follow from the contract?"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from enforcer import clock
from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.contract.evolution import is_listed
from enforcer.contract.model import Action, Constraints, ValueSpec, header_path
from enforcer.contract.problems import Keys
from enforcer.contract.validation.field_types import constraint_misfits
from enforcer.formats.base import SchemaFile
from enforcer.gate.findings import Finding, in_file_order
from enforcer.gate.header_facts import PossibleHeader
from enforcer.gate.possible import Constraint, Possible, spelled, written
from enforcer.gate.rule_facts import rule_facts
from enforcer.gate.rules import Verify
from enforcer.schema.compatibility import pairs
from enforcer.schema.events import event_types, type_steps, types_called
from enforcer.schema.model import Record, Schema
from enforcer.schema.paths import (
    PathError,
    Target,
    find,
    join,
    resolve,
    split_type,
    typed_paths,
    walk,
)
from enforcer.schema.presence import zero_is_unset
from enforcer.schema.resolution import namesake


def verify(catalog: Catalog, today: date | None = None) -> list[Finding]:
    return in_file_order(
        finding
        for contract in catalog.contracts.values()
        for name in contract.spec.consumers
        for finding in verify_consumer(contract, name, contract.readers.get(name), today)
    )


def verify_consumer(
    contract: Contract, name: str, reader: SchemaFile | None, today: date | None = None
) -> list[Finding]:
    check = _Consumer(contract.output_for(name), name, today or clock.today())
    return [*check.reads(), *check.expectations(), *(check.reader(reader) if reader else ())]


class _Consumer:
    def __init__(self, contract: Contract, name: str, today: date) -> None:
        self._contract, self._spec, self._name, self._today = contract, contract.spec, name, today
        self._entry = contract.spec.consumers[name]

    def _finding(self, rule: Verify, keys: Keys, message: str, path: str | None) -> Finding:
        keys = ("consumers", self._name, *keys)
        return rule.at(self._contract, keys, message, path, [self._name])

    def reads(self) -> Iterator[Finding]:
        named: dict[Keys, str] = {("reads", i): p for i, p in enumerate(self._entry.reads or ())}
        named |= {("expects", "fields", path): path for path in self._entry.expects.fields}
        for keys, path in named.items():
            try:
                resolve(self._contract.schema.parsed, path)
            except PathError as error:
                message = f"{self._name} {keys[0]} {path}, but {error}"
                yield self._finding(Verify.READS, keys, message, path)
            else:
                yield from self._undeclared(keys, path, "expects something of")

    def _undeclared(self, keys: Keys, path: str, how: str) -> Iterator[Finding]:
        if self._name not in self._contract.read_by(path):
            message = f"{self._name} {how} {path}; add it to `reads`, or it may change unasked."
            yield self._finding(Verify.UNDECLARED, keys, message, path)

    def reader(self, reader: SchemaFile) -> Iterator[Finding]:
        reported: set[str] = set()
        for listed in (self._contract.schema, *reversed(self._contract.history)):
            why = dict(self._misreadings(reader, listed))
            for path in why.keys() - reported:
                message = f"{why[path]}. Mend the reader, or keep the contract's schema as it was."
                finding = self._finding(Verify.READER, (), message, path)
                file, line = reader.place_of(path)
                yield replace(finding, file=str(file), line=line)
            reported |= why.keys()
        # A copy of the producer's own schema says nothing of what its user reads.
        ours = self._contract.schema.parsed
        for branch in event_types(reader.parsed) or [reader.parsed]:
            if is_listed(self._contract, reader.parsed) or is_listed(self._contract, branch):
                continue
            kin = namesake(ours, branch)
            step = type_steps(ours).get(kin, "") if isinstance(kin, Record) else ""
            for target in walk(branch):
                path, above = join(step, target.path), target.parent.path if target.parent else ""
                is_outermost = not above or self._name in self._contract.read_by(join(step, above))
                if is_outermost and find(ours, path):
                    yield from self._undeclared(("reads",), path, "has a reader with")

    def _misreadings(self, reader: SchemaFile, listed: SchemaFile) -> Iterator[tuple[str, str]]:
        """Paths and messages. An event type that the consumer does not read may be left out."""
        ours = self._contract.schema.parsed
        if not type_steps(ours):
            yield from self._misread(reader.parsed, listed, listed.parsed, "")
        for record, step in type_steps(ours).items():
            if (written := namesake(listed.parsed, record, ours)) is None:
                continue
            if taker := namesake(reader.parsed, record, ours):
                yield from self._misread(taker, listed, written, step)
            elif self._name in self._contract.read_by(step):
                lack = f"{self._name} reads {step}, which its reader lacks"
                yield step, f"{lack} (to skip that type, list only others in `reads`)"

    def _misread(
        self, reader: Schema, listed: SchemaFile, written: Schema, step: str
    ) -> Iterator[tuple[str, str]]:
        met = {pair.path for pair in pairs(reader, written)}
        for change in listed.format.meaning_changes(written, reader):
            if change.path in met and find(reader, change.path):
                path = join(step, change.path)
                misreading = f"which {self._name}'s reader misreads as {change.observed}"
                yield path, f"{path} is {change.expected} in {listed.file.name}, {misreading}"
        # These come last, since the last message for a path is the one that is kept.
        names = {"reader_name": f"{self._name}'s reader", "writer_name": listed.file.name}
        doubts = listed.format.read_doubts(reader, written, **names)
        doubts += listed.format.reused(reader, written)
        for problem in (*doubts, *listed.format.read_problems(reader, written, **names)):
            yield join(step, problem.path), problem.within(step).message

    def expectations(self) -> Iterator[Finding]:
        for path, expected in self._entry.expects.fields.items():
            for typed in typed_paths(self._contract.schema.parsed, path):
                if target := find(self._contract.schema.parsed, typed):
                    yield from self._field(path, target, expected)
        for name, expected in self._entry.expects.headers.items():
            yield from self._header(name, expected)
        wanted, promised = self._entry.expects.freshness, self._spec.service.freshness
        within = promised.within if promised else None
        if wanted is not None and (within is None or within > wanted):
            message = (
                f"the contract is incomplete: {self._name} expects records within "
                f"{spelled(wanted)}, and it promises {spelled(within)}. Promise that in "
                "`service.freshness.within`, or relax the expectation."
            )
            yield self._finding(Verify.FRESHNESS, ("expects", "freshness"), message, None)

    def _field(self, as_written: str, target: Target, expected: Constraints) -> Iterator[Finding]:
        path = target.path
        misfits = dict(constraint_misfits(target, expected))
        stated = list(self._stated(target))
        binding = Possible(target, (fact for fact, excuse in stated if excuse is None))
        for key, value in expected.constraints().items():
            claim = f"{self._name} expects {{{written(key, value)}}} of {path}"
            if key in misfits:
                message = f"{claim}, which {misfits[key]}"
            elif binding.proves(key, value):
                continue
            else:
                is_stated = Possible(target, (fact for fact, _ in stated)).proves(key, value)
                message = _incomplete(claim, stated, is_stated, "fields")
            yield self._finding(
                Verify.EXPECTS, ("expects", "fields", as_written, key), message, path
            )

    def _header(self, name: str, expected: Constraints) -> Iterator[Finding]:
        path, clause = header_path(name), self._spec.headers.get(name, ValueSpec())
        masked = clause.mask and f"{path} is masked after it is checked"
        stated = []
        for fact in clause.constraints().items():
            survives = fact[0] == "required" and clause.mask != "remove"
            excuse = self._excuse(path, f"{path}:{fact[0]}", clause.action)
            stated.append((fact, excuse or (None if survives else masked)))
        binding = PossibleHeader(fact for fact, excuse in stated if excuse is None)
        for key, value in expected.constraints().items():
            if not binding.proves(key, value):
                claim = f"{self._name} expects {{{written(key, value)}}} of {path}"
                is_stated = PossibleHeader(fact for fact, _ in stated).proves(key, value)
                message = _incomplete(claim, stated, is_stated, "headers")
                yield self._finding(
                    Verify.EXPECTS, ("expects", "headers", name, key), message, path
                )

    def _stated(self, target: Target) -> Iterator[tuple[Constraint, str | None]]:
        """What the contract says of a field, each with why it doesn't bind, if it doesn't."""
        path = target.path
        for key, clause in self._contract.clauses_at(path).items():
            for fact in clause.constraints().items():
                yield fact, self._excuse(path, f"{key}:{fact[0]}", clause.action)
        schema = self._contract.schema.parsed
        record, own = split_type(schema, path)
        shadowed = find(record or schema, "message")
        spellings = [own] if shadowed else [own, f"message.{own}"]
        for name, rule in self._spec.rules.items():
            if rule.for_ and not any(record in types_called(schema, one) for one in rule.for_):
                continue
            partial = rule.rollout is not None and rule.rollout < 1
            excuse = self._excuse(path, name, "warn" if partial else rule.action)
            facts = rule_facts(rule.check, zero_is_unset=zero_is_unset(target))
            yield from ((fact, excuse) for of, fact in facts if of in spellings)

    def _excuse(self, path: str, rule: str, action: Action | None) -> str | None:
        if self._spec.mode == "observe":
            return "the contract is only observed"
        if self._contract.mask_of(path):
            return f"{path} is masked after it is checked"
        if (action or self._spec.on_violation) == "warn":
            return f"{rule} only warns"
        days = [w.until for w in self._spec.waivers if w.rule == rule and w.until >= self._today]
        return f"{rule} is waived until {max(days)}" if days else None


def _incomplete(
    claim: str, stated: list[tuple[Constraint, str | None]], is_stated: bool, section: str
) -> str:
    """`is_stated` is true if the claim would follow, were all that is stated binding."""
    if is_stated:
        excuses = dict.fromkeys(excuse for _, excuse in stated if excuse)
        why = f"{' and '.join(excuses)}, so it guarantees nothing. Make it binding"
    else:
        given = ", ".join(written(*fact) for fact, _ in stated)
        why = f"the contract has {{{given}}}" if given else "it has no constraint"
        why += f". Promise that in `{section}`"
    return f"the contract is incomplete: {claim}, but {why}, or expect less."
