"""Changes to the schema, and to the lists and the mode that govern its evolution."""

import json
from collections.abc import Iterator
from dataclasses import replace

from enforcer.contract.breaks import is_agreed_break, is_narrowing_revert
from enforcer.contract.drafts import corrects_schema
from enforcer.contract.evolution import SchemaFinding, succession_findings
from enforcer.contract.headers.layout import changes_bare_layout
from enforcer.contract.model import Compatibility
from enforcer.formats.base import Edit
from enforcer.gate.changes.comparison import Change, Comparison, altered, within
from enforcer.gate.lint import history_breaks
from enforcer.gate.possible import spelled
from enforcer.gate.rules import Diff
from enforcer.schema.compatibility import Mismatch, pairs, record_pairs, unknown_fields
from enforcer.schema.events import type_steps
from enforcer.schema.kinds import item_type
from enforcer.schema.model import Array, Enum, Field, Map, Named, Union
from enforcer.schema.paths import Target, find, join, split_type, typed_paths
from enforcer.schema.resolution import pair_fields

_SCHEMA = ("schema",)
_BREAKS = {rule.id: rule for rule in (Diff.BACKWARD, Diff.FORWARD, Diff.MISREAD, Diff.REUSED)}
_MENDS = {
    Diff.MISREAD.id: "Keep it as it was, and add a new field beside it",
    Diff.REUSED.id: "Choose another name",
}


def schema_changes(both: Comparison) -> Iterator[Change]:
    is_final = not corrects_schema(both.old, both.new)
    return (replace(change, is_final=is_final) for change in _schema_changes(both))


def _schema_changes(both: Comparison) -> Iterator[Change]:
    old, new = both.old.schema, both.new.schema
    if old.format.name != new.format.name:
        return  # which is itself breaking
    breaks = list(_breaks(both))
    yield from breaks
    if old.identity == new.identity:
        texts = {file.format.standalone(file.parsed) for file in (old, new)}
        if old.document != new.document or len(texts) > 1:
            yield Change(Diff.DESCRIBED, _SCHEMA, "the schema's docs or annotations change")
        return
    broken = {path for change in breaks for path in change.paths}
    others = [*_removals(both), *_widenings(both), *_defaults(both), *_additions(both)]
    others += [*_new_types(both), *_moves(both), *_doubts(both), *_unreserved(both)]
    yield from (change for change in others if change.paths[0] not in broken)
    if not breaks and all(change.rule is not Diff.SCHEMA for change in others):
        # Always reported, since it is this rule that asks for the minor bump.
        is_proved = all(change.rule is not Diff.UNDECIDED for change in others)
        message = "the schema changes" + " compatibly" * is_proved
        yield Change(Diff.SCHEMA, _SCHEMA, message, consumers=())


def _breaks(both: Comparison) -> Iterator[Change]:
    """Judged by the old contract's terms, which the same change can't relax for itself."""
    old, new = both.old, both.new
    found = []
    if old.schema.identity != new.schema.identity:
        earlier = [(listed.file.name, listed.parsed) for listed in old.history]
        earlier.append(("the old schema", old.schema.parsed))
        newest = ("the new schema", new.schema.parsed)
        found += succession_findings(
            old.format, earlier, newest, old.spec.compatibility, old.spec.retired
        )
    standing = {(rule_id, mismatch.path) for _, (rule_id, mismatch) in history_breaks(old)}
    within_new = [f for _, f in history_breaks(new) if (f[0], f[1].path) not in standing]
    if is_agreed_break(old, new) or is_narrowing_revert(old, new):
        yield from _permitted(both, found)
        found = []
    found += within_new
    first = {(rule_id, mismatch.path): mismatch.message for rule_id, mismatch in reversed(found)}
    for (rule_id, path), message in first.items():
        rule, mend = _BREAKS[rule_id], _MENDS.get(rule_id)
        if rule is not Diff.REUSED and (edit := _edit(both, path)):
            message, mend = (
                edit.what + ", so values are misread" * _is_misread(rule, message),
                edit.mend,
            )
        yield Change(rule, _SCHEMA, message, _uses(both, path, shared_enum=True), mend=mend)
    if changes_bare_layout(old, new):
        message = "the binary layout changes, and bare records don't say which schema wrote them"
        yield Change(Diff.LAYOUT, _SCHEMA, message)


def _edit(both: Comparison, path: str) -> Edit | None:
    old, new = both.old.schema, both.new.schema
    return old.format.edit_at(old.parsed, new.parsed, path, both.before.compatibility)


def _is_misread(rule: Diff, message: str) -> bool:
    return rule is Diff.MISREAD and message.endswith("misread")


