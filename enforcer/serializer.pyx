# cython: language_level=3
"""Fails a bad record at the producer's own write. Compiled, since every write passes through it."""

import inspect
from collections.abc import Mapping
from time import time_ns

from enforcer.api import Judge
from enforcer.contract.headers.event_types import records_of
from enforcer.errors import EnforcerError
from enforcer.formats.base import MISSING
from enforcer.judge.header_clauses.untyped import mildest
from enforcer.judge.unframed import for_values_alone
from enforcer.judge.verdict import SchemaNeeded, Verdict, spoken

cdef object _NO_CONTEXT = MISSING, _time_ns = time_ns


class ContractViolation(EnforcerError):
    """The relay would not publish this record. `verdict` holds every violation."""

    def __init__(self, contract, verdict):
        super().__init__(contract, verdict)
        self.contract, self.verdict = contract, verdict

    def __str__(self):
        listed = "".join(f"\n  {spoken(one)}" for one in self.verdict.violations)
        return f"the record breaks the contract {self.contract}:{listed}"


cdef class Serializer:
    """Calls a serializer of values, and raises `ContractViolation` for what the relay would refuse.

    A record that would only be warned of is let through. A serializer never sees the key, and
    may not see every header, so the rules that depend on those are left to the relay.
    """

    cdef object _serialize, _judge, _rule_on, _acquire, _release, _unchecked

    def __init__(self, judge, serializer):
        if not isinstance(judge, Judge) or not callable(serializer):
            raise TypeError("Serializer takes a Judge, and then a serializer that can be called")
        contract = judge._judge.contract
        if contract.format.wire.has_subjects and judge._registry is None:
            raise EnforcerError(
                f"records of {contract.name} name their schema by id, so its judge needs the "
                "schema registry: Judge.from_file(path, registry=URL)"
            )
        alone, left_out = for_values_alone(contract)
        own = Judge(alone, judge._registry)
        self._serialize, self._judge, self._rule_on = serializer, own, own._judge.judge
        self._acquire, self._release = own._turn.acquire, own._turn.release
        self._unchecked = (*left_out, *own._judge.unchecked)

    def __call__(self, value, ctx=_NO_CONTEXT):
        data = self._serialize(value) if ctx is _NO_CONTEXT else self._serialize(value, ctx)
        if type(data) is bytes and not getattr(ctx, "headers", None):
            now_ms = <long long>_time_ns() // 1_000_000
            self._acquire()
            try:
                if not self._rule_on(data, None, None, now_ms).violations:
                    return data
            except SchemaNeeded:
                pass
            finally:
                self._release()
        elif inspect.isawaitable(data):
            return self._awaited(data, ctx)
        return self._judged(data, ctx)

    async def _awaited(self, data, ctx):
        return self._judged(await data, ctx)

    def _verdict(self, data, headers):
        contract = self._judge._judge.contract
        headers = list(headers.items() if isinstance(headers, Mapping) else headers or ())
        if contract.type_header is None or contract.type_header.is_in(headers):
            return self._judge.check(data, None, headers)
        # The producer adds the header later, so only a record that no type would take is refused.
        names = map(contract.type_header.header_for, records_of(contract.schema.parsed))
        return mildest([self._judge.check(data, None, [*headers, name]) for name in names])

    def _judged(self, data, ctx):
        # A serializer may have put the schema's id in a header.
        verdict = self._verdict(data, getattr(ctx, "headers", None))
        if verdict.action in ("forward", "warn"):
            return data
        if getattr(ctx, "field", None) == "key":
            raise TypeError("Serializer judges values; give keys to their own serializer")
        verdict = Verdict(verdict.action, verdict.violations, self._unchecked)
        raise ContractViolation(self._judge._judge.contract.name, verdict)
