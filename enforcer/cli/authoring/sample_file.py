"""What `init` learns from a file of plain JSON records."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from enforcer.cli.authoring.samples import accepting_its_sample, say_sampled
from enforcer.contract.headers.values import header_bytes
from enforcer.errors import EnforcerError
from enforcer.formats import SELF_DESCRIBING, format_named
from enforcer.formats.base import Misfit
from enforcer.gate.draft.sample import Sampled
from enforcer.gate.draft.seed import Seed, Start
from enforcer.gate.draft.unschemed import from_records
from enforcer.ops.check.headed_records import is_printout, printed
from enforcer.ops.check.json_records import NotJson, Unparsed, json_records
from enforcer.text.terminal import printable


def from_file(file: Path, blank: Seed, limit: int) -> Start:
    """A line that isn't JSON stops it, since the draft would leave out what that one has."""
    format, sample, name = format_named(SELF_DESCRIBING), [], printable(file)
    encode = partial(format.encode, format.parse(True), unknown=set())
    try:
        with file.open("rb") as stream:
            for line, record in islice(json_records(stream, lists_are_records=False), limit):
                if isinstance(record, Unparsed):
                    raise NotJson(f"line {line} is {record.why}")
                try:
                    sample.append(_sampled(line, record, encode))
                except Misfit as misfit:
                    raise NotJson(f"line {line}: {misfit}") from None
    except (NotJson, OSError) as error:
        raise EnforcerError(f"nothing can be drafted from {name}: {error}") from None
    if (start := from_records(blank, sample)) is None:
        raise EnforcerError(
            f"nothing can be drafted from {name}: its records are not JSON objects. If they start "
            "with a schema's id, leave out --sample and pass --topic with --registry"
        )
    say_sampled(name, len(start[0].records), len(sample) - len(start[0].sample))
    return accepting_its_sample(start, None)


def _sampled(number: int, line: Any, encode: Callable[[Any], bytes]) -> Sampled:
    if not is_printout(line):
        return Sampled(None if line is None else encode(line))
    value, key, headers, is_text = printed(number, line)
    # A tool prints bytes that are no UTF-8 as they are, as in a key that is a number.
    value = None if value is None else header_bytes(value) if is_text else encode(value)
    key = None if key is None else header_bytes(key) if isinstance(key, str) else encode(key)
    return Sampled(value, key, headers)
