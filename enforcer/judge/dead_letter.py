"""The headers that say why a record is on the dead-letter topic, and their reader."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from enforcer.errors import EnforcerError
from enforcer.judge import headers as names
from enforcer.judge.letter_writer import REPORT_FORMAT
from enforcer.judge.letter_writer import DeadLetters as DeadLetters
from enforcer.judge.verdict import Headers


class NotADeadLetter(EnforcerError):
    """The record has no report that this release can read."""


class Turn(NamedTuple):
    """A letter's place among the waiting records of its key."""

    queue: str
    number: int
    waits_for: tuple[int, int] | None  # the partition and offset on ingress of an earlier letter


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Source(_Stored):
    topic: str
    partition: int
    offset: int
    timestamp: int
    topic_id: str | None = None  # tells the topic from an earlier one of the same name


class Awaited(_Stored):
    """The letter that a held record waits for, by its place on ingress."""

    partition: int
    offset: int


class ReportedViolation(_Stored):
    rule: str
    path: str
    expected: str
    observed: str
    read_by: tuple[str, ...] = ()


class Report(_Stored):
    format: Literal[1]
    contract: str
    version: str
    owner: str
    tier: int | None = None
    consumers: tuple[str, ...] = ()
    downstream: tuple[str, ...] = ()
    source: Source
    schema_id: int | str | None = None
    type: str | None = None  # in a contract with event types
    # Under `key.order: strict`.
    queue: str | None = None
    turn: int = Field(default=0, ge=0, lt=2**62)
    waits_for: Awaited | None = None
    violations: tuple[ReportedViolation, ...]
    omitted: int = 0  # violations left out to make the letter fit
    # These two are from their own headers.
    rules: tuple[str, ...] = ()
    truncated: tuple[str, ...] = ()  # the parts of the record that the letter lacks


def parse_dead_letter(headers: Headers | None) -> tuple[Report, Headers]:
    """The report, and the headers that the record had on ingress. Raises `NotADeadLetter`."""
    ours = {name: data for name, data in headers or () if name.startswith(names.PREFIX)}
    try:
        report = Report.model_validate_json(ours.get(names.REPORT) or b"")
    except ValidationError:
        raise NotADeadLetter(
            f"the record has no {names.REPORT} header of format {REPORT_FORMAT}"
        ) from None
    lists = {"rules": _listed(ours, names.RULES), "truncated": _listed(ours, names.TRUNCATED)}
    original = [one for one in headers or () if not one[0].startswith(names.PREFIX)]
    return report.model_copy(update=lists), original


def _listed(headers: dict[str, bytes | None], name: str) -> tuple[str, ...]:
    return tuple(filter(None, (headers.get(name) or b"").decode(errors="replace").split(",")))
