"""Which draft a JSON Schema is written in, and how to say the same in a later one.

Drafts 4 and 6 are rewritten as draft 7 when they are read, so nothing else needs to know them.
"""

from collections.abc import Iterator
from typing import Any

from enforcer.formats.base import SchemaError
from enforcer.formats.json.documents import (
    BY_NAME,
    DRAFT_7,
    DRAFT_2020,
    LISTS,
    MAX_DEPTH,
    ONE,
    SINCE_2019,
    asserted,
)
from enforcer.formats.json.library import PLAIN_INTEGER

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_6 = "http://json-schema.org/draft-06/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
# Oldest first, each with the name that messages give it.
DRAFTS = {DRAFT_4: "4", DRAFT_6: "6", DRAFT_7: "7", DRAFT_2019: "2019-09", DRAFT_2020: "2020-12"}

_AFTER_7 = {*SINCE_2019, "prefixItems"}
_AFTER_6 = {*_AFTER_7, "if", "then", "else"}
# The keywords of other drafts, which each one ignores.
_FOREIGN = {
    DRAFT_4: {*_AFTER_6, "const", "contains", "propertyNames"},
    DRAFT_6: _AFTER_6,
    DRAFT_7: _AFTER_7,
    DRAFT_2019: {"prefixItems"},
    DRAFT_2020: {"additionalItems"},
}
_EXCLUSIVE = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_TABLES = (*BY_NAME, "definitions", "$defs")
# The vendors' dialects whose draft is known, by the start of their address.
_DIALECTS = {"//iglucentral.com/": DRAFT_4, "//spec.openapis.org/oas/3.1/": DRAFT_2020}


def draft_of(document: Any, default: str = DRAFT_7) -> str:
    """Without `$schema` it is draft 7, as in Confluent's registry."""
    if not isinstance(document, dict | bool):
        raise SchemaError("a schema is an object, true or false", document)
    stated = document.get("$schema", default) if isinstance(document, dict) else default
    address = _bare(str(stated))
    if named := next((draft for draft in DRAFTS if _bare(draft) == address), None):
        return named
    if not isinstance(stated, str) or address.startswith("//json-schema.org/draft"):
        why = f"`$schema` must name a draft from 4 to 2020-12, like {DRAFT_2020}"
        raise SchemaError(why, document)
    known = (draft for start, draft in _DIALECTS.items() if address.startswith(start))
    return next(known, None) or _draft_by_keywords(document)


def _bare(address: str) -> str:
    return address.partition(":")[2].rstrip("#")


def _draft_by_keywords(document: Any) -> str:
    """A vendor's own meta-schema is never fetched, so it is the draft that ignores none of them."""
    parts = list(written_parts(document))
    if any(isinstance(part.get(key), bool) for part in parts for key in _EXCLUSIVE):
        return DRAFT_4
    if all(_AFTER_7.isdisjoint(part) and "$defs" not in part for part in parts):
        return DRAFT_7
    return DRAFT_2019 if any(isinstance(one.get("items"), list) for one in parts) else DRAFT_2020


def written_parts(document: Any) -> Iterator[dict[str, Any]]:
    """The objects among a document's subschemas and definitions. It may be invalid."""
    pending = [document]
    for part in pending:
        if isinstance(part, list):
            pending += part
        elif isinstance(part, dict):
            yield part
            for key, value in part.items():
                if key in _TABLES and isinstance(value, dict):
                    pending += value.values()
                elif key in ONE or key in LISTS:
                    pending.append(value)


def foreign_keywords(schema: dict[str, Any], draft: str) -> set[str]:
    return _FOREIGN[draft].intersection(schema)


def ignored_keywords(schema: dict[str, Any], draft: str) -> dict[str, str]:
    """Those that would decide something in another draft, each with why they don't in this one."""
    name = f"draft {DRAFTS[draft]}"
    found = dict.fromkeys(sorted(foreign_keywords(schema, draft)), f"{name} has no such keyword")
    if "$ref" in schema and draft in (DRAFT_4, DRAFT_6, DRAFT_7):
        beside = (key for key in asserted(schema) if key != "$ref")
        found = dict.fromkeys(beside, f"{name} ignores it beside `$ref`") | found
    return found


def rewritten(schema: dict[str, Any], draft: str, later: str) -> dict[str, Any]:
    """The keywords of one subschema that count in `draft`, as the `later` draft spells them."""
    ignored = ignored_keywords(schema, draft)
    own = {key: value for key, value in schema.items() if key not in ignored}
    if draft == DRAFT_4:
        own.pop("id", None)
        for flag, bound in _EXCLUSIVE.items():
            # NJsonSchema may give the bound itself there, as later drafts do.
            if isinstance(own.get(flag), bool) and own.pop(flag) and bound in own:
                own[flag] = own.pop(bound)
    # The mark is also met in a later draft, where `standalone` has written it.
    is_plain = own.pop(PLAIN_INTEGER, None) is True or draft == DRAFT_4
    types = own["type"] if isinstance(own.get("type"), list) else [own.get("type")]
    if is_plain and "integer" in types and "number" not in types:
        own[PLAIN_INTEGER] = True
    if later == DRAFT_2020 != draft:
        rest = own.pop("additionalItems", True)
        if isinstance(own.get("items"), list):
            own |= {"prefixItems": own["items"], "items": rest}
    return own


def for_meta_schema(schema: Any, draft: str, depth: int = 0) -> Any:
    """A copy for the meta-schema of draft 7 or later to check, with everything in its place.

    Patterns are left out, since more of them can be run than the meta-schema allows.
    """
    if isinstance(schema, list) and depth <= 2 * MAX_DEPTH:
        return [for_meta_schema(one, draft, depth + 1) for one in schema]
    if not isinstance(schema, dict) or depth > 2 * MAX_DEPTH:
        return schema
    copy = {}
    for key, value in schema.items():
        is_flag = draft == DRAFT_4 and key in _EXCLUSIVE and isinstance(value, bool)
        if is_flag or key in _FOREIGN[draft] or (key == "pattern" and isinstance(value, str)):
            continue
        if key in _TABLES and isinstance(value, dict):
            value = {name: for_meta_schema(one, draft, depth + 1) for name, one in value.items()}
        elif key in ONE or key in LISTS:
            value = for_meta_schema(value, draft, depth + 1)
        copy[key] = value
    return copy
