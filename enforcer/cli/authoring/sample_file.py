"""What `init` learns from a file of plain JSON records."""

from itertools import islice
from pathlib import Path
from typing import Any

from enforcer.cli.authoring.samples import accepting_its_sample, say_sampled
from enforcer.errors import EnforcerError
from enforcer.formats import SELF_DESCRIBING, format_named
from enforcer.formats.base import Misfit
from enforcer.gate.draft.sample import Sampled
from enforcer.gate.draft.seed import Seed, Start
from enforcer.gate.draft.unschemed import from_records
from enforcer.ops.check.json_records import NotJson, Unparsed, json_records
from enforcer.text.terminal import printable

# The keys that tell a consumer's printout of a whole Kafka record from a record's own value.
_PRINTOUTS = (
    {"topic", "partition", "offset", "payload"},  # kcat -J
    {"topic", "partition", "offset", "value"},  # rpk
    {"key", "value", "headers"},
)


def from_file(file: Path, blank: Seed, limit: int) -> Start:
    """A line that isn't JSON stops it, since the draft would leave out what that one has."""
    format, sample, name = format_named(SELF_DESCRIBING), [], printable(file)
    anything = format.parse(True)
    try:
        with file.open("rb") as stream:
            for line, record in islice(json_records(stream, lists_are_records=False), limit):
                if isinstance(record, Unparsed):
                    raise NotJson(f"line {line} is {record.why}")
                try:
                    value = None if record is None else format.encode(anything, record, set())
                except Misfit as misfit:
                    raise NotJson(f"line {line}: {misfit}") from None
                sample.append(_from_printout(record) or Sampled(value))
    except (NotJson, OSError) as error:
        raise EnforcerError(f"nothing can be drafted from {name}: {error}") from None
    if (start := from_records(blank, sample)) is None:
        raise EnforcerError(f"nothing can be drafted from {name}: its records are not JSON objects")
    say_sampled(name, len(start[0].records), len(sample) - len(start[0].sample))
    return accepting_its_sample(start, None)


def _from_printout(line: Any) -> Sampled | None:
    if not isinstance(line, dict) or not any(line.keys() >= keys for keys in _PRINTOUTS):
        return None
    value, key = line.get("payload", line.get("value")), line.get("key")
    pairs = _header_pairs(line.get("headers") or [])
    if pairs is None or not all(isinstance(part, str | None) for part in (value, key)):
        return None
    return Sampled(_encoded(value), _encoded(key), [(name, _encoded(text)) for name, text in pairs])


def _header_pairs(headers: Any) -> list[tuple[str, str | None]] | None:
    """From an object, or a list of names and values in turn, of pairs, or of objects."""
    match headers:
        case dict():
            pairs = [list(pair) for pair in headers.items()]
        case [str(), *_]:
            pairs = [headers[at : at + 2] for at in range(0, len(headers), 2)]
        case list():
            pairs = [[h.get("key"), h.get("value")] if isinstance(h, dict) else h for h in headers]
        case _:
            return None
    found = []
    for pair in pairs:
        match pair:
            case [str(name), str() | None as text]:
                found.append((name, text))
            case _:
                return None
    return found


def _encoded(text: str | None) -> bytes | None:
    return None if text is None else text.encode()
