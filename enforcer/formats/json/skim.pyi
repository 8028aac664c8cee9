from collections.abc import Callable
from typing import Any

TYPE_BITS: dict[str, int]
MAX_PROPERTIES: int

class Node:
    types: int
    accepts: Callable[[Any], bool] | None
    items: Node | None
    others: Node | None
    min_items: int
    max_items: int
    members: list[Member] | None
    resembles: Callable[[str], bool] | None
    required: int
    low: int
    high: int
    automata: list[bytes] | None

class Member:
    def __init__(self, name: str, node: Node, wanted: bool) -> None: ...

class Skimmer:
    def __init__(self, root: Node, max_bytes: int) -> None: ...
    def skim(self, value: bytes, start: int) -> Any: ...
