from collections.abc import Callable
from typing import Any

from enforcer.engine.walker import Scanner
from enforcer.judge.verdict import Ruling
from enforcer.wire.base import Headers, Misframed, Part, Wire

MAX_REMEMBERED_FRAMES: int

class WriterPlan:
    ruling: Ruling
    scanner: Scanner | None
    writer: Any
    def __init__(
        self,
        ruling: Ruling,
        writer: Any = None,
        by_type: dict[Any, WriterPlan] | None = None,
        alone: dict[Any, WriterPlan] | None = None,
        views: list[WriterPlan] | None = None,
    ) -> None: ...

class Framing:
    start: int
    inflated: bytes | None
    wire: Wire
    def __init__(
        self,
        wire: Wire,
        part: Part,
        plans: dict[Any, WriterPlan],
        missing: Callable[[Any, bytes, Headers | None], WriterPlan | None],
        misframed: Callable[[Misframed, bytes, Headers | None], WriterPlan],
    ) -> None: ...
    def buffer(self, data: bytes) -> bytes: ...
    def find(self, data: bytes, headers: Headers | None) -> WriterPlan: ...
