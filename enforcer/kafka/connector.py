"""Makes Kafka clients with our settings, and remembers why their connections fail."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from enforcer.errors import EnforcerError
from enforcer.kafka.clients import Consumer, Producer
from enforcer.kafka.failures import KafkaTrouble, explain
from enforcer.kafka.msk_iam import MskIam
from enforcer.kafka.properties import check_properties
from enforcer.settings import Settings

Client = TypeVar("Client")

CAUSE_LIFE_SECONDS = 60.0
_TELLING = (KafkaError._AUTHENTICATION, KafkaError._SSL)

_SILENT = logging.Logger("librdkafka", logging.CRITICAL + 1)

# Ours where the user says nothing.
_CONSUMER_DEFAULTS = {
    # 8 MB of prefetch costs no speed against the default 64 MB, given the short back-off.
    "queued.max.messages.kbytes": 8192,
    "fetch.queue.backoff.ms": 5,
}
_PRODUCER_DEFAULTS = {
    "compression.type": "lz4",
    # Topics set their own limits; the client's must not be the tighter one.
    "message.max.bytes": 100_000_000,
    "topic.metadata.propagation.max.ms": 2000,
    "partitioner": "murmur2_random",
    # With the default, sending offsets hangs for ever after the only broker restarts.
    "metadata.recovery.strategy": "none",
}


class Connector:
    def __init__(self, settings: Settings) -> None:
        check_properties(settings.kafka)
        self.settings = settings
        self._iam = MskIam(settings.kafka) if settings.kafka_auth == "msk-iam" else None
        self._cause: KafkaError | None = None
        self._cause_at = 0.0

    def consumer(
        self, group: str, *, defaults: Mapping[str, Any] | None = None, **properties: Any
    ) -> Consumer:
        """Keywords are librdkafka properties with `_` for `.`; users may override `defaults`."""
        fixed = {
            "group.id": group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
        }
        return self._client(
            Consumer, {**_CONSUMER_DEFAULTS, **(defaults or {})}, fixed | properties
        )

    def producer(
        self,
        transactional_id: str | None = None,
        *,
        defaults: Mapping[str, Any] | None = None,
        **properties: Any,
    ) -> Producer:
        fixed: dict[str, Any] = {"enable.idempotence": True}
        if transactional_id is not None:
            fixed["transactional.id"] = transactional_id
        return self._client(
            Producer, {**_PRODUCER_DEFAULTS, **(defaults or {})}, fixed | properties
        )

    def _client(
        self,
        kind: Callable[[dict[str, Any]], Client],
        defaults: Mapping[str, Any],
        fixed: Mapping[str, Any],
    ) -> Client:
        config = {
            "client.id": self.settings.namespace,
            # The client's own lines are not JSON; what matters in them reaches error_cb.
            **({} if "debug" in self.settings.kafka else {"log_level": 0, "logger": _SILENT}),
            "reconnect.backoff.max.ms": 1000,
            "enable.metrics.push": False,
            "allow.auto.create.topics": False,
            **(self._iam.defaults() if self._iam else {}),
            **defaults,
            **self.settings.kafka,
            "bootstrap.servers": self.settings.bootstrap,
            "error_cb": self.note_error,
            **{name.replace("_", "."): v for name, v in fixed.items() if not _is_python(name)},
            **{name: value for name, value in fixed.items() if _is_python(name)},
        }
        try:
            return kind(config)
        except KafkaException as error:
            raise EnforcerError(f"a Kafka property is wrong: {error.args[0].str()}") from None
        except (TypeError, ValueError) as error:
            raise EnforcerError(f"a Kafka property is wrong: {error}") from None

    def note_error(self, error: KafkaError) -> None:
        """Remembers why connections fail, for the next call that times out."""
        if error.code() in _TELLING or (
            error.code() in (KafkaError._TRANSPORT, KafkaError._RESOLVE)
            and not ((cause := self._recent_cause()) and cause.code() in _TELLING)
        ):
            self._cause, self._cause_at = error, time.monotonic()

    def _recent_cause(self) -> KafkaError | None:
        return self._cause if time.monotonic() - self._cause_at < CAUSE_LIFE_SECONDS else None

    def trouble(self, doing: str, error: KafkaError) -> KafkaTrouble:
        return explain(doing, error, self.settings.bootstrap, self._recent_cause())


def _is_python(name: str) -> bool:
    """Whether a keyword is one of the binding's callbacks, whose names keep their underscore."""
    return name.endswith("_cb") or name.startswith("on_")
