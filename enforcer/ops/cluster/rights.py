"""What this client may see. Kafka's lists leave out the rest in silence, which reads as "none"."""

import uuid

from confluent_kafka import KafkaError
from confluent_kafka.admin import AclOperation

from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.kafka.failures import DENIED, KafkaTrouble

# A new cluster has no group coordinator until somebody asks for one.
_PAST_THE_AUTHORIZER = (
    KafkaError.GROUP_ID_NOT_FOUND,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.NOT_COORDINATOR,
)


def may_describe_cluster(cluster: Cluster) -> bool:
    with cluster.doing("describe the cluster"):
        asked = cluster.admin.describe_cluster(
            include_authorized_operations=True, request_timeout=TIMEOUT_SECONDS
        )
        return AclOperation.DESCRIBE in (cluster.result(asked).authorized_operations or ())


def may_describe_every_group(cluster: Cluster) -> bool:
    """Only an ACL on `*` covers a name that nobody has thought of."""
    unheard_of = uuid.uuid4().hex
    try:
        with cluster.doing("describe a consumer group"):
            asked = cluster.admin.describe_consumer_groups(
                [unheard_of], request_timeout=TIMEOUT_SECONDS
            )
            cluster.result(asked[unheard_of])
    except KafkaTrouble as trouble:
        if trouble.code in DENIED:
            return False
        if trouble.code not in _PAST_THE_AUTHORIZER:
            raise
    return True
