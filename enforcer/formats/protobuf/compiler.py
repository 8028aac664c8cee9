"""From texts to descriptors. A text is `.proto` source, or descriptors in base64 or JSON.

protoc runs in a process of its own, since it reports only to stderr and a registry's text may be
anyone's. It is given a folder that holds nothing but these texts, so an `import` fetches nothing.
"""

import base64
import re
import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import grpc_tools  # type: ignore[import-untyped]
from cachetools import LRUCache, cached
from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from enforcer.errors import EnforcerError
from enforcer.formats.base import SchemaError
from enforcer.formats.protobuf import built_ins, json_sets
from enforcer.formats.protobuf.printed import compilable, mark_map_entries, without_comments

TIMEOUT_SECONDS = 60
MAX_CACHED_BYTES = 16 * 1024 * 1024

_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
_FILE_NAME = re.compile(r"\w[\w .+-]{0,200}(/\w[\w .+-]{0,200}){0,20}")
_IMPORT = re.compile(r"""\bimport\s*+(?:public|weak|option)?\s*+["']([^"'\n]+)["']""")
_COMPLAINT = re.compile(r"(?:sources/)?(.+?):(\d+):\d+: (?!warning)(.*)")


class File(NamedTuple):
    descriptor: FileDescriptorProto
    source: str | None = None
    is_supplied: bool = False  # by us, since the schema only imports it

    @property
    def text(self) -> str:
        """What a registry is given."""
        return self.source or base64.b64encode(self.descriptor.SerializeToString()).decode()


class CompileError(SchemaError):
    def __init__(self, name: str | None, line: int | None, message: str) -> None:
        super().__init__(message)
        self.name, self.line = name, line


def is_source(text: str) -> bool:
    return not (_BASE64.fullmatch(text.strip()) or text.lstrip().startswith("{"))


def imports_of(source: str) -> list[str]:
    """Only to choose the files and their names. protoc decides what they mean."""
    return _IMPORT.findall(without_comments(source))


@lru_cache(maxsize=256)
def built_in(name: str) -> FileDescriptorProto | None:
    """Such a file is always the library's own, so that its types mean what they should."""
    if not isinstance(name, str):
        return None
    found = built_ins.descriptor_of(name)
    if found is None and (source := built_ins.source_of(name)):
        [found] = FileDescriptorSet.FromString(_protoc(((name, source),), b"")).file
        found.ClearField("source_code_info")
    return found


def descriptors_in(name: str, text: str, *, is_set: bool) -> list[FileDescriptorProto]:
    try:
        if text.lstrip().startswith("{"):
            plain = {one.name: File(one) for one in json_sets.from_json(text).file}
            known = (one.descriptor for one in _closed(plain, list(plain), ()).values())
            return [*json_sets.from_json(text, known).file]
        if is_set:
            return [*FileDescriptorSet.FromString(base64.b64decode(text)).file]
        descriptor = FileDescriptorProto.FromString(base64.b64decode(text))
    except (DecodeError, json_format.ParseError, ValueError):
        raise CompileError(name, None, "it is neither .proto source nor descriptors") from None
    descriptor.name = name
    return [descriptor]


def compiled(texts: Sequence[tuple[str, str]], *, sets: bool) -> dict[str, File]:
    """By name, each after its imports. With `sets`, base64 holds a set, and not one file."""
    files: dict[str, File] = {}
    sources = {}
    for name, text in texts:
        if not is_source(text):
            files |= {one.name: File(one) for one in descriptors_in(name, text, is_set=sets)}
        elif built_in(name) is None:
            sources[name] = text
    imported = [name for text in sources.values() for name in imports_of(text)]
    files = _closed(files, [*files, *imported], sources)
    if sources:
        given = FileDescriptorSet(file=[one.descriptor for one in files.values()])
        inputs = tuple((name, compilable(text)) for name, text in sources.items())
        output = _protoc(inputs, given.SerializeToString())
        for descriptor in FileDescriptorSet.FromString(output).file:
            mark_map_entries(descriptor)
            files[descriptor.name] = File(descriptor, sources[descriptor.name])
    return _closed(files, list(files), ())


def supplied(name: str) -> dict[str, File]:
    """A built-in file, after those that it imports."""
    return _closed({}, [name], ())


def _closed(files: dict[str, File], names: list[str], spared: Iterable[str]) -> dict[str, File]:
    """Those files and all that they import. A missing one is left for the compiler to report."""
    ordered: dict[str, File] = {}
    seen = set(spared)
    pending: list[str | File] = list(reversed(names))
    while pending:
        item = pending.pop()
        if isinstance(item, File):
            ordered[item.descriptor.name] = item
        elif item not in seen:
            seen.add(item)
            if file := _file_named(item, files):
                pending += [file, *reversed(file.descriptor.dependency)]
    return ordered


def _file_named(name: str, files: dict[str, File]) -> File | None:
    own = built_in(name)
    if name == built_ins.VALIDATE and name not in files:
        own = built_ins.validate_descriptor()
    return files.get(name) if own is None else File(own, is_supplied=True)


@cached(LRUCache(MAX_CACHED_BYTES, getsizeof=lambda output: 4 * len(output)), lock=threading.Lock())
def _protoc(sources: tuple[tuple[str, str], ...], descriptors: bytes) -> bytes:
    for name, _ in sources:
        if not _FILE_NAME.fullmatch(name):
            raise CompileError(name, None, f"{name[:100]!r} is no name that a file can import")
    try:
        with TemporaryDirectory(prefix="enforcer-") as scratch:
            folder = Path(scratch)
            for name, text in sources:
                try:
                    (folder / "sources" / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / "sources" / name).write_text(text, "utf-8", "replace")
                except (FileExistsError, NotADirectoryError, IsADirectoryError):
                    raise CompileError(name, None, f"{name} clashes with a folder") from None
            (folder / "given").write_bytes(descriptors)
            command = [sys.executable, "-P", "-m", f"{grpc_tools.__name__}.protoc", "-Isources"]
            command += ["--descriptor_set_in=given", "--include_source_info", "-oout"]
            command += [f"sources/{name}" for name, _ in sources]
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=TIMEOUT_SECONDS)
            if done.returncode == 0:
                return (folder / "out").read_bytes()
    except (OSError, subprocess.TimeoutExpired) as error:
        # Ours, and so never a reason to refuse a producer's schema.
        raise EnforcerError(f"protoc could not run; it needs a writable TMPDIR: {error}") from None
    complaints = done.stderr.decode(errors="replace").splitlines()
    if located := next(filter(None, map(_COMPLAINT.fullmatch, complaints)), None):
        raise CompileError(located[1], int(located[2]), located[3][:300].rstrip("."))
    if done.returncode < 0 and not complaints:
        raise EnforcerError(f"protoc was ended by signal {-done.returncode}")
    raise CompileError(None, None, " ".join(complaints[-1:])[:300] or "protoc refuses it")