def _permitted(both: Comparison, found: list[SchemaFinding]) -> Iterator[Change]:
    """Breaks that approval can let through, one for each field."""
    agreed = is_agreed_break(both.old, both.new)
    for path, message in {one.path: one.message for _, one in reversed(found)}.items():
        paths = _uses(both, path, shared_enum=True)
        if edit := _edit(both, path):
            message = edit.what
        if agreed:
            # A reader fails on the whole record, whichever of its fields it then uses.
            yield Change(Diff.AGREED_BREAK, _SCHEMA, message, paths, sorted(both.readers("")))
        else:
            yield Change(Diff.REVERTED, _SCHEMA, f"the schema is reverted, and {message}", paths)


def _doubts(both: Comparison) -> Iterator[Change]:
    """A comparison that could not be made is no pass, so those who read the field decide."""
    format, mode = both.old.format, both.before.compatibility
    new = ("the new schema", both.new.schema.parsed)
    history = both.old.history if mode.endswith("_transitive") else ()
    earlier = [(one.file.name, one.parsed) for one in history]
    found: dict[str, Mismatch] = {}
    for old in (*earlier, ("the old schema", both.old.schema.parsed)):
        for reader, writer in [(old, new), (new, old)][: 2 - mode.startswith("forward")]:
            names = {"reader_name": reader[0], "writer_name": writer[0]}
            found |= {one.path: one for one in format.read_doubts(reader[1], writer[1], **names)}
    for path, doubt in found.items():
        yield Change(Diff.UNDECIDED, _SCHEMA, doubt.message, _uses(both, path))


def _unreserved(both: Comparison) -> Iterator[Change]:
    for gap in both.old.format.unreserved(both.old.schema.parsed, both.new.schema.parsed):
        yield Change(Diff.UNRESERVED, _SCHEMA, gap.message, [gap.path])


def _removals(both: Comparison) -> Iterator[Change]:
    gone: list[str] = []
    # `reads` can name a path in a recursive type, where the walk doesn't go.
    read = [path for consumer in both.before.consumers.values() for path in consumer.reads or ()]
    old, new = both.old.schema.parsed, both.new.schema.parsed
    for path in [*type_steps(old).values(), *(target.path for target in both.old_targets), *read]:
        successor = both.new_path(path)
        kept = successor is not None and split_type(new, successor)[1] == split_type(old, path)[1]
        if kept or any(within(typed, gone) for typed in typed_paths(old, path)):
            continue
        if (target := find(old, path)) and not _is_carried(both, target):
            gone.append(path)
            what = f"{path} is " + (f"renamed to {successor}" if successor else "removed")
            if both.readers(path):
                yield Change(Diff.FIELD_REMOVED, _SCHEMA, what, [path])
            else:
                yield Change(Diff.SCHEMA, _SCHEMA, f"{what}, and no consumer reads it", [path])


def _is_carried(both: Comparison, target: Target) -> bool:
    """What lies in a carrier of either version is classified with its `embeds`."""
    above = filter(None, (both.new_path(one.path) for one in list(target.lineage())[1:]))
    successors = filter(None, (find(both.new.schema.parsed, path) for path in above))
    return target.is_embedded or any(one.embedded for one in successors)


def _widenings(both: Comparison) -> Iterator[Change]:
    """What `backward` lets through: a wider type or a new symbol, which old readers refuse."""
    names = {"reader_name": "the old schema", "writer_name": "the new schema"}
    for step, old, new in both.type_pairs:
        for mismatch in both.old.format.read_problems(old, new, **names):
            if find(new, mismatch.path):
                mismatch = mismatch.within(step)
                paths = _uses(both, mismatch.path, shared_enum=True)
                rule = Diff.FIELD_WIDENED if any(map(both.readers, paths)) else Diff.SCHEMA
                edit = _edit(both, mismatch.path)
                yield Change(rule, _SCHEMA, edit.what if edit else mismatch.message, paths)


def _new_types(both: Comparison) -> Iterator[Change]:
    """A consumer that lists what it reads has to skip other types already."""
    kept = {new for _, _, new in both.type_pairs}
    unprepared = [name for name in both.readers("") if both.before.consumers[name].reads is None]
    for record, step in type_steps(both.new.schema.parsed).items():
        if record not in kept:
            rule = Diff.TYPE_ADDED if unprepared else Diff.SCHEMA
            yield Change(rule, _SCHEMA, f"the event type {step} is added", [step], unprepared)


