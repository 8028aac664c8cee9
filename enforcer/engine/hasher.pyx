# cython: language_level=3
"""What `mask: hash` writes: the value's HMAC-SHA256."""

cimport cython

from _hashlib import hmac_new  # what `hmac.new` wraps, in a class that adds half to its time
from uuid import UUID


@cython.final
cdef class Hasher:
    cdef object new_mac, form
    cdef tuple last
    cdef bint as_uuid

    def __cinit__(self, bytes key, form, *, bint as_uuid):
        """`form` is a format string around the hash, or None."""
        self.new_mac = hmac_new(key, digestmod="sha256").copy
        self.form, self.as_uuid, self.last = form, as_uuid, (None, None)

    def hashed(self, value):
        """Text for text, and bytes for bytes."""
        # A change event has most values twice, in `before` and in `after`.
        clear, published = self.last
        if type(clear) is type(value) and clear == value:
            return published
        mac = self.new_mac()
        mac.update((<str>value).encode() if type(value) is str else value)
        published = str(UUID(bytes=mac.digest()[:16])) if self.as_uuid else mac.hexdigest()
        if self.form is not None:
            published = self.form.format(published)
        if type(value) is not str:
            published = published.encode()
        self.last = value, published
        return published
