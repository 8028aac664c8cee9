"""`make fuzz`: atheris on each target, with the extensions built under the sanitizers.

It needs Linux, gcc and the `fuzz` extra. Corpora and findings stay in build/fuzz.
"""

import argparse
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import atheris

from tests.fuzz.targets import TARGETS, seeds
from tests.support.sanitizers import ASAN_OPTIONS, ROOT, sanitized_copy

WORK = ROOT / "build" / "fuzz"
WORDS = {
    "json_schema": "$ref $id $defs $anchor definitions type properties required items prefixItems "
    "additionalProperties patternProperties allOf anyOf oneOf not if enum const true false null",
    "schema": "null int long float bytes string record enum array map fixed name namespace aliases "
    "fields items values symbols size default logicalType decimal precision scale connect.name",
    "envelope": "schema payload type struct fields field optional default name parameters scale "
    "array items map keys values int8 int64 double bytes string true false null",
    "pattern": "(?= (?! (?<= (?<! (?: (?<n> {2} {1,3} *? +? [^ | ) ^ $",
    "rule": "has( .all( .exists( .map( .filter( size( .sum() .matches( timestamp( duration( int( "
    "uint( double( string( bytes( now() key() header( message. null true && || 1e308 0x7f in",
}


def fuzz(target: str, seconds: int, package: Path) -> bool:
    corpus = WORK / target
    corpus.mkdir(exist_ok=True)
    for seed in seeds(target):
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    words = WORK / f"{target}.dict"
    words.write_text(
        "".join(f'"{word}"\n' for word in [r"\xfe\xfe", *WORDS.get(target, "").split()])
    )
    environment = {
        "LD_PRELOAD": str(Path(atheris.path(), "asan_with_fuzzer.so")),
        "ASAN_OPTIONS": ASAN_OPTIONS,
        "PYTHONMALLOC": "malloc",  # Python's own pools would hide an overrun
        "PYTHONPATH": str(ROOT),
    }
    command = [sys.executable, "-m", "tests.fuzz.worker", target, str(corpus), f"-dict={words}"]
    command += [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={corpus}-"]
    with (WORK / f"{target}.log").open("w+", errors="replace") as log:
        run = subprocess.run(
            command, cwd=package, env=os.environ | environment, stdout=log, stderr=log
        )
        log.seek(0)
        lines = log.read().splitlines()
    print(f"{target}:", *lines[-40 if run.returncode else -1 :], sep="\n  ", flush=True)
    return run.returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append", choices=TARGETS, help="all by default")
    parser.add_argument("--seconds", type=int, default=300, help="for each target")
    options = parser.parse_args()
    package = sanitized_copy(WORK / "sanitized")
    clean = [fuzz(target, max(options.seconds, 1), package) for target in options.target or TARGETS]
    sys.exit(not all(clean))
