"""What takes the place of a masked Avro value. The writer's schema stays as it is."""

from contextlib import suppress
from functools import partial
from typing import Any

from enforcer.engine.plan import Reading, plan_for
from enforcer.engine.rewrite import Rewrite, Splicer
from enforcer.formats.avro.encoding import Encoder
from enforcer.formats.avro.scanning import reader_for
from enforcer.formats.base import Misfit
from enforcer.formats.mask_watch import MaskWatch
from enforcer.formats.masks import BLANK, Masker, Masks, Place, Unmaskable, Within, fits, redacted
from enforcer.schema.kinds import branches_of, describe, is_null, kind_of, untag
from enforcer.schema.model import Record, Schema, Union
from enforcer.schema.varint import encode_long


def masker(writer: Schema, masks: Masks, *, raw: bool) -> Masker:
    """`masks` are over the writer's own fields. With `raw`, the datum is bytes without a length."""
    faults: list[tuple[str, str, str]] = []

    def rewrite(place: Place, node: Schema, declared: Schema) -> Rewrite | None:
        if (mask := masks.places.get(place)) is None or is_null(node):
            return None
        # A writer's schema can declare a type that has no value, such as an empty enum.
        with suppress(Misfit, ValueError):
            if found := _rewrite(masks, place, node, declared, raw):
                return found
        expected = f"a type that `mask: {mask}` can be written in"
        expected = "text or bytes, as it embeds a record" if isinstance(mask, Within) else expected
        faults.append((masks.names[place[0]], expected, describe(declared)))
        return None

    plan = plan_for(writer, MaskWatch(masks.concerns, rewrite), Reading())
    if faults:
        raise Unmaskable(list(dict.fromkeys(faults)))
    reader, _ = reader_for(writer, writer, plan.root, raw_bytes=raw)
    return Splicer(reader, plan.root, 0, 0, masks.kept, Unmaskable.at, None).mask


def _rewrite(
    masks: Masks, place: Place, node: Schema, declared: Schema, raw: bool
) -> Rewrite | None:
    mask = masks.places[place]
    nulls = [encode_long(i) for i, one in enumerate(branches_of(declared)) if is_null(one)]
    if mask == "remove" or (mask == BLANK and nulls):
        return Rewrite(place, lambda _: nulls[0], outer=True) if nulls else None
    encode = _unprefixed if raw else partial(_encoded, node)
    if isinstance(mask, Within):
        return Rewrite(place, encode, within=mask.mask) if fits("hash", node) else None
    if not fits(mask, node):
        return None
    if hashed := masks.hasher(mask, node):
        return Rewrite(place, encode, b"" if kind_of(node) == "bytes" else "", hashed=hashed)
    return Rewrite(place, encode, redacted(node))


def _unprefixed(value: Any) -> bytes:
    return value if isinstance(value, bytes) else b"\0"


def _encoded(declared: Schema, tagged: Any) -> bytes:
    """For what `redacted` gives, in which a union's value carries its branch."""
    node, value = untag(declared, tagged)
    branch = encode_long(declared.branches.index(node)) if isinstance(declared, Union) else b""
    if isinstance(node, Record):
        return branch + b"".join(_encoded(one.schema, value[one.name]) for one in node.fields)
    return branch + Encoder().encode(node, value)
