from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t


cdef struct Slice:
    const char *data  # NULL for Kafka's null, which is not the same as empty
    Py_ssize_t size
    PyObject *owner  # the `bytes` that holds the data, or NULL if no Python object does


cdef struct RecordView:
    int64_t offset
    int64_t timestamp  # -1 for none
    Slice key
    Slice value
    void *headers  # in a form that only the source knows, or NULL for none
    Py_ssize_t header_bytes  # of their names and values
    bint has_our_headers  # whether a name starts with `enforcer.`
    bint headers_given_away  # to a sink, so that they can't be read again


cdef class RecordSource:
    cdef RecordView *views
    cdef Py_ssize_t count
    cdef Py_ssize_t capacity
    cdef int64_t size  # in memory

    cdef int reserve(self, Py_ssize_t capacity) except -1
    cdef RecordView *add(self, int64_t offset, int64_t time, bytes key, bytes value) except NULL
    cdef void note_header(
        self, RecordView *record, const char *name, size_t name_size, size_t value_size
    ) noexcept
    cdef RecordView *at(self, Py_ssize_t index) except NULL
    cdef object headers(self, RecordView *record, tuple wanted)


cdef class RecordSink:
    cdef object produce
    cdef str topic
    cdef int32_t partition

    cdef int send(
        self, RecordSource source, RecordView *record, Slice *value, int64_t timestamp, list headers
    ) except -1


cdef RecordSink sink_for(produce, str topic, int32_t partition)
cdef Py_ssize_t header_bytes(headers) except -1


cdef inline Slice slice_of(bytes content) noexcept:
    """The caller keeps `content` alive for as long as it uses the slice."""
    if content is None:
        return Slice(NULL, 0, NULL)
    return Slice(PyBytes_AS_STRING(content), PyBytes_GET_SIZE(content), <PyObject *>content)


cdef inline bytes bytes_of(Slice part):
    """Copies only what no Python object holds yet."""
    if part.owner:
        return <bytes>part.owner
    return PyBytes_FromStringAndSize(part.data, part.size) if part.data else None
