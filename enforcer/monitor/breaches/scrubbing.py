"""Takes values out of evidence that was written before their field was marked `pii`.

The record is not at hand, so the decision rests on the rule and on the evidence's own text.
Evidence that a relay wrote under the marking passes unchanged.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from enforcer.contract.contract import Contract
from enforcer.journal.events import Halted, Violated
from enforcer.journal.ledger import Breach, Flow
from enforcer.judge.fault_wording import may_be_personal
from enforcer.monitor.drift.shares import MEAN_AGE
from enforcer.rules.values import QUOTING_RULES, WITHHELD

# Their evidence is made of counts, sizes, times and schemas.
_IMPERSONAL_RULES = ("schema.", "service.", "publish.", "breaker", "key.missing", "wire.tombstone")
_TYPE_NAMES = "type_header."  # its evidence is at most the name of a type
_IMPERSONAL_CLAUSES = ("required", "null_rate")
# A CEL rule's evidence says `total = 5`, and that of stream.unique `total=5`.
_NAMED_VALUE = re.compile(
    rf"(?:^|[,;] )([^\s,;=\"]+)(?: = |=(?! ))(?!{re.escape(WITHHELD)}|a record)"
)
_RAW_DATA = re.compile(r'"|0x[0-9a-f]{4}')
_VALUE = re.compile(r'"|^(-?\d|true$|false$|seconds |year )|holds ')
_SIZE = re.compile(r"\([\d,]+ \w+\)")
_MAP_KEY = re.compile(r'\[".*"[^\]]*\]', re.DOTALL)


class Evidence(NamedTuple):
    path: str
    expected: str
    observed: str


def pii_marks(contracts: Mapping[str, Contract]) -> set[tuple[str, str]]:
    return {(name, path) for name, one in contracts.items() for path in one.spec.pii_paths}


def quotes_pii(example: Violated | Halted, contract: Contract) -> bool:
    evidence = Evidence(example.path, example.expected, example.observed)
    return _withhold(contract, example.rule, evidence) != evidence


def scrub(breach: Breach, contract: Contract | None) -> bool:
    """Returns whether it changed the breach."""
    if contract is None or breach.kind not in ("violation", "halt", "quality", "semantic"):
        return False
    before = Evidence(breach.path, breach.expected, breach.observed)
    after = _withhold(contract, breach.rule, before)
    breach.path, breach.expected, breach.observed = after
    return after != before


def scrub_flow(flow: Flow, contract: Contract) -> bool:
    """Returns whether it changed any of the flow's halts."""
    changed = False
    for key, held in flow.positions.items():
        halted = held.position.halted
        if halted and (clean := scrubbed_halt(halted, contract)) is not halted:
            position = held.position.model_copy(update={"halted": clean})
            flow.positions[key], changed = held.model_copy(update={"position": position}), True
    return changed


def scrubbed_halt(halted: Halted, contract: Contract) -> Halted:
    before = Evidence(halted.path, halted.expected, halted.observed)
    after = _withhold(contract, halted.rule, before)
    return halted if after == before else halted.model_copy(update=after._asdict())


def _withhold(contract: Contract, rule: str, evidence: Evidence) -> Evidence:
    if not contract.has_pii:
        return evidence
    path, expected, observed = evidence
    field, colon, clause = rule.rpartition(":")
    if clause == "embeds":  # its evidence is a format's, about a value inside the field
        return _withhold(contract, "json.schema", evidence)
    marked = bool(field or path) and contract.is_pii(field or _MAP_KEY.sub("[*]", path))
    if marked:
        path = _MAP_KEY.sub("[*]", path)
    if marked and rule == "service.freshness":
        observed = observed.partition(MEAN_AGE)[0]
    if rule.startswith("service.invariants."):
        leaks = marked
    elif colon:
        leaks = marked and clause not in _IMPERSONAL_CLAUSES
    elif rule.startswith((*_IMPERSONAL_RULES, _TYPE_NAMES)):
        leaks = False
    elif rule == "stream.transitions":
        leaks = marked
    elif rule == "key.equals":
        leaks = not _SIZE.search(observed)  # a contract with any pii shows no key
    elif rule.startswith(("json.", "protobuf.")) and path:
        is_personal = may_be_personal(contract, _MAP_KEY.sub("[*]", path))
        leaks = is_personal and bool(_VALUE.search(observed))
    elif "." in rule and rule != "stream.unique":
        leaks = bool(_RAW_DATA.search(observed)) or (marked and any(map(str.isdigit, observed)))
    else:
        leaks = any(map(contract.is_pii, _NAMED_VALUE.findall(observed)))
    # What these expect is made of records' values too.
    quotes = clause == "distribution" or rule in QUOTING_RULES
    if marked and quotes and WITHHELD not in expected:
        expected = WITHHELD
    return Evidence(path, expected, WITHHELD if leaks else observed)
