"""The librdkafka properties that users may not change, because a promise rests on them."""

from collections.abc import Mapping

from enforcer.errors import EnforcerError

# Property: the values that agree with ours, and why no other will do.
_FIXED: dict[str, tuple[tuple[str, ...], str]] = {
    "isolation.level": (("read_committed",), "aborted records would be forwarded"),
    "enable.auto.commit": (("false",), "offsets must commit with the records they cover"),
    "auto.commit.enable": (("false",), "offsets must commit with the records they cover"),
    "enable.idempotence": (("true",), "a retry would double records"),
    "acks": (("all", "-1"), "a lost leader would lose records"),
    "request.required.acks": (("all", "-1"), "a lost leader would lose records"),
    "auto.offset.reset": ((), "records would be skipped in silence; use --start"),
    "allow.auto.create.topics": (("false",), "keys would move; use --create-topics"),
    "group.id": ((), "progress is kept under the namespace; use --namespace"),
    "group.instance.id": ((), "it comes from --instance-id"),
    "transactional.id": ((), "it comes from --namespace and --instance-id"),
    "group.protocol": (("classic",), "a restarted relay would wait for its own old session"),
    "partition.assignment.strategy": (("cooperative-sticky",), "replicas must agree on it"),
    "enable.partition.eof": ((), "readers need it to find the end of a topic"),
    "delivery.report.only.error": (("false",), "deliveries could not be confirmed"),
    "metadata.broker.list": ((), "use --bootstrap"),
    "test.mock.num.brokers": ((), "the embedded cluster has no real transactions"),
}

# The Python binding's own, beside its callbacks.
_OBJECTS = ("logger", "on_commit", "on_delivery", "default.topic.config")
_OAUTH_ADVICE = ". For MSK use --kafka-auth msk-iam, and otherwise sasl.oauthbearer.method=oidc"

# We calculate with these. librdkafka would take "64k" for 64.
_NUMBERS = ("transaction.timeout.ms", "batch.size")


def check_properties(properties: Mapping[str, str]) -> None:
    refusals = []
    for name, value in properties.items():
        # librdkafka also accepts topic properties under this prefix.
        fixed = _FIXED.get(name.removeprefix("topic."))
        if fixed and value.lower() not in fixed[0]:
            refusals.append(f"the Kafka property {name} cannot be changed: {fixed[1]}")
        if name.replace(".", "_").endswith("_cb") or name in _OBJECTS:
            advice = _OAUTH_ADVICE if name.startswith("oauth") else ""
            refusals.append(f"the Kafka property {name} takes code, so it cannot be set{advice}")
        if name in _NUMBERS and not (value.isascii() and value.isdigit()):
            refusals.append(f"the Kafka property {name} takes a whole number, not {value!r}")
    if refusals:
        raise EnforcerError("\n".join(refusals))
