"""The clients that the relay is given. Each call may be slow, fail, or be its process's last."""

import json
from dataclasses import replace
from types import SimpleNamespace

from confluent_kafka import OFFSET_INVALID, KafkaError, KafkaException, Message, TopicPartition

from enforcer.kafka.cluster import TIMEOUT_SECONDS, Cluster
from enforcer.registry.errors import RegistryUnavailable
from enforcer.registry.schemas import RegisteredSchema
from tests.simulation.broker import Member

DOZE_SECONDS = 0.3
REFUSED = ("refuse", b"me")  # the header of a record that a published topic will not take


def failure(code, **how):
    return KafkaException(KafkaError(code, **how))


class Client:
    def __init__(self, world):
        self.world, self.broker, self.scheduler = world, world.broker, world.scheduler
        self.random = world.scheduler.random

    def request(self, name):
        if self.world.call(name):
            raise failure(KafkaError._TIMED_OUT)


class FakeCluster(Client, Cluster):
    @property
    def admin(self):
        return self

    def poll(self, _timeout):
        pass

    def create_partitions(self, requests, request_timeout):
        self.request("metadata")
        for one in requests:
            self.broker.grow(one.topic, one.new_total_count)
        return {one.topic: SimpleNamespace(result=lambda _: None) for one in requests}

    def __init__(self, world, settings):
        Client.__init__(self, world)
        Cluster.__init__(self, settings)

    def consumer(self, group, *, group_instance_id=None, enable_partition_eof=False, **more):
        consumer = Consumer(self.world, group, group_instance_id, enable_partition_eof)
        consumer.sees_all = more.get("isolation_level") == "read_uncommitted"
        return consumer

    def producer(self, transactional_id, **_):
        return Producer(self.world, transactional_id)

    def _retire(self, admin):
        pass

    def _ask(self, name, answer):
        """An answer may be out of date by the time that it arrives."""
        with self.doing(name):
            self.request(name)
            found = answer()
        self.world.travel()
        return found

    def _logs(self, topic):
        if topic not in self.broker.topics:
            raise failure(KafkaError.UNKNOWN_TOPIC_OR_PART)
        return self.broker.topics[topic].logs

    def partition_counts(self, timeout=None):
        topics = self.broker.topics
        return self._ask("metadata", lambda: {name: len(t.logs) for name, t in topics.items()})

    def partitions(self, topic):
        return self._ask("metadata", lambda: [log.number for log in self._logs(topic)])

    def topic_ids(self, topics, timeout=None):
        known = self.broker.topics
        return self._ask("topic_ids", lambda: {t: known[t].id for t in topics if t in known})

    def topic_configs(self, topics):
        def config(topic):
            return {"cleanup.policy": "compact" if topic.startswith("enforcer.") else "delete"}

        known = self.broker.topics
        return self._ask("metadata", lambda: {t: config(t) for t in topics if t in known})

    def create_topics(self, plans):
        def create():
            missing = [plan for plan in plans if plan.name not in self.broker.topics]
            for plan in missing:
                self.broker.create(plan.name, plan.partitions)
            return [plan.name for plan in missing]

        return self._ask("metadata", create)

    def commits(self, group, places, *, stable):
        def answer():
            keys = [(group, *place) for place in places]
            if stable and not self.scheduler.wait(
                lambda: not self.broker.pending(keys), TIMEOUT_SECONDS
            ):
                raise failure(KafkaError._TIMED_OUT)
            offsets, metadata = self.broker.offsets, self.broker.metadata
            return {k[1:]: (offsets[k], metadata.get(k, "")) for k in keys if k in offsets}

        return self._ask("committed", answer)

    def assigned(self, group):
        members = self.broker.groups[group].members
        return self._ask("metadata", lambda: {p for m in members.values() for p in m.target})

    def watermarks(self, topic, *, committed=True):
        return self._ask(
            "watermarks", lambda: {log.number: _marks(log, committed) for log in self._logs(topic)}
        )

    def watermarks_of(self, places, *, committed=True):
        def answer():
            logs = {place: self.broker.log(*place) for place in places}
            return {place: _marks(log, committed) for place, log in logs.items() if log}

        return self._ask("watermarks", answer)

    def offsets_at(self, topic, time_ms):
        def first(log):
            later = (one for one in log.entries[log.start :] if one and one.timestamp >= time_ms)
            return next((one.offset for one in later), log.stable_end)

        return self._ask(
            "watermarks", lambda: {one.number: first(one) for one in self._logs(topic)}
        )

    def unstable(self, places, *, partial=False):
        def answer():
            logs = {place: self.broker.log(*place) for place in places}
            if not partial and None in logs.values():
                raise failure(KafkaError.UNKNOWN_TOPIC_OR_PART)
            return {place: (log.stable_end, log.end) for place, log in logs.items() if log}

        return lambda: self._ask("watermarks", answer) if places else {}


