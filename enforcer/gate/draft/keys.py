"""The terms of a draft's `key` that say what a key looks like."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from enforcer.contract.model import KEY_WIDTHS
from enforcer.contract.validation.field_types import is_all
from enforcer.gate.draft.seed import Seed
from enforcer.gate.draft.suggestions import MIN_VALUES
from enforcer.schema.paths import Target


def key_terms(
    seed: Seed, candidates: Sequence[tuple[Target, list[Any]]] = ()
) -> tuple[dict[str, str], dict[str, str]]:
    """The terms, and the file of the key's schema. The key may equal one of `candidates`."""
    if not seed.left_out.isdisjoint({"key.missing", "key.format"}):
        return {}, {}
    equalled = {} if "key.equals" in seed.left_out else _equalled(seed, candidates)
    if seed.key_schema is not None:
        return equalled | seed.key_clause, {seed.key_clause["schema"]: seed.key_schema}
    keys = [one.key for one in seed.sample if one.key is not None]
    # A connector keys every record of a topic alike, which a sample can't promise of others.
    if not equalled and seed.capture and keys and all(map(_is_text, keys)):
        return {"format": "string"}, {}
    return equalled, {}


def _equalled(seed: Seed, candidates: Sequence[tuple[Target, list[Any]]]) -> dict[str, str]:
    """The field that every sampled key equals, and how the key spells it."""
    if len(seed.keys) < MIN_VALUES or len(set(seed.keys)) < 2 or None in seed.keys:
        return {}
    spellings = {"string": list(seed.keys)}
    for format, width in KEY_WIDTHS.items():
        if len(whole := [key for key in seed.keys if key and len(key) == width]) == len(seed.keys):
            spellings[format] = [b"%d" % int.from_bytes(key, "big", signed=True) for key in whole]
    for target, values in candidates:
        if is_all(target, frozenset({"string", "integer"})) and not target.repeated:
            spelled = [None if value is None else str(value).encode() for value in values]
            for format, keys in spellings.items():
                if spelled == keys:
                    return {"format": format, "equals": target.path}
    return {}


def _is_text(key: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return key.decode().isprintable()
    return False
