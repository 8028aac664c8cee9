# cython: language_level=3
"""Moves records through librdkafka's public C interface. `clients.py` says when it is used.

Memory safety rests on these:

- a message is destroyed in the call that received it, so no record refers to its consumer;
- a list of headers has one owner: its `Records`, and the producer once it has queued the record;
- a `Receiver` or a `Topic` keeps its client alive, and lets go of its own handle first;
- our queue holds only records and their errors. The Python client's callbacks would crash if they
  ran outside its own calls, so their queue is never served here.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t
from libc.string cimport strcmp, strlen, strncmp

from time import monotonic

from confluent_kafka import KafkaError

from enforcer.judge.headers import PREFIX
from enforcer.kafka.clients import address_of
from enforcer.kafka.headers import UnreadableHeaders
from enforcer.kafka.limits import HEADER_OVERHEAD_BYTES
from enforcer.kafka.record import RECORD_OVERHEAD_BYTES, Delivery, FetchError

ctypedef struct Message:  # rd_kafka_message_t
    int error
    void *topic
    int32_t partition
    const char *value
    size_t value_size
    const char *key
    size_t key_size
    int64_t offset

ctypedef struct Entry:
    int64_t offset
    int64_t timestamp
    void *headers
    bint sent

ctypedef void (*Destroy)(void *thing) noexcept
ctypedef void *(*QueueNew)(void *client) noexcept
ctypedef void *(*QueueOf)(void *client, const char *topic, int32_t partition) noexcept
ctypedef void (*QueueForward)(void *source, void *destination) noexcept
ctypedef Py_ssize_t (*Consume)(void *queue, int wait_ms, Message **, size_t most) noexcept nogil
ctypedef const char *(*Text)(void *thing) noexcept
ctypedef int64_t (*Timestamp)(Message *message, void *kind) noexcept
ctypedef int (*Detach)(Message *message, void **headers) noexcept
ctypedef void *(*HeadersNew)(size_t count) noexcept
ctypedef int (*HeaderAdd)(void *, const char *, Py_ssize_t, const char *, Py_ssize_t) noexcept
ctypedef int (*HeaderAt)(void *, size_t, const char **, const char **, size_t *) noexcept
ctypedef void *(*TopicNew)(void *client, const char *name, void *settings) noexcept
ctypedef int (*Producev)(void *client, ...) noexcept

# Each argument of rd_kafka_producev follows its tag.
cdef enum:
    END = 0
    TOPIC_HANDLE = 2
    PARTITION = 3
    VALUE = 4
    KEY = 5
    FLAGS = 7
    TIMESTAMP = 8
    HEADERS = 10

cdef enum:
    FLAG_COPY = 2


cdef void *find(str name) except NULL:
    return <void *><size_t>address_of(f"rd_kafka_{name}")


cdef QueueNew queue_new = <QueueNew>find("queue_new")
cdef QueueOf queue_of = <QueueOf>find("queue_get_partition")
cdef QueueForward queue_forward = <QueueForward>find("queue_forward")
cdef Destroy queue_destroy = <Destroy>find("queue_destroy")
cdef Consume consume = <Consume>find("consume_batch_queue")
cdef Text error_text = <Text>find("message_errstr")
cdef Timestamp timestamp_of = <Timestamp>find("message_timestamp")
cdef Detach detach_headers = <Detach>find("message_detach_headers")
cdef Destroy message_destroy = <Destroy>find("message_destroy")
cdef HeadersNew headers_new = <HeadersNew>find("headers_new")
cdef HeaderAdd header_add = <HeaderAdd>find("header_add")
cdef HeaderAt header_at = <HeaderAt>find("header_get_all")
cdef Destroy headers_destroy = <Destroy>find("headers_destroy")
cdef TopicNew topic_new = <TopicNew>find("topic_new")
cdef Text topic_name = <Text>find("topic_name")
cdef Destroy topic_destroy = <Destroy>find("topic_destroy")
cdef Producev producev = <Producev>find("producev")

cdef bytes our_prefix = PREFIX.encode()
cdef int64_t header_overhead = HEADER_OVERHEAD_BYTES, record_overhead = RECORD_OVERHEAD_BYTES


cdef inline const char *data_of(bytes content) noexcept:
    if content is None:
        return NULL
    return content


cdef inline size_t size_of(bytes content) noexcept:
    return 0 if content is None else len(content)


cdef inline bytes copy_of(const char *data, size_t size):
    return PyBytes_FromStringAndSize(data, size) if data else None


cdef void *pack(list headers) except NULL:
    cdef str name
    cdef bytes content
    cdef const char *text
    cdef Py_ssize_t size = 0
    cdef void *packed = headers_new(len(headers))
    try:
        for name, content in headers:
            text = PyUnicode_AsUTF8AndSize(name, &size)
            header_add(packed, text, size, data_of(content), size_of(content))
    except BaseException:
        headers_destroy(packed)
        raise
    return packed


cdef object unpack(void *packed, int64_t *stored_bytes, bint *has_ours):
    """A list, None or UnreadableHeaders. The plugin has marked any name that holds a NUL."""
    cdef const char *name
    cdef const char *value
    cdef size_t size, name_size
    if not packed:
        return None
    cdef list headers = []
    while not header_at(packed, len(headers), &name, &value, &size):
        name_size = strlen(name)
        try:
            text = PyUnicode_DecodeUTF8(name, name_size, NULL)
        except UnicodeDecodeError as error:
            return UnreadableHeaders(error)
        headers.append((text, copy_of(value, size)))
        stored_bytes[0] += header_overhead + name_size + (size if value else 0)
        has_ours[0] |= not strncmp(name, our_prefix, len(our_prefix))
    return headers


cdef bint go_unread(void *packed, tuple read, int64_t *stored_bytes) except -1:
    """Whether every name is ASCII, and neither ours nor in `read`. Only then adds their size."""
    cdef const char *name
    cdef const char *value
    cdef size_t size, name_size, index = 0
    cdef int64_t total = 0
    cdef bytes wanted
    while packed and not header_at(packed, index, &name, &value, &size):
        name_size = 0
        while <signed char>name[name_size] > 0:
            name_size += 1
        if name[name_size] or not strncmp(name, our_prefix, len(our_prefix)):
            return False
        for wanted in read:
            if <size_t>len(wanted) == name_size and not strcmp(name, wanted):
                return False
        total += header_overhead + name_size + (size if value else 0)
        index += 1
    stored_bytes[0] += total
    return True


@cython.final
@cython.no_gc  # the collector could otherwise free the producer first
cdef class Topic:
    cdef object producer
    cdef void *client
    cdef void *handle

    def __cinit__(self, producer, bytes name not None):
        self.producer = producer
        self.client = <void *><size_t>producer.handle
        self.handle = topic_new(self.client, name, NULL)

    def __dealloc__(self):
        if self.handle:
            topic_destroy(self.handle)

    cdef bint queue(
        self, int32_t partition, bytes key, bytes value, int64_t timestamp, void *headers
    ) noexcept:
        """Returns whether the producer has taken the record, and with it the headers."""
        return self.handle and not producev(
            self.client,
            <int>FLAGS, <int>FLAG_COPY,
            <int>TOPIC_HANDLE, self.handle,
            <int>PARTITION, partition,
            <int>KEY, data_of(key), size_of(key),
            <int>VALUE, data_of(value), size_of(value),
            <int>TIMESTAMP, timestamp,
            <int>HEADERS, headers,
            <int>END,
        )


@cython.final
cdef class Sender:
    """The Python client's `produce` searches all the producer's topics for every record."""

    cdef object producer
    cdef dict topics

    def __cinit__(self, producer):
        self.producer = producer
        self.topics = {}

    cdef Topic topic(self, str name):
        known = self.topics.get(name)
        if known is None:
            known = self.topics[name] = Topic(self.producer, name.encode())
        return known

    def produce(
        self,
        str topic not None,
        bytes value,
        bytes key,
        int32_t partition,
        callback=None,
        on_delivery=None,
        int64_t timestamp=0,
        list headers=None,
    ):
        cdef Topic known = self.topic(topic)
        cdef void *packed
        if callback is None and on_delivery is None:
            packed = pack(headers) if headers else NULL
            if known.queue(partition, key, value, timestamp, packed):
                return
            if packed:
                headers_destroy(packed)
        # Nothing was queued, so the client can try for itself and raise its usual error.
        self.producer.produce(
            topic, value, key, partition, callback, on_delivery, timestamp, headers
        )


@cython.final
@cython.internal
cdef class Output:
    cdef Topic topic
    cdef int32_t partition
    cdef int64_t room  # for a record's key, value and headers
    cdef bint needs_key


@cython.final
@cython.no_gc
cdef class Records:
    """One partition's records, as a sequence of `Record`s that are built only when asked for."""

    cdef Entry *entries
    cdef Py_ssize_t count
    cdef list keys
    cdef list values

    def __cinit__(self, size_t most):
        self.keys, self.values = [], []
        self.entries = <Entry *>PyMem_Calloc(most, sizeof(Entry))
        if not self.entries:
            raise MemoryError

    def __dealloc__(self):
        for index in range(self.count):
            if self.entries[index].headers:
                headers_destroy(self.entries[index].headers)
        PyMem_Free(self.entries)

    def __len__(self):
        return self.count

    def __getitem__(self, Py_ssize_t index):
        cdef int64_t size = 0
        cdef bint has_ours = False
        if not 0 <= index < self.count:
            raise IndexError(index)
        cdef Entry *entry = &self.entries[index]
        if entry.sent:
            raise RuntimeError("the record has given its headers to the producer")
        headers = unpack(entry.headers, &size, &has_ours)
        return entry.offset, entry.timestamp, self.keys[index], self.values[index], headers

    @staticmethod
    def output(produce, str topic, int32_t partition, int64_t room, bint needs_key):
        """Where `forward` may send records. None unless `produce` is a Sender's."""
        cdef Output output = Output()
        sender = getattr(produce, "__self__", None)
        if not isinstance(sender, Sender):
            return None
        output.topic, output.partition = (<Sender>sender).topic(topic), partition
        output.room, output.needs_key = room, needs_key
        return output

    def forward(
        self,
        Py_ssize_t start,
        Py_ssize_t most,
        int64_t last,
        Output output not None,
        judge,
        tuple read_headers,
        dict tally not None,
        int64_t low,
        int64_t high,
        int64_t now,
        double deadline,
    ):
        """Produces records from `start` for as long as they belong to the run; see `fast_path`.

        Returns how many, the last one's offset (or else `last`), and for the next record its
        ruling, the judge's exception, or None.
        """
        cdef Py_ssize_t count = 0, counted = 0
        cdef int64_t size, time = now
        cdef bint has_ours
        cdef Entry *entry
        cdef bytes key, value, masked
        if not 0 <= start <= start + most <= self.count:
            raise IndexError(start + most)
        boxed_time, clean, ruling = now, None, None
        while count < most and (count & 7 != 7 or <double>monotonic() <= deadline):
            entry = &self.entries[start + count]
            key, value = self.keys[start + count], self.values[start + count]
            if entry.sent or value is None or not low <= entry.timestamp < high:
                break
            size, has_ours, headers = len(value) + size_of(key), False, None
            if read_headers is None or not go_unread(entry.headers, read_headers, &size):
                headers = unpack(entry.headers, &size, &has_ours)
            if has_ours or size > output.room or (output.needs_key and key is None):
                break
            if headers is not None and type(headers) is not list:
                break
            if time != (entry.timestamp if 0 <= entry.timestamp < now else now):
                boxed_time = time = entry.timestamp if 0 <= entry.timestamp < now else now
            try:
                ruling = judge(value, key, headers, boxed_time)
            except Exception as error:
                ruling = error
                break
            if ruling is not clean:
                shared, masked = ruling, ruling.value
                if masked is not None:
                    shared, size, value = ruling.unmasked, size + len(masked) - len(value), masked
                if shared not in tally or size > output.room:
                    break
                if shared is not clean:
                    if count > counted:
                        tally[clean] += count - counted
                    clean, counted = shared, count
            if not output.topic.queue(output.partition, key, value, entry.timestamp, entry.headers):
                break  # the caller's own attempt raises the client's error
            entry.headers, entry.sent, last, ruling = NULL, True, entry.offset, None
            count += 1
        if count > counted:
            tally[clean] += count - counted
        return count, last, ruling


