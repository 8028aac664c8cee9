"""Changes to `embeds`, and to the schemas that it names."""

from collections.abc import Iterator
from dataclasses import replace

from enforcer.contract.inner import inner_pairs, outer_path
from enforcer.gate.changes.comparison import Change, Comparison, altered
from enforcer.gate.changes.schemas import history_changes, schema_changes
from enforcer.gate.rules import Diff
from enforcer.schema.paths import find


def embedded_changes(both: Comparison) -> Iterator[Change]:
    yield from _clause_changes(both)
    for path, old, new in inner_pairs(both.old, both.new):
        inner = replace(both, old=old, new=new)
        for change in (*schema_changes(inner), *history_changes(inner)):
            yield replace(
                change,
                keys=change.keys[:1],
                message=f"in {path or 'the embedded record'}, {change.message}",
                paths=[outer_path(path, old, one) for one in change.paths] or [path],
                consumers=inner.affected(change),
            )


def _clause_changes(both: Comparison) -> Iterator[Change]:
    old, new = both.old, both.new
    for was in old.schema.embedded:
        path = both.new_path(was)
        # A field that is removed takes its clauses along, and is classified with the schema.
        if path is not None and (now := find(new.schema.parsed, path)) and not now.embedded:
            message = f"{path}:embeds is dropped, so {path or 'the value'} may hold anything"
            yield Change(Diff.LOOSENED, ("fields", path), message, [path, was])
    for path in new.schema.embedded:
        before, keys = find(old.schema.parsed, path), ("fields", path, "embeds")
        if before is None or not before.embedded:
            yield Change(Diff.TIGHTENED, keys, f"{path}:embeds is added", [path])
        elif path in old.schema.embedded:
            earlier, names = (", ".join(one.spec.fields[path].embeds or ()) for one in (old, new))
            yield from altered(Diff.DESCRIBED, keys, earlier, names, path)
