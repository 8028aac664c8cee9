"""How each contender is started. All read the same topics and commit offsets to a group."""

import ctypes.util
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from benchmarks import order_styles
from benchmarks.relay import data, release
from enforcer.journal.names import Names
from enforcer.relay.processor import COMMIT_SECONDS
from tests.support import formats, maven
from tests.support.daemons import free_port
from tests.support.requirements import Missing

STREAMS_JARS = (
    f"org.apache.kafka:kafka-streams:{maven.KAFKA_VERSION}",
    maven.AVRO,
    "dev.cel:cel:0.15.0",
    "org.slf4j:slf4j-api:1.7.36",
    maven.SIMPLE_LOGGER,
)
JDK_FOLDERS = ("/usr/lib/jvm/*", "/Library/Java/JavaVirtualMachines/*/Contents/Home")


@dataclass(frozen=True)
class Pipeline:
    ingress: str
    published: str
    dead_letter: str

    @property
    def view(self) -> str:
        return f"{self.published}.view"


@dataclass(frozen=True)
class Job:
    """One run's own names and folder."""

    bootstrap: str
    registry: str
    name: str
    folder: Path
    pipelines: list[Pipeline]

    @property
    def group(self) -> str:
        return Names(self.name).relay_group

    @property
    def arguments(self) -> list[str]:
        [pipeline] = self.pipelines
        topics = [pipeline.ingress, pipeline.published, pipeline.dead_letter]
        return [self.bootstrap, self.registry, self.group, *topics]


@dataclass(frozen=True)
class Contender:
    command: Callable[[Job], list[str]]
    warm_up_seconds: float = 2
    judges: bool = True
    environment: Callable[[], dict[str, str]] = dict
    masks: Callable[[bytes], bytes] | None = None  # what it must publish for a value
    view: Callable[[bytes], bytes] | None = None  # the same for its view, if it has one


def with_allocator(contender: Contender) -> Contender:
    """With mimalloc. By default it returns free pages so soon that each fetch faults them in."""

    def environment() -> dict[str, str]:
        if (library := ctypes.util.find_library("mimalloc")) is None:
            raise Missing("mimalloc is not installed: apt install libmimalloc2.0")
        return {"LD_PRELOAD": library, "MIMALLOC_DECOMMIT_DELAY": "1000"}

    return replace(contender, environment=environment)


def with_mask_key(contender: Contender) -> Contender:
    return replace(contender, environment=lambda: {"ENFORCER_MASK_KEY": order_styles.MASK_KEY})


def masking_emails(format: str = "avro") -> Contender:
    """enforcer, with `mask: hash` on the reference contract's email."""
    contender = enforcer(contract=Orders({"fields": order_styles.fields_with_mask()}, format))
    return replace(with_mask_key(contender), masks=partial(order_styles.masked, format))


def with_view(*, masked: bool) -> Contender:
    """enforcer, with one view. It either hashes the email, or is a mere copy."""

    def contract(folder: Path, name: str, pipeline: Pipeline) -> Path:
        view = {"topic": pipeline.view, "mask": {"email": "hash"} if masked else {}}
        return Orders({"views": {"second": view}})(folder, name, pipeline)

    view = partial(order_styles.masked, "avro") if masked else bytes
    return replace(with_mask_key(enforcer(contract=contract)), view=view)


def released(contender: Contender) -> Contender:
    """The same command and contract, on the code of the release."""
    return replace(contender, environment=release.environment)


def python_loop(module: str, *, judges: bool = True) -> Contender:
    def command(job: Job) -> list[str]:
        return [sys.executable, "-m", f"benchmarks.relay.loops.{module}", *job.arguments]

    return Contender(command, judges=judges)


def streams(rules: str, commit_seconds: float = COMMIT_SECONDS) -> Contender:
    def command(job: Job) -> list[str]:
        version, java = newest_java()
        sources = sorted(Path(__file__).with_name("streams").glob("*.java"))
        # On a small heap the serial collector costs the least CPU and the least memory.
        options = ["-Xmx256m", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        options.append(f"-Dcommit.interval.ms={round(commit_seconds * 1000)}")
        if version >= 25:
            options.append("-XX:+UseCompactObjectHeaders")
        classpath = maven.compiled(sources, *STREAMS_JARS)
        return [java, *options, "-cp", classpath, "StreamsRelay", rules, *job.arguments]

    return Contender(command, warm_up_seconds=20)


@cache
def newest_java() -> tuple[int, str]:
    """The feature version and path of JAVA_HOME's java, or else of the newest installed."""
    if home := os.environ.get("JAVA_HOME"):
        candidates = [Path(home, "bin/java")]
    else:
        candidates = [j for each in JDK_FOLDERS for j in Path("/").glob(f"{each[1:]}/bin/java")]
        candidates += [Path(java) for java in [shutil.which("java")] if java]
    found = []
    for java in {candidate.resolve() for candidate in candidates if candidate.exists()}:
        said = subprocess.run([java, "-version"], capture_output=True, text=True, timeout=60)
        if version := re.search(r'version "(\d+)', said.stderr):
            found.append((int(version[1]), str(java)))
    if not found:
        raise Missing("Kafka Streams needs a JDK: install one, or point JAVA_HOME at it")
    return max(found)


@dataclass(frozen=True)
class Orders:
    """The reference contract on a job's topics. `clauses` replace its own; None removes one."""

    clauses: dict = field(default_factory=dict)
    format: str = "avro"

    def __call__(self, folder: Path, name: str, pipeline: Pipeline) -> Path:
        return formats.write_order_contract(
            folder, name, self.format, topics=vars(pipeline), **self.clauses
        )


def with_later_schema(folder: Path, name: str, pipeline: Pipeline) -> Path:
    """The reference contract in JSON, once it has taken up the later writer's schema."""
    file = Orders(format="json")(folder, name, pipeline)
    file.with_name("orders.json").write_text(order_styles.writer_schema("json", "later"))
    return file


def alerts(folder: Path, name: str, pipeline: Pipeline) -> None:
    bounds = {"ra": (0, 360), "dec": (-90, 90), "rb": (0, 1), "fid": (1, 3)}
    fields = {f"candidate.{n}": {"min": low, "max": high} for n, (low, high) in bounds.items()}
    fields["objectId"] = {"pattern": "^ZTF[0-9]{2}[a-z]{7}$"}
    contract = {"enforcer": 1, "contract": name, "version": "1.0.0", "owner": "team-survey"}
    contract |= {"topics": vars(pipeline), "schema": "alert.avsc", "fields": fields}
    (folder / "teams.yaml").write_text("team-survey: {}\nteam-platform: {platform: true}\n")
    (folder / "alert.avsc").write_text(json.dumps(data.read_alert()[0]))
    (folder / "contract.yaml").write_text(json.dumps(contract))


def enforcer(
    *flags: str,
    contract: Callable[[Path, str, Pipeline], object] | None = None,
    warm_up_seconds: float = Contender.warm_up_seconds,
) -> Contender:
    def command(job: Job) -> list[str]:
        folder = job.folder / "contracts"
        folder.mkdir()
        for position, pipeline in enumerate(job.pipelines):
            (contract or Orders())(folder, f"contract-{position}", pipeline)
        return [
            *(sys.executable, "-m", "enforcer", "run", str(folder), "--create-topics"),
            *("--bootstrap", job.bootstrap, "--registry", job.registry, "--namespace", job.name),
            *("--listen", f"127.0.0.1:{free_port()}", "--state-dir", str(job.folder / "state")),
            *flags,
        ]

    return Contender(command, warm_up_seconds)
