"""The changes that publish more of a masked field or header.

What is published cannot be taken back, so relays hold these to their approvals as the gate does.
"""

from collections.abc import Iterator

from enforcer.contract.masked_keys import masked_key_fields
from enforcer.contract.model import header_path
from enforcer.contract.visibility import reveals_more
from enforcer.gate.changes.comparison import Change, Comparison, altered, moved, within
from enforcer.gate.rules import Diff
from enforcer.schema.paths import find, walk


def topic_exposures(both: Comparison) -> Iterator[Change]:
    """Between one output of each version: the published topic, or a view."""
    if not both.old.has_masks:
        return
    yield from _lifted_header_masks(both)
    if both.old.masks:
        yield from lifted_masks(both)
    if both.old.masks and both.new.masks:
        yield from _forwarded_fields(both)
    if both.new.has_masks:
        yield from _exposed_keys(both)


def _lifted_header_masks(both: Comparison) -> Iterator[Change]:
    kept = {name.lower(): mask for name, mask in both.after.header_masks.items()}
    for name, was in both.before.header_masks.items():
        if reveals_more(was, now := kept.get(name.lower())):
            message = moved((f"the mask of {header_path(name)}",), was, now)
            message += ", which publishes more of it"
            yield Change(Diff.MASK, ("headers", name, "mask"), message)


def lifted_masks(both: Comparison) -> Iterator[Change]:
    reported: list[str] = []
    for old_path in both.old_paths:
        was = both.old.mask_of(old_path)
        if was is None or within(old_path, reported):
            continue
        path = both.new_path(old_path, exact=True)
        if path is None:
            # Producers may go on writing it, and the next edit could bring it back unmasked.
            reported.append(old_path)
            message = f"the masked field {old_path} leaves the schema, and its mask goes with it"
            yield Change(Diff.MASK, ("fields",), message, [old_path])
        elif reveals_more(was, now := both.new.mask_of(path)):
            reported.append(old_path)
            message = f"{moved((f'the mask of {path}',), was, now)}, which publishes more of it"
            yield Change(Diff.MASK, ("fields", path, "mask"), message, [path, old_path])


def _forwarded_fields(both: Comparison) -> Iterator[Change]:
    was, now = both.before.unlisted_fields, both.after.unlisted_fields
    if now != "forward":
        return
    yield from altered(Diff.ACTION, ("unlisted_fields",), was, now)
    # Under `forward`, only `history` keeps a field that has left the schema from being published.
    listed = [one.parsed for one in (both.old.schema, both.new.schema, *both.new.history)]
    earlier = (target.path for one in both.old.history for target in walk(one.parsed))
    reported: list[str] = []
    for path in earlier:
        if not within(path, reported) and not any(find(schema, path) for schema in listed):
            reported.append(path)
            message = f"{path} leaves `history`, so `unlisted_fields: forward` publishes it"
            yield Change(Diff.MASK, ("history",), message)


def _exposed_keys(both: Comparison) -> Iterator[Change]:
    """Every consumer sees the key, whichever fields it reads."""
    granted = [waiver.until for waiver in both.before.waivers if waiver.rule == "key.exposes"]
    for index, waiver in enumerate(both.after.waivers):
        if waiver.rule == "key.exposes" and all(until < waiver.until for until in granted):
            message = f"keys may hold masked values until {waiver.until}, as key.exposes is waived"
            yield Change(Diff.MASK, ("waivers", index), message)
    if both.new.key_schema is None and (paths := masked_key_fields(both.old)):
        message = f"the key's schema is dropped, which showed that the key holds {paths[0]}"
        yield Change(Diff.MASK, ("key",), message)
