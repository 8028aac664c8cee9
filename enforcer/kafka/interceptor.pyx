# cython: language_level=3
"""A librdkafka plugin. It tells each new client's handle, which the Python client keeps private,
and it marks the consumed records whose headers Python would get altered.

confluent-kafka 2.16 ignores the error of `rd_kafka_message_detach_headers`, so a record with over
100,000 headers seems to have none. It also cuts a header's name at a NUL. Such a record's headers
are replaced here with one whose name is not UTF-8, so that every reader of headers fails on it
as on any such name, and no other record costs the interpreter anything. See `headers.py`.
"""

from libc.stdlib cimport free, malloc, qsort
from libc.string cimport strcmp, strlen

from enforcer.kafka.clients import address_of
from enforcer.kafka.headers import CUT_NAME, MOST_NULL_NAMES, TOO_MANY, UNCHECKED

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
ctypedef size_t (*HeaderCount)(void *headers) noexcept nogil
ctypedef void *(*SettingsNew)() noexcept
ctypedef int (*SettingsSet)(void *, const char *, const char *, char *error, size_t size) noexcept
ctypedef void (*SettingsDestroy)(void *settings) noexcept

cdef enum:
    NO_HEADERS = -156  # RD_KAFKA_RESP_ERR__NOENT

cdef struct Name:
    const char *text  # up to its first NUL
    bint in_doubt  # whether more may follow that NUL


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
cdef HeaderCount header_count = <HeaderCount>find("rd_kafka_header_cnt")
cdef bytes too_many_kept = TOO_MANY, cut_name_kept = CUT_NAME, unchecked_kept = UNCHECKED
cdef const char *too_many = too_many_kept
cdef const char *cut_name = cut_name_kept
cdef const char *unchecked = unchecked_kept
cdef size_t most_searches = MOST_NULL_NAMES


cdef bint read_name(void *headers, size_t index, Name *name) noexcept nogil:
    """No call gives a name's length. But if the value follows the first NUL, that is its end."""
    cdef const char *value
    cdef size_t size
    if header_at(headers, index, &name.text, &value, &size):
        return False
    name.in_doubt = value != name.text + strlen(name.text) + 1
    return True


cdef int by_text(const void *one, const void *other) noexcept nogil:
    return strcmp((<const Name *>one).text, (<const Name *>other).text)


cdef const char *search_names(void *headers, Name *names, size_t count) noexcept nogil:
    """librdkafka finds a header only under its whole name. So if three names read as "a" and it
    finds no third header called "a", one of the three was cut. `names` must be sorted.
    """
    cdef const char *value
    cdef size_t size, first = 0, index, searches = 0
    cdef bint in_doubt = False
    for index in range(count):
        in_doubt |= names[index].in_doubt
        if index + 1 < count and not strcmp(names[index].text, names[index + 1].text):
            continue
        if in_doubt:
            searches += 1
            if searches > most_searches:
                return unchecked
            if header_named(headers, index - first, names[index].text, &value, &size):
                return cut_name
        first, in_doubt = index + 1, False
    return NULL


cdef const char *fault_in_names(void *headers) noexcept nogil:
    """The mark for these headers, or NULL if it is proven that no name holds a NUL."""
    cdef Name name
    cdef size_t index = 0, count = header_count(headers)
    while read_name(headers, index, &name) and not name.in_doubt:
        index += 1
    if index == count:
        return NULL
    cdef Name *names = <Name *>malloc(count * sizeof(Name))
    if not names:
        return unchecked
    for index in range(count):
        read_name(headers, index, &names[index])
    qsort(names, count, sizeof(Name), by_text)
    cdef const char *mark = search_names(headers, names, count)
    free(names)
    return mark


cdef int on_consume(void *client, void *message, void *opaque) noexcept nogil:
    cdef void *headers = NULL
    cdef int error = get_headers(message, &headers)  # the client reuses what is parsed here
    if error == NO_HEADERS:
        return 0
    cdef const char *mark = too_many if error else fault_in_names(headers)
    if mark:
        headers = headers_new(1)
        header_add(headers, mark, -1, NULL, 0)
        set_headers(message, headers)
    return 0


cdef int on_new(void *client, void *settings, void *opaque, char *text, size_t size) noexcept nogil:
    global newest
    newest = client
    return add_on_consume(client, "enforcer", <void *>on_consume, NULL)


cdef int on_settings(void *settings) noexcept nogil:
    return add_on_new(settings, "enforcer", <void *>on_new, NULL)


def load_error(bytes path not None):
    """Has librdkafka load the plugin at `path`, and returns its complaint, if it has one."""
    cdef char[512] error
    cdef SettingsSet set_property = <SettingsSet>find("rd_kafka_conf_set")
    cdef SettingsDestroy destroy = <SettingsDestroy>find("rd_kafka_conf_destroy")
    cdef void *settings = (<SettingsNew>find("rd_kafka_conf_new"))()
    cdef int failed = set_property(settings, "plugin.library.paths", path, error, sizeof(error))
    destroy(settings)
    return error[: strlen(error)].decode(errors="replace") if failed else ""


def take_handle():
    """The address of the client that this thread has made since the last call, or 0."""
    global newest
    cdef void *client = newest
    newest = NULL
    return <size_t>client


configure = on_settings