@cython.final
@cython.no_gc
cdef class Receiver:
    """Takes the records of diverted partitions from one queue, so their prefetch has one bound."""

    cdef object consumer
    cdef void *client
    cdef void *queue

    def __cinit__(self, consumer):
        self.consumer = consumer
        self.client = <void *><size_t>consumer.handle
        self.queue = queue_new(self.client)

    def __dealloc__(self):
        if self.queue:
            queue_destroy(self.queue)

    def close(self):
        """Call before the consumer's own `close`, which waits for every handle into it."""
        if self.queue:
            queue_destroy(self.queue)
            self.queue = NULL

    def divert(self, str topic not None, int32_t partition):
        cdef bytes name = topic.encode()
        cdef void *source = queue_of(self.client, name, partition) if self.queue else NULL
        if source:
            queue_forward(source, self.queue)
            queue_destroy(source)

    def receive(self, size_t most, double seconds):
        """Deliveries, and between them FetchErrors, in their order."""
        cdef Py_ssize_t count = 0, start = 0, stop, index
        cdef Message *message
        cdef list parts = []
        if not self.queue:
            raise RuntimeError("the receiver is closed")
        cdef Message **messages = <Message **>PyMem_Calloc(most, sizeof(Message *))
        if not messages:
            raise MemoryError
        try:
            with nogil:
                count = consume(self.queue, <int>(seconds * 1000), messages, most)
            while start < count:
                message, stop = messages[start], start + 1
                if message.error:
                    error = KafkaError(message.error, text_of(error_text(message)))
                    topic = text_of(topic_name(message.topic)) if message.topic else None
                    parts.append(FetchError(error, topic, message.partition))
                else:
                    while stop < count and follows(messages[stop], messages[stop - 1]):
                        stop += 1
                    parts.append(delivery_of(messages + start, stop - start))
                start = stop
        finally:
            for index in range(count):
                message_destroy(messages[index])
            PyMem_Free(messages)
        return parts


