"""Framings: from a record's bytes and headers to a schema reference and a body, and back.

Each value of a contract's `wire` is the module of that name, whose `WIRE` is a `base.Wire`.
Kafka Connect's envelope is JSON itself, so its wire is in `formats.json.connect`.
"""

from importlib import import_module

from enforcer.wire.base import Wire


def wire_named(name: str) -> Wire:
    wire: Wire = import_module(f"{__name__}.{name}").WIRE
    return wire
