"""Kafka's errors, put in words that say what to do."""

from confluent_kafka import KafkaError

from enforcer.errors import EnforcerError

DENIED = frozenset(
    {
        KafkaError.TOPIC_AUTHORIZATION_FAILED,
        KafkaError.GROUP_AUTHORIZATION_FAILED,
        KafkaError.CLUSTER_AUTHORIZATION_FAILED,
        KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    }
)
UNKNOWN_TOPIC = frozenset(
    {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION}
)
COORDINATOR_MOVING = frozenset(
    {
        KafkaError.NOT_COORDINATOR,
        KafkaError.COORDINATOR_NOT_AVAILABLE,
        KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    }
)
UNANSWERED = frozenset(
    {
        KafkaError._TIMED_OUT,
        KafkaError._TIMED_OUT_QUEUE,
        KafkaError._TRANSPORT,
        KafkaError._ALL_BROKERS_DOWN,
        KafkaError._RESOLVE,
        KafkaError._WAIT_COORD,
    }
)


class KafkaTrouble(EnforcerError):
    """A call to the cluster failed. `code` is Kafka's error code."""

    def __init__(self, message: str, code: int = KafkaError._FAIL) -> None:
        super().__init__(message)
        self.code = code


def explain(
    doing: str, error: KafkaError, bootstrap: str, cause: KafkaError | None
) -> KafkaTrouble:
    """`cause` is the last connection error: a wrong password or CA otherwise reads as a timeout."""
    if error.code() in UNANSWERED and cause is not None:
        error = cause
    code = error.code()
    if code in (KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED):
        advice = (
            f"Kafka at {bootstrap} refused the credentials. "
            "Check sasl.mechanism, sasl.username and sasl.password, or the OAuth client or IAM role"
        )
    elif code == KafkaError._SSL:
        advice = (
            f"TLS with Kafka at {bootstrap} failed. Check ssl.ca.location and, for mutual TLS, "
            "ssl.certificate.location and ssl.key.location"
        )
    elif code in UNANSWERED:
        advice = (
            f"Kafka at {bootstrap} does not answer. "
            "Check that it is up, --bootstrap, and security.protocol"
        )
    elif code == KafkaError.INVALID_REPLICATION_FACTOR:
        advice = "it has too few brokers. Pass a lower --replication"
    elif code in DENIED:
        advice = "Kafka denied it. Grant the ACLs listed in docs/guarantees.md"
    else:
        return KafkaTrouble(f"cannot {doing}: {error.str()}", code)
    return KafkaTrouble(f"cannot {doing}: {advice} ({error.str()})", code)
