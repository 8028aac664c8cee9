from enforcer.journal.events import Tally, Violated
from enforcer.relay.pipeline.pipeline import Pipeline

class Counts:
    forwarded: int
    quarantined: int
    held: int
    warned: int
    replayed: int
    oldest_ms: int | None
    broken: dict[tuple[str, str], int]
    examples: dict[tuple[str, str], Violated]

    def tally(self, pipeline: Pipeline) -> Tally: ...
