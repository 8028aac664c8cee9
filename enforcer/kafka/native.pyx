# cython: language_level=3
"""A source and a sink of records that use librdkafka's public C interface. See `record_view.pyx`.

Memory safety rests on these:

- a message is destroyed in the call that received it, so no record refers to its consumer;
- a list of headers has one owner: its source, or the producer once it has queued the record;
- a `Receiver` or a `Topic` keeps its client alive, and lets go of its own handle first;
- our queue holds only records and their errors. The Python client's callbacks would crash if they
  ran outside its own calls, so their queue is never served here.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t
from libc.string cimport strlen

from enforcer.kafka.record_view cimport RecordSink, RecordSource, RecordView, Slice
from enforcer.kafka.record_view cimport bytes_of, slice_of

from confluent_kafka import KafkaError

from enforcer.kafka.clients import address_of
from enforcer.kafka.headers import UnreadableHeaders
from enforcer.kafka.record import FetchError

ctypedef struct Message:  # rd_kafka_message_t
    int error
    void *topic
    int32_t partition
    const char *value
    size_t value_size
    const char *key
    size_t key_size
    int64_t offset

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


cdef inline bytes copy_of(const char *data, size_t size):
    return bytes_of(Slice(data, size, NULL))


cdef void *pack(list headers) except NULL:
    cdef bytes content
    cdef Slice value
    cdef Py_ssize_t size = 0
    cdef void *packed = headers_new(len(headers))
    try:
        for name, content in headers:
            text, value = PyUnicode_AsUTF8AndSize(name, &size), slice_of(content)
            header_add(packed, text, size, value.data, value.size)
    except BaseException:
        headers_destroy(packed)
        raise
    return packed


cdef object unpack(void *packed):
    """A list, or UnreadableHeaders. The plugin has marked any name that holds a NUL."""
    cdef const char *name
    cdef const char *value
    cdef size_t size
    cdef list headers = []
    while not header_at(packed, len(headers), &name, &value, &size):
        try:
            headers.append((PyUnicode_DecodeUTF8(name, strlen(name), NULL), copy_of(value, size)))
        except UnicodeDecodeError as error:
            return UnreadableHeaders(error)
    return headers


cdef inline bint is_alike(const char *name, const char *other, size_t length) noexcept:
    """Ignores case. It also confuses some punctuation, which only costs an unpacking."""
    for at in range(length):
        if name[at] | 32 != other[at] | 32:
            return False
    return True


cdef bint can_stay_packed(void *packed, tuple wanted) except -1:
    """Whether no name is wanted, and all are ASCII, which proves that they are readable."""
    cdef const char *name
    cdef const char *value
    cdef size_t size, length, index = 0
    cdef bytes one
    while not header_at(packed, index, &name, &value, &size):
        length = 0
        while <signed char>name[length] > 0:
            length += 1
        if name[length]:
            return False
        for one in wanted:
            if <size_t>len(one) == length and is_alike(name, one, length):
                return False
        index += 1
    return True


@cython.final
cdef class NativeSource(RecordSource):
    """Keys and values are copied out of their messages. Headers stay in librdkafka's own lists."""

    def __dealloc__(self):
        for index in range(self.count):
            if self.views[index].headers:
                headers_destroy(self.views[index].headers)

    cdef int take(self, Message *message) except -1:
        cdef const char *name
        cdef const char *content
        cdef size_t size, index = 0
        key = copy_of(message.key, message.key_size)
        value = copy_of(message.value, message.value_size)
        cdef RecordView *record = self.add(message.offset, timestamp_of(message, NULL), key, value)
        detach_headers(message, &record.headers)  # the plugin has replaced any that would fail
        while record.headers and not header_at(record.headers, index, &name, &content, &size):
            self.note_header(record, name, strlen(name), size if content else 0)
            index += 1
        return 0

    cdef object headers(self, RecordView *record, tuple wanted):
        if record.headers_given_away:
            raise RuntimeError("the record has given its headers to the producer")
        if not record.headers or (wanted is not None and can_stay_packed(record.headers, wanted)):
            return None
        return unpack(record.headers)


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

    cdef inline bint queue(
        self, int32_t partition, Slice *key, Slice *value, int64_t timestamp, void *headers
    ) noexcept:
        """Returns whether the producer has taken the record, and with it the headers."""
        return self.handle and not producev(
            self.client,
            <int>FLAGS, <int>FLAG_COPY,
            <int>TOPIC_HANDLE, self.handle,
            <int>PARTITION, partition,
            <int>KEY, key.data, <size_t>key.size,
            <int>VALUE, value.data, <size_t>value.size,
            <int>TIMESTAMP, timestamp,
            <int>HEADERS, headers,
            <int>END,
        )

    cdef bint queue_listed(
        self, int32_t partition, Slice *key, Slice *value, int64_t timestamp, list headers
    ) except -1:
        cdef void *packed = pack(headers) if headers else NULL
        if self.queue(partition, key, value, timestamp, packed):
            return True
        if packed:
            headers_destroy(packed)
        return False


@cython.final
@cython.internal
cdef class NativeSink(RecordSink):
    cdef Topic handle

    cdef int send(
        self, RecordSource source, RecordView *record, Slice *value, int64_t timestamp, list headers
    ) except -1:
        if headers is None and type(source) is NativeSource and not record.headers_given_away:
            if self.handle.queue(self.partition, &record.key, value, timestamp, record.headers):
                record.headers, record.headers_given_away = NULL, record.headers != NULL
                return 0
        else:
            if headers is None:
                headers = source.headers(record, None)
            if self.handle.queue_listed(self.partition, &record.key, value, timestamp, headers):
                return 0
        # Nothing was queued, so the client can try for itself and raise its usual error.
        return RecordSink.send(self, source, record, value, timestamp, headers)


@cython.final
cdef class Sender:
    """Call it as you would `Producer.produce`, which searches all topics for every record."""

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

    def sink(self, str topic not None, int32_t partition):
        cdef NativeSink sink = NativeSink(self.producer.produce, topic, partition)
        sink.handle = self.topic(topic)
        return sink

    def __call__(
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
        cdef Slice key_slice = slice_of(key), value_slice = slice_of(value)
        if callback is None and on_delivery is None:
            if known.queue_listed(partition, &key_slice, &value_slice, timestamp, headers):
                return
        # Nothing was queued, so the client can try for itself and raise its usual error.
        self.producer.produce(
            topic, value, key, partition, callback, on_delivery, timestamp, headers
        )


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
    cdef NativeSource source = NativeSource()
    source.reserve(count)
    for index in range(count):
        source.take(messages[index])
    return source.delivery(text_of(topic_name(messages[0].topic)), messages[0].partition)
