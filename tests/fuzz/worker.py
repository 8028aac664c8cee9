"""Runs one target under atheris: `python -m tests.fuzz.worker TARGET [libFuzzer's arguments]`."""

import sys

import atheris

with atheris.instrument_imports(include=["enforcer"]):
    import enforcer.formats.json
    import enforcer.formats.protobuf  # noqa: F401
    from tests.fuzz.targets import TARGETS

if __name__ == "__main__":
    atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]])
    atheris.Fuzz()
