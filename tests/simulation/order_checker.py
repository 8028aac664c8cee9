"""Holds the model broker's logs against `key.order: strict`. It imports nothing of enforcer's.

A record is known by its header `serial`, which its letters and its replayed copies keep. Serials
rise in the order in which the producer wrote the records.
"""

import json
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from tests.simulation.checker import events, outputs, require

STATES = "ABCD"
ALLOWED = {"A": ["B", "C"], "B": ["C", "D"], "C": ["D", "A"], "D": ["A", "B"]}
HELD = "key.held"
NEVER = float("inf")


class Written(NamedTuple):
    """What the producer knows of a record."""

    kind: str
    state: str | None  # None for a tombstone
    parent: int
    mended: bytes | None  # its value after the operator's mend


class Liberties(NamedTuple):
    """What the operator has done that excuses something. It may not have taken effect."""

    unordered: set  # the versions of the contract that lack the clause
    done: Counter


def serial_of(record):
    return int(dict(record.headers)["serial"])


def is_copy(record):
    return "enforcer.replay" in dict(record.headers)


def report_of(letter):
    return json.loads(dict(letter.headers)["enforcer.report"])


def rules_of(letter):
    return dict(letter.headers)["enforcer.rules"].decode().split(",")


class History:
    """What the logs say of each record, by its serial."""

    def __init__(self, broker, name):
        self.broker, self.name = broker, name
        ingress = [record for _, record in outputs(broker, f"{name}.in") if not is_copy(record)]
        self.sources = {serial_of(one): one for one in sorted(ingress, key=serial_of)}
        self.published = _in_time(outputs(broker, name))
        self.letters, self.dismissed_at = defaultdict(list), {}
        places = {}
        for letter in _in_time(outputs(broker, f"{name}.dlq")):
            self.letters[serial_of(letter)].append(letter)
            places[letter.log.number, letter.offset] = serial_of(letter)
        for _, row in outputs(broker, "enforcer.replays"):
            if row.key.startswith(b"dismissed:"):
                for partition, offset, _ in json.loads(row.value)["letters"]:
                    self.dismissed_at.setdefault(places[partition, offset], row.sequence)

    def pending(self):
        done = {*map(serial_of, self.published), *self.dismissed_at}
        return [serial for serial in self.sources if serial not in done]

    def by_key(self):
        """Each key's serials on ingress, and its published records."""
        keys = defaultdict(lambda: ([], []))
        for serial, source in self.sources.items():
            keys[source.key][0].append(serial)
        for record in self.published:
            keys[record.key][1].append(record)
        return keys.items()


def check_order(history, liberties):
    """For each key, the published records are those of ingress, less the dismissed and pending."""
    copies = Counter(map(serial_of, history.published))
    require(max(copies.values(), default=1) == 1, f"doubled: {copies.most_common(3)}")
    strangers = (copies.keys() | history.letters.keys()) - history.sources.keys()
    require(not strangers, f"never committed: {strangers}")
    published_at = {serial_of(record): record.sequence for record in history.published}
    for serial in history.dismissed_at.keys() & copies.keys():
        require(liberties.done["revive"], f"published though dismissed: {serial}")
    for key, (serials, _) in history.by_key():
        ordered = [one for one in serials if not _is_unordered(history, liberties, one)]
        for index, later in enumerate(ordered):
            for earlier in ordered[:index] if later in published_at else ():
                # A dismissed record that is sent after all must still come in its place.
                gone_at = published_at.get(earlier, history.dismissed_at.get(earlier, NEVER))
                # Without the clause, nothing makes one partition wait for another.
                apart = history.sources[earlier].log is not history.sources[later].log
                require(
                    gone_at < published_at[later] or (apart and liberties.unordered),
                    f"overtaken: {earlier} by {later}, of {key}",
                )


def _is_unordered(history, liberties, serial):
    """Whether a contract without the clause has set it aside, or may have sent it late."""
    reports = map(report_of, history.letters.get(serial, ()))
    if any("queue" not in one and one["version"] in liberties.unordered for one in reports):
        return True
    return bool(liberties.unordered and liberties.done["revive"] and serial in history.dismissed_at)


def check_verdicts(history, written, liberties):
    done = liberties.done
    for record in history.published:
        source, facts = history.sources[serial := serial_of(record)], written[serial]
        values = [source.value] if facts.kind != "bad" or done["relax"] else []
        # A mend is for the records that fail, and not for those that only waited behind one.
        failed = any(rules_of(one) != [HELD] for one in history.letters.get(serial, ()))
        values += [facts.mended] if (failed or facts.kind == "bad") and done["mend"] else []
        same = (record.key, record.timestamp) == (source.key, source.timestamp)
        same &= record.value in values and record.headers == source.headers
        require(same, f"altered: {serial}")
    first_letters = {}
    for serial, letters in history.letters.items():
        first_letters.setdefault(letters[0].key, serial)
        possible = {HELD, "stream.transitions", *_RULES.get(written[serial].kind, ())}
        if done["add_partition"]:  # a replay may not have heard of it
            possible.add("key.partition")
        for index, rules in enumerate(map(rules_of, letters)):
            known = set(rules) <= possible and (index or "key.partition" not in rules)
            require(known, f"misjudged: {serial} as {rules}")
    for key, serial in first_letters.items():
        held = rules_of(history.letters[serial][0]) == [HELD]
        require(not held or done["resume"], f"held behind nothing: {serial}, of {key}")


_RULES = {"bad": ["amount:min"], "unframed": ["wire.framing"], "orphan": ["parent:references"]}


def check_transitions(history, written):
    """A record is judged by its key's last published state, whatever waited in between."""
    for key, (serials, published) in history.by_key():
        states = [None, *(written[serial_of(record)].state for record in published)]
        for before, after in pairwise(states):
            require(_may_follow(before, after), f"forbidden: {before} to {after}, of {key}")
        for serial in serials:
            for letter in history.letters.get(serial, ()):
                if "stream.transitions" in rules_of(letter):
                    # A record that was restored after a skipped marker is later than it was judged.
                    seen = sum(record.sequence < letter.sequence for record in published)
                    older = sum(serial_of(record) < serial for record in published)
                    fine = all(_may_follow(states[n], written[serial].state) for n in (seen, older))
                    require(not fine, f"misjudged: {serial} as a forbidden transition")


def _may_follow(before, after):
    return None in (before, after) or after == before or after in ALLOWED[before]


def check_references(history, written, parents):
    born = {int(record.key): record.sequence for _, record in outputs(history.broker, parents)}
    for record in history.published:
        facts = written[serial_of(record)]
        known = facts.state is None or born.get(facts.parent, NEVER) < record.sequence
        require(known, f"an orphan was published: {serial_of(record)}")


def check_counts(history):
    tallies = [one for one in events(history.broker, "tallies") if one["contract"] == history.name]
    counted = [sum(one.get(n, 0) for one in tallies) for n in ("forwarded", "held", "quarantined")]
    held = [rules_of(one) == [HELD] for each in history.letters.values() for one in each]
    expected = [len(history.published), sum(held), len(held) - sum(held)]
    require(counted == expected, f"miscounted: {counted} for {expected}")


def stored_queues(broker):
    """What compaction would leave of the topic of waiting keys."""
    rows = {record.key: record.value for _, record in outputs(broker, "enforcer.waiting")}
    return {key: value for key, value in rows.items() if value}


def _in_time(placed):
    return sorted((record for _, record in placed), key=lambda record: record.sequence)
