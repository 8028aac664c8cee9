"""A writer's fields that a contract with masks doesn't know. Any of them may need a mask too."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from enforcer.contract.contract import Contract, fields_within, places
from enforcer.formats.embedded import masks_through
from enforcer.formats.masks import Hidden, Masker, Masks, Place, Unmaskable
from enforcer.schema.compatibility import record_pairs
from enforcer.schema.debezium import is_metadata
from enforcer.schema.events import event_types
from enforcer.schema.model import Field, Record, Schema
from enforcer.schema.paths import find, join, split_type, walk
from enforcer.schema.resolution import pair_branch, pair_fields


class _Unlisted(NamedTuple):
    path: str
    field: Field
    published: bool  # as it is
    refused: bool


class UnlistedFields:
    def __init__(self, contract: Contract, mask_key: bytes | None, policy: str = "") -> None:
        """A `policy` takes the place of the contract's `unlisted_fields`."""
        spec = contract.spec
        self._contract, self._policy = contract, policy or spec.unlisted_fields
        self._masks_of = partial(Masks, key=mask_key, cdc=bool(spec.cdc), unlisted=self._policy)
        self._masks = self._through(contract.masks)
        has_row = find(contract.schema.parsed, "after") and not contract.mask_of("after")
        self._drops_history = bool(has_row and contract.mask_of("before"))

    def refused(self, writer: Schema) -> list[str]:
        return [one.path for one in self._unlisted(writer) if one.refused]

    def may_change(self, writer: Schema) -> bool:
        """False only for a view without masks, where this writer's records stay as they are."""
        if self._contract.masks or self._policy == "remove":
            return True
        return bool(list(self._unlisted(writer)))

    def masker(self, writer: Schema, branch: Schema | None = None) -> Masker:
        """It blanks the refused fields too, so a waiver publishes none. Raises `Unmaskable`.

        It reports no blanked field as hidden, since nobody has said that a key may not hold one.
        With `branch`, it is only for the records of that one of the writer's event types.
        """
        masks, unlisted = self._masks, list(self._unlisted(writer))
        if self._contract.schema.embedded:
            # A masker is not re-entrant, so each writer has its own for the embedded records.
            masks = self._through(self._contract.masks, self._of_other_types(branch or writer))
        blanked = {one.field for one in unlisted if not one.published}
        if unlisted:
            masks = masks.over(writer, blanked)
        mask = self._contract.format.masker(writer, masks)
        if inner := self._overshadowed(writer):
            mask = partial(_also_reporting, mask, inner)
        if not blanked and not self._drops_history:
            return mask

        def mask_and_report(value: bytes, start: int, hidden: list[Hidden]) -> bytes | None:
            replaced: list[Hidden] = []
            masked = mask(value, start, replaced)
            hidden += (self._personal_part(one) for one in replaced if one[0][0] not in blanked)
            return masked

        return mask_and_report

    def _through(self, places: Mapping[Place, str], spared: Collection[Field] = ()) -> Masks:
        return masks_through(self._contract.schema.parsed, places, self._masks_of, spared)

    def _of_other_types(self, written: Schema) -> set[Field]:
        """The carriers of other event types, wherever this one has a field of its own instead.

        A JSON masker goes by a property's name, whichever event type declares it.
        """
        ours = self._contract.schema.parsed
        is_typed = self._contract.format.keyed_by_name and event_types(ours)
        own = pair_branch(ours, written) if is_typed and isinstance(written, Record) else None
        if own is None:
            return set()
        replaced, kept = set[Field](), fields_within((own,))
        for target in (one for one in walk(ours) if one.embedded):
            is_replaced = find(own, split_type(ours, target.path)[1])
            (replaced if is_replaced else kept).update(target.fields)
        return replaced - kept

    def _overshadowed(self, writer: Schema) -> Masker | None:
        """Finds the masked values of the embedded records that another mask replaces whole."""
        contract = self._contract
        carriers = walk(contract.schema.parsed) if contract.schema.embedded else ()
        steps = (step for one in carriers if one.embedded for step in one.lineage())
        whole = contract.masks.keys() & {place for step in steps for place in places(step)}
        if not whole:
            return None
        inner = {place: mask for place, mask in contract.masks.items() if place not in whole}
        masks_of = partial(self._masks_of, unlisted="forward")
        return contract.format.masker(
            writer, masks_through(contract.schema.parsed, inner, masks_of)
        )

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


def _also_reporting(
    mask: Masker, other: Masker, value: bytes, start: int, hidden: list[Hidden]
) -> bytes | None:
    """A key or a header would repeat one value of an embedded record, and not all of its text."""
    masked = mask(value, start, hidden)
    with suppress(Unmaskable):  # what `other` writes is never published
        other(value, start, hidden)
    return masked
