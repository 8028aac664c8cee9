"""Runs one target under atheris: `python -m tests.fuzz.worker TARGET [libFuzzer's arguments]`."""

import sys
from types import FunctionType

import atheris

with atheris.instrument_imports(include=["enforcer"]):
    import enforcer.formats.json
    import enforcer.formats.protobuf  # noqa: F401
    from enforcer.judge.judge import COMPILED
    from tests.fuzz.targets import TARGETS
    from tests.support.judging import interpreted

if __name__ == "__main__":
    assert COMPILED
    # The extensions report no coverage, so their interpreted twins guide the search.
    twins = [("formats.avro.scanner", "Scanner"), ("judge.dispatch", "Framing")]
    twins += [("formats.decoded", "DecodedScanner"), ("formats.json_values", "StrictDecoder")]
    for module, name in twins:
        for member in vars(getattr(interpreted(module), name)).values():
            if isinstance(member, FunctionType):
                atheris.instrument_func(member)
    atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]])
    atheris.Fuzz()
