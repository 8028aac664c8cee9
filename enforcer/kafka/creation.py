"""Creates topics as safe as their neighbours, and without what a managed cluster won't take.

Clusters word their refusals in their own ways, so none is parsed. After one, the cluster is asked
about each setting in turn, with `validate_only`.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import replace

import structlog
from confluent_kafka import KafkaError

from enforcer.kafka.failures import KafkaTrouble
from enforcer.kafka.topics import PURGEABLE, TopicPlan

log = structlog.get_logger()

USUAL_REPLICAS = 3
CLUSTERS_CHOICE = -1
PLACEMENT = "confluent.placement.constraints"  # stands in for a replication factor
MIN_IN_SYNC = "min.insync.replicas"
# What a new topic takes from the one that it stands beside, where that one sets it.
DURABILITY = (
    MIN_IN_SYNC,
    "unclean.leader.election.enable",
    "flush.messages",
    "flush.ms",
    PLACEMENT,
)
REFUSALS = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)

# Without these a topic would lose records or state, so their refusal is an error.
_ESSENTIAL = ("cleanup.policy", "retention.ms")
# Confluent Cloud's floors. Either still closes segments for compaction far sooner than the default.
_SECOND_BEST = {"segment.bytes": "52428800", "segment.ms": "14400000"}
_SIZE = "max.message.bytes"


def replicated(
    plan: TopicPlan,
    chosen: int | None,
    brokers: int,
    replicas: Mapping[str, int],
    overrides: Mapping[str, Mapping[str, str]],
) -> TopicPlan:
    """`chosen` is --replication. `replicas` and `overrides` describe the existing topics."""
    model = next((name for name in plan.beside if name in replicas), None)
    factor = chosen or (replicas[model] if model else min(USUAL_REPLICAS, brokers))
    theirs = overrides.get(model or "", {})
    config = {name: theirs[name] for name in DURABILITY if name in theirs}
    if model is None and factor >= USUAL_REPLICAS:
        config[MIN_IN_SYNC] = "2"
    if chosen:
        config.pop(PLACEMENT, None)
        # More than there are replicas would refuse every write.
        if chosen == 1 or int(config.get(MIN_IN_SYNC, 0)) > chosen:
            config[MIN_IN_SYNC] = str(chosen)
    factor = CLUSTERS_CHOICE if config.get(PLACEMENT) else factor
    return replace(plan, replicas=factor, config={**config, **plan.config})


class Negotiation:
    """Finds the nearest plan that a cluster takes. `validate` raises KafkaTrouble for others."""

    def __init__(self, validate: Callable[[TopicPlan], object], *, replicas_chosen: bool) -> None:
        self._validate = validate
        self._replicas_chosen = replicas_chosen
        self._agreed: dict[tuple[object, ...], TopicPlan] = {}

    def nearest(self, plan: TopicPlan) -> TopicPlan:
        terms = (plan.partitions, plan.replicas, *sorted(plan.config.items()))
        if terms not in self._agreed:
            self._agreed[terms] = self._negotiate(plan)
        agreed = replace(self._agreed[terms], name=plan.name)
        changed = {
            n: agreed.config.get(n) for n, v in plan.config.items() if agreed.config.get(n) != v
        }
        if agreed.replicas != plan.replicas:
            changed["replication.factor"] = None
        log.info("the cluster limits a topic's settings", topic=plan.name, instead=changed)
        return agreed

    def _negotiate(self, plan: TopicPlan) -> TopicPlan:
        if PURGEABLE.items() <= plan.config.items():
            # It is taken whole or not at all, and plain compaction keeps every row too.
            try:
                return self._with_all_of(plan, PURGEABLE)
            except KafkaTrouble as trouble:
                if trouble.code not in REFUSALS:
                    raise
            others = {n: v for n, v in plan.config.items() if n not in PURGEABLE}
            plan = replace(plan, config=others | {"cleanup.policy": "compact"})
        return self._with_all_of(plan, _ESSENTIAL)

    def _with_all_of(self, plan: TopicPlan, essential: Container[str]) -> TopicPlan:
        agreed = replace(plan, config={n: v for n, v in plan.config.items() if n in essential})
        if not self._takes(agreed):
            agreed = agreed if self._replicas_chosen else replace(agreed, replicas=CLUSTERS_CHOICE)
            self._validate(agreed)
        for name, wanted in plan.config.items():
            if name not in essential and (value := self._value(agreed, name, wanted)):
                agreed = _with(agreed, name, value)
        return agreed

    def _value(self, plan: TopicPlan, name: str, wanted: str) -> str | None:
        for value in filter(None, (wanted, _SECOND_BEST.get(name))):
            if self._takes(_with(plan, name, value)):
                return value
        taken, refused = 0, int(wanted) if name == _SIZE else 0
        while refused - taken > 1:
            middle = (taken + refused) // 2
            if self._takes(_with(plan, name, str(middle))):
                taken = middle
            else:
                refused = middle
        return str(taken) if taken else None

    def _takes(self, plan: TopicPlan) -> bool:
        try:
            self._validate(plan)
        except KafkaTrouble as trouble:
            if trouble.code not in REFUSALS:
                raise
            return False
        return True


def _with(plan: TopicPlan, name: str, value: str) -> TopicPlan:
    return replace(plan, config={**plan.config, name: value})
