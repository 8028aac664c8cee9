"""What a violation leads to: the action of its rule, eased by a waiver or a rollout."""

from datetime import date
from hashlib import blake2b
from typing import NamedTuple

from enforcer.contract.model import ContractSpec
from enforcer.contract.rule_ids import embeds_rules, waivable_rules
from enforcer.violation import JSON_UNCHECKED, Action, Violation

_DAY_MS = 86_400_000
WAIVER_GRACE_MS = 7 * _DAY_MS  # for a backlog that was written while the waiver held
_EPOCH = date(1970, 1, 1)
_SHARES = 2**64


class _Terms(NamedTuple):
    action: Action
    waived_before_ms: int | None = None
    enforced_shares: int | None = None


class Enforcement:
    def __init__(self, spec: ContractSpec) -> None:
        self._name, self._cdc = spec.contract, spec.cdc
        self.strictly: Action = "halt" if spec.on_violation == "halt" else "quarantine"
        # Any rule that isn't listed, even one invented elsewhere, can't be eased.
        self._terms = {rule: _terms(spec, rule) for rule in waivable_rules(spec)}
        self._terms["schema.dropped"] = _Terms("warn")
        self._terms[JSON_UNCHECKED] = _Terms("quarantine")  # a halt answers a producer's fault
        for rule in embeds_rules(spec):
            halts = _terms(spec, rule).action == "halt"
            self._terms[rule] = _Terms("halt" if halts else "quarantine")
        # The rules whose action depends on neither the record nor the time.
        self.fixed_actions = {
            rule: terms.action
            for rule, terms in self._terms.items()
            if terms == _Terms(terms.action)
        }
        self._expired_up_to_ms = 0

    def expire_waivers(self, wall_clock_ms: int) -> None:
        self._expired_up_to_ms = wall_clock_ms - WAIVER_GRACE_MS

    def settle(self, violation: Violation, key: bytes | None, now_ms: int) -> Action:
        """A finding about a schema comes with its action, which only a waiver eases."""
        action = self.action(violation.rule, key, now_ms)
        if violation.rule == "schema.unlisted" or (self._cdc and violation.action == "halt"):
            return "warn" if action == "warn" else violation.action
        return action

    def action(self, rule: str, identity: bytes | None, now_ms: int) -> Action:
        """`identity` is what a rollout draws on: the key, or the value of a record without one."""
        terms = self._terms.get(rule)
        if terms is None:
            return self.strictly
        action, waived_before_ms, enforced_shares = terms
        if waived_before_ms is not None and max(now_ms, self._expired_up_to_ms) < waived_before_ms:
            return "warn"
        if enforced_shares is not None:
            # Salted, so that every new rule doesn't begin with the same unlucky keys.
            draw = blake2b(f"{self._name}:{rule}:".encode() + (identity or b""), digest_size=8)
            if int.from_bytes(draw.digest(), "big") >= enforced_shares:
                return "warn"
        return action


def _terms(spec: ContractSpec, rule: str) -> _Terms:
    action: Action | None = None
    shares = None
    if rule in spec.rules:
        action, rollout = spec.rules[rule].action, spec.rules[rule].rollout
        shares = None if rollout is None else int(rollout * _SHARES)
    elif ":" in rule:
        path = rule.rpartition(":")[0]
        action = (spec.header_at(path) or spec.fields[path]).action
    elif rule == "key.exposes":  # `on_violation: warn` lifts no mask
        action = "halt" if spec.on_violation == "halt" else "quarantine"
    elif rule in ("wire.tombstone", "schema.unlisted"):
        action = "quarantine"
    days = [(waiver.until - _EPOCH).days for waiver in spec.waivers if waiver.rule == rule]
    return _Terms(action or spec.on_violation, (max(days) + 1) * _DAY_MS if days else None, shares)
