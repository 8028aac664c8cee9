from collections.abc import Callable, Collection, Iterable
from typing import Any

from enforcer.engine.checks import Check
from enforcer.engine.tape import Reader

class Validator:
    others: Validator | None
    items: Validator | None
    all_of: list[Validator | None] | None
    any_of: list[Validator | None] | None
    one_of: list[Validator | None] | None
    text_checks: list[Check] | None
    number_checks: list[Check] | None
    min_items: int
    max_items: int
    delegates: bool
    is_layout: bool
    wants_plain_integer: bool
    by_key: Callable[[str], list[Validator | None]] | None
    def __init__(self, types: Iterable[str], library: Callable[[Any], bool]) -> None: ...
    def set_members(self, members: dict[str, Any], required: Collection[str]) -> None: ...
    def set_choices(self, texts: Iterable[str]) -> None: ...

class JsonReader(Reader):
    demands: tuple[Validator, Callable[[Any], Exception]] | None
    def __init__(
        self,
        schema: object,
        writer: tuple[Validator, Callable[[Any], Exception]],
        readers: list[Any],
        has_types: bool,
        envelope: bytes | None,
        resumes: bool,
    ) -> None: ...

class Branches:
    def __init__(
        self, reader: Reader, root: None, slots: int, size: int, tests: dict[Any, Validator]
    ) -> None: ...
    def after_the_first(self, value: bytes, start: int) -> list[Any]: ...
