"""Changes under `service`. These promises alert and reject nothing, but for the breaker."""

from collections.abc import Iterator

from enforcer.contract.service import Breaker, Freshness, Invariant
from enforcer.gate.changes.comparison import Change, Comparison, altered, limit_change
from enforcer.gate.rules import Diff

_PROMISE = (Diff.SERVICE, Diff.STRENGTHENED)


def service_changes(both: Comparison) -> Iterator[Change]:
    old, new = both.before.service, both.after.service
    yield from _freshness_changes(both, old.freshness, new.freshness)
    for key, strongest in (("min", max), ("max", min), ("min_per_hour", max)):
        was, now = getattr(old.volume, key, None), getattr(new.volume, key, None)
        keys = ("service", "volume", key)
        yield from limit_change(_PROMISE, keys, was, now, strongest=strongest, percent=True)
    for path in {**old.null_rate, **new.null_rate}:
        was, now = old.null_rate.get(path), new.null_rate.get(path)
        keys = ("service", "null_rate", path)
        yield from limit_change(_PROMISE, keys, was, now, path, percent=True)
    for path in sorted({*old.distribution} ^ {*new.distribution}):
        rule, verb = (
            (_PROMISE[1], "now") if path in new.distribution else (_PROMISE[0], "no longer")
        )
        message = f"{path} is {verb} watched for drift"
        yield Change(rule, ("service", "distribution"), message, [path])
    for name in {**old.invariants, **new.invariants}:
        yield from _invariant_changes(name, old.invariants.get(name), new.invariants.get(name))
    yield from _breaker_changes(old.breaker, new.breaker)


def _freshness_changes(
    both: Comparison, old: Freshness | None, new: Freshness | None
) -> Iterator[Change]:
    keys = ("service", "freshness")
    for key in ("within", "max_silence"):
        was, now = getattr(old, key, None), getattr(new, key, None)
        yield from limit_change((Diff.FRESHNESS, Diff.STRENGTHENED), (*keys, key), was, now)
    if old and new and old.within and new.within:
        renamed = old.field and both.new_path(old.field)
        yield from altered(Diff.FRESHNESS, (*keys, "field"), renamed or old.field, new.field)


def _invariant_changes(name: str, old: Invariant | None, new: Invariant | None) -> Iterator[Change]:
    keys = ("service", "invariants", name)
    if old and new and (old.mean, old.sum, old.window) == (new.mean, new.sum, new.window):
        yield from limit_change(_PROMISE, (*keys, "min"), old.min, new.min, old.path, strongest=max)
        yield from limit_change(_PROMISE, (*keys, "max"), old.max, new.max, old.path)
    elif old:
        what = "measures something else" if new else "is dropped"
        yield Change(Diff.SERVICE, keys, f"the invariant {name} {what}", [old.path])
    elif new:
        yield Change(Diff.STRENGTHENED, keys, f"the invariant {name} is added", [new.path])


def _breaker_changes(old: Breaker | None, new: Breaker | None) -> Iterator[Change]:
    """A breaker turns quarantines into a halt, so easing it is a halt softened."""
    keys, rules = ("service", "breaker"), (Diff.HALT_SOFTENED, Diff.TIGHTENED)
    was, now = old and old.violations, new and new.violations
    yield from limit_change(rules, (*keys, "violations"), was, now, percent=True)
    if old and new:
        yield from limit_change(rules, (*keys, "min_records"), old.min_records, new.min_records)
        # Either way it may trip sooner: a short window on a burst, a long one on a trickle.
        yield from altered(Diff.TIGHTENED, (*keys, "window"), old.window, new.window)
