"""The nullable fields that a rule uses without ever asking whether they are null."""

from collections.abc import Iterator

from enforcer.rules.cel.compiler import MACRO_ARGUMENTS
from enforcer.rules.cel.syntax import SyntaxNode, parse
from enforcer.schema.model import Map, Schema
from enforcer.schema.paths import find, join


def unguarded_paths(check: str, schema: Schema) -> list[str]:
    """Any test of a path excuses all its uses, so that a careful rule is never warned of."""
    uses = list(_Uses(schema).within(parse(check), {}, needed=True))
    tested = {path for path, is_test in uses if is_test}
    needed = dict.fromkeys(path for path, _ in uses if path not in tested)
    return [path for path in needed if (target := find(schema, path)) and target.nullable]


class _Uses:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    def within(
        self, node: SyntaxNode, items: dict[str, str | None], *, needed: bool
    ) -> Iterator[tuple[str, bool]]:
        """Each path whose null would be an error, and with True each that is tested for null."""
        kind, text, children = node.kind, node.text, node.children
        if path := self._path(node, items):
            yield from ((one, False) for one in _lineage(path)[: None if needed else -1])
        elif kind == "call" and text in ("has", "type") and children:
            yield from ((one, True) for one in _lineage(self._path(children[0], items) or ""))
        elif kind == "method" and text in MACRO_ARGUMENTS and len(children) > 2:
            yield from self.within(children[0], items, needed=True)
            over = self._path(children[0], items)
            target = find(self._schema, over) if over else None
            is_list = target and not any(isinstance(one, Map) for one in target.nodes)
            inner = items | {children[1].text: f"{over}.*" if is_list else None}
            for body in children[2:]:
                yield from self.within(body, inner, needed=text != "map")
        else:
            is_equality = kind == "operator" and text in ("==", "!=")
            if is_equality and any((one.kind, one.text) == ("name", "null") for one in children):
                yield from ((self._path(one, items) or "", True) for one in children)
            for index, child in enumerate(children):
                takes_null = (
                    is_equality
                    or kind == "list"
                    or (kind, text, index) == ("operator", "in", 0)
                    or (kind == "conditional" and index > 0 and not needed)
                )
                yield from self.within(child, items, needed=not takes_null)

    def _path(self, node: SyntaxNode, items: dict[str, str | None]) -> str | None:
        if node.kind == "select":
            above = self._path(node.children[0], items)
            return None if above is None else join(above, node.text)
        if node.kind != "name":
            return None
        if node.text in items:
            return items[node.text]
        return "" if node.text == "message" and not find(self._schema, "message") else node.text


def _lineage(path: str) -> list[str]:
    steps = path.split(".")
    return [".".join(steps[: depth + 1]) for depth in range(len(steps))]
