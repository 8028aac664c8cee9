"""Makes a draft accept its own sample, by judging the sample with it as a relay would.

Whatever guessed a clause, the judge has the last word. A clause that a sampled record breaks is
left out, and an older writer schema that would be refused is listed in `history`.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from enforcer.contract.contract import Contract
from enforcer.contract.loading import load_bundle
from enforcer.contract.problems import ContractError
from enforcer.gate.draft.drafting import draft
from enforcer.gate.draft.sample import TABLES, Sampled
from enforcer.gate.draft.seed import Seed
from enforcer.gate.draft.tables import draft_table
from enforcer.gate.lint import history_breaks
from enforcer.judge.judge import ContractJudge
from enforcer.registry.client import Registry
from enforcer.registry.judging import judge_fetching
from enforcer.schema.events import event_types
from enforcer.schema.model import Schema
from enforcer.violation import Violation

MAX_ROUNDS = 10
MAX_EARLIER_SCHEMAS = 20

_STRICTEST_FIRST = (None, "backward_transitive", "backward")


class Fitted(NamedTuple):
    seed: Seed
    # How many records still break each rule. No clause could be eased for these, as when a
    # record's schema is one that the newest cannot read.
    misfits: Counter[str]


def fitted(seed: Seed, schema: Schema, registry: Registry | None) -> Fitted:
    if not seed.sample:
        return Fitted(seed, Counter())
    for rounds_left in reversed(range(MAX_ROUNDS)):
        judge = ContractJudge(_drafted(seed, schema))
        broken = [(one, found) for one in seed.sample if (found := _judged(judge, registry, one))]
        refused = [one for one, found in broken if found[0].rule.startswith("schema.")]
        violations = [violation for _, found in broken for violation in found]
        eased = _with_history(seed, judge, refused) or _without(seed, judge, violations)
        if eased.left_out == seed.left_out and eased.history == seed.history:
            break
        seed = eased if rounds_left else seed  # the last round only counts
    return Fitted(seed, Counter(found[0].rule for _, found in broken))


def _drafted(seed: Seed, schema: Schema) -> Contract:
    return load_bundle(draft_table(seed, schema) if seed.capture in TABLES else draft(seed))


def _judged(judge: ContractJudge, registry: Registry | None, one: Sampled) -> tuple[Violation, ...]:
    ruling = judge_fetching(judge, registry, one.value, one.key, one.headers, one.at)
    return tuple(ruling.violations)


def _without(seed: Seed, judge: ContractJudge, violations: list[Violation]) -> Seed:
    broken = {violation.rule for violation in violations}
    # A writer schema may lack a field, which is a fault only while a constraint reads that field.
    for path in {one.path for one in violations if one.rule.startswith("schema.") and one.path}:
        for written, clause in judge.contract.spec.fields.items():
            if judge.contract.meets(path, written):
                broken |= {f"{written}:{name}" for name in clause.constraints()}
    return replace(seed, left_out=seed.left_out | broken)


def _with_history(seed: Seed, judge: ContractJudge, refused: list[Sampled]) -> Seed | None:
    """An unlisted schema is judged as a successor of the contract's, which an older one is not."""
    if seed.history or not (history := _earlier_schemas(judge, refused)):
        return None
    for compatibility in _STRICTEST_FIRST:
        eased = replace(seed, history=history, compatibility=compatibility or seed.compatibility)
        with suppress(ContractError):
            if not any(history_breaks(_drafted(eased, judge.contract.schema.parsed))):
                return eased
    return None


def _earlier_schemas(judge: ContractJudge, refused: list[Sampled]) -> dict[str, str]:
    """The files of those writer schemas that the contract's can read, oldest first."""
    contract = judge.contract
    format, ours = contract.format, contract.schema.parsed
    plans = (judge.writers.framing.find(one.value, one.headers) for one in refused if one.value)
    writers = dict.fromkeys(plan.writer.schema for plan in plans if plan.writer is not None)
    texts = [
        format.standalone(schema, indent=2) + "\n"
        for schema in (() if event_types(ours) else writers)
        if format.identity(schema) != contract.schema.identity
        and not format.read_problems(ours, schema)
        and not format.meaning_changes(schema, ours)
    ]
    return {
        f"history/earlier-{number}{format.suffix_of(text)}": text
        for number, text in enumerate(texts[-MAX_EARLIER_SCHEMAS:], 1)
    }
