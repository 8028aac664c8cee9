"""The values of the `format` constraint."""

import ipaddress
from collections.abc import Callable
from typing import NamedTuple

from enforcer.rules.regex.patterns import compile_pattern
from enforcer.text.rfc3339 import nanoseconds

_HEX = "[0-9A-Fa-f]"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_WIDE = r"\x{a1}-\x{10ffff}"
_WIDE_LABEL = f"[A-Za-z0-9{_WIDE}](?:[A-Za-z0-9{_WIDE}-]*[A-Za-z0-9{_WIDE}])?"
_LOCAL = "A-Za-z0-9!#$%&'*+/=?^_`{|}~"
_LEAP_YEAR = "(?:[0-9]{2}(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)"
_DATE = (
    "(?:[0-9]{4}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
    f"|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)|{_LEAP_YEAR}-02-29)"
)
_HOUR_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_HOUR_MINUTE}:(?:[0-5][0-9]|60)(?:\.[0-9]+)?(?:[Zz]|[+-]{_HOUR_MINUTE})"
_URI_CHARACTER = rf"(?:[A-Za-z0-9._~:/?@!$&'()*+,;=\[\]-]|%{_HEX}{_HEX})"


class StringFormat(NamedTuple):
    expected: str
    holds: Callable[[str], bool]
    certain: str | None  # a pattern whose matches all have the format, for the scanner


def _by_pattern(expected: str, pattern: str, certain: str | None = None) -> StringFormat:
    def holds(text: str) -> bool:
        # `certain` is simple enough for a quick test, which saves the call into RE2.
        return compile_pattern(certain if certain and text.isascii() else pattern)(text)

    return StringFormat(expected, holds, certain or pattern)


def _email(local: str, label: str) -> str:
    return rf"^[{local}-]+(?:\.[{local}-]+)*@{label}(?:\.{label})*$"


def _is_hostname(text: str) -> bool:
    name = text.removesuffix(".")
    return (
        len(name) <= 253
        and compile_pattern(rf"^{_LABEL}(?:\.{_LABEL})*$")(name)
        and max(map(len, name.split("."))) <= 63
    )


def _is_ipv6(text: str) -> bool:
    if len(text) > 45 or "%" in text:
        return False
    try:
        ipaddress.IPv6Address(text)
    except ValueError:
        return False
    return True


def is_uri_reference(text: str) -> bool:
    """An absolute URI, or a relative one, which has no colon in its first segment."""
    relative = f"^{_URI_CHARACTER}*(?:#{_URI_CHARACTER}*)?$"
    if compile_pattern("^[^/?#]*:")(text):
        return FORMATS["uri"].holds(text)
    return compile_pattern(relative)(text)


FORMATS = {
    "email": _by_pattern(
        "an email address", _email(_LOCAL + _WIDE, _WIDE_LABEL), _email(_LOCAL, _LABEL)
    ),
    "uuid": _by_pattern("a UUID", f"^{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}$"),
    "uri": _by_pattern(
        "an absolute URI", f"^[A-Za-z][A-Za-z0-9+.-]*:{_URI_CHARACTER}*(?:#{_URI_CHARACTER}*)?$"
    ),
    "hostname": StringFormat("a host name", _is_hostname, None),
    "ipv4": _by_pattern("an IPv4 address", rf"^{_OCTET}(?:\.{_OCTET}){{3}}$"),
    "ipv6": StringFormat("an IPv6 address", _is_ipv6, None),
    "date": _by_pattern("a date such as 2026-01-31", f"^{_DATE}$"),
    "date-time": StringFormat(
        "a time such as 2026-01-31T12:00:00Z",
        lambda text: nanoseconds(text) is not None,
        f"^{_DATE}[Tt]{_TIME}$",
    ),
}
