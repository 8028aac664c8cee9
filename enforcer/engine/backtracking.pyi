from collections.abc import Callable
from enum import IntEnum

class Op(IntEnum):
    RUN = 0
    SPLIT = 1
    JUMP = 2
    SAVE = 3
    CLEAR = 4
    PROGRESS = 5
    REPEAT = 6
    LOOK = 7
    START = 8
    END = 9
    BOUNDARY = 10
    MATCH = 11

class Program:
    def __init__(
        self, instructions: list[tuple[int, ...]], sets: list[Callable[[str], bool]], slots: int
    ) -> None: ...
    def search(self, text: str, steps: int) -> bool | None: ...
