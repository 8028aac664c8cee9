from collections.abc import Callable

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.judge.judge import ContractJudge
from enforcer.judge.verdict import Headers, Violation
from enforcer.relay.state.changelog import Changelogs
from enforcer.relay.state.placement import Placement
from enforcer.relay.state.references import ReferenceCheck

class PartitionState:
    why: str
    def __init__(
        self,
        contract: Contract,
        catalog: Catalog,
        judge: ContractJudge,
        partition: int,
        generation: str,
        changelogs: Changelogs,
        open_references: Callable[[Contract, Catalog], list[ReferenceCheck]],
    ) -> None: ...
    def adopt(self, contract: Contract, catalog: Catalog, judge: ContractJudge) -> bool: ...
    @property
    def placement(self) -> Placement | None: ...
    def ready(self) -> bool: ...
    def overdue(self) -> str: ...
    def check(
        self,
        value: bytes | None,
        key: bytes | None,
        headers: Headers | None,
        record_time: int | None,
        now_ms: int,
        offset: int = 0,
    ) -> list[Violation] | None: ...
    def accept(self, produce: Callable[..., None]) -> None: ...
    def follow_letter(
        self,
        produce: Callable[..., None],
        value: bytes | None,
        key: bytes | None,
        headers: Headers | None,
        record_time: int | None,
        now_ms: int,
    ) -> None: ...
    def note_letter(self, offset: int) -> None: ...
    def reject(self, produce: Callable[..., None]) -> None: ...
    def commit(self) -> None: ...
    def rollback(self) -> None: ...
    def close(self) -> None: ...

def has_state(contract: Contract) -> bool: ...
def stream_paths(contract: Contract) -> list[str]: ...
