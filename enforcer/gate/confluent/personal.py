"""The fields that an import marks `pii`. Where a tag's field is in doubt, it marks more."""

from collections.abc import Callable

from enforcer.errors import EnforcerError
from enforcer.gate.confluent.tags import Stray, meant_by
from enforcer.schema.events import type_steps
from enforcer.schema.model import Schema
from enforcer.schema.paths import MAX_WALKED_PATHS, Target, find, walk
from enforcer.text.phrases import listing

_EVERY = "so every field is marked `pii`; keep the marks that are right"


def personal_paths(
    schema: Schema,
    marked: list[Target],
    unplaced: list[Stray],
    is_personal: Callable[[list[str]], bool],
) -> tuple[list[str], list[str]]:
    """The paths to mark, and a note for each tag that isn't taken as it was written."""
    walked = list(walk(schema))
    fields = [target for target in walked if target.fields and not target.stars]
    chosen, notes, everything = list(marked), [], False
    for stray in unplaced:
        said = f"the tag {listing(stray.tags)} on {stray.where} reaches no field in a serializer"
        if not is_personal(stray.tags):
            notes.append(f"{said}, so no rule is carried for it")
        elif meant := meant_by(stray, fields):
            chosen += meant
            notes.append(f"{said}; `pii` is put on {listing([one.path for one in meant])}")
        else:
            everything = True
            notes.append(f"{said}, {_EVERY}")
    if len(walked) + max(len(type_steps(schema)), 1) >= MAX_WALKED_PATHS:
        everything = True
        notes.append(f"the schema has too many paths to look for tags in all, {_EVERY}")
    paths = []
    for target in chosen:
        holders = (one for one in target.lineage() if one.fields and not one.stars)
        if holder := next((one for one in holders if is_spelled(schema, one)), None):
            paths.append(holder.path)
        else:
            everything = True
            notes.append(f"no path can spell the personal field {target.path}, {_EVERY}")
    if everything:
        top = (t for t in walked if t.parent and not t.parent.fields and not t.parent.stars)
        paths += (target.path for target in top if is_spelled(schema, target))
        if not paths:
            raise EnforcerError(
                "the subject tags personal data, and its schema has no field to mark `pii`. "
                "Declare the tagged field in the schema, and import it again"
            )
    return list(dict.fromkeys(paths)), notes


def is_spelled(schema: Schema, target: Target) -> bool:
    """False where its path leads elsewhere, as when a JSON property's name has a dot."""
    found = find(schema, target.path)
    return found is not None and found.fields == target.fields
