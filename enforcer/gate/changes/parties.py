"""Changes to who consumes the contract, what is waived for them, and when it ends."""

from collections.abc import Iterator

from enforcer.contract.contract import Contract
from enforcer.contract.model import Consumer
from enforcer.contract.values import format_duration
from enforcer.contract.visibility import mask_at, personal_paths
from enforcer.gate.changes.comparison import Change, Comparison, altered, moved
from enforcer.gate.lint import runs_too_long
from enforcer.gate.possible import spelled
from enforcer.gate.rules import Diff


def party_changes(both: Comparison) -> Iterator[Change]:
    for name in {**both.before.consumers, **both.after.consumers}:
        for rule, keys, message in _consumer_changes(both, name):
            yield Change(rule, ("consumers", name, *keys), message, consumers=[name])
    yield from _waiver_changes(both)
    yield from _sunset_changes(both)


def _consumer_changes(both: Comparison, name: str) -> Iterator[tuple[Diff, list[str], str]]:
    old, new = both.before.consumers.get(name), both.after.consumers.get(name)
    if old is None:
        yield Diff.CONSUMER, [], f"{name} is a new consumer{_of_what(both.new, name)}"
    elif new is None and old.leaving:
        yield Diff.CONSUMER, [], f"{name} has left"
    elif new is None:
        yield Diff.CONSUMER_DELETED, [], f"{name} is deleted, and has not set `leaving: true`"
    else:
        if old.accepts != new.accepts:
            yield Diff.ACCEPTED, ["accepts"], moved((name, "accepts"), old.accepts, new.accepts)
        edited = [
            info.alias or key
            for key, info in Consumer.model_fields.items()
            if key != "accepts" and getattr(old, key) != getattr(new, key)
        ]
        was, now = both.old.readers.get(name), both.new.readers.get(name)
        if was and now and was.document != now.document and "schema" not in edited:
            edited.append("schema")
        if edited:
            yield Diff.CONSUMER, edited[:1], f"{name} changes its {', '.join(edited)}"


def _of_what(contract: Contract, consumer: str) -> str:
    """Where there is a choice of topics, a reviewer should see what this one shows."""
    if not contract.views:
        return ""
    output = contract.output_for(consumer)
    topic = f"the view {output.view}" if output.view else "the published topic"
    clear = [path or "the value" for path in personal_paths(contract) if not mask_at(output, path)]
    return f" of {topic}" + (f", which has {spelled(clear)} in clear" if clear else "")


def _waiver_changes(both: Comparison) -> Iterator[Change]:
    before, after = both.before.waivers, both.after.waivers
    if before != after and all(w in before for w in after) and all(w in after for w in before):
        yield Change(Diff.WAIVER_ADDED, ("waivers",), "the waivers are reordered", consumers=())
    for index, waiver in enumerate(after):
        if waiver in before:
            continue
        message = f"{waiver.rule} is waived until {waiver.until}, by {waiver.by}"
        granted = any(w.rule == waiver.rule and w.until >= waiver.until for w in before)
        rule = Diff.WAIVER_ADDED
        if not granted and runs_too_long(waiver, both.policy, both.today):
            rule = Diff.WAIVER_BEYOND_POLICY
            message += f", where policy allows {format_duration(both.policy.max_waiver)}"
        yield Change(rule, ("waivers", index), message, _waived_paths(waiver.rule))
    replaced = {waiver.rule for waiver in after if waiver not in before}
    for waiver in before:
        if waiver not in after and waiver.rule not in replaced:
            message = f"the waiver of {waiver.rule} until {waiver.until} is removed"
            yield Change(Diff.WAIVER_REMOVED, ("waivers",), message, _waived_paths(waiver.rule))


def _waived_paths(rule_id: str) -> list[str]:
    path, colon, _ = rule_id.rpartition(":")
    return [path] if colon else []


def _sunset_changes(both: Comparison) -> Iterator[Change]:
    old, new = both.before.deprecated, both.after.deprecated
    keys, notice = ("deprecated", "sunset"), both.policy.min_sunset_notice
    was, now = old.sunset if old else None, new.sunset if new else None
    if was is None and now is not None and now - both.today < notice:
        message = f"a sunset on {now} gives less than the {format_duration(notice)} of notice due"
        yield Change(Diff.SUNSET_HASTENED, keys, message)
    else:
        sooner = was is not None and now is not None and now < was
        yield from altered(Diff.SUNSET_HASTENED if sooner else Diff.SUNSET, keys, was, now)
    if old and new:
        yield from altered(Diff.SUNSET, ("deprecated", "successor"), old.successor, new.successor)
