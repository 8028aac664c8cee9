from typing import Any

KINDS: dict[str, int]
MAX_FIELDS: int

class Message:
    fields: list[Field | None]
    blank: dict[str, Any]

class Field:
    def __init__(
        self, name: str, kind: int, place: int, repeated: bool, wanted: bool, message: Any
    ) -> None: ...

class Skimmer:
    def __init__(self, root: Message, max_bytes: int, tag: int | None) -> None: ...
    def skim(self, value: bytes, start: int) -> Any: ...
