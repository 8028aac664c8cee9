"""How a reader pairs its fields, branches and symbols with a writer's, by name.

The compatibility check and the scanner both pair through this module, so a schema is
admitted exactly when its records can be read.
"""

from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Enum, Field, Fixed, Named, Primitive, Record, Schema

PROMOTIONS = {
    "int": ("long", "float", "double"),
    "long": ("float", "double"),
    "float": ("double",),
    "string": ("bytes",),
    "bytes": ("string",),
}


def pair_fields(reader: Record, writer: Record) -> dict[Field, Field | None]:
    """For each reader field, in order: the writer field that feeds it, or None for its default."""
    return {
        field: candidates[0] if candidates else None
        for field, candidates in field_candidates(reader, writer).items()
    }


def field_candidates(reader: Record, writer: Record) -> dict[Field, list[Field]]:
    """The writer fields that each reader field answers to: by its name, then by its aliases.

    No writer field is given twice, and a name outranks another field's alias.
    """
    unclaimed = {field.name: field for field in writer.fields}
    found = {
        field: [unclaimed.pop(field.name)] if field.name in unclaimed else []
        for field in reader.fields
    }
    for field in reader.fields:
        found[field] += [unclaimed.pop(alias) for alias in field.aliases if alias in unclaimed]
    return found


def pair_symbols(reader: Enum, writer: Enum) -> list[str | None]:
    """For each writer symbol, what the reader sees; None where it can't read it."""
    known = set(reader.symbols)
    return [symbol if symbol in known else reader.default for symbol in writer.symbols]


def pair_branch(reader: Schema, writer: Schema) -> Schema | None:
    """The reader's node, or the branch of its union, that takes the non-union `writer`.

    The closest match wins: the same full name or type, an alias, the same unqualified name,
    an unqualified alias, a promotion. Only this level is compared, not fields, symbols or items.
    """
    best, best_distance = None, _NO_MATCH
    for branch in branches_of(reader):
        distance = _distance(branch, writer)
        if distance == 0:
            return branch
        if distance < best_distance:
            best, best_distance = branch, distance
    if best is None and isinstance(writer, Named) and not writer.nominal:
        alike = [branch for branch in branches_of(reader) if type(branch) is type(writer)]
        return alike[0] if len(alike) == 1 else None
    return best


def namesake(schema: Schema, branch: Schema, among: Schema | None = None) -> Schema | None:
    """The schema's branch that stands for the same type, whichever of the two has the alias.

    `among` holds `branch`. Another of its types may have a better claim to the same short name.
    """
    scores = {
        one: min(_distance(one, branch), _distance(branch, one)) for one in branches_of(schema)
    }
    best = min(scores, key=scores.__getitem__, default=None)
    if best is None or scores[best] == _NO_MATCH:
        return None
    return best if among is None or namesake(among, best) is namesake(among, branch) else None


def is_loose_alias(reader: Schema, writer: Schema) -> bool:
    """Whether only an alias in another namespace pairs them, which Avro's own readers refuse."""
    return _distance(reader, writer) == _LOOSE_ALIAS


_LOOSE_ALIAS, _NO_MATCH = 3, 4


def _distance(reader: Schema, writer: Schema) -> int:
    if type(reader) is not type(writer):
        return _NO_MATCH
    if isinstance(reader, Primitive) and isinstance(writer, Primitive):
        if reader.type == writer.type:
            return 0
        return 1 if reader.type in PROMOTIONS.get(writer.type, ()) else _NO_MATCH
    if isinstance(reader, Fixed) and isinstance(writer, Fixed) and reader.size != writer.size:
        return _NO_MATCH
    if isinstance(reader, Named) and isinstance(writer, Named):
        if reader.full_name == writer.full_name:
            return 0
        if writer.full_name in reader.aliases:
            return 1
        if reader.name == writer.name:
            return 2
        aliased = any(alias.rpartition(".")[2] == writer.name for alias in reader.aliases)
        return _LOOSE_ALIAS if aliased else _NO_MATCH
    return 0
