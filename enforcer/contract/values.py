"""The small values of a contract: names, versions, durations, percentages, exact numbers."""

import re
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema

NAME = re.compile(r"[a-z][a-z0-9_-]{0,127}")
VERSION = re.compile(r"(0|[1-9][0-9]{0,8})(\.(0|[1-9][0-9]{0,8})){2}")
TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
MAX_DURATION = timedelta(days=36_500)

_DURATION = re.compile(r"([0-9]{1,12}(ms|s|m|h|d|w)){1,6}")
_PERCENT = re.compile(r"[0-9]{1,9}(\.[0-9]{1,12})? ?%")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_UNITS = _MILLISECONDS | {"w": 7 * 86_400_000}
# Beyond a double's range. An exponent of a billion would take gigabytes to scale exactly.
_MAX_EXPONENT = 400

Text = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=0, le=2**63 - 1)]


class Clause(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


def shown(value: object) -> str:
    """A YAML value as a message names it."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return repr(value[:60]) if isinstance(value, str) else str(value)[:60]


def parse_duration(value: object) -> timedelta:
    """Raises `ValueError`. Takes 250ms, 30s, 5m, 2h, 7d, 4w and sums such as 1h30m."""
    if isinstance(value, timedelta):
        return value
    if not isinstance(value, str) or not _DURATION.fullmatch(value):
        raise ValueError(f"{shown(value)} is not a duration; write it like 30s, 5m, 2h or 7d")
    parts = re.findall(r"([0-9]+)([a-z]+)", value)
    milliseconds = sum(int(count) * _UNITS[unit] for count, unit in parts)
    if milliseconds > MAX_DURATION.total_seconds() * 1000:
        raise ValueError(f"{value} is longer than the limit of {MAX_DURATION.days}d")
    return timedelta(milliseconds=milliseconds)


def format_duration(span: timedelta) -> str:
    """The inverse of `parse_duration`, in the largest unit that is exact."""
    total = span // timedelta(milliseconds=1)
    unit = next(unit for unit, size in _MILLISECONDS.items() if total % size == 0)
    return f"{total // _MILLISECONDS[unit]}{unit}" if total else "0s"


def format_percent(fraction: Decimal) -> str:
    return f"{(fraction * 100).normalize():f}%"


def version_key(version: str) -> tuple[int, int, int]:
    major, minor, patch = map(int, version.split("."))
    return major, minor, patch


def _name(value: object) -> str:
    if isinstance(value, str) and NAME.fullmatch(value):
        return value
    raise ValueError(
        f"{shown(value)} is not a valid name: use a-z, 0-9, _ and -, a letter first, at most 128"
    )


def _version(value: object) -> str:
    if isinstance(value, str) and VERSION.fullmatch(value):
        return value
    padded = ".".join([*str(value).removeprefix("v").split("."), "0", "0"][:3])
    example = padded if VERSION.fullmatch(padded) else "1.0.0"
    raise ValueError(f"{shown(value)} is not a version; write MAJOR.MINOR.PATCH, like {example}")


def _topic(value: object) -> str:
    if isinstance(value, str) and TOPIC.fullmatch(value) and value not in (".", ".."):
        return value
    raise ValueError(f"{shown(value)} is not a topic name: use up to 249 of a-z A-Z 0-9 . _ -")


def _percent(value: object) -> Decimal:
    if isinstance(value, str) and _PERCENT.fullmatch(value):
        return Decimal(value.rstrip(" %")) / 100
    raise ValueError(f"{shown(value)} is not a percentage; write it like 10% or 0.5%")


def _share(value: Decimal) -> Decimal:
    if value > 1:
        raise ValueError(f"{format_percent(value)} is more than 100%")
    return value


def _positive(value: timedelta) -> timedelta:
    if not value:
        raise ValueError("the duration must be more than zero")
    return value


def _number(value: object) -> int | Decimal:
    if type(value) is int:
        return value
    if isinstance(value, Decimal):
        if not value.is_finite() or abs(value.adjusted()) > _MAX_EXPONENT:
            raise ValueError(f"{shown(value)} is not a finite number within a double's range")
        return value
    if isinstance(value, str) and _DATE.match(value):
        raise ValueError("expected a number; bound a time with max_age, max_future or a rule")
    raise ValueError(f"expected a number such as 1000 or 0.5, found {shown(value)}")


def _scalar(value: object) -> str | bool | int | Decimal:
    if isinstance(value, str | bool):
        return value
    if value is None:
        raise ValueError("null passes every constraint but required; quote it if you mean the text")
    if isinstance(value, dict | list):
        raise ValueError(f"expected a single value, found {shown(value)}")
    return _number(value)


def _state(value: object) -> str:
    """States are also mapping keys, which are always text."""
    value = _scalar(value)
    return shown(value) if isinstance(value, bool) else str(value)


def _date(value: object) -> date:
    if type(value) is date:
        return value
    if isinstance(value, str) and _DATE.fullmatch(value):
        try:
            return date.fromisoformat(value)
        except ValueError:
            raise ValueError(f"there is no day {value}") from None
    raise ValueError(f"{shown(value)} is not a date; write YYYY-MM-DD")


def _files(value: object) -> list[str]:
    files = [value] if isinstance(value, str) else value
    if not isinstance(files, list) or not files or not all(isinstance(f, str) and f for f in files):
        raise ValueError("expected a schema file, folder or glob, or a list of them")
    return files


def _history_entry(value: object) -> list[str] | dict[str, list[str]]:
    if isinstance(value, dict) and value and all(isinstance(path, str) for path in value):
        return {path: _files(files) for path, files in value.items()}
    return _files(value)


def _type_names(value: object) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not names or not all(isinstance(n, str) and n for n in names):
        raise ValueError("expected a record type's name, or a list of them")
    return names


def _matching(pattern: re.Pattern[str], **more: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "pattern": f"^{pattern.pattern}$", **more})


_FILE_LIST = {"type": "array", "items": {"type": "string"}, "minItems": 1}
_FILES: list[Any] = [{"type": "string"}, _FILE_LIST]
_ANY_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})

Name = Annotated[str, PlainValidator(_name), _matching(NAME)]
Version = Annotated[str, PlainValidator(_version), _matching(VERSION)]
Topic = Annotated[str, PlainValidator(_topic), _matching(TOPIC)]
Duration = Annotated[timedelta, PlainValidator(parse_duration), _matching(_DURATION)]
Window = Annotated[Duration, AfterValidator(_positive)]
Percent = Annotated[Decimal, PlainValidator(_percent), _matching(_PERCENT)]
Share = Annotated[Percent, AfterValidator(_share)]
Number = Annotated[int | Decimal, PlainValidator(_number), WithJsonSchema({"type": "number"})]
Scalar = Annotated[str | bool | int | Decimal, PlainValidator(_scalar), _ANY_SCALAR]
State = Annotated[str, PlainValidator(_state), _ANY_SCALAR]
Day = Annotated[date, PlainValidator(_date), _matching(_DATE, format="date")]
SchemaFiles = Annotated[
    list[str], PlainValidator(_files), WithJsonSchema({"anyOf": [{"type": "string"}, _FILE_LIST]})
]
# An earlier schema's files; or those of an earlier embedded schema, under the path of its `embeds`.
HistoryEntry = Annotated[
    list[str] | dict[str, list[str]],
    PlainValidator(_history_entry),
    WithJsonSchema(
        {"anyOf": [*_FILES, {"type": "object", "additionalProperties": {"anyOf": _FILES}}]}
    ),
]
TypeNames = Annotated[
    list[str],
    PlainValidator(_type_names),
    WithJsonSchema({"anyOf": [{"type": "string"}, _FILE_LIST]}),
]
