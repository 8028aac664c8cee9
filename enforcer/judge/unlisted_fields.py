"""A writer's fields that a contract with masks doesn't know. Any of them may need a mask too."""

from collections.abc import Iterator
from typing import NamedTuple

from enforcer.contract.contract import Contract
from enforcer.formats.masks import Hidden, Masker, Masks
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
    def __init__(self, contract: Contract, mask_key: bytes | None, policy: str = "") -> None:
        """A `policy` takes the place of the contract's `unlisted_fields`."""
        spec = contract.spec
        policy = policy or spec.unlisted_fields
        self._contract, self._policy = contract, policy
        self._masks = Masks(
            contract.schema.parsed,
            contract.masks,
            mask_key,
            cdc=bool(spec.cdc),
            unlisted=policy,
        )
        has_row = find(contract.schema.parsed, "after") and not contract.mask_of("after")
        self._drops_history = bool(has_row and contract.mask_of("before"))

    def refused(self, writer: Schema) -> list[str]:
        return [one.path for one in self._unlisted(writer) if one.refused]

    def masker(self, writer: Schema) -> Masker:
        """It blanks the refused fields too, so a waiver publishes none. Raises `Unmaskable`.

        It reports no blanked field as hidden, since nobody has said that a key may not hold one.
        """
        masks, unlisted = self._masks, list(self._unlisted(writer))
        blanked = {one.field for one in unlisted if not one.published}
        if unlisted:
            masks = masks.over(writer, blanked)
        mask = self._contract.format.masker(writer, masks)
        if not blanked and not self._drops_history:
            return mask

        def mask_and_report(value: bytes, start: int, hidden: list[Hidden]) -> bytes | None:
            replaced: list[Hidden] = []
            masked = mask(value, start, replaced)
            hidden += (self._personal_part(one) for one in replaced if one[0][0] not in blanked)
            return masked

        return mask_and_report

    def _personal_part(self, replaced: Hidden) -> Hidden:
        """A key may repeat a column of a removed `before`, unless that column is masked itself."""
        place, clear, published = replaced
        is_history = self._drops_history and place[0] and place[0].name == "before"
        if not is_history or not isinstance(clear, dict):
            return replaced
        holds_mask = self._contract.holds_mask
        return place, {k: v for k, v in clear.items() if holds_mask(f"after.{k}")}, published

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
