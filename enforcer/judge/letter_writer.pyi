from collections.abc import Callable, Iterable

from enforcer.contract.contract import Contract
from enforcer.judge.verdict import Headers, Letter, Ruling

REPORT_FORMAT: int

class DeadLetters:
    def __init__(self, contract: Contract, downstream: Iterable[str] = ()) -> None: ...
    def write(
        self,
        ruling: Ruling,
        key: bytes | None,
        value: bytes | None,
        headers: Headers | None,
        topic: str,
        partition: int,
        offset: int,
        timestamp: int,
        fits: Callable[[bytes | None, bytes | None, Headers], bool],
        topic_id: str | None = None,
        turn: tuple[str, int, tuple[int, int] | None] | None = None,
    ) -> Letter: ...
