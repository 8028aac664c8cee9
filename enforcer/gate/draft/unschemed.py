"""A seed for records that have no schema and no registry, such as plain JSON."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from enforcer.contract.files.schema_file import parse_schema_files
from enforcer.formats import SELF_DESCRIBING, format_named
from enforcer.formats.base import Misfit
from enforcer.gate.draft.drafting import Seed, Start


def from_bodies(blank: Seed, bodies: Sequence[bytes], keys: Sequence[bytes | None]) -> Start | None:
    """None unless most of them describe themselves. `keys` has one for each, or none at all."""
    title = blank.name.title().replace("_", "").replace("-", "")
    if (inference := format_named(SELF_DESCRIBING).infer(bodies, title)) is None:
        return None
    text, wire = inference
    format = format_named(SELF_DESCRIBING, wire)
    name = blank.name + format.suffix
    schema = parse_schema_files([(Path(name), text)], format).parsed
    read, records, kept = format.sample_reader(schema, schema), [], list[bytes | None]()
    for index, body in enumerate(bodies):
        with suppress(Misfit):
            records.append(read(body))
            kept += keys[index : index + 1]
    seed = replace(blank, schemas={name: text}, format=format.name, wire=wire)
    return replace(seed, records=records, keys=kept), schema