cdef str text_of(const char *text):
    return PyUnicode_DecodeUTF8(text, strlen(text), "replace")


cdef inline bint follows(Message *message, Message *previous) noexcept:
    return (
        not message.error
        and message.topic == previous.topic
        and message.partition == previous.partition
        and message.offset > previous.offset
    )


cdef object delivery_of(Message **messages, Py_ssize_t count):
    cdef Records records = Records(count)
    cdef Message *message
    cdef Entry *entry
    cdef Py_ssize_t index
    cdef int64_t size = 0, first = messages[0].offset, end = first
    cdef list gaps = []
    for index in range(count):
        message, entry = messages[index], &records.entries[index]
        records.keys.append(copy_of(message.key, message.key_size))
        records.values.append(copy_of(message.value, message.value_size))
        entry.offset, entry.timestamp = message.offset, timestamp_of(message, NULL)
        detach_headers(message, &entry.headers)  # the plugin has replaced any that would fail
        records.count += 1
        size += record_overhead + message.key_size + message.value_size + bytes_in(entry.headers)
        if message.offset > end:
            gaps.append((end, message.offset))
        end = message.offset + 1
    topic = text_of(topic_name(messages[0].topic))
    return Delivery(topic, messages[0].partition, records, size, first, end, gaps)


cdef int64_t bytes_in(void *headers) noexcept:
    cdef const char *name
    cdef const char *value
    cdef size_t size, index = 0
    cdef int64_t total = 0
    while headers and not header_at(headers, index, &name, &value, &size):
        total += header_overhead + strlen(name) + (size if value else 0)
        index += 1
    return total
