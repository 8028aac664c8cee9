# cython: language_level=3
"""A librdkafka plugin. It tells each new client's handle, which the Python client keeps private,
and it marks the consumed records whose headers Python would get altered.

confluent-kafka 2.16 ignores the error of `rd_kafka_message_detach_headers`, so a record with over
100,000 headers seems to have none. It also cuts a header's name at a NUL. Such a record's headers
are replaced here with one whose name is not UTF-8, so that every reader of headers fails on it
as on any such name, and no other record costs the interpreter anything. See `headers.py`.
"""

from libc.string cimport strlen

from enforcer.kafka.clients import address_of
from enforcer.kafka.headers import CUT_NAME, TOO_MANY

cdef extern from *:
    """
    static int (*configure)(void *settings);
    static __thread void *newest;

    /* librdkafka calls this in each library that `plugin.library.paths` names. */
    __attribute__((visibility("default")))
    int conf_init(void *settings, void **opaque, char *error, size_t error_size) {
        return configure(settings);
    }
    """
    int (*configure)(void *settings) noexcept nogil
    void *newest  # the client that this thread made last

ctypedef int (*Intercept)(void *owner, const char *name, void *call, void *opaque) noexcept nogil
ctypedef int (*GetHeaders)(void *message, void **headers) noexcept nogil
ctypedef void (*SetHeaders)(void *message, void *headers) noexcept nogil
ctypedef void *(*HeadersNew)(size_t count) noexcept nogil
ctypedef int (*HeaderAdd)(void *, const char *, Py_ssize_t, const char *, Py_ssize_t) noexcept nogil
ctypedef int (*HeaderAt)(void *, size_t, const char **, const char **, size_t *) noexcept nogil
ctypedef int (*HeaderNamed)(void *, size_t, const char *, const char **, size_t *) noexcept nogil

cdef enum:
    NO_HEADERS = -156  # RD_KAFKA_RESP_ERR__NOENT
    MOST_SEARCHES = 256  # in one record, since each goes through all of its headers


cdef void *find(str name) except NULL:
    return <void *><size_t>address_of(name)


cdef Intercept add_on_new = <Intercept>find("rd_kafka_conf_interceptor_add_on_new")
cdef Intercept add_on_consume = <Intercept>find("rd_kafka_interceptor_add_on_consume")
cdef GetHeaders get_headers = <GetHeaders>find("rd_kafka_message_headers")
cdef SetHeaders set_headers = <SetHeaders>find("rd_kafka_message_set_headers")
cdef HeadersNew headers_new = <HeadersNew>find("rd_kafka_headers_new")
cdef HeaderAdd header_add = <HeaderAdd>find("rd_kafka_header_add")
cdef HeaderAt header_at = <HeaderAt>find("rd_kafka_header_get_all")
cdef HeaderNamed header_named = <HeaderNamed>find("rd_kafka_header_get")
cdef bytes too_many_kept = TOO_MANY, cut_name_kept = CUT_NAME
cdef const char *too_many = too_many_kept
cdef const char *cut_name = cut_name_kept


cdef bint has_cut_name(void *headers) noexcept nogil:
    """No call gives a name's length, but a header is found only under its whole name."""
    cdef const char *name
    cdef const char *value
    cdef const char *found
    cdef size_t size, index = 0, namesake, searches = 0
    while searches < MOST_SEARCHES and not header_at(headers, index, &name, &value, &size):
        index += 1
        if value == name + strlen(name) + 1:
            continue  # the value follows the first NUL, so that is the name's end
        namesake = 0
        while searches < MOST_SEARCHES:
            searches += 1
            if header_named(headers, namesake, name, &found, &size):
                return True
            if found == value:
                break
            namesake += 1
    return False


cdef int on_consume(void *client, void *message, void *opaque) noexcept nogil:
    cdef void *headers = NULL
    cdef int error = get_headers(message, &headers)  # the client reuses what is parsed here
    if error == NO_HEADERS or not (error or has_cut_name(headers)):
        return 0
    headers = headers_new(1)
    header_add(headers, too_many if error else cut_name, -1, NULL, 0)
    set_headers(message, headers)
    return 0


cdef int on_new(void *client, void *settings, void *opaque, char *text, size_t size) noexcept nogil:
    global newest
    newest = client
    return add_on_consume(client, "enforcer", <void *>on_consume, NULL)


cdef int on_settings(void *settings) noexcept nogil:
    return add_on_new(settings, "enforcer", <void *>on_new, NULL)


def take_handle():
    """The address of the client that this thread has made since the last call, or 0."""
    global newest
    cdef void *client = newest
    newest = NULL
    return <size_t>client


configure = on_settings
