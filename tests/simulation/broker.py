"""A model of Kafka: logs, transactions, and groups under the cooperative protocol."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

TRANSACTION_SECONDS = 2.0
SESSION_SECONDS = 1.5


@dataclass(eq=False)
class Transaction:
    writer: str
    decision: str | None = None  # "committed" or "aborted"
    sent: float = 0.0  # when its offsets were
    logs: list = field(default_factory=list)
    offsets: dict = field(default_factory=dict)  # by group, topic and partition
    metadata: dict = field(default_factory=dict)  # of those offsets
    marked: dict = field(default_factory=dict)  # what the marker on each log said


class Record(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: list
    timestamp: int
    transaction: Transaction | None
    log: object
    sequence: int  # among the records of all topics

    @property
    def committed(self):
        one = self.transaction
        return one is None or one.marked.get(self.log, one.decision) == "committed"


class Log:
    def __init__(self, topic, number):
        self.topic, self.number = topic, number
        self.entries = []  # None is a marker. Those before `start` are kept for the checker.
        self.start = 0
        self.open = {}  # the first offset of each transaction without a marker

    @property
    def end(self):
        return len(self.entries)

    @property
    def stable_end(self):
        return min(self.open.values(), default=self.end)

    def committed(self):
        return [record for record in self.entries if record is not None and record.committed]


class Topic(NamedTuple):
    id: str
    logs: list
    created_ms: int


@dataclass(eq=False)
class Member:
    process: object
    topics: list
    owned: set = field(default_factory=set)
    target: set = field(default_factory=set)


class Group:
    def __init__(self, broker):
        self.generation = 0
        self.members = {}  # by instance id
        self._broker = broker

    def join(self, instance, member):
        self.members[instance] = member
        self.rebalance()

    def rebalance(self):
        """Members learn of their targets when they poll. None gets what another still owns."""
        self.generation += 1
        for member in self.members.values():
            member.target = set()
        for name, topic in self._broker.topics.items():
            if takers := [member for member in self.members.values() if name in member.topics]:
                for log in topic.logs:
                    self._broker.scheduler.random.choice(takers).target.add((name, log.number))
        self._broker.stir()

    def expire(self, process):
        if gone := [name for name, one in self.members.items() if one.process is process]:
            self._broker.scheduler.note("the session of", process.name, "ends")
            del self.members[gone[0]]
            self.rebalance()


class Broker:
    def __init__(self, scheduler):
        self.scheduler = scheduler
        self.topics = {}
        self.history = defaultdict(list)  # every topic that has had the name
        self.groups = defaultdict(lambda: Group(self))
        self.offsets = {}
        self.first_offsets = {}
        self.epochs = defaultdict(int)
        self.transactions = {}  # the one without markers, by transactional id
        self.unwritable = set()
        self.unreadable = set()
        self.metadata = {}  # of the offsets
        # Whether a marker is skipped, as by Kafka 4.3 and 4.4. None stands for the offsets' log.
        self.skips = lambda _transaction, _log: False
        self.hanging_offsets = []
        self.late_markers = 0.2  # how often
        self.sequence = itertools.count()
        self._offsets_sent = defaultdict(float)
        self._ids = itertools.count(1)

    def stir(self, topic=None):
        for group in self.groups.values():
            for member in group.members.values():
                if topic is None or topic in member.topics:
                    self.scheduler.stir(member.process)

    def create(self, name, partitions):
        logs = [Log(name, number) for number in range(partitions)]
        self.topics[name] = Topic(f"id{next(self._ids)}", logs, self.scheduler.now_ms)
        self.history[name].append(self.topics[name])

    def grow(self, name, partitions):
        if name in self.topics:
            logs = self.topics[name].logs
            logs += [Log(name, number) for number in range(len(logs), partitions)]

    def delete(self, name):
        del self.topics[name]
        for offsets in (self.offsets, *(one.offsets for one in self.transactions.values())):
            for key in [key for key in offsets if key[1] == name]:
                del offsets[key]

    def rebalance(self):
        for group in self.groups.values():
            group.rebalance()

    def log(self, topic, number):
        logs = self.topics[topic].logs if topic in self.topics else ()
        return logs[number] if number < len(logs) else None

    def append(self, log, key, value, headers=(), timestamp=0, transaction=None):
        if transaction is not None and transaction not in log.open:
            log.open[transaction] = log.end
            transaction.logs.append(log)
        timestamp = timestamp or self.scheduler.now_ms
        content = (key, value, list(headers or ()), timestamp)
        log.entries.append(Record(log.end, *content, transaction, log, next(self.sequence)))
        if transaction is None:
            self.stir(log.topic)

    def begin(self, writer):
        transaction = self.transactions[writer] = Transaction(writer)
        return transaction

    def fence(self, writer):
        self.epochs[writer] += 1
        if writer in self.transactions:
            self.decide(self.transactions[writer], "aborted")

    def time_out(self):
        """Returns a call that aborts the transactions which are open now and still are then."""
        waiting = list(self.transactions.values())
        return lambda: [self.fence(one.writer) for one in waiting if one.decision is None]

    def decide(self, transaction, decision):
        """The coordinator answers at once, and writes the markers afterwards."""
        if transaction.decision is None:
            transaction.decision = decision
            self.scheduler.note(transaction.writer, decision, dict(transaction.offsets))
            if self.scheduler.random.random() >= self.late_markers:
                self._complete(transaction)
            else:
                delay = self.scheduler.random.random() ** 2 * 0.3
                self.scheduler.later(delay, lambda: self._complete(transaction))

    def pending(self, keys):
        return any(
            key in one.offsets
            for one in (*self.transactions.values(), *self.hanging_offsets)
            for key in keys
        )

    def _complete(self, transaction):
        del self.transactions[transaction.writer]
        for log in transaction.logs:
            if self.skips(transaction, log):
                self.scheduler.note("SKIPPED the marker on", log.topic, log.number)
                continue
            log.entries.append(None)
            # A marker decides all that its writer has open, whatever the true outcome was.
            for one in [one for one in log.open if one.writer == transaction.writer]:
                one.marked[log] = transaction.decision
                del log.open[one]
            self.stir(log.topic)
        if transaction.offsets and self.skips(transaction, None):
            self.hanging_offsets.append(transaction)
        elif transaction.offsets:
            ours = [one for one in self.hanging_offsets if one.writer == transaction.writer]
            self.hanging_offsets = [one for one in self.hanging_offsets if one not in ours]
            for one in (*ours, transaction) if transaction.decision == "committed" else ():
                self._store_offsets(one)

    def _store_offsets(self, transaction):
        # Of two commits the one that was sent later stands, whichever has its marker first.
        for key, offset in transaction.offsets.items():
            if transaction.sent > self._offsets_sent[key]:
                self.offsets[key], self._offsets_sent[key] = offset, transaction.sent
                self.metadata[key] = transaction.metadata[key]
        self.first_offsets = transaction.offsets | self.first_offsets
