"""An incompatible edit of a schema in a person's words, with the cheapest way to make it safely."""

from enforcer.formats.base import Edit
from enforcer.schema.kinds import describe
from enforcer.schema.model import Enum, Field, Named, Record, Schema
from enforcer.schema.paths import Target, find, join, steps_of
from enforcer.text.phrases import listing

_BESIDE = "add a new field with a default beside it"


def edit_at(old: Schema, new: Schema, path: str, compatibility: str) -> Edit | None:
    """None where the two don't differ there in a way that has a name."""
    before, after = find(old, path), find(new, path)
    if before and after:
        return _retyped(before, after, compatibility)
    if rename := renamed_at(old, new, path):
        was, now = rename
        parent = ".".join(steps_of(path)[:-1])
        what = f"{join(parent, was.name)} was renamed to {now.name}"
        # An alias helps only the new reader. An old one would take the field's default in silence.
        if compatibility.startswith("backward") and not was.has_default:
            return Edit(what, f'Give {now.name} `"aliases": ["{was.name}"]`')
        return Edit(
            f"{what}, and old readers know only {was.name}",
            f"Keep {was.name}, and add {now.name} beside it with a default",
        )
    if after and after.fields and not after.fields[0].has_default:
        default = '`"default": null`' if after.nullable else 'a `"default"`'
        return Edit(
            f"{path} was added without a default, and earlier records lack it", f"Give it {default}"
        )
    if before and before.fields and not before.fields[0].has_default:
        mend = "Keep it, with any value where it has none"
        if not compatibility.endswith("_transitive"):
            mend = "Give it a default in this release, and remove it in the next"
        return Edit(f"{path} was removed, and old readers have no default for it", mend)
    return None


def renamed_at(old: Schema, new: Schema, path: str) -> tuple[Field, Field] | None:
    """The field that went and the one of its type that came, where one of them is at `path`."""
    *above, name = steps_of(path) or [""]
    parent = ".".join(above)
    before, after = _fields(find(old, parent)), _fields(find(new, parent))
    gone = {place: one for place, (key, one) in enumerate(before.items()) if key not in after}
    came = {place: one for place, (key, one) in enumerate(after.items()) if key not in before}
    by_alias = {alias: one for one in came.values() for alias in one.aliases}
    for place, was in gone.items():
        # Without an alias, it must stand where the other stood, or be the only change.
        now = came.get(place) or (
            next(iter(came.values())) if len(gone) == len(came) == 1 else None
        )
        now = by_alias.get(was.name, now)
        if now is None or name not in (was.name, now.name):
            continue
        if was.name in by_alias or describe(was.schema) == describe(now.schema):
            return was, now
    return None


def _fields(holder: Target | None) -> dict[str, Field]:
    records = [node for node in holder.nodes if isinstance(node, Record)] if holder else []
    return {field.name: field for record in records for field in record.fields}


def _retyped(before: Target, after: Target, compatibility: str) -> Edit | None:
    path = after.path or "the value"
    if len(before.nodes) == len(after.nodes) == 1:
        [was], [now] = before.nodes, after.nodes
        if isinstance(was, Named) and isinstance(now, Named) and type(was) is type(now):
            if was.name != now.name and was.full_name not in now.aliases:
                what = f"the type {was.name} was renamed to {now.name}"
                if compatibility.startswith("backward"):
                    return Edit(what, f'Give {now.name} `"aliases": ["{was.full_name}"]`')
                return Edit(f"{what}, and old readers know only {was.name}", "Keep its name")
            if (
                isinstance(was, Enum)
                and isinstance(now, Enum)
                and (edit := _symbols(path, was, now))
            ):
                return edit
    if before.describe() != after.describe():
        what = f"{path} changed from {before.describe()} to {after.describe()}"
        return Edit(what, f"Keep its type, and {_BESIDE}")
    if after.nullable and not before.nullable:
        what = f"{path} became nullable, and old readers can't read null"
        return Edit(what, f"Keep its type, and {_BESIDE} to say when the value is absent")
    if before.nullable and not after.nullable:
        what = f"{path} is no longer nullable, and earlier records may hold null"
        return Edit(what, "Keep its type, and refuse new nulls with `required: true` in `fields`")
    return None


def _symbols(path: str, was: Enum, now: Enum) -> Edit | None:
    gained = [symbol for symbol in now.symbols if symbol not in was.symbols]
    lost = [symbol for symbol in was.symbols if symbol not in now.symbols]
    if lost and now.default is None:
        what = f"{path} lost {listing(lost)}, which earlier records may hold"
        if gained and was.default is None:
            what += f", and gained {listing(gained)}, which old readers can't read"
        return Edit(what, "Keep the symbols as they were, and refuse one with `not_in` in `fields`")
    if gained and was.default is None:
        what = f"{path} gained {listing(gained)}, and old readers' enum has no default"
        return Edit(what, f"Keep the symbols as they were, and {_BESIDE}")
    return None
