"""Jars from Maven, fetched once into a cache outside the checkout."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path

from tests.support.archives import unpack
from tests.support.requirements import Missing, require_program

KAFKA_VERSION = os.environ.get("TEST_KAFKA_VERSION") or "4.4.0"
AVRO = "org.apache.avro:avro:1.12.2"
SIMPLE_LOGGER = "org.slf4j:slf4j-simple:1.7.36"
FETCH_TIMEOUT_SECONDS = 900

POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>enforcer</groupId><artifactId>jars</artifactId><version>1</version>
<dependencies>{}</dependencies></project>
"""
DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
    "<exclusions>{}</exclusions></dependency>"
)
EXCLUSION = "<exclusion><groupId>{}</groupId><artifactId>{}</artifactId></exclusion>"


def classpath(*coordinates: str, without: tuple[str, ...] = ()) -> str:
    """A `java -cp` value for these `group:artifact:version`s and all that they need.

    `without` names the `group:artifact`s to leave out.
    """

    def fetch(folder: Path) -> None:
        excluded = "".join(EXCLUSION.format(*each.split(":")) for each in without)
        dependencies = "".join(
            DEPENDENCY.format(*each.split(":"), excluded) for each in coordinates
        )
        (folder / "pom.xml").write_text(POM.format(dependencies))
        _maven(folder, "dependency:copy-dependencies", "-DoutputDirectory=lib")

    identity = " ".join((*coordinates, *without))
    return str(cached(coordinates[0].split(":")[1], identity, fetch) / "lib" / "*")


def compiled(sources: list[Path], *coordinates: str) -> str:
    """Compiles Java sources against the coordinates, and returns a classpath with both."""
    jars = classpath(*coordinates)

    def build(folder: Path) -> None:
        javac = require_program("javac")
        subprocess.run([javac, "-cp", jars, "-d", folder, *sources], check=True, timeout=300)

    identity = jars + "".join(source.read_text() for source in sources)
    return f"{cached(sources[0].stem, identity, build)}{os.pathsep}{jars}"


def unpacked(artifact: str) -> Path:
    """The contents of a `group:artifact:version:tar.gz:classifier` distribution."""

    def fetch(folder: Path) -> None:
        _maven(folder, "dependency:copy", f"-Dartifact={artifact}", "-DoutputDirectory=.")
        [archive] = folder.glob("*.tar.gz")
        with tarfile.open(archive) as contents:
            unpack(contents, folder)
        archive.unlink()

    return cached(artifact.split(":")[1], artifact, fetch)


@contextmanager
def locked(path: Path):
    """Excludes other processes, xdist's workers among them."""
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, identity: str, fill: Callable[[Path], None]) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "enforcer"
    root.mkdir(parents=True, exist_ok=True)
    folder = root / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    with locked(root / f"{folder.name}.lock"):
        if not folder.exists():
            # Filled aside and renamed, so an interrupted download is never taken for whole.
            partial = root / f"{folder.name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def _maven(folder: Path, *arguments: str) -> None:
    done = subprocess.run(
        [require_program("mvn"), "--batch-mode", "--quiet", *arguments],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=FETCH_TIMEOUT_SECONDS,
    )
    if done.returncode:
        raise Missing(f"Maven could not fetch the jars: {(done.stdout + done.stderr)[:600]}")
