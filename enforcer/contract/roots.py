"""The `root` clause: which of the types in a schema's files a record is."""

from collections.abc import Sequence

from enforcer.formats.base import SchemaFile
from enforcer.schema.model import Record, Union
from enforcer.text.phrases import listing
from enforcer.text.spelling import suggestion


class RootError(ValueError):
    """`root` names a type that the files don't define, or that several could be."""


def rooted(file: SchemaFile, root: Sequence[str]) -> SchemaFile:
    """The contract's own schema: the one type that `root` names, or the union of several."""
    defined = file.format.record_types(file)
    chosen: list[Record] = []
    for name in root:
        found = _called(name, defined)
        if not found:
            known = [one.full_name if "." in name else one.name for one in defined]
            raise RootError(f"the schema defines no record type {name}{suggestion(name, known)}")
        if len(found) > 1:
            names = " or ".join(one.full_name for one in found)
            raise RootError(f"{name} could be {names}; give its full name")
        if found[0] in chosen:
            raise RootError(f"{found[0].full_name} is listed twice")
        chosen += found
    return file.format.rooted(file, chosen)


def rooted_like(file: SchemaFile, root: Sequence[str]) -> SchemaFile:
    """An earlier schema or a reader's, which may lack some of the types that `root` names."""
    if isinstance(file.parsed, Union):
        return file  # it lists its own types, and may have one that has since been removed
    defined = file.format.record_types(file)
    chosen = dict.fromkeys(one for name in root for one in _called(name, defined)[:1])
    return file.format.rooted(file, list(chosen)) if chosen else file


def why_unclear(
    file: SchemaFile, root: Sequence[str] | None, wire: str, *, has_type_header: bool = False
) -> str | None:
    """Why nothing would say which type a record is."""
    if not root and (rivals := file.format.rival_roots(file)):
        names = listing(one.name for one in rivals)
        return f"{file.file.name} defines {names}; name the topic's type in `root`"
    if has_type_header:
        return None
    if isinstance(file.parsed, Union) and wire == "bare" and not file.format.names_its_type:
        return (
            f"{file.format.noun} record doesn't name its own type, so event types need "
            "`wire: confluent` or a `type_header`; or put them in a `oneof` of one message"
        )
    return None


def _called(name: str, defined: Sequence[Record]) -> list[Record]:
    exact = [one for one in defined if one.full_name == name]
    return exact or [one for one in defined if one.name == name]
