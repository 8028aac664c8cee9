"""Type names that a tool generates, such as `record`, which a contract admits by `aliases`."""

from enforcer.schema.compatibility import pairs
from enforcer.schema.kinds import copies_within
from enforcer.schema.model import Named, Schema


def under_own_names(ours: Schema, writer: Schema) -> Schema:
    """The writer's schema, with each type that one of our aliases admits under our name for it.

    Aliases work only from the reader's side. Without this, such a writer would fail every
    check in which it is the reader, and every check against a schema that lacks the alias.
    """
    names = {
        pair.writer: pair.reader
        for pair in pairs(ours, writer)
        if isinstance(pair.reader, Named)
        and isinstance(pair.writer, Named)
        and pair.reader.name != pair.writer.name
    }
    if not names:
        return writer
    copies = copies_within(writer)
    for node, twin in copies.items():
        if isinstance(node, Named) and isinstance(twin, Named) and node in names:
            twin.full_name, twin.aliases = names[node].full_name, names[node].aliases
    return copies[writer]
