"""Changes to what each audience sees of the masked values.

An audience is whoever can read a topic, or one named consumer. It is compared with what it saw
before, whatever its view is called now. A new audience is compared with the old published topic,
which anyone may join unasked.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from enforcer.contract.contract import Contract
from enforcer.contract.model import Consumer, ValueSpec, header_path
from enforcer.contract.problems import Keys
from enforcer.contract.visibility import reveals_more
from enforcer.gate.changes.comparison import Change, Comparison, moved, within
from enforcer.gate.changes.exposure import lifted_masks, topic_exposures
from enforcer.gate.rules import Diff
from enforcer.schema.paths import find


class _Audience(NamedTuple):
    saw: Contract  # an output of the old version
    sees: Contract  # and one of the new
    where: str
    keys: Keys | None = None  # a consumer's entry


def exposures(both: Comparison) -> Iterator[Change]:
    """Everyone who reads the field has a say, also if it is another audience that sees more."""
    by_topic = {one.spec.topics.published: one for one in both.old.outputs}
    topics = [
        _Audience(by_topic.get(one.spec.topics.published, both.old), one, _where(one))
        for one in both.new.outputs
    ]
    compared = {(one.saw, one.sees) for one in topics}
    consumers = [one for one in _consumers(both) if (one.saw, one.sees) not in compared]
    yield from (change for change, _ in _merged(both, [*topics, *consumers], topic_exposures))
    yield from _unmasked_new_fields(both)


def stricter_masks(both: Comparison) -> Iterator[Change]:
    """These concern only the consumers of the topics whose values change."""
    by_topic = {one.spec.topics.published: one for one in both.old.views.values()}
    topics = [_Audience(both.old, both.new, _where(both.new))]
    topics += [
        _Audience(by_topic[view.spec.topics.published], view, _where(view))
        for view in both.new.views.values()
        if view.spec.topics.published in by_topic
    ]
    for change, audiences in _merged(both, topics, _hidden_values):
        reached = {name for one in audiences for name in one.saw.audience}
        yield replace(change, consumers=[name for name in both.affected(change) if name in reached])


def _where(output: Contract) -> str:
    return f"in the view {output.view}" if output.view else "on the published topic"


def _consumers(both: Comparison) -> Iterator[_Audience]:
    for name, entry in both.after.consumers.items():
        sees, was = both.new.output_for(name), both.before.consumers.get(name)
        read = f"the view {sees.view}" if sees.view else "the published topic"
        where, keys = f"for {name} as a reader of {read}", ("consumers", name, "view")
        if was:
            yield _Audience(both.old.output_for(name), sees, where, keys)
        if sees.view and not (was and (was.view is None or _admits_no_others(was, entry))):
            yield _Audience(both.old, sees, where, keys)


def _admits_no_others(was: Consumer, now: Consumer) -> bool:
    return (
        was.team == now.team
        and now.group in (None, was.group)
        and now.principal in (None, was.principal)
    )


def _merged(
    both: Comparison,
    audiences: Iterable[_Audience],
    finder: Callable[[Comparison], Iterable[Change]],
) -> Iterator[tuple[Change, list[_Audience]]]:
    """A change that several audiences share is told once, at the first one's line."""
    found: dict[str, tuple[Change, list[_Audience]]] = {}
    changes: dict[tuple[Contract, Contract], list[Change]] = {}
    for one in audiences:
        if (pair := (one.saw, one.sees)) not in changes:
            is_own = pair == (both.old, both.new)
            changes[pair] = list(
                finder(both if is_own else replace(both, old=one.saw, new=one.sees))
            )
        for change in changes[pair]:
            found.setdefault(change.message, (change, []))[1].append(one)
    for change, sharing in found.values():
        if both.before.views or both.after.views:
            where = " and ".join(dict.fromkeys(one.where for one in sharing))
            keys = sharing[0].keys or _keys(sharing[0].sees, change.keys)
            change = replace(change, keys=keys, message=f"{where}, {change.message}")
        yield change, sharing


def _keys(output: Contract, keys: Keys) -> Keys:
    """A mask that a view has lost has no line, so the view's own line stands for it."""
    keys = output.keys_in_file(keys)
    return ("views", output.view) if output.view and keys[0] in ("fields", "headers") else keys


def _unmasked_new_fields(both: Comparison) -> Iterator[Change]:
    """No audience saw a new field before, so a view is held to the new published topic's mask."""
    if not both.new.views or not both.new.masks:
        return
    known = {both.new_path(path, exact=True) for path in both.old_paths}
    for view in both.new.views.values():
        for change in lifted_masks(replace(both, old=both.new, new=view)):
            if change.paths[0] not in known:
                message = f"{_where(view)}, {change.message}"
                yield replace(change, keys=_keys(view, change.keys), message=message)


def _hidden_values(both: Comparison) -> Iterator[Change]:
    """A mask that lets more out is among the `exposures`."""
    old, new = both.old, both.new
    reported: list[str] = []
    for old_path in both.old_paths if new.masks else ():
        path = both.new_path(old_path, exact=True)
        if path is None or within(path, reported):
            continue
        if reveals_more(now := new.mask_of(path), was := old.mask_of(old_path)):
            reported.append(path)
            message = f"{moved((f'the mask of {path}',), was, now)}, which changes its values"
            yield Change(Diff.MASK, ("fields", path, "mask"), message, [path, old_path])
    for name, now in both.after.header_masks.items():
        if reveals_more(now, was := both.before.headers.get(name, ValueSpec()).mask):
            message = moved((f"the mask of {header_path(name)}",), was, now)
            yield Change(
                Diff.MASK, ("headers", name, "mask"), f"{message}, which changes its values"
            )
    for path in new.schema.embedded:
        before = find(old.schema.parsed, path)
        if before and not before.embedded and new.holds_mask(path) and not old.holds_mask(path):
            message = f"masks now apply inside {path or 'the value'}, which changes its values"
            yield Change(Diff.MASK, ("fields", path, "embeds"), message, [path])
