# cython: language_level=3
"""Makes each view's copy of a record that has passed.

The record is not scanned or checked again: a view's `Explainer` only applies that view's masks.
If it can't, or the key holds a value that it masks, the record is published nowhere. So every view
has exactly the published topic's records.
"""

cimport cython

from enforcer.judge.explainer cimport Explainer
from enforcer.judge.ruling cimport passes

from enforcer.judge.ruling import SEVERITY, ruling_of


@cython.final
cdef class Views:
    def __cinit__(self, list explainers not None):
        self.explainers = explainers

    cdef Ruling of_record(
        self, Ruling ruling, WriterPlan plan, bytes value, Py_ssize_t start, bytes key, headers,
        now_ms,
    ):
        cdef Explainer explainer
        cdef WriterPlan theirs
        cdef Py_ssize_t index
        if not passes(ruling):
            return ruling
        cdef list copies = []
        for index in range(len(self.explainers)):
            explainer, theirs = self.explainers[index], plan.views[index]
            if theirs.scanner is None or (theirs.is_plain and not headers):
                copies.append(theirs.ruling)
            else:
                copies.append(
                    explainer.conclude(theirs, None, None, None, value, start, key, headers, now_ms)
                )
        return with_copies(ruling, copies)

    cdef Ruling of_tombstone(self, Ruling ruling, bytes key, headers, now_ms):
        cdef Explainer explainer
        if not passes(ruling):
            return ruling
        cdef list copies = []
        for explainer in self.explainers:
            copies.append(explainer.tombstone(None, None, key, headers, now_ms))
        return with_copies(ruling, copies)


cdef Ruling with_copies(Ruling ruling, list copies):
    """Adds the violations that only a view has found."""
    cdef Ruling copy, result
    cdef dict found = None
    for copy in copies:
        for one in copy.violations:
            if found is None:
                found = {(known.rule, known.path): known for known in ruling.violations}
            known = found.setdefault((one.rule, one.path), one)
            if SEVERITY[one.action] > SEVERITY[known.action]:
                found[one.rule, one.path] = one
    added = [one for one in found.values() if one not in ruling.violations] if found else None
    if added:
        result = ruling_of([*ruling.violations, *added], ruling, readable=ruling.readable)
        result.value, result.headers = ruling.value, ruling.headers
    else:
        result = ruling.duplicate()
    result.copies = copies if passes(result) else None
    return result


def admitted_with_views(admit, views, schema):
    writer = admit(schema)
    if writer.scanner is not None:
        _pair(writer, [admit_to_view(schema) for admit_to_view in views])
    return writer


cdef _pair(writer, list theirs):
    """A view that refuses a writer or an event type has no parts for it, so the refusal stands."""
    writer.views = theirs
    for step, branch in writer.branches.items():
        _pair(branch, [one.branches.get(step, one) for one in theirs])
    for schema, alone in writer.alone.items():
        _pair(alone, [one.alone.get(schema) or one.branches.get(alone.type, one) for one in theirs])
