"""What a rule reads of the Kafka record, beyond its value."""

from collections.abc import Iterable, Iterator

from enforcer.rules.cel.literals import text_of
from enforcer.rules.cel.syntax import SyntaxNode


class WatchedHeaders(list[tuple[str, bytes | None]]):
    """A record's headers, which note each name that a rule looks up."""

    def __init__(self, headers: Iterable[tuple[str, bytes | None]]) -> None:
        super().__init__(headers)
        self.asked: dict[str, None] = {}


def context_calls(node: SyntaxNode) -> set[str]:
    """Which of the functions "key" and "header" the expression calls."""
    return {call.text for call in _calls(node)}


def headers_read(node: SyntaxNode) -> list[str | None]:
    """The name in each call of `header`, or None where the expression works it out."""
    arguments = (one for call in _calls(node) if call.text == "header" for one in call.children)
    return [str(text_of(one)) if one.kind == "text" else None for one in arguments]


def _calls(node: SyntaxNode) -> Iterator[SyntaxNode]:
    if node.kind == "call" and node.text in ("key", "header"):
        yield node
    for child in node.children:
        yield from _calls(child)
