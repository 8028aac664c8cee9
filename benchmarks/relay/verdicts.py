"""Holds a contender's outputs against the mistakes that were planted, so all must agree."""

from collections import defaultdict
from collections.abc import Iterator

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from benchmarks.relay.contenders import Contender
from benchmarks.relay.data import NUMBER_DIGITS, Backlog, Template, number_of
from benchmarks.relay.stage import PATIENCE_SECONDS, Failed, Running


def check_verdicts(
    running: Running, backlog: Backlog, contender: Contender, *, published: bool
) -> int:
    """Returns how many output records were checked. Stop the contender first.

    Every record up to the committed offsets must be on the right output once, unchanged or masked,
    and a dead letter must name the planted rule alone. Without `published`, that topic is not read.
    """
    ends = running.offsets()
    pipelines = running.job.pipelines
    sources = {pipeline.dead_letter: pipeline.ingress for pipeline in pipelines}
    dead_letters = set(sources)
    if published:
        sources |= {pipeline.published: pipeline.ingress for pipeline in pipelines}
    # A view has all that the published topic has, so it is counted as a second ingress.
    views = {pipeline.view: pipeline.ingress for pipeline in pipelines}
    views = views if published and contender.view else {}
    sources |= {view: view for view in views}

    def verdict(template: Template) -> str | None:
        return template.broken if contender.judges else None

    def is_wanted(template: Template, name: str) -> bool:
        is_bad = verdict(template) is not None
        return not is_bad if name in views else published or is_bad

    seen = defaultdict(lambda: bytearray(backlog.each))
    checked = 0
    for message in read_to_end(running.job.bootstrap, list(sources), backlog.partitions):
        key, topic = message.key(), message.topic()
        number = number_of(key)
        rule = None
        if topic in dead_letters:
            rule = dict(message.headers()).get("enforcer.rules", b"no rule").decode()
        expected = verdict(backlog.template(number))
        if rule != expected:
            raise Failed(f"record {number} breaks {expected}, but {topic} has it with {rule}")
        value = backlog.template(number).value(key[-NUMBER_DIGITS:])
        if topic in views:
            value = contender.view(value)
        elif contender.masks is not None and rule is None:
            value = contender.masks(value)
        if message.value() != value:
            raise Failed(f"record {number} was changed on its way to {topic}")
        marks = seen[sources[topic]]
        if marks[number]:
            raise Failed(f"record {number} is on {topic} twice")
        marks[number] = 1
        checked += 1

    for name, ingress in ({topic: topic for topic in backlog.topics} | views).items():
        opening, wanted = (
            bytes(is_wanted(template, name) for template in templates)
            for templates in (backlog.opening, backlog.templates)
        )
        repeated = wanted * (backlog.each // len(wanted) + 1)
        wanted = opening + repeated[len(opening) : backlog.each]
        for partition in range(backlog.partitions):
            end = ends.get((ingress, partition), 0)
            got = seen[name][partition :: backlog.partitions]
            if got != wanted[partition :: backlog.partitions][:end].ljust(len(got), b"\0"):
                raise Failed(f"the outputs of {name} [{partition}] differ from what it committed")
    return checked


def reader(bootstrap: str, **properties: object) -> Consumer:
    return Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": "benchmark-reader",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "fetch.queue.backoff.ms": 5,
            **{name.replace("_", "."): value for name, value in properties.items()},
        }
    )


def read_to_end(bootstrap: str, topics: list[str], partitions: int) -> Iterator[Message]:
    unfinished = {(topic, partition) for topic in topics for partition in range(partitions)}
    consumer = reader(bootstrap, enable_partition_eof=True, fetch_wait_max_ms=20)
    try:
        consumer.assign([TopicPartition(*place, 0) for place in unfinished])
        silences = 0
        while unfinished:
            messages = consumer.consume(500, 0.1)
            silences = 0 if messages else silences + 1
            if silences > PATIENCE_SECONDS * 10:
                raise Failed(f"cannot read {min(unfinished)} to its end")
            for message in messages:
                if not (error := message.error()):
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard((message.topic(), message.partition()))
                else:
                    raise KafkaException(error)
    finally:
        consumer.close()
