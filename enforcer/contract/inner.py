"""An embedded schema as a contract of its own, so that it evolves by the rules of any schema."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from enforcer.contract.contract import Contract
from enforcer.formats import SELF_DESCRIBING
from enforcer.schema.embedding import schemas_within
from enforcer.schema.model import Schema, Union
from enforcer.schema.paths import find, join, split_type, steps_of, typed_paths


def inner_contract(contract: Contract, path: str) -> Contract:
    """For the `embeds` at that path. It has the clauses that govern a schema's evolution.

    Their paths start at the embedded record. It is only compared, and judges nothing.
    """
    spec, file = contract.spec, contract.schema.embedded[path]
    names = spec.fields[path].embeds
    consumers = {
        name: one.model_copy(update={"reads": _reads(contract, file.parsed, one.reads)})
        for name, one in spec.consumers.items()
    }
    retired = [one.removeprefix(f"{path}.") for one in spec.retired if one.startswith(f"{path}.")]
    is_file = file.format.name == SELF_DESCRIBING  # otherwise it is a message in `schema`
    clauses = {
        "format": file.format.name,
        "schema_": names if is_file else spec.schema_,
        "root": None if is_file else names,
        "retired": retired if path else spec.retired,
        "consumers": consumers,
        "fields": {},
        "views": {},
    }
    return replace(
        contract,
        spec=spec.model_copy(update=clauses),
        schema=file,
        history=contract.embedded_history.get(path, ()),
        embedded_history={},
        key_schema=None,
    )


def inner_pairs(old: Contract, new: Contract) -> Iterator[tuple[str, Contract, Contract]]:
    """Each carrier that both versions have: its new path, and its old and new inner contracts."""
    for path in old.schema.embedded:
        before = inner_contract(old, path)
        targets = (find(new.schema.parsed, one) for one in _spellings(old, path))
        for now in dict.fromkeys(one.embedded.path for one in targets if one and one.embedded):
            after = inner_contract(new, now)
            if before.spec.format == after.spec.format:
                yield now, before, after


def outer_path(path: str, inner: Contract, within: str) -> str:
    """A path in an inner contract, as the whole contract spells it. It names no inner type."""
    return join(path, split_type(inner.schema.parsed, within)[1])


def _spellings(contract: Contract, path: str) -> list[str]:
    return list(dict.fromkeys([path, *typed_paths(contract.schema.parsed, path)]))


def _reads(contract: Contract, inner: Schema, reads: Iterable[str] | None) -> list[str] | None:
    """What a consumer reads of the record, through any of its carriers. None is all of it."""
    if reads is None:
        return None
    found = []
    for target in filter(None, (find(contract.schema.parsed, path) for path in reads)):
        if inner in schemas_within(Union(target.nodes)):
            return None
        found += [
            ".".join(steps_of(target.path)[len(steps_of(above.path)) :])
            for above in target.lineage()
            if above.embedded and above.embedded.schema is inner
        ]
    return found
