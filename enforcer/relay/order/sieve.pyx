# cython: language_level=3
"""While any key waits, every record of its topic comes through here, and most go no further."""

cimport cython

from enforcer.journal.queues import ANY_KEY

cdef str _ANY_KEY = ANY_KEY


@cython.final
cdef class Sieve:
    """It reads the indexes of two `Queues` as they stand, and so can't be out of date."""

    cdef dict hashers, own_keys, own_secrets, shared_keys, shared_secrets

    def __cinit__(self, dict hashers not None, own, shared):
        self.hashers = hashers
        self.own_keys, self.own_secrets = own.by_key, own.by_secret
        self.shared_keys, self.shared_secrets = shared.by_key, shared.by_secret

    def clears(self, bytes key not None):
        """True only if no queue, finished or not, could be this key's."""
        if self.has_queue(_ANY_KEY):
            return False
        for secret in self.own_secrets:
            if self.may_wait(key, secret):
                return False
        for secret in self.shared_secrets:
            if secret not in self.own_secrets and self.may_wait(key, secret):
                return False
        return True

    cdef bint may_wait(self, bytes key, secret) except -1:
        hasher = self.hashers.get(secret)
        if hasher is None:
            return True
        hasher = hasher.copy()
        hasher.update(key)
        return self.has_queue(hasher.hexdigest())

    cdef inline bint has_queue(self, name) except -1:
        return name in self.own_keys or name in self.shared_keys
