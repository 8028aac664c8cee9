"""The relay's judgement of a stored record, away from the relay."""

from confluent_kafka import Message

from enforcer.clock import now_ms
from enforcer.contract.contract import Contract
from enforcer.judge.judge import ContractJudge
from enforcer.judge.verdict import Headers, Ruling
from enforcer.kafka.headers import UnreadableHeaders
from enforcer.kafka.record import record_time
from enforcer.registry.client import Registry
from enforcer.registry.judging import judge_fetching

REJECTING = ("quarantine", "halt")


class OfflineJudge:
    def __init__(self, contract: Contract, registry: Registry | None) -> None:
        self.judge = ContractJudge(contract)
        self._registry = registry

    def rule(
        self, value: bytes | None, key: bytes | None, headers: Headers, timestamp: int
    ) -> Ruling:
        self.judge.expire_waivers(now_ms())
        return judge_fetching(
            self.judge, self._registry, value, key, headers, record_time(timestamp, now_ms())
        )

    def rule_message(self, message: Message, headers: Headers | UnreadableHeaders) -> Ruling:
        if not isinstance(headers, UnreadableHeaders):
            return self.rule(message.value(), message.key(), headers, message.timestamp()[1])
        found = self.judge.violation("wire.headers", "", headers.expected, headers.observed)
        return self.judge.refuse(found)
