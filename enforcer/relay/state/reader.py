"""Reads some fields of a topic's records. It waits for the registry, so the loop must not."""

from typing import Any, NamedTuple

from confluent_kafka import Message

from enforcer import clock
from enforcer.contract.contract import Contract
from enforcer.judge.headers import REPLAY
from enforcer.judge.judge import ContractJudge
from enforcer.kafka.cluster import Cluster
from enforcer.kafka.headers import UnreadableHeaders, headers_of
from enforcer.registry.client import Registry
from enforcer.registry.judging import judge_fetching


class Found(NamedTuple):
    values: tuple[Any, ...]
    passes: bool  # the judge would forward the record
    replayed: bool


class FieldReader:
    def __init__(self, cluster: Cluster, contract: Contract, paths: list[str]) -> None:
        self.judge = ContractJudge(contract)
        self._read = self.judge.reader(paths)
        self._registry = Registry.if_configured(cluster.settings)

    def read(self, message: Message) -> Found | None:
        """None for a tombstone, or for what no consumer could read."""
        value = message.value()
        try:
            headers = headers_of(message)
        except UnreadableHeaders:
            headers = []
        if value is None:
            return None
        timestamp, now_ms = message.timestamp()[1], clock.now_ms()
        time_ms = timestamp if 0 <= timestamp < now_ms else now_ms
        ruling = judge_fetching(self.judge, self._registry, value, message.key(), headers, time_ms)
        if not ruling.readable:
            return None
        passes, replayed = ruling.action in ("forward", "warn"), REPLAY in dict(headers or ())
        return Found(self._read(value, headers), passes, replayed)
