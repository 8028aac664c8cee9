# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator"
"""The usual call of `Judge.check`, compiled: in Python it costs more than the judging does."""

from typing import Any

import cython

from enforcer.judge.verdict import SchemaNeeded


@cython.final
@cython.cclass
class QuickCheck:
    judge: Any
    acquire: Any
    release: Any
    time: Any

    def __init__(self, judge: Any, lock: Any, time: Any) -> None:
        """`time` is the module, which is asked anew each time because tests freeze it."""
        self.judge = judge
        self.acquire, self.release = lock.acquire, lock.release
        self.time = time

    def conforms(self, value: Any, key: Any, headers: Any, now: Any) -> Any:
        """A shortcut that may only say yes, and only for arguments that need no converting."""
        if type(value) is not bytes:
            return False
        if type(key) is str:
            key = key.encode()
        elif key is not None and type(key) is not bytes:
            return False
        if type(headers) is list:
            for header in cython.cast(list, headers):
                if type(header) is not tuple or len(header) != 2 or type(header[1]) is not bytes:
                    return False
        elif headers is None or (type(headers) is tuple and not headers):
            headers = None
        else:
            return False
        if now is None:
            nanoseconds: cython.longlong = self.time.time_ns()
            now = nanoseconds // 1_000_000
        elif type(now) is not int or now.bit_length() > 62:
            return False
        self.acquire()
        try:
            return not self.judge(value, key, headers, now).violations
        except SchemaNeeded:
            return False
        finally:
            self.release()
