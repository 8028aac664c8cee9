"""What operators are told when a partition is held under `transaction`."""

from enforcer.kafka.orphans import NO_LEADER

_MANUAL = 'See "A transaction hangs" in docs/how-to/handle-an-incident.md'


def open_output(topic: str, partition: int, offset: int) -> str:
    if offset == NO_LEADER:
        return (
            f"{topic} partition {partition} has no leader, so a transaction may hang there. "
            "Bring its broker back, and the relay goes on by itself"
        )
    return (
        f"a transaction is open on {topic} partition {partition} from offset {offset}. A relay "
        "heals its own if it has READ on the topic, so grant that, and start any replica that is "
        "gone under its old --instance-id. "
        f"Otherwise `kafka-transactions.sh find-hanging --topic {topic}` names the producer. "
        f"{_MANUAL}"
    )


def open_offsets(group: str) -> str:
    return (
        f"a transaction hangs on __consumer_offsets, so the offsets of {group} are undecided. "
        "Stop every relay first: aborting it while one runs can double records. Then abort it "
        "with kafka-transactions.sh, and move the group past whatever is already on the outputs "
        f"before you start them again. {_MANUAL}"
    )


def unreadable(topic: str) -> str:
    return f"grant the relay READ on {topic}, so that it can restore records that Kafka drops"