def _marks(log, committed):
    return log.start, log.stable_end if committed else log.end


class Cursor:
    def __init__(self, offset):
        self.offset = max(offset, 0)
        self.position = OFFSET_INVALID  # until something is consumed
        self.paused = False
        self.watermarks = (OFFSET_INVALID, OFFSET_INVALID)
        self.told_end = None
        self.due = 0.0  # when the fetch that is under way returns


class Consumer(Client):
    def __init__(self, world, group, instance, tells_end):
        super().__init__(world)
        self._name, self._instance, self._tells_end = group, instance, tells_end
        self._group = self.broker.groups[group] if instance else None
        self._member = None
        self._topics = []
        self._announced = False
        self._cursors = {}

    def subscribe(self, topics, on_assign, on_revoke, on_lost):
        self._topics, self._callbacks = topics, (on_assign, on_revoke, on_lost)

    def unsubscribe(self):
        self._topics = []

    def close(self):
        """A static member does not leave its group."""
        if self._member is not None and self._cursors:
            self._callbacks[1](self, _partitions(self._cursors))

    def list_topics(self, topic, timeout):
        """A reader asks only so that the client learns the leaders, which the model needn't."""

    def consumer_group_metadata(self):
        return self._name, self._instance, self._member, self._group and self._group.generation

    def incremental_assign(self, partitions):
        for at in partitions:
            assert (at.topic, at.partition) not in self._cursors, "assigned twice"
            self._cursors[at.topic, at.partition] = Cursor(at.offset)

    def incremental_unassign(self, partitions):
        for at in partitions:
            del self._cursors[at.topic, at.partition]

    def pause(self, partitions):
        for at in partitions:
            self._cursors[at.topic, at.partition].paused = True

    def resume(self, partitions):
        for at in partitions:
            self._cursors[at.topic, at.partition].paused = False

    def seek(self, at):
        if self.world.strikes("seek"):
            raise failure(KafkaError._STATE)
        cursor = self._cursors[at.topic, at.partition]
        cursor.offset, cursor.position = at.offset, OFFSET_INVALID

    def position(self, partitions):
        places = [(at.topic, at.partition) for at in partitions]
        return [TopicPartition(*place, self._cursors[place].position) for place in places]

    def get_watermark_offsets(self, at, cached):
        cursor = self._cursors.get((at.topic, at.partition))
        return cursor.watermarks if cursor else (OFFSET_INVALID, OFFSET_INVALID)

    def consume(self, count, timeout):
        if self._group is not None and (fenced := self._keep_up()) is not None:
            return [fenced]
        messages = self._fetch(count)
        if not messages and timeout:
            if self._group is None:
                self.scheduler.sleep(timeout)
            else:
                self.scheduler.doze(DOZE_SECONDS if timeout > 0.02 else 0.04)
            messages = self._fetch(count)
        if messages and self.world.strikes("consume"):
            raise failure(KafkaError._FAIL)
        return messages

    def _fetch(self, count):
        messages, cursors = [], list(self._cursors.items())
        if len(cursors) > 1:
            first = int(self.random.random() * len(cursors))
            cursors = cursors[first:] + cursors[:first]
        for place, cursor in cursors:
            if place[0] in self.broker.unreadable:
                raise failure(KafkaError.TOPIC_AUTHORIZATION_FAILED)
            if not cursor.paused and (log := self.broker.log(*place)):
                self._read(log, cursor, messages, count)
        return messages

    def _read(self, log, cursor, messages, count):
        if not log.start <= cursor.offset <= log.end:
            cursor.offset = log.start
        visible_end = log.end if self.sees_all else log.stable_end
        if cursor.offset < visible_end and not cursor.due:
            slow = log.topic in self.world.slow or self.world.strikes("slow_fetch")
            cursor.due = self.scheduler.now + 0.5 * slow
        if self.scheduler.now < cursor.due:
            return
        cursor.due = 0.0
        cursor.watermarks, first = (log.start, log.end), cursor.offset
        end = min(visible_end, first + self.world.fetch_offsets)
        while cursor.offset < end and len(messages) < count:
            record = log.entries[cursor.offset]
            cursor.position = cursor.offset = cursor.offset + 1
            if record is None or not (record.committed or self.sees_all):
                continue
            error = KafkaError(KafkaError._BAD_MSG) if self.world.strikes("bad_batch") else None
            content = (
                (None,) * 3 if error else (record.key, record.value, record.headers[:] or None)
            )
            messages.append(
                Message(
                    log.topic, log.number, record.offset, *content, error, (1, record.timestamp)
                )
            )
        if self._group is not None and cursor.offset > first:
            self.scheduler.note("fetched", log.topic, log.number, first, "to", cursor.offset)
        if self._tells_end and cursor.told_end != cursor.offset == visible_end:
            cursor.told_end, error = cursor.offset, KafkaError(KafkaError._PARTITION_EOF)
            messages.append(Message(log.topic, log.number, cursor.offset, error=error))

    def _keep_up(self):
        """Serves the rebalances. Returns an error if another process has taken our instance id."""
        group, member = self._group, self._member
        if member is None and not self._topics:
            return None
        on_assign, on_revoke, on_lost = self._callbacks
        if member is not None and group.members.get(self._instance) is not member:
            if self._instance in group.members:
                return Message(error=KafkaError(KafkaError.FENCED_INSTANCE_ID))
            on_lost(self, _partitions(self._cursors))
            self._cursors, member = {}, None
        if member is None:
            self._member = member = Member(self.scheduler.process, self._topics)
            self._announced = False
            group.join(self._instance, member)
        if member.topics != self._topics:
            member.topics = self._topics
            group.rebalance()
        if revoked := member.owned - member.target:
            self.scheduler.note("revoked", sorted(revoked))
            on_revoke(self, _partitions(revoked))
            self.incremental_unassign(_partitions(revoked))
            member.owned -= revoked
            group.generation += 1
            self.broker.stir()
        elif not self._announced or member.target != member.owned:
            given = member.target.difference(*(one.owned for one in group.members.values()))
            if given or not self._announced:
                self.scheduler.note("given", sorted(given))
                member.owned |= given
                self._announced = True
                on_assign(self, _partitions(given))
        return None


