"""One version of a contract, compiled and in service."""

from collections.abc import Callable

import structlog

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.journal.events import HoldReason, Trouble
from enforcer.judge.judge import ContractJudge
from enforcer.judge.verdict import Headers
from enforcer.kafka.limits import UNLIMITED
from enforcer.relay.pipeline.sink import Sink, TopicSink
from enforcer.relay.state import stream_paths
from enforcer.relay.telemetry.sampler import Sampler, sampler_for

log = structlog.get_logger()

_IDLE: dict[str, HoldReason] = {"paused": "paused", "observe": "observe"}


class Pipeline:
    """An observed contract has two: one holds its ingress still, one reads its published topic."""

    def __init__(
        self, contract: Contract, catalog: Catalog, mask_key: bytes | None, *, observing: bool
    ) -> None:
        topics = contract.spec.topics
        self.contract = contract
        self.catalog = catalog
        self.name = contract.name
        self.observing = observing
        self.source = topics.published if observing else topics.ingress
        self.published = topics.published
        # The published topic, and then each view's.
        self.outputs = tuple(one.spec.topics.published for one in contract.outputs)
        self.dead_letter = topics.dead_letter
        self.idle = None if observing else _IDLE.get(contract.spec.mode)
        self.sink = Sink() if observing or self.idle else TopicSink(contract, catalog)
        self.judge = ContractJudge(contract, mask_key=mask_key)
        self.judge.defer_admission()
        paths = stream_paths(contract)
        self.has_stream_rules = bool(paths)
        if paths:
            self.judge.reader(paths)  # so that its scanners are compiled off the loop too
        self.makeup = makeup(contract, catalog)
        self.partitions = 0  # of its source
        self._sampler = None if self.idle else sampler_for(contract, self.judge)
        self.until_sample = UNLIMITED if self._sampler is None else self._sampler.stride
        self._bugs: dict[str, Trouble] = {}  # not yet reported, by stage

    def sample(self, value: bytes, headers: Headers | None, record_time: int) -> int:
        """Returns how many records to let by before the next sample."""
        self.with_sampler(lambda sampler: sampler.take(value, headers, record_time))
        return UNLIMITED if self._sampler is None else self._sampler.stride

    def with_sampler(self, use: Callable[[Sampler], object]) -> None:
        """Samples only serve the drift checks, so a bug in them must not hold any record."""
        if self._sampler is not None:
            try:
                use(self._sampler)
            except Exception as error:
                self.note_bug("sampler", error)
                self._sampler = None

    def note_bug(self, stage: str, error: Exception) -> str:
        """Returns a description that is safe to show: the error's own text may quote a record."""
        trace = error.__traceback__
        while trace is not None and trace.tb_next is not None:
            trace = trace.tb_next
        where = f" in {trace.tb_frame.f_code.co_name}, line {trace.tb_lineno}" if trace else ""
        detail = f"a bug in enforcer's {stage}: {type(error).__name__}{where}"
        log.error(f"the {stage} failed", contract=self.name, why=detail, remedy="please report it")
        self._bugs[stage] = Trouble(kind="internal_error", contract=self.name, detail=detail)
        return detail

    def take_bugs(self) -> list[Trouble]:
        bugs, self._bugs = self._bugs, {}
        return list(bugs.values())


def makeup(contract: Contract, catalog: Catalog) -> tuple[object, ...]:
    """All that a pipeline is built from. While it stays the same, a reload keeps the pipeline."""
    parents = {
        clause.referenced[0] for clause in contract.spec.fields.values() if clause.referenced
    }
    digests = [catalog.contracts[name].digest for name in sorted(parents & set(catalog.contracts))]
    return contract.digest, tuple(catalog.downstream(contract.name)), *digests
