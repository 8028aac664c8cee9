"""Values and constraints in CEL, and protovalidate's string formats as expressions of our own.

A contract's `format` and the functions like `isEmail` draw their lines elsewhere than protovalidate
does. For example, `format: email` takes `é@b.c` and refuses `a..b@c.d`, and protovalidate does the
opposite. So only those that agree are used.
"""

import math
import re
from collections.abc import Callable
from typing import Any, TypeAlias

Check: TypeAlias = Callable[[str], str]  # from the expression of a value to a test of it

_INT64_MAX = 2**63 - 1
_LABEL = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
EMAIL = rf"^[\w.!#$%&'*+/=?^`{{|}}~-]+@{_LABEL}(\.{_LABEL})*$"  # as HTML defines it

# RFC 3986, with RFC 6874's zones. What lies between brackets is tested apart.
_PLAIN = r"\w.~!$&'()*+,;="
_ESCAPE = "%[[:xdigit:]]{2}"


def _run(more: str, times: str = "*") -> str:
    return f"([{_PLAIN}{more}-]|{_ESCAPE}){times}"


_LITERAL = rf"\[([vV][[:xdigit:]]+\.[{_PLAIN}:-]+|[[:xdigit:]:.]+(%25([\w.~-]|{_ESCAPE})+)?)\]"
_AUTHORITY = rf"//({_run(':')}@)?({_LITERAL}|{_run('')})(:\d*)?(/{_run(':@/')})?"
_PATH = f"{_run(':@', '+')}(/{_run(':@/')})?"
_QUERY = rf"(\?{_run(':@/?')})?(#{_run(':@/?')})?$"
_SCHEME = "[a-zA-Z][a-zA-Z0-9+.-]*:"
_URI = f"^{_SCHEME}({_AUTHORITY}|/?({_PATH})?){_QUERY}"
_RELATIVE_URI = f"^({_AUTHORITY}|/({_PATH})?|{_run('@', '+')}(/{_run(':@/')})?)?{_QUERY}"


def literal(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value}u" if value > _INT64_MAX else str(value)
    if isinstance(value, float):
        if math.isfinite(value):
            return repr(value)
        return "double('NaN')" if math.isnan(value) else f"double('{'-' * (value < 0)}Infinity')"
    if isinstance(value, bytes):
        return "b'" + "".join(f"\\x{byte:02x}" for byte in value) + "'"
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return f"{value.DESCRIPTOR.name.lower()}('{value.ToJsonString()}')"  # a Timestamp or Duration


def _quoted(text: str) -> str:
    quote = next((one for one in "'\"" if one not in text), None)
    if quote and text.isprintable():
        return "r" * ("\\" in text) + quote + text + quote
    escaped = (
        one if one.isprintable() else f"\\U{ord(one):08x}"
        for one in re.sub(r"['\\]", r"\\\g<0>", text)
    )
    return f"'{''.join(escaped)}'"


def _matches(pattern: str) -> Check:
    return lambda x: f"{x}.matches({literal(pattern)})"


def _is_ipv6(x: str) -> str:
    """With an optional zone, as in `fe80::1%eth0`."""
    zoned = _matches(r"^[^%]*(%[^\x00]+)?$")
    return f"({x}.split('%')[0].isIpv6() && {zoned(x)})"


def _is_ip(x: str) -> str:
    return f"({x}.isIpv4() || {_is_ipv6(x)})"


def _is_hostname(x: str) -> str:
    """Its last label is not a number, so that no address is taken for a name."""
    numeric = _matches(r"(^|\.)\d+\.?$")
    return f"({x}.isHostname() && !{numeric(x)})"


def _is_uri(*patterns: str) -> Check:
    def check(x: str) -> str:
        shape = " || ".join(_matches(pattern)(x) for pattern in patterns)
        address, has_one = f"{x}.split('[')[1].split(']')[0].split('%')[0]", _matches(r"\[[^vV]")
        return f"(({shape}) && (!{has_one(x)} || {address}.isIpv6()))"

    return check


def _with_prefix_length(*versions: int) -> Check:
    lengths = {4: r"^[^/]*/([12]?\d|3[0-2])$", 6: r"^[^/]*/([1-9]?\d|1[01]\d|12[0-8])$"}

    def check(x: str) -> str:
        each = (f"{_matches(lengths[n])(x)} && {x}.split('/')[0].isIpv{n}()" for n in versions)
        return f"({' || '.join(each)})"

    return check


# By their names in StringRules. Each is one operand, whatever stands around it.
STRING_TESTS: dict[str, Check] = {
    "email": _matches(EMAIL),
    "hostname": _is_hostname,
    "ip": _is_ip,
    "ipv4": lambda x: f"{x}.isIpv4()",
    "ipv6": _is_ipv6,
    "address": lambda x: f"({_is_hostname(x)} || {_is_ip(x)})",
    "uri": _is_uri(_URI),
    "uri_ref": _is_uri(_URI, _RELATIVE_URI),
    "ip_with_prefixlen": _with_prefix_length(4, 6),
    "ipv4_with_prefixlen": _with_prefix_length(4),
    "ipv6_with_prefixlen": _with_prefix_length(6),
}

_CONSTRAINTS = {
    "min": "{x} >= {limit}",
    "max": "{x} <= {limit}",
    "greater_than": "{x} > {limit}",
    "less_than": "{x} < {limit}",
    "in": "{x} in {limit}",
    "not_in": "!({x} in {limit})",
    "pattern": "{x}.matches({limit})",
    "min_length": "size({x}) >= {limit}",
    "max_length": "size({x}) <= {limit}",
    "max_age": "{x} >= now() - duration({limit})",
    "max_future": "{x} <= now() + duration({limit})",
}


def as_check(constraints: dict[str, Any]) -> Check:
    """For a value that no path names, or whose constraints apply only under a condition."""

    def one(x: str, key: str, limit: Any) -> str:
        if key == "format":
            return f"{x}.is{limit.title()}()"
        return _CONSTRAINTS[key].format(x=x, limit=literal(limit))

    return lambda x: " && ".join(one(x, *item) for item in constraints.items())
