from collections.abc import Callable
from typing import Any

from enforcer.engine.tape import Reader

MAX_BYTES: int

class Message:
    def __init__(self, skips_unknown: bool) -> None: ...
    def new_slot(self) -> int: ...
    def add(self, field: Field, slot: int, is_required: bool, is_implicit: bool) -> None: ...

class Field:
    key: int
    emits: bool
    emits_list: bool
    takes_any_text: bool
    message: Message | None
    map_key: Field
    map_value: Field
    symbols: dict[int, tuple[bytes, str]]
    convert: Callable[..., Any] | None
    def __init__(
        self, name: str | None, number: int, kind: str, is_repeated: bool, is_group: bool
    ) -> None: ...

class ProtobufReader(Reader):
    def __init__(self, roots: list[Any], is_numbered: bool) -> None: ...
