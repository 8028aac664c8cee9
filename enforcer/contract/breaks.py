"""The two ways in which a schema may follow one that it is incompatible with.

The gate, `publish` and the reload all ask here, so they accept the same changes.
"""

import hashlib

from enforcer.contract.contract import Contract
from enforcer.contract.headers.layout import unnamed_pairs
from enforcer.contract.inner import inner_pairs
from enforcer.contract.values import version_key
from enforcer.formats.base import SchemaFile


def is_agreed_break(old: Contract, new: Contract) -> bool:
    """Whether `new` crosses the break that it declares. A relay may skip that very version."""
    breaking = new.spec.breaking
    return (
        breaking is not None
        and version_key(old.spec.version)[0] < version_key(breaking.version)[0]
        and why_no_break(old, new) is None
    )


def why_no_break(old: Contract, new: Contract) -> str | None:
    """A break is safe only if the relay can tell old records from new ones, and refuse them."""
    earlier = (*old.history, old.schema)
    pairs = (pair for one in earlier for pair in unnamed_pairs(new, one))
    if not new.format.wire.uses_registry and any(_misreads(*pair) for pair in pairs):
        return (
            f"under `wire: {new.spec.wire}` a record of the old schema looks like one of the new, "
            "so it would be misread"
        )
    for path, was, now in inner_pairs(old, new):
        if any(_misreads(now.schema, one) for one in (*was.history, was.schema)):
            return f"a record in {path} names no version, so an old one would be misread"
    return None


def _misreads(new: SchemaFile, old: SchemaFile) -> bool:
    format = new.format
    if old.format.name != format.name or not format.reads_unnamed(new, old):
        return False
    # Without a layout, as in JSON, a record spells out its types, and one of the wrong type fails.
    has_layout = bool(format.canonical_form(new.parsed))
    return bool(
        format.meaning_changes(old.parsed, new.parsed)
        or (has_layout and format.read_problems(new.parsed, old.parsed))
    )


def is_narrowing_revert(old: Contract, new: Contract) -> bool:
    """Whether `new` returns to a schema of `history` that can't read the one that it replaces."""
    return any(listed.identity == new.schema.identity for listed in old.history) and bool(
        new.format.read_problems(new.schema.parsed, old.schema.parsed)
    )


def schema_digest(contract: Contract) -> str:
    """Short enough to remember for every schema that relays have run."""
    identity = contract.schema.identity
    identity += "".join(file.identity for file in contract.schema.embedded.values())
    return hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()[:16]
