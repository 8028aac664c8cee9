# cython: language_level=3
"""Records as the forwarding loop sees them: a source gives views, and a sink takes them.

A view (see record_view.pxd) is plain C data that points into memory which its source owns. It is
valid for as long as the source lives, and nobody else frees any of it. The one exception is that
a sink may take a record's headers from a source of its own kind, to save a copy. So whoever needs
those headers must read them before the record is sent.

The source and the sink in this file work with Python objects, as the Python client does.
`native.pyx` has a second pair, which uses librdkafka's C interface. Any source works with any sink.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.string cimport memcmp

from enforcer.judge.headers import PREFIX
from enforcer.kafka.record import HEADER_OVERHEAD_BYTES, RECORD_OVERHEAD_BYTES, Delivery

cdef bytes our_prefix = PREFIX.encode()
cdef int64_t header_overhead = HEADER_OVERHEAD_BYTES, record_overhead = RECORD_OVERHEAD_BYTES


cdef class RecordSource:
    """One partition's records, in offset order. To Python, it is a sequence of `Record`s."""

    def __dealloc__(self):
        for index in range(self.count):
            Py_XDECREF(self.views[index].key.owner)
            Py_XDECREF(self.views[index].value.owner)
        PyMem_Free(self.views)

    def __len__(self):
        return self.count

    def __getitem__(self, Py_ssize_t index):
        cdef RecordView *record = self.at(index)
        key, value = bytes_of(record.key), bytes_of(record.value)
        return record.offset, record.timestamp, key, value, self.headers(record, None)

    def delivery(self, str topic, int32_t partition):
        cdef int64_t first = self.at(0).offset
        cdef int64_t end = first
        cdef Py_ssize_t index
        gaps = []
        for index in range(self.count):
            if self.views[index].offset > end:
                gaps.append((end, self.views[index].offset))
            end = self.views[index].offset + 1
        return Delivery(topic, partition, self, self.size, first, end, gaps)

    cdef int reserve(self, Py_ssize_t capacity) except -1:
        """Call it once, before `add`. The views never move, so a pointer to one stays valid."""
        self.views = <RecordView *>PyMem_Calloc(capacity, sizeof(RecordView))
        if not self.views:
            raise MemoryError
        self.capacity = capacity
        return 0

    cdef RecordView *add(self, int64_t offset, int64_t time, bytes key, bytes value) except NULL:
        """Adds a record without headers. The subclass sets them, and calls `note_header`."""
        if self.count == self.capacity:
            raise IndexError(self.count)
        cdef RecordView *record = &self.views[self.count]
        record.offset, record.timestamp = offset, time
        record.key = slice_of(key)
        record.value = slice_of(value)
        Py_XINCREF(record.key.owner)
        Py_XINCREF(record.value.owner)
        self.count += 1
        self.size += record_overhead + record.key.size + record.value.size
        return record

    cdef void note_header(
        self, RecordView *record, const char *name, size_t name_size, size_t value_size
    ) noexcept:
        cdef size_t length = PyBytes_GET_SIZE(our_prefix)
        if name_size >= length and not memcmp(name, PyBytes_AS_STRING(our_prefix), length):
            record.has_our_headers = True
        record.header_bytes += name_size + value_size
        self.size += header_overhead + name_size + value_size

    cdef RecordView *at(self, Py_ssize_t index) except NULL:
        if not 0 <= index < self.count:
            raise IndexError(index)
        return &self.views[index]

    cdef object headers(self, RecordView *record, tuple wanted):
        """All of the record's headers as a list, or None for none, or `UnreadableHeaders`.

        `wanted` holds the names that the caller will look at, as bytes, or is None for any. If
        the headers are readable and none is wanted in any case of its name, a source may answer
        None.
        """
        raise NotImplementedError


@cython.final
cdef class PythonSource(RecordSource):
    cdef list kept  # the headers that the views point to

    def __cinit__(self, list records not None):
        cdef RecordView *record
        cdef Py_ssize_t size = 0
        cdef bytes content
        self.reserve(len(records))
        self.kept = []
        for offset, timestamp, key, value, headers in records:
            record = self.add(offset, timestamp, key, value)
            if headers is not None:
                self.kept.append(headers)
                record.headers = <void *>headers
            for name, content in headers if type(headers) is list else ():
                text = PyUnicode_AsUTF8AndSize(name, &size)
                self.note_header(record, text, size, slice_of(content).size)

    cdef object headers(self, RecordView *record, tuple wanted):
        return <object>record.headers if record.headers else None


cdef class RecordSink:
    """One partition of one topic. This one writes through any function like `Producer.produce`."""

    def __init__(self, produce, str topic not None, int32_t partition):
        self.produce, self.topic, self.partition = produce, topic, partition

    cdef int send(
        self, RecordSource source, RecordView *record, Slice *value, int64_t timestamp, list headers
    ) except -1:
        """Writes the record with this value and timestamp. None keeps the record's own headers."""
        if headers is None and record.headers:
            headers = source.headers(record, None)
        key = bytes_of(record.key)
        self.produce(
            self.topic, bytes_of(value[0]), key, self.partition, None, None, timestamp, headers
        )
        return 0


cdef RecordSink sink_for(produce, str topic, int32_t partition):
    """The quickest sink that writes where `produce` does. A `native.Sender` offers its own."""
    offer = getattr(produce, "sink", None)
    return RecordSink(produce, topic, partition) if offer is None else offer(topic, partition)


cdef Py_ssize_t header_bytes(headers) except -1:
    """What `RecordView.header_bytes` would be for this list."""
    cdef Py_ssize_t total = 0, size = 0
    cdef bytes content
    for name, content in headers:
        PyUnicode_AsUTF8AndSize(name, &size)
        total += size + slice_of(content).size
    return total
