# cython: language_level=3
"""The usual call of `Judge.check`, compiled: in Python it costs more than the judging does."""

cimport cython

from enforcer.judge.verdict import SchemaNeeded


@cython.final
cdef class QuickCheck:
    cdef object judge, acquire, release, time

    def __cinit__(self, judge, lock, time):
        """`time` is the module, which is asked anew each time because tests freeze it."""
        self.judge, self.time = judge, time
        self.acquire, self.release = lock.acquire, lock.release

    def conforms(self, value, key, headers, now):
        """A shortcut that may only say yes, and only for arguments that need no converting."""
        if type(value) is not bytes:
            return False
        if type(key) is str:
            key = (<str>key).encode()
        elif key is not None and type(key) is not bytes:
            return False
        if type(headers) is list:
            for header in <list>headers:
                if type(header) is not tuple or len(header) != 2 or type(header[1]) is not bytes:
                    return False
        elif headers is None or (type(headers) is tuple and not headers):
            headers = None
        else:
            return False
        if now is None:
            now = <long long>self.time.time_ns() // 1_000_000
        elif type(now) is not int or now.bit_length() > 62:
            return False
        self.acquire()
        try:
            return not self.judge(value, key, headers, now).violations
        except SchemaNeeded:
            return False
        finally:
            self.release()