def _partitions(places):
    return [TopicPartition(*place) for place in sorted(places)]


class Producer(Client):
    def __init__(self, world, transactional_id):
        super().__init__(world)
        self._id = transactional_id
        self._epoch = self._transaction = self._error = None
        self._begun = False
        self._queue = []

    def init_transactions(self, seconds):
        self.request("init")
        self.broker.fence(self._id)
        self._epoch = self.broker.epochs[self._id]
        self._await_markers()
        self.request("init_answer")

    def begin_transaction(self):
        assert not self._begun, "a transaction is open already"
        if self.world.strikes("begin"):
            raise failure(KafkaError._STATE)
        self._begun, self._transaction = True, None

    def produce(self, topic, value, key, partition, report=None, _=None, timestamp=0, headers=None):
        assert self._begun, "no transaction is open"
        self.world.writes.add((self._id, topic))
        if self._error is not None:
            raise failure(KafkaError._STATE)
        if self.world.strikes("produce"):
            raise self.random.choice([BufferError(), failure(KafkaError._UNKNOWN_PARTITION)])
        self._queue.append((topic, partition, report, (key, value, headers, timestamp)))

    def poll(self, timeout):
        if self.world.strikes("poll"):
            raise failure(KafkaError._FATAL)
        if self._queue and self.random.random() < 0.5 and self._id not in self.broker.transactions:
            self._send()

    def purge(self, blocking):
        self._queue, self._error = [], KafkaError(KafkaError._PURGE_QUEUE)

    def flush(self, timeout):
        if self._queue:
            lost = self.world.call("send")
            self._await_markers()
            self._send(KafkaError(KafkaError._MSG_TIMED_OUT) if lost else None)
        return 0

    def send_offsets_to_transaction(self, offsets, metadata, timeout):
        self._request("send_offsets", timeout)
        self._await_markers()
        self._check()
        name, instance, member, generation = metadata
        group = self.broker.groups[name]
        # Kafka checks only a producer that claims to speak for a member.
        if instance and (member is None or group.members.get(instance) is not member):
            raise failure(KafkaError.UNKNOWN_MEMBER_ID)
        if instance and generation != group.generation:
            raise failure(KafkaError.ILLEGAL_GENERATION)
        if not all(self.broker.log(at.topic, at.partition) for at in offsets):
            raise failure(KafkaError.UNKNOWN_TOPIC_OR_PART)
        self._open().offsets |= {(name, at.topic, at.partition): at.offset for at in offsets}
        self._open().metadata |= {(name, at.topic, at.partition): at.metadata for at in offsets}
        self._open().sent = self.scheduler.now
        self._request("send_offsets_answer", timeout)

    def commit_transaction(self, timeout):
        self.flush(timeout)
        self._request("commit", timeout)
        self._check()
        if transaction := self._transaction:
            if self.world.strikes("commit_late"):  # the request outlives the caller's patience
                delay = self.random.random() * 0.3
                self.scheduler.later(delay, lambda: self.broker.decide(transaction, "committed"))
                raise failure(KafkaError._TIMED_OUT)
            self.broker.decide(transaction, "committed")
        self._request("commit_answer", timeout)
        self._begun = False

    def abort_transaction(self, timeout):
        self._request("commit", timeout)
        self._check()
        if self._transaction:
            self.broker.decide(self._transaction, "aborted")
        self._begun = False

    def _request(self, name, timeout):
        if self.world.call(name):
            how = self.random.random()
            if how < 0.2:  # these calls can ignore their timeouts
                self.scheduler.sleep(timeout + 1)
            raise failure(KafkaError._TIMED_OUT, retriable=how < 0.5)

    def _check(self):
        if self._epoch != self.broker.epochs[self._id]:
            raise failure(KafkaError._FENCED, fatal=True)
        if self._error is not None:
            raise KafkaException(self._error)

    def _await_markers(self):
        def settled():
            last = self.broker.transactions.get(self._id)
            return last is None or last.decision is None

        self.scheduler.wait(settled, TIMEOUT_SECONDS)

    def _open(self):
        self._transaction = self._transaction or self.broker.begin(self._id)
        return self._transaction

    def _send(self, lost=None):
        queue, self._queue = self._queue, []
        lost_from = int(self.random.random() * len(queue))
        # The broker refuses a whole batch for one record's sake.
        refused = {
            (topic, number)
            for topic, number, _, (_, _, headers, _) in queue
            if headers and REFUSED in headers and topic in self.world.published
        }
        for index, (topic, number, report, content) in enumerate(queue):
            log, error = self.broker.log(topic, number), None
            if self._epoch != self.broker.epochs[self._id]:
                error = KafkaError(KafkaError._FENCED)
            elif self._error is not None:
                error = KafkaError(KafkaError._PURGE_QUEUE)
            elif log is None or topic in self.broker.unwritable:
                error = KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED)
            elif (topic, number) in refused:
                error = KafkaError(KafkaError.INVALID_RECORD)
            elif lost is not None and index >= lost_from:
                error = lost
            else:
                self.broker.append(log, *content, self._open())
            if self._error is None:
                self._error = error
            if report is not None:
                place, stamp = (topic, number, log.end - 1 if log else -1), (1, content[3])
                report(error, Message(*place, content[0], None, None, None, stamp))


class Registry(Client):
    def __init__(self, world, schemas):
        super().__init__(world)
        self._schemas = schemas

    def fetch(self, ref, *_):
        self._reach()
        schema = self._schemas.get(ref)
        return schema and RegisteredSchema(json.dumps(schema), id=ref)

    def lookup(self, subject, schema, deleted=False):
        """Every subject holds every schema already, so nothing is registered."""
        self._reach()
        return replace(schema, id=1)

    def _reach(self):
        if self.world.call("registry") or self.scheduler.now < self.world.registry_back_at:
            raise RegistryUnavailable("the registry is away")
