"""A writer's fields that a contract with masks doesn't know. Any of them may need a mask too."""

from collections.abc import Iterator
from typing import NamedTuple

from enforcer.contract.contract import Contract
from enforcer.formats.masks import Masker, Masks
from enforcer.schema.compatibility import record_pairs
from enforcer.schema.debezium import is_metadata
from enforcer.schema.model import Field, Schema
from enforcer.schema.paths import find, join
from enforcer.schema.resolution import pair_fields


class _Unlisted(NamedTuple):
    path: str
    field: Field
    published: bool  # as it is
    refused: bool


class UnlistedFields:
    def __init__(self, contract: Contract, mask_key: bytes | None) -> None:
        spec = contract.spec
        self._contract, self._policy = contract, spec.unlisted_fields
        self._masks = Masks(
            contract.schema.parsed,
            contract.masks,
            mask_key,
            cdc=bool(spec.cdc),
            unlisted=spec.unlisted_fields,
        )

    def refused(self, writer: Schema) -> list[str]:
        return [one.path for one in self._unlisted(writer) if one.refused]

    def masker(self, writer: Schema) -> Masker:
        """It blanks the refused fields too, so a waiver publishes none. Raises `Unmaskable`."""
        masks = self._masks
        if unlisted := list(self._unlisted(writer)):
            masks = masks.over(writer, (one.field for one in unlisted if not one.published))
        return self._contract.format.masker(writer, masks)

    def _unlisted(self, writer: Schema) -> Iterator[_Unlisted]:
        contract = self._contract
        for holder, ours, theirs in record_pairs(contract.schema.parsed, writer):
            fed = pair_fields(ours, theirs)
            known = set(fed.values())
            # Where a masked field is missing, any new one may be that field under another name.
            suspect = any(self._masks.concerns(one) for one in fed if fed[one] is None)
            for field in (field for field in theirs.fields if field not in known):
                path = join(holder, field.name)
                if contract.has_envelope and is_metadata(path) and not suspect:
                    # It may be the statement's text, which the masks over the writer cover.
                    yield _Unlisted(path, field, True, False)
                elif any(find(old.parsed, path) for old in contract.history):
                    # Its mask, if it had one, went with it.
                    refused = self._policy == "quarantine" and not contract.spec.cdc
                    yield _Unlisted(path, field, False, refused)
                elif self._policy == "forward":
                    yield _Unlisted(path, field, not suspect, suspect)
                else:
                    yield _Unlisted(path, field, False, self._policy == "quarantine")
