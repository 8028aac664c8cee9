"""Fetches and compiles the writer schemas that partitions wait for, off the poll loop."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import structlog

from enforcer.errors import EnforcerError
from enforcer.executor import Executor, Tasks
from enforcer.judge.framing import WriterPlan
from enforcer.judge.verdict import Part, SchemaRef
from enforcer.registry.client import Registry
from enforcer.registry.judging import fetch_writer
from enforcer.registry.schemas import RegisteredSchema
from enforcer.relay.mirror import Mirror
from enforcer.relay.pipeline.pipeline import Pipeline
from enforcer.schema.model import Schema
from enforcer.wire.base import Carried

log = structlog.get_logger()

THREADS = 4
MISSES_PER_SECOND = 50
MISS_BURST = 100
# An id that is made up now may be given to a real schema a moment later.
UNKNOWN_LIFE_SECONDS = 2.0
RETRY_SECONDS = 1.0
LOOK_AHEAD = 16  # records, so that a flood of made-up ids is not asked about one at a time

Needed: TypeAlias = Sequence[tuple[Part, SchemaRef]]


class _Wanted(NamedTuple):
    pipeline: Pipeline
    part: Part
    ref: SchemaRef


class _Pacer:
    """Spaces out the questions after a run of misses."""

    def __init__(self) -> None:
        self._free_at = 0.0
        self._lock = threading.Lock()

    def missed(self) -> None:
        now = time.monotonic()
        with self._lock:
            earliest = now - MISS_BURST / MISSES_PER_SECOND
            self._free_at = free_at = max(self._free_at, earliest) + 1 / MISSES_PER_SECOND
        time.sleep(max(free_at - now, 0))


class Lookups:
    def __init__(self, registry: Registry | None) -> None:
        self.tasks = Tasks(Executor("registry", THREADS))
        self._registry = registry
        self._pacer = _Pacer()
        self._asking: Counter[Pipeline] = Counter()
        self._outages: WeakKeyDictionary[Pipeline, tuple[float, str]] = WeakKeyDictionary()
        self._unknown_since: dict[Pipeline, float] = {}
        self._mirror = registry and Mirror(registry)

    def obstacle(self, pipeline: Pipeline, needed: Iterable[Needed]) -> str | None:
        """Why the first waiting record cannot be judged yet. Asks for what it lacks.

        `needed` has one entry for each waiting record, and is read only as far as is useful.
        """
        records = ([_Wanted(pipeline, *one) for one in each] for each in needed)
        first = next(records, None)
        if not first:
            return None
        retry_at, why = self._outages.get(pipeline, (0.0, ""))
        if time.monotonic() >= retry_at and any(one not in self.tasks for one in first):
            self._ask(first)
            # Only after a miss: large schemas fetched ahead could evict the one that is due.
            flooded = not why and pipeline in self._unknown_since
            for later in islice(records, LOOK_AHEAD - 1 if flooded else 0):
                if self._asking[pipeline] >= LOOK_AHEAD:
                    break
                self._ask(later)
        return why or f"fetching schema {first[0].ref}"

    def forget_unknown(self) -> None:
        now = time.monotonic()
        for pipeline, since in list(self._unknown_since.items()):
            if now - since >= UNKNOWN_LIFE_SECONDS:
                pipeline.judge.forget_unknown()
                del self._unknown_since[pipeline]

    def _ask(self, needed: list[_Wanted]) -> None:
        for wanted in needed:
            if wanted not in self.tasks:
                self._asking[wanted.pipeline] += 1
                self.tasks.start(
                    wanted, partial(self._fetch, wanted), partial(self._install, wanted)
                )

    def _fetch(self, wanted: _Wanted) -> WriterPlan | None:
        pipeline, part, ref = wanted
        contract, judge = pipeline.contract, pipeline.judge
        if isinstance(ref, Carried):
            return judge.prepare(part, ref, "")
        schema = fetch_writer(self._registry, contract, part, ref, [pipeline.source])
        if schema is None:
            self._pacer.missed()
            return None
        plan = judge.prepare(part, ref, schema.answer_in(judge.format_of(part)))

        def admit(other: RegisteredSchema) -> Schema | None:
            found = judge.prepare(part, ref, other.answer_in(judge.format_of(part)))
            return found.writer.schema if found and found.scanner is not None else None

        # Mirror the schema before it is installed, since its records flow from then on.
        if self._mirror and plan and plan.scanner is not None and not pipeline.observing:
            self._mirror.offer(contract, part, schema, plan.writer.schema, admit)
        return plan

    def _install(self, wanted: _Wanted, plan: WriterPlan | EnforcerError | None) -> None:
        pipeline, part, ref = wanted
        self._asking -= Counter([pipeline])
        if isinstance(plan, EnforcerError):
            self._outages[pipeline] = (time.monotonic() + RETRY_SECONDS, str(plan))
            log.warning(
                "waiting for the schema registry",
                contract=pipeline.name,
                why=str(plan),
                remedy="if it never comes, `enforcer resume --skip` sets the record aside",
            )
            return
        self._outages.pop(pipeline, None)
        pipeline.judge.install(part, ref, plan)
        if plan is None:
            self._unknown_since.setdefault(pipeline, time.monotonic())
