"""Holds the model broker's logs against the promises. It imports nothing of enforcer's.

Each ingress record has a key of its own, which also says what the record is: `17 bad 4` is the
17th record, it breaks a field's constraint, and its `id` is 4.
"""

import json
from collections import Counter, defaultdict

RULES = {
    "bad": "amount:min",
    "halting": "grade:max",
    "unframed": "wire.framing",
    "unregistered": "wire.unknown_schema",
    "refused": "publish.refused",
}


class Broken(AssertionError):
    pass


def require(condition, why):
    if not condition:
        raise Broken(why)


def outputs(broker, topic):
    return [(log.number, one) for log in broker.topics[topic].logs for one in log.committed()]


def waiting(broker, name):
    """The records that are on ingress and on neither output."""
    done = {one.key for topic in (name, f"{name}.dlq") for _, one in outputs(broker, topic)}
    logs = broker.topics[f"{name}.in"].logs
    retained = [one for log in logs for one in log.committed() if one.offset >= log.start]
    return [one.key for one in retained if one.key not in done]


def unobserved(broker, name):
    offsets, logs = broker.offsets, broker.topics[name].logs
    return [
        record.key
        for log in logs
        for record in log.committed()
        if record.offset >= offsets.get(("enforcer.observer", name, log.number), 0)
    ]


def check_enforced(broker, name, *, unique, spoiled=()):
    """`spoiled` are the keys of the records at which enforcer had a bug."""
    published, letters = outputs(broker, name), outputs(broker, f"{name}.dlq")
    copies = Counter(record.key for _, record in published + letters)
    require(max(copies.values(), default=1) == 1, f"doubled: {copies.most_common(3)}")
    require(not waiting(broker, name), f"lost: {waiting(broker, name)}")
    sources = {
        record.key: (age, log.number, record)
        for age, topic in enumerate(broker.history[f"{name}.in"])
        for log in topic.logs
        for record in log.committed()
    }
    require(copies.keys() <= sources.keys(), f"never committed: {copies.keys() - sources.keys()}")
    for written in (published, letters):
        last = {}
        for number, record in written:
            age, partition, source = sources[record.key]
            require(last.get(partition, ()) < (age, source.offset), f"reordered: {record.key}")
            last[partition] = (age, source.offset)
            headers = record.headers if written is published else _theirs(record.headers)
            same = record.value == source.value and headers == _theirs(source.headers)
            if written is published:
                same &= (number, record.timestamp) == (partition, source.timestamp)
            require(same, f"altered: {record.key}")

    verdicts = {one.key: dict(one.headers)["enforcer.rules"].decode() for _, one in letters}
    orders = _orders(broker)
    seen = set()
    for key, (age, partition, source) in sources.items():
        if key not in copies:
            continue
        _, kind, identity = key.decode().split()
        expected = RULES.get(kind)
        if unique and kind in ("good", "refused") and (age, partition, identity) in seen:
            expected = "stream.unique"
        if key in spoiled:
            expected = "enforcer.error"
        require(verdicts.get(key) == expected, f"misjudged: {key} as {verdicts.get(key)}")
        if expected is None:
            seen.add((age, partition, identity))
        if expected == RULES["halting"]:
            born = broker.history[f"{name}.in"][age].created_ms
            spans = [span for at, span in orders[f"resume/{name}.in/{partition}"] if at >= born]
            require(any(source.offset in span for span in spans), f"passed a halt: {key}")
    counted = _counted(broker, name)
    require(counted == (len(published), len(letters)), f"miscounted: {name} as {counted}")


def check_losses_told(broker, name, told):
    """`told` has the partition and offset of each record that was reported as lost."""
    done = {one.key for topic in (name, f"{name}.dlq") for _, one in outputs(broker, topic)}
    for log in broker.topics[f"{name}.in"].logs:
        first = broker.first_offsets.get(("enforcer.relay", log.topic, log.number), log.end)
        for record in log.committed():
            known = record.key in done or (log.number, record.offset) in told
            require(known or record.offset < first, f"lost in silence: {record.key}")


def check_observed(broker, name):
    kinds = [
        record.key.split()[1]
        for log in broker.topics[name].logs
        for record in log.committed()
        if record.offset >= broker.first_offsets["enforcer.observer", name, log.number]
    ]
    good, counted = kinds.count(b"good") + kinds.count(b"refused"), _counted(broker, name)
    require(counted == (good, len(kinds) - good), f"miscounted: {name} as {counted}")


def check_writes(writes, observed):
    """`writes` has the transactional id and the topic of all that was produced, even in vain."""
    for writer, topic in writes:
        watching = "observer" in writer or topic.split(".")[0] in observed
        require(topic.startswith("enforcer.") or not watching, f"an observer wrote to {topic}")


def events(broker, part):
    written = outputs(broker, "enforcer.events")
    return [one for _, record in written for one in json.loads(record.value).get(part, ())]


def _counted(broker, name):
    tallies = [tally for tally in events(broker, "tallies") if tally["contract"] == name]
    return tuple(sum(one.get(what, 0) for one in tallies) for what in ("forwarded", "quarantined"))


def _orders(broker):
    orders = defaultdict(list)
    for record in (r for one in broker.history["enforcer.halts"] for r in one.logs[0].committed()):
        if record.key.startswith(b"resume/") and record.value:
            order = json.loads(record.value)
            span = range(order["halt_offset"], order["until_offset"])
            orders[record.key.decode()].append((order["at"], span))
    return orders


def _theirs(headers):
    return [header for header in headers if not header[0].startswith("enforcer.")]
