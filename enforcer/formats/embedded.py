"""Reads, masks and writes an embedded record, by handing it to the format that it is in."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from enforcer.engine.faults import Undecodable
from enforcer.engine.hooks import Opener, Watch, whole_record
from enforcer.engine.walker import Scanner
from enforcer.formats import SELF_DESCRIBING, format_named
from enforcer.formats.base import Format
from enforcer.formats.loose import Typed
from enforcer.formats.masks import (
    WITHIN,
    Hidden,
    Masker,
    Masks,
    Place,
    Treatment,
    Unmaskable,
    Within,
)
from enforcer.schema.embedding import carriers_in
from enforcer.schema.kinds import holders_within, kind_of
from enforcer.schema.model import Embedded, Field, Record, Schema
from enforcer.schema.paths import steps_of


def opener(checked: Collection[Field]) -> Opener:
    """For a watch that is to go on inside carriers. `checked` is as for `guarding_scanner`."""

    def open_(embedded: Embedded, watch: Watch) -> tuple[Scanner, Callable[[Any], bytes] | None]:
        return format_named(embedded.format).embedded_scanner(embedded.schema, watch, checked)

    return open_


class EmbeddedRecords:
    """Builds the record that a carrier's value holds, tagged and with its own carriers unopened."""

    def __init__(self) -> None:
        self._scanners: dict[Schema, tuple[Scanner, Callable[[Any], bytes] | None]] = {}

    def read(self, embedded: Embedded, value: Any) -> Any:
        """Raises `Undecodable`."""
        if embedded.schema not in self._scanners:
            watch = whole_record(tagged=True)
            self._scanners[embedded.schema] = opener(())(embedded, watch)
        scanner, unwrap = self._scanners[embedded.schema]
        body = unwrap(value) if unwrap else value.encode() if isinstance(value, str) else value
        if not isinstance(body, bytes):
            raise Undecodable("malformed", "text or bytes", "another type")
        if scanner.scan(body, 0, 0) < 0:
            raise Undecodable(*scanner.fault[:3], scanner.trail)
        return scanner.slots[0]


def json_as_it_stands(embedded: Embedded, value: Any) -> Typed | None:
    """The JSON in a carrier's value, if that parses, whether or not it meets its schema."""
    if embedded.format != SELF_DESCRIBING or not isinstance(value, str | bytes):
        return None
    body = value.encode() if isinstance(value, str) else value
    return format_named(embedded.format).as_it_stands(embedded.schema, body)


def masks_through(
    schema: Schema,
    places: Mapping[Place, str],
    masks_of: Callable[[Schema, Mapping[Place, Treatment]], Masks],
    spared: Collection[Field] = (),
) -> Masks:
    """The masks on the schema's own fields, and a `Within` on each of its carriers of text.

    Every such carrier gets one, since `unlisted_fields` holds inside it too. An Any needs none:
    Protobuf's masker opens it by the type that it names. Nor do the `spared` fields get one.
    """
    fields = {field for one in _alike(schema) for field in _fields_in(one)}
    own: dict[Place, Treatment] = {
        place: mask for place, mask in places.items() if place[0] is None or place[0] in fields
    }
    carriers = (carrier for one in _alike(schema) for carrier in carriers_in(one))
    for field, stars, embedded in carriers:
        if embedded.format != SELF_DESCRIBING or field in spared:
            continue
        inner = {place: mask for place, mask in places.items() if place[0] is not None}
        # Where the record is a list or a map, its items have their places under the carrier.
        for place in [one for one in own if one[0] is field and one[1] > stars]:
            inner[None, place[1] - stars] = places[place]
            del own[place]
        if (field, stars) not in own:
            masks = masks_through(embedded.schema, inner, masks_of)
            masker = format_named(embedded.format).masker(embedded.schema, masks)
            mask = partial(_masked, masker, embedded.blanks, (field, stars))
            own[field, stars] = Within(masks, mask)
    return masks_of(schema, own)


def mask_misfits(format: Format, masks: Masks) -> list[str]:
    """As the format's own, with those of each embedded record."""
    inner = (one.masks for one in masks.places.values() if isinstance(one, Within))
    within = [why for one in inner for why in mask_misfits(format_named(SELF_DESCRIBING), one)]
    return list(dict.fromkeys([*format.mask_misfits(masks), *within]))


def _alike(schema: Schema) -> list[Schema]:
    """The schema, and the messages that its Anys hold, which are of the same files."""
    found = [schema]
    for one in found:
        held = (embedded for _, _, embedded in carriers_in(one))
        found += {e.schema for e in held if e.format != SELF_DESCRIBING}.difference(found)
    return found


def _fields_in(schema: Schema) -> list[Field]:
    return [f for node in holders_within(schema) if isinstance(node, Record) for f in node.fields]


def _masked(
    masker: Masker, blanks: tuple[bytes, ...], carrier: Place, value: Any, hidden: list[Hidden]
) -> str | bytes | None:
    if not isinstance(value, str | bytes):
        raise Undecodable(WITHIN, "text that holds the embedded record", "another type")
    body = value.encode() if isinstance(value, str) else value
    if body in blanks:
        return None
    replaced: list[Hidden] = []
    try:
        masked = masker(body, 0, replaced)
    except Unmaskable as refusal:
        path, expected, observed = refusal.faults[0]
        raise Undecodable(WITHIN, expected, observed, reversed(steps_of(path))) from None
    for (field, stars), clear, published in replaced:
        place = (field, stars) if field else (carrier[0], carrier[1] + stars)
        hidden.append((place, clear, published))
    return masked.decode() if masked is not None and isinstance(value, str) else masked


def as_carried(carrier: Schema, value: Any) -> Any:
    """A record that is given as an object or a list, as the text or bytes that its carrier holds.

    Any other value is the carrier's own, and comes back as it is. Raises `Misfit`.
    """
    embedded = carrier.embedded
    if embedded is None or not isinstance(value, Mapping | list):
        return value
    body = format_named(embedded.format).encode(embedded.schema, value, set())
    return body.decode() if kind_of(carrier) == "string" else body
