"""The names that a schema file defines and uses, found without the files that it depends on."""

from typing import Any

from enforcer.formats.avro.parse import NAMED, PRIMITIVES, qualified, stated_name
from enforcer.formats.base import Declarations

_INNER = {"array": "items", "map": "values"}


def declarations_of(document: Any) -> Declarations:
    """Whatever is misshapen is passed over, for the parser to refuse."""
    types: list[str] = []
    nested: set[str] = set()
    uses: set[tuple[str, str]] = set()
    pending = [(document, "", True)]
    while pending:
        node, namespace, is_top = pending.pop()
        kind = node.get("type") if isinstance(node, dict) else node
        if isinstance(node, list):
            pending += ((branch, namespace, is_top) for branch in reversed(node))
        elif not isinstance(kind, str) or kind in PRIMITIVES:
            continue
        elif isinstance(node, dict) and kind in _INNER:
            pending.append((node.get(_INNER[kind]), namespace, False))
        elif isinstance(node, dict) and kind in NAMED:
            name = stated_name(node, namespace)
            (types.append if is_top else nested.add)(name)
            fields = node.get("fields")
            for field in fields if isinstance(fields, list) else ():
                if isinstance(field, dict):
                    pending.append((field.get("type"), name.rpartition(".")[0], False))
        else:
            # The parser looks in the enclosing namespace, and then in none.
            uses.add((qualified(kind, namespace), kind))
    here = {*types, *nested}
    wanted = {name for names in uses if here.isdisjoint(names) for name in names}
    return Declarations(tuple(types), frozenset(nested), frozenset(wanted))