def _uses(both: Comparison, path: str, *, shared_enum: bool = False) -> list[str]:
    """That path, then every other to the same field (or enum) of a type that is used twice."""
    if (target := find(both.old.schema.parsed, path)) is None:
        return [path]
    fields = set(target.fields)
    enums = {node for node in target.nodes if shared_enum and isinstance(node, Enum)}
    twins = (
        other.path
        for other in both.old_targets
        if not (fields.isdisjoint(other.fields) and enums.isdisjoint(other.nodes))
    )
    return list(dict.fromkeys([path, *twins]))


def _defaults(both: Comparison) -> Iterator[Change]:
    records = (
        (join(step, path), after, before)
        for step, old, new in both.type_pairs
        for path, after, before in record_pairs(new, old)
    )
    for path, after, before in records:
        for field, source in pair_fields(after, before).items():
            if source is None:
                continue
            here = join(path, field.name)
            for was, now, whose in (
                (_own_default(source), _own_default(field), here),
                (_enum_default(source), _enum_default(field), f"{here}'s enum"),
            ):
                if was != now:
                    shown = [", ".join(map(json.dumps, side)) or "none" for side in (was, now)]
                    message = f"the default of {whose} changes from {shown[0]} to {shown[1]}"
                    rule = Diff.DEFAULT if was else Diff.SCHEMA
                    yield Change(rule, _SCHEMA, message, _uses(both, here))


def _own_default(field: Field) -> list[object]:
    return [field.default] if field.has_default else []


def _enum_default(field: Field) -> list[object]:
    """What its readers see in place of a symbol that they don't know."""
    pending, found = [field.schema], list[object]()
    while pending:
        node = pending.pop()
        if isinstance(node, Enum) and node.default:
            found.append(node.default)
        elif isinstance(node, Union):
            pending += node.branches
        elif isinstance(node, Array | Map):
            pending.append(item_type(node))
    return sorted(found, key=str)


def _additions(both: Comparison) -> Iterator[Change]:
    for step, old, new in both.type_pairs:
        for path in (join(step, added) for added in unknown_fields(old, new)):
            yield Change(Diff.SCHEMA, _SCHEMA, f"{path} is added", [path])


def _moves(both: Comparison) -> Iterator[Change]:
    """Types that are still paired under another full name. Each move is told once."""
    told: dict[str, str] = {}
    for step, old, new in both.type_pairs:
        for path, now, was, _ in pairs(new, old):
            if isinstance(now, Named) and isinstance(was, Named) and now.full_name != was.full_name:
                before, after = (one.full_name.rpartition(".")[0] or "none" for one in (was, now))
                moved = f"types moved from the namespace {before} to {after}"
                renamed = f"the type {was.full_name} was renamed to {now.full_name}"
                told.setdefault(
                    moved if was.name == now.name else renamed, join(step, path).rstrip(".")
                )
    for message, path in told.items():
        yield Change(Diff.SCHEMA, _SCHEMA, message, [path], consumers=())


def listing_changes(both: Comparison) -> Iterator[Change]:
    before, after = both.before, both.after
    kept = _checks(before.compatibility) <= _checks(after.compatibility)
    rule = Diff.TIGHTENED if kept else Diff.COMPATIBILITY
    yield from altered(rule, ("compatibility",), before.compatibility, after.compatibility)

    if freed := [path for path in before.retired if path not in after.retired]:
        message = f"{spelled(freed)} may be used again, as `retired` no longer lists it"
        yield Change(Diff.COMPATIBILITY, ("retired",), message)
    if retired := [path for path in after.retired if path not in before.retired]:
        yield Change(Diff.STRENGTHENED, ("retired",), f"{spelled(retired)} is retired", retired)
    yield from history_changes(both)


def history_changes(both: Comparison) -> Iterator[Change]:
    old_listed = {listed.identity for listed in (both.old.schema, *both.old.history)}
    new_listed = {listed.identity for listed in (both.new.schema, *both.new.history)}
    for listed in () if is_agreed_break(both.old, both.new) else both.old.history:
        if listed.identity not in new_listed:
            message = (
                f"{listed.file.name} is dropped from `history` or rewritten, so new schemas are "
                "no longer checked against it"
            )
            yield Change(Diff.COMPATIBILITY, ("history",), message)
    for index, listed in enumerate(both.new.history):
        if listed.identity not in old_listed:
            yield Change(Diff.DESCRIBED, ("history", index), f"{listed.file.name} joins `history`")
        elif listed.identity == both.old.schema.identity != both.new.schema.identity:
            message = f"the replaced schema is kept as {listed.file.name}"
            yield Change(Diff.DESCRIBED, ("history", index), message, consumers=())


def _checks(mode: Compatibility) -> set[str]:
    direction, _, reach = mode.partition("_")
    directions = {"backward", "forward"} if direction == "full" else {direction}
    return directions | {reach} - {""}
