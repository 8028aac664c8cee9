"""The headers of a case's record."""

from enforcer.contract.headers.values import header_bytes
from enforcer.contract.model import header_path
from enforcer.gate.cases.model import Case, CaseList
from enforcer.judge.verdict import Headers


def case_headers(cases: CaseList, case: Case) -> Headers | None:
    """Those at the top of the file, with the case's own laid over them. None if neither has any."""
    if cases.headers is None and case.headers is None:
        return None
    return [
        (name, None if value is None else header_bytes(value))
        for name, given in {**(cases.headers or {}), **(case.headers or {})}.items()
        if header_path(name) not in case.without
        for value in (given if isinstance(given, list) else [given])
    ]


def without_headers(cases: CaseList, case: Case) -> Case:
    """The case, with only the record's own paths left in `without`."""
    own = set(map(header_path, {**(cases.headers or {}), **(case.headers or {})}))
    return case.model_copy(update={"without": [path for path in case.without if path not in own]})
