"""What `init` learns from a file of plain JSON records."""

from itertools import islice
from pathlib import Path

import click

from enforcer.errors import EnforcerError
from enforcer.formats import SELF_DESCRIBING, format_named
from enforcer.formats.base import Misfit
from enforcer.gate.draft.drafting import Seed, Start
from enforcer.gate.draft.unschemed import from_bodies
from enforcer.ops.check.json_records import NotJson, Unparsed, json_records
from enforcer.text.terminal import printable


def from_file(file: Path, blank: Seed, limit: int) -> Start:
    """A record that can't be read stops it, since the draft would leave out what that one has."""
    format, bodies, name = format_named(SELF_DESCRIBING), [], printable(file)
    anything = format.parse(True)
    try:
        with file.open("rb") as stream:
            for line, record in islice(json_records(stream, lists_are_records=False), limit):
                if isinstance(record, Unparsed):
                    raise NotJson(f"line {line} is {record.why}")
                try:
                    bodies.append(format.encode(anything, record, set()))
                except Misfit as misfit:
                    raise NotJson(f"line {line}: {misfit}") from None
    except (NotJson, OSError) as error:
        raise EnforcerError(f"nothing can be drafted from {name}: {error}") from None
    if (start := from_bodies(blank, bodies, ())) is None:
        raise EnforcerError(f"nothing can be drafted from {name}: its records are not JSON objects")
    click.echo(f"Sampled {len(start[0].records):,} records of {name}")
    return start
