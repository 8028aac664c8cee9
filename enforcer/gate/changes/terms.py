"""Changes to a contract's own terms: identity, topics, key, framing, mode and actions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from enforcer.contract.model import RAW_PII_RETENTION, OneDuration
from enforcer.gate.changes.comparison import (
    Change,
    Comparison,
    action_change,
    altered,
    limit_change,
    moved,
    wording_change,
)
from enforcer.gate.rules import Diff

_PROMISE = (Diff.SERVICE, Diff.STRENGTHENED)
_ADMISSION = (Diff.ACTION, Diff.TIGHTENED)
# In another context, an id names another schema, for consumers too.
_REGISTRY_RULES = {"context": Diff.WIRE, "subjects": Diff.TOPICS, "compatibility": Diff.DESCRIBED}
_highest_layer = partial(min, key=["gold", "silver", "bronze"].index)
_strictest = partial(min, key=["quarantine", "warn", "allow", "forward"].index)
_tightest = partial(min, key=["quarantine", "remove", "forward"].index)


def term_changes(both: Comparison) -> Iterator[Change]:
    old, new = both.before, both.after
    for key in ("contract", "owner", "purpose", "upstream"):
        yield from altered(Diff.DESCRIBED, (key,), getattr(old, key), getattr(new, key))
    yield from wording_change(("grain",), old.grain, new.grain)
    yield from limit_change(_PROMISE, ("tier",), old.tier, new.tier)
    yield from limit_change(_PROMISE, ("layer",), old.layer, new.layer, strongest=_highest_layer)
    yield from _retention_changes(both)
    for key in type(old.topics).model_fields:
        rule = Diff.PUBLISHED if key == "published" else Diff.TOPICS
        was, now = getattr(old.topics, key), getattr(new.topics, key)
        told = list(both.readers("") & both.old.audience.keys()) if key == "published" else None
        yield from (replace(c, consumers=told) for c in altered(rule, ("topics", key), was, now))
    yield from altered(Diff.WIRE, ("format",), old.format, new.format)
    yield from altered(Diff.WIRE, ("wire",), old.wire, new.wire)
    yield from altered(_mode_rule(old.mode, new.mode), ("mode",), old.mode, new.mode)
    yield from action_change(("on_violation",), old.on_violation, new.on_violation)
    for key in ("unlisted_schemas", "tombstones"):
        was, now = getattr(old, key), getattr(new, key)
        yield from limit_change(_ADMISSION, (key,), was, now, strongest=_strictest)
    for key, rule in _REGISTRY_RULES.items():
        was, now = getattr(old.registry, key), getattr(new.registry, key)
        if str(was).lstrip(".") != str(now).lstrip("."):  # a context's dot is optional
            yield from altered(rule, ("registry", key), was, now)
    yield from _cdc_changes(both)
    if old.breaking != new.breaking:
        said = (
            f"declares a break at {new.breaking.version}: {new.breaking.why.rstrip('.')}"
            if new.breaking
            else "is dropped"
        )
        yield Change(Diff.DESCRIBED, ("breaking",), f"`breaking` {said}")
    yield from _key_changes(both)


def _retention_changes(both: Comparison) -> Iterator[Change]:
    old, new = both.before.retention, both.after.retention
    if both.old.has_pii or both.new.has_pii:
        # A mark that comes or goes moves the retention of ingress, and is classed by itself.
        old, new = old.under_pii(), new.under_pii()
    limits = [kept.ingress or RAW_PII_RETENTION for kept in (old, new)]
    raw_for_longer = both.new.has_pii and limits[1] > max(limits[0], RAW_PII_RETENTION)
    alike = all(isinstance(kept, OneDuration) for kept in (old, new)) or all(
        kept.published == kept.ingress for kept in (old, new)
    )
    keys = ("retention",) if alike and not raw_for_longer else ("retention", "published")
    yield from limit_change(_PROMISE, keys, old.published, new.published, strongest=max)
    if raw_for_longer:
        yield from altered(Diff.SERVICE, ("retention", "ingress"), old.ingress, new.ingress)
    elif not alike:
        keys = ("retention", "ingress")
        yield from limit_change(_PROMISE, keys, old.ingress, new.ingress, strongest=max)
    # Pending letters are kept for ever unless this is given, so here no limit is the strongest.
    was, now = old.dead_letter, new.dead_letter
    shorter = now is not None and (was is None or now < was)
    rule = Diff.SERVICE if shorter else Diff.STRENGTHENED
    yield from altered(rule, ("retention", "dead_letter"), was, now)


def _cdc_changes(both: Comparison) -> Iterator[Change]:
    old, new = both.before, both.after
    was, now = old.unlisted_fields, new.unlisted_fields
    masked = all(any(one.masks for one in side.outputs) for side in (both.old, both.new))
    if masked and now != "forward":  # else it is among the `exposures`
        yield from limit_change(_ADMISSION, ("unlisted_fields",), was, now, strongest=_tightest)
    # With `cdc`, placeholders pass constraints and masks, and a truncate needs no key.
    yield from altered(Diff.ACTION if new.cdc else Diff.TIGHTENED, ("cdc",), old.cdc, new.cdc)
    if old.cdc and new.cdc and old.on_violation == new.on_violation:
        yield from action_change(("on_violation",), old.on_refused_schema, new.on_refused_schema)


def _mode_rule(old: str, new: str) -> Diff:
    if new == "observe":
        return Diff.OBSERVE
    return Diff.PAUSED if "paused" in (old, new) else Diff.TIGHTENED


def _key_changes(both: Comparison) -> Iterator[Change]:
    old, new = both.before.key, both.after.key
    formats = [None if key.format == "any" else key.format for key in (old, new)]
    renamed = old.equals and both.new_path(old.equals)
    for key, was, now in [("format", *formats), ("equals", renamed or old.equals, new.equals)]:
        if was != now:
            rule = Diff.TIGHTENED if was is None else Diff.KEY if now else Diff.KEY_LOOSENED
            yield Change(rule, ("key", str(key)), moved(("key", str(key)), was, now))
    if old.partitioner != new.partitioner:
        keys = ("key", "partitioner")
        if new.partitioner == "custom" or (new.partitioner is None and old.partitioner != "custom"):
            rule = Diff.KEY_LOOSENED
        else:
            rule = Diff.TIGHTENED if old.partitioner in (None, "custom") else Diff.KEY
        yield Change(rule, keys, moved(keys, old.partitioner, new.partitioner))
    if old.order != new.order:
        # Under `cdc`, an order that is left out is `latest`.
        implied = both.before.key_order
        if implied == both.after.key_order:
            rule = Diff.DESCRIBED
        elif new.order == "strict":  # it holds records, and checks their partition
            rule = Diff.TIGHTENED
        else:
            rule = Diff.KEY_LOOSENED if implied else Diff.STRENGTHENED
        yield Change(rule, ("key", "order"), moved(("key", "order"), old.order, new.order))
    before, after = both.old.key_schema, both.new.key_schema
    if before and after and before.identity != after.identity:
        message = "the key's schema changes, so a key's bytes and its partition would too"
        yield Change(Diff.KEY, ("key", "schema"), message)
    elif before and after and before.document != after.document:
        yield Change(Diff.DESCRIBED, ("key", "schema"), "the key schema's annotations change")
