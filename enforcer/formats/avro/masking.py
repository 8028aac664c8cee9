# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""Rewrites masked values in place, leaving every other byte and the writer's schema as they are."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import cython

from enforcer.formats.avro.encoding import Encoder, encode_bytes
from enforcer.formats.avro.scanner_table import build_scanner
from enforcer.formats.base import Misfit
from enforcer.formats.hooks import PathWatch, Shape, Span
from enforcer.formats.masks import BLANK, Hidden, Masker, Masks, Place, Unmaskable, fits, redacted
from enforcer.schema.kinds import branches_of, describe, is_null, untag
from enforcer.schema.model import Array, Field, Map, Record, Schema, Union
from enforcer.schema.varint import encode_long

_LENGTHS = cython.declare(list, [encode_long(size) for size in range(128)])


@cython.final
@cython.cclass
class _Rewrite:
    """Writes a constant, or else the value's hash."""

    constant: bytes | None
    hashed: Any
    with_length: cython.bint
    with_branch: cython.bint  # the union's index is replaced too
    place: Any
    published: Any  # the constant, before it was encoded
    whole: Any  # for a record, an array or a map, a scanner that builds it

    def __init__(
        self,
        place: Place,
        node: Schema,
        constant: bytes | None = None,
        *,
        published: Any = None,
        hashed: Callable[[Any], Any] | None = None,
        with_length: bool = False,
        with_branch: bool = False,
    ) -> None:
        self.constant, self.hashed = constant, hashed
        self.with_length, self.with_branch = with_length, with_branch
        self.place, self.published, self.whole = place, published, None
        if isinstance(node, Record | Array | Map):
            watch = PathWatch()
            watch.capture((), 0, Shape())
            self.whole = build_scanner(node, node, watch, 1)

    @cython.cfunc
    def built(self, data: bytes) -> Any:
        if self.whole.scan(data, 0, 0) < 0:
            expected = "a masked value that is small enough to look for in the key and headers"
            raise Unmaskable([("", expected, "one with too many parts")])
        return self.whole.slots[0]

    @cython.cfunc
    def replace(self, found: Any, hidden: list[Any]) -> bytes:
        if self.constant is not None:
            hidden.append((self.place, found, self.published))
            return self.constant
        text = self.hashed(found)
        hidden.append((self.place, found, text))
        data: bytes = cython.cast(str, text).encode() if type(text) is str else text
        if not self.with_length:
            return data
        return _LENGTHS[len(data)] + data if len(data) < len(_LENGTHS) else encode_bytes(data)


def masker(writer: Schema, masks: Masks, *, raw: bool) -> Masker:
    """With `raw`, the datum is bytes without a length."""
    faults: list[tuple[str, str, str]] = []
    root = _MaskWatch(masks, None, 0, faults, {}, raw)
    scanner = build_scanner(writer, masks.reader, root, raw_bytes=raw)
    if faults:
        raise Unmaskable(list(dict.fromkeys(faults)))

    scan, cdc = scanner.scan, masks.cdc

    def mask(value: bytes, start: int, hidden: list[Hidden]) -> bytes | None:
        if scan(value, start, 0) < 0:
            raise AssertionError("a value that was not judged valid can't be masked")
        spans = scanner.spans
        if cdc:
            spans = [span for span in spans if not masks.keeps(span[1])]
        return _rewritten(value, spans, hidden) if spans else None

    return mask


@cython.cfunc
def _rewritten(value: bytes, spans: list[Any], hidden: list[Any]) -> bytes:
    edits: list[tuple[Any, ...]] = []
    rewrite: _Rewrite | None
    start: cython.Py_ssize_t
    end: cython.Py_ssize_t
    rewrite, found, outer, start, end = spans[0]
    if len(spans) == 1 and rewrite is not None and rewrite.whole is None:
        start = outer if rewrite.with_branch else start
        return value[:start] + rewrite.replace(found, hidden) + value[end:]
    for rewrite, found, outer, start, end in spans:
        if rewrite is None:
            # A block that states its size in bytes becomes one that states only its count.
            edits.append((start, end, encode_long(found)))
        else:
            if rewrite.whole is not None:
                found = rewrite.built(value[start:end])
            written = rewrite.replace(found, hidden)
            edits.append((outer if rewrite.with_branch else start, end, written))
    edits.sort()
    parts: list[bytes] = []
    at: cython.Py_ssize_t = 0
    for start, end, replacement in edits:
        parts.append(value[at:start])
        parts.append(replacement)
        at = end
    parts.append(value[at:])
    return b"".join(parts)


class _MaskWatch:
    """One for each field and depth beneath it, so it serves every use of a record type."""

    sees_defaults = False

    def __init__(
        self,
        masks: Masks,
        holder: Field | None,
        stars: int,
        faults: list[tuple[str, str, str]],
        known: dict[tuple[Field | None, int], "_MaskWatch"],
        raw: bool,
    ) -> None:
        self._masks, self._holder, self._stars = masks, holder, stars
        self._faults, self._known, self._raw = faults, known, raw
        self._mask = masks.places.get((holder, stars))

    def child(self, reader: Schema, step: str) -> "_MaskWatch | None":
        if self._mask:
            return None
        holder, stars = self._holder, self._stars + 1
        if isinstance(reader, Record):
            holder, stars = next(field for field in reader.fields if field.name == step), 0
            if not self._masks.concerns(holder):
                return None
        if (holder, stars) not in self._known:
            self._known[holder, stars] = _MaskWatch(
                self._masks, holder, stars, self._faults, self._known, self._raw
            )
        return self._known[holder, stars]

    def hooks(self, writer: Schema, reader: Schema, declared: Schema) -> Sequence[Span]:
        if self._mask is None or is_null(writer):
            return ()
        # A writer's schema can declare a type that has no value, such as an empty enum.
        with suppress(Misfit, ValueError):
            if rewrite := self._rewrite(self._mask, writer, declared):
                return [Span(rewrite)]
        expected = f"a type that `mask: {self._mask}` can be written in"
        self._faults.append((self._masks.names[self._holder], expected, describe(declared)))
        return ()

    def _rewrite(self, mask: str, writer: Schema, declared: Schema) -> _Rewrite | None:
        nulls = [encode_long(i) for i, one in enumerate(branches_of(declared)) if is_null(one)]
        place = self._holder, self._stars
        if mask == "remove" or (mask == BLANK and nulls):
            return _Rewrite(place, writer, nulls[0], with_branch=True) if nulls else None
        if not fits(mask, writer):
            return None
        if hashed := self._masks.hasher(mask, writer):
            return _Rewrite(place, writer, hashed=hashed, with_length=not self._raw)
        value = redacted(writer)
        constant = _encoded(writer, value)
        if self._raw:
            constant = value if isinstance(value, bytes) else b"\0"
        return _Rewrite(place, writer, constant, published=value)


def _encoded(declared: Schema, tagged: Any) -> bytes:
    """For what `redacted` gives, in which a union's value carries its branch."""
    node, value = untag(declared, tagged)
    branch = encode_long(declared.branches.index(node)) if isinstance(declared, Union) else b""
    if isinstance(node, Record):
        return branch + b"".join(_encoded(one.schema, value[one.name]) for one in node.fields)
    return branch + Encoder().encode(node, value)
