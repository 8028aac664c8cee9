"""Who sees each personal value, and in what form. The console and the exports all show this."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.model import Mask, header_path
from enforcer.schema.paths import find, typed_paths, walk

Form: TypeAlias = Literal["clear", "hashed", "redacted", "removed", "not written"]

# Beyond those that a clause names, which are always listed.
MOST_IMPLIED_PATHS = 400

# By how much of the value gets out. `redact` tells a null from a value, which `remove` doesn't.
_FORMS: dict[Mask | None, Form] = {
    "remove": "removed",
    "redact": "redacted",
    "hash": "hashed",
    None: "clear",
}
_LEAST_FIRST = list(_FORMS)


class Copy(NamedTuple):
    """One topic that holds the records."""

    role: Literal["published", "view", "ingress", "dead letters"]
    view: str | None
    topic: str
    readers: tuple[str, ...]  # as the contract declares them; only ACLs keep others out
    forms: dict[str, Form]  # by path

    @property
    def title(self) -> str:
        return f"view {self.view}" if self.view else self.role


class Visibility(NamedTuple):
    paths: list[str]  # of fields and headers; a part is listed if it differs from what holds it
    copies: list[Copy]
    notes: list[str]  # whole sentences, on what the forms alone don't tell


def reveals_more(was: Mask | None, now: Mask | None) -> bool:
    return _LEAST_FIRST.index(now) > _LEAST_FIRST.index(was)


def mask_at(output: Contract, path: str) -> Mask | None:
    """Of a field or a header."""
    header = output.spec.header_at(path)
    return header.mask if header else output.mask_of(path)


def personal_paths(contract: Contract) -> list[str]:
    if not contract.has_pii:
        return []
    headers = map(header_path, contract.spec.personal_headers)
    return list(dict.fromkeys([*_personal_fields(contract), *headers]))


def visibility(contract: Contract) -> Visibility:
    spec, every, named = contract.spec, personal_paths(contract), set(_named(contract))
    implied = [path for path in every if path not in named and not spec.header_at(path)]
    left_out = set(implied[MOST_IMPLIED_PATHS:])
    paths = [path for path in every if path not in left_out]
    copies = [
        Copy(
            "view" if one.view else "published",
            one.view,
            one.spec.topics.published,
            tuple(f"{name} ({entry.team})" for name, entry in one.audience.items()),
            {path: _form(one, path) for path in paths},
        )
        for one in contract.outputs
    ]
    raw: dict[str, Form] = dict.fromkeys(paths, "not written" if _observes(contract) else "clear")
    repairers = ("the relay", f"whoever mends dead letters ({spec.owner})")
    copies.append(Copy("ingress", None, spec.topics.ingress, repairers, raw))
    copies.append(Copy("dead letters", None, spec.topics.dead_letter, repairers, raw))
    notes = list(_notes(contract)) if paths else []
    if left_out:
        notes.append(f"{len(left_out):,} more paths to the same fields are not listed.")
    return Visibility(paths, copies, notes)


def _observes(contract: Contract) -> bool:
    return contract.spec.mode == "observe"


def _form(output: Contract, path: str) -> Form:
    if _observes(output):
        return "not written" if output.view else "clear"
    return _FORMS[mask_at(output, path)]


def _named(contract: Contract) -> list[str]:
    marked = (path for path, one in contract.spec.fields.items() if one.is_personal)
    return [typed for path in marked for typed in typed_paths(contract.schema.parsed, path)]


def _personal_fields(contract: Contract) -> Iterator[str]:
    schema, outputs, named = contract.schema.parsed, contract.outputs, _named(contract)
    for target in walk(schema):
        path, above = target.path, target.parent.path if target.parent else None
        if contract.is_pii(path) and (
            above is None
            or path in named
            or not contract.is_pii(above)
            or any(one.mask_of(path) != one.mask_of(above) for one in outputs)
        ):
            yield path
    # A clause can name a path in a recursive type, where the walk doesn't go.
    yield from (path for path in named if find(schema, path))


def _notes(contract: Contract) -> Iterator[str]:
    spec = contract.spec
    if _observes(contract):
        yield "The contract is only observed, so no mask applies and no view is written."
        return
    if spec.masked_paths:
        if days := [waiver.until for waiver in spec.waivers if waiver.rule == "key.exposes"]:
            yield f"Keys may hold masked values, as key.exposes is waived until {max(days)}."
        if spec.unlisted_fields == "forward":
            yield "Fields that the schema lacks are forwarded in clear."
    if contract.key_is_private:
        yield "Keys may be personal too, and are in clear on every topic."
