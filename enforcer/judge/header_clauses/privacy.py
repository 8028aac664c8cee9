"""Which parts of a record's headers may be shown."""

from enforcer.contract.contract import Contract
from enforcer.contract.model import header_path
from enforcer.judge.verdict import Headers
from enforcer.rules.cel.context import headers_read
from enforcer.rules.cel.syntax import parse
from enforcer.wire.resemblance import ID_HEADERS

MOST_COMPARED = 1_000  # headers of one record; comparing each pair of more would take too long

_CLOUD_EVENTS = ("specversion", "id", "source", "type", "time", "subject", "dataschema")
_WELL_KNOWN = (*ID_HEADERS, *(f"ce_{one}" for one in _CLOUD_EVENTS), "content-type", "traceparent")


class HeaderPrivacy:
    def __init__(self, contract: Contract) -> None:
        spec = contract.spec
        self._is_private, self._types = contract.has_pii, contract.type_header
        self._personal = {name.lower() for name in spec.personal_headers}
        self._open = {one.lower() for one in spec.headers if not contract.is_pii(header_path(one))}
        read = (name for rule in spec.rules.values() for name in headers_read(parse(rule.check)))
        named = [*spec.headers, *filter(None, read), *([self._types.name] if self._types else ())]
        self._named = set(map(str.lower, [*named, *_WELL_KNOWN]))

    def shows_name(self, name: str) -> bool:
        """A producer can put a value into a name, but not into one that we know beforehand."""
        return not self._is_private or name.lower() in self._named

    def shows_value(self, name: str, content: bytes, headers: Headers) -> bool:
        if not self._is_private or (self._types and self._types.names_a_type(name, content)):
            return True
        if name.lower() not in self._open or len(headers) > MOST_COMPARED:
            return False
        return not any(
            other and other in content for own, other in headers if own.lower() in self._personal
        )
