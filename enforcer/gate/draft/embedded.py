"""A draft's `embeds`: the JSON that sampled text holds, and the messages in a sampled Any."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from enforcer.contract.contract import Contract
from enforcer.contract.problems import ContractError
from enforcer.contract.roots import RootError, rooted
from enforcer.contract.validation.field_types import is_all
from enforcer.formats import SELF_DESCRIBING, MissingExtra, format_named
from enforcer.formats.base import Misfit, Role
from enforcer.gate.draft.drafting import MAX_FIELDS, nameable, outline
from enforcer.gate.draft.names import slug
from enforcer.gate.draft.seed import Seed
from enforcer.gate.draft.suggestions import values_at
from enforcer.gate.draft.unschemed import inferred
from enforcer.schema.debezium import ROWS, is_placeholder
from enforcer.schema.embedding import is_any
from enforcer.schema.paths import Target, resolve, steps_of

MAX_EMBEDS = 20

_ROLES: dict[str | None, Role] = {None: "records", "outbox": "events", "changes": "table"}


class _Held(NamedTuple):
    names: list[str]  # of its file, or of its message types
    files: dict[str, str]
    read: Callable[[Any], Any]  # gives the record that a sampled value holds


def with_embeds(seed: Seed) -> Seed:
    """In its `records`, each such value is replaced by the record that it holds."""
    if not seed.records or seed.capture not in _ROLES:
        return seed
    contract = outline(seed)
    schema = contract.schema.parsed
    for target in [resolve(schema, ""), *islice(nameable(schema), MAX_FIELDS)]:
        # No database promises a JSON column's shape. MongoDB's whole document is text, though.
        if seed.capture == "changes" and target.path != "after":
            continue
        paths = ROWS if seed.capture == "changes" else (target.path,)
        values = [one for path in paths for one in values_at(seed.records, path) if _is_set(one)]
        # A guess is given up if it doesn't load, or if any sampled value doesn't fit it.
        with suppress(MissingExtra, RootError, ContractError, Misfit):
            held = _json(seed, target, values) or _messages(contract, target, values)
            if held and len(seed.embeds) < MAX_EMBEDS:
                seed = _embedding(seed, target.path, paths, held)
    return seed


def _embedding(seed: Seed, path: str, copies: Sequence[str], held: _Held) -> Seed:
    records = seed.records
    for copy in copies:
        records = [_opened(record, steps_of(copy), held.read) for record in records]
    embeds = {**seed.embeds, path: held.names[0] if len(held.names) == 1 else held.names}
    seed = replace(seed, embeds=embeds, embedded={**seed.embedded, **held.files}, records=records)
    outline(seed)
    return seed


def _json(seed: Seed, target: Target, values: list[Any]) -> _Held | None:
    if not values or not is_all(target, frozenset({"string", "bytes"})):
        return None
    bodies = [body for body in map(_body, values) if body.lstrip().startswith(b"{")]
    stem = slug(target.path.replace(".", "_"), "payload")
    if len(bodies) < len(values) or not (found := inferred(stem, bodies, _ROLES[seed.capture])):
        return None
    name = f"{seed.name}.{stem}{format_named(SELF_DESCRIBING).suffix}"
    if found.wire != "bare" or name in (*seed.embedded, f"{seed.name}.key.json"):
        return None
    return _Held([name], {name: found.text}, lambda value: found.read(_body(value)))


def _messages(contract: Contract, target: Target, values: list[Any]) -> _Held | None:
    """Raises `RootError` for a message that the topic's schema files do not define."""
    if not (values and target.nodes and all(map(is_any, target.nodes))):
        return None
    file = replace(contract.schema, format=format_named(contract.format.name))
    readers = {}
    for name in sorted(set(map(_type_name, values))):
        message = rooted(file, [name]).parsed
        readers[name] = file.format.sample_reader(message, message)
    return _Held(list(readers), {}, lambda one: readers[_type_name(one)](one["value"]))


def _type_name(packed: dict[str, Any]) -> str:
    return str(packed["type_url"]).rpartition("/")[2]


def _is_set(value: Any) -> bool:
    return value is not None and not is_placeholder(value)


def _body(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="surrogatepass")
    return value if isinstance(value, bytes) else b""


def _opened(value: Any, steps: list[str], read: Callable[[Any], Any]) -> Any:
    """A copy in which `read` has replaced each value at those steps."""
    if not steps:
        return read(value) if _is_set(value) else None
    step, *rest = steps
    if isinstance(value, list) and step == "*":
        return [_opened(item, rest, read) for item in value]
    if not isinstance(value, dict):
        return value
    return {k: _opened(v, rest, read) if step in ("*", k) else v for k, v in value.items()}
