"""Why a dead letter cannot be sent back, as far as the letter and today's contract tell."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal, TypeAlias

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.judge.verdict import Ruling
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.limits import SinkLimits
from enforcer.kafka.record import record_time
from enforcer.kafka.topics import message_limit
from enforcer.ops.dlq.letters import DeadLetter
from enforcer.ops.dlq.replay.sender import replay_compression, replay_headers
from enforcer.ops.offline import REJECTING, OfflineJudge
from enforcer.registry.client import Registry

Objection: TypeAlias = Literal[
    "still_failing",
    "unchecked",
    "truncated",
    "headers_lost",
    "refused",
    "other_ingress",
    "unmendable",
    "other_partitions",
]


class Review:
    def __init__(
        self,
        cluster: Cluster,
        registry: Registry | None,
        contract: Contract,
        named: Collection[str],
    ) -> None:
        """`named` are the rules that the operator asked for, and so wants the relay to retry."""
        topics = contract.spec.topics
        self._judge = OfflineJudge(contract, registry)
        self._unchecked = set(self._judge.judge.unchecked) - set(named)
        self.partitions = len(cluster.partitions(topics.ingress))
        counts = cluster.partition_counts()
        configs = cluster.topic_configs(
            [topics.ingress, *(one.spec.topics.published for one in contract.outputs)]
        )
        codec = replay_compression(cluster)
        self.ingress_limit_bytes = message_limit(configs.get(topics.ingress))
        self._published = SinkLimits.of(contract, counts, configs, codec)
        # One refused record would fail its whole transaction, so a close call on size is a no.
        as_published = {topics.published: configs.get(topics.ingress, {})}
        ingress = SinkLimits.of(contract, counts, as_published, codec)
        self._ingress = replace(ingress, dead_letter_bytes=self.ingress_limit_bytes)

    def objection(self, letter: DeadLetter) -> tuple[Objection, tuple[str, ...]] | None:
        """The reason, and the rules behind it."""
        if letter.truncated:
            return "truncated", ()
        if "wire.headers" in letter.rules:
            return "headers_lost", ()
        key, value, timestamp = letter.key, letter.value, letter.source.timestamp
        ruling = self._judge.rule(value, key, letter.headers, timestamp)
        if rules := _rejecting(ruling):
            return "still_failing", rules
        if rules := self._unchecked_rules(letter, ruling):
            return "unchecked", rules
        if self._published.refusal_of_ruling(
            ruling, key, value, letter.headers, timestamp, now_ms()
        ):
            return "still_failing", ("publish.refused",)
        headers = replay_headers(letter.headers, letter.source.offset)
        if (
            letter.source.partition >= self.partitions
            or self._ingress.refusal(key, value, headers, timestamp, now_ms())
            or not self._ingress.takes_dead_letter(key, value, headers)
        ):
            return "refused", ()
        return None

    def halts(self, letter: DeadLetter) -> bool:
        record = (letter.value, letter.key, letter.headers, letter.source.timestamp)
        return self._judge.rule(*record).action == "halt"

    def _unchecked_rules(self, letter: DeadLetter, ruling: Ruling) -> tuple[str, ...]:
        """The stream rules that it broke, and that today's contract would still reject it for.

        Leaving these to the relay is not safe: once `unique` forgets a key, its duplicate passes.
        """
        judge = self._judge.judge
        broken = [
            judge.violation(rule, "", "", "") for rule in letter.rules if rule in self._unchecked
        ]
        if not broken:
            return ()
        return _rejecting(
            judge.amend(ruling, broken, letter.key, record_time(letter.source.timestamp, now_ms()))
        )


def _rejecting(ruling: Ruling) -> tuple[str, ...]:
    return tuple({v.rule: None for v in ruling.violations if v.action in REJECTING})
