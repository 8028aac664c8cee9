"""Hangs a rewrite on each masked place of a format whose records follow their schema's types."""

from collections.abc import Callable, Sequence
from typing import Any

from enforcer.engine.hooks import Span
from enforcer.formats.reach import Place
from enforcer.schema.model import Field, Record, Schema

# Gives the rewrite, or None, for a value at that place: of that type, in that declared type.
Rewriter = Callable[[Place, Schema, Schema], Any]


class MaskWatch:
    """One for each field and depth beneath it, so it serves every use of a record type."""

    def __init__(
        self,
        concerns: Callable[[Field], bool],
        rewriter: Rewriter,
        place: Place = (None, 0),
        known: dict[Place, "MaskWatch"] | None = None,
    ) -> None:
        self._concerns, self._rewriter, self._place = concerns, rewriter, place
        self._known = {} if known is None else known

    def child(self, node: Schema, step: str) -> "MaskWatch | None":
        holder, stars = self._place[0], self._place[1] + 1
        if isinstance(node, Record):
            holder, stars = next(field for field in node.fields if field.name == step), 0
            if not self._concerns(holder):
                return None
        place = holder, stars
        if place not in self._known:
            self._known[place] = MaskWatch(self._concerns, self._rewriter, place, self._known)
        return self._known[place]

    def hooks(self, node: Schema, declared: Schema) -> Sequence[Span]:
        rewrite = self._rewriter(self._place, node, declared)
        return () if rewrite is None else [Span(rewrite)]
