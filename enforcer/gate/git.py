"""A directory of contracts as it was at a commit, copied out without touching the work tree."""

import io
import os
import posixpath
import re
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from enforcer.contract.files.discovery import may_be_contract, yaml_files
from enforcer.contract.files.schema_set import fixed_part
from enforcer.contract.files.text import MAX_FILE_BYTES
from enforcer.contract.files.yaml_reader import YAML_SUFFIXES
from enforcer.errors import EnforcerError
from enforcer.text.spelling import nearest

TIMEOUT_SECONDS = 120
MAX_COPIED_BYTES = 512 * 1024 * 1024
MAX_LINK_HOPS = 4

_LINK, _SUBMODULE = "120000", "160000"
_WORD = re.compile(rb"""[^\s,\[\]{}"'/]+""")
_PATH = re.compile(rb"""[^\s,\[\]{}"']+""")
_SCHEMA_SUFFIXES = (".json", ".proto", *YAML_SUFFIXES)  # every .avsc is copied in any case
_SETTINGS = [stem + suffix for stem in ("teams", "policy") for suffix in YAML_SUFFIXES]


class GitError(EnforcerError):
    """There is no such repository or commit."""


class _Entry(NamedTuple):
    mode: str
    object_id: str


class Revision:
    def __init__(self, inside: Path, ref: str) -> None:
        """`inside` is any directory of the work tree."""
        self.ref = ref
        self._directory = inside
        found = self._git("rev-parse", "--show-toplevel", why=f"{inside} is in no git work tree")
        self.top = self._directory = Path(os.fsdecode(found.rstrip(b"\r\n"))).resolve()
        arguments = ("--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        try:
            self._commit = self._git("rev-parse", *arguments).decode().strip()
        except GitError:
            raise GitError(f"this repository has no commit {ref}{self._way_to(ref)}") from None

    def _way_to(self, ref: str) -> str:
        listed = self._git("for-each-ref", "--format=%(refname:short)")
        names = listed.decode(errors="replace").split()
        if not names and ref == "HEAD":
            return ". Commit the old version first"
        remote = next((name for name in names if name.endswith(f"/{ref}")), None)
        match = remote or nearest(ref, names)
        return (f" (did you mean {match}?)" if match else "") + (
            ". In a shallow clone, fetch it first: "
            "`git fetch --depth=1 origin BRANCH` names it FETCH_HEAD"
        )

    def untracked(self, files: Iterable[Path]) -> list[Path]:
        """Those that the next commit would lack too, such as what a build generates."""
        listed = self._git("ls-files", "-z").split(b"\0")
        tracked = {self.top / os.fsdecode(name) for name in listed}
        return [file for file in files if file.resolve() not in tracked]

    def deleted_yaml(self) -> list[Path]:
        """The commit's YAML files that the work tree no longer has."""
        files = (self.top / n for n in self._entries() if n.lower().endswith(YAML_SUFFIXES))
        return [file for file in files if not os.path.lexists(file)]

    def before_changes(self, paths: Iterable[Path], limit: int) -> tuple[list["Revision"], bool]:
        """The commit before each change to these paths, newest first, and whether that is all."""
        inside = [str(path.resolve()) for path in paths if path.resolve().is_relative_to(self.top)]
        options = ("--first-parent", f"--max-count={limit + 1}")
        changes = self._git(
            "--literal-pathspecs", "rev-list", *options, self._commit, "--", *inside
        )
        commits, earlier = changes.decode().split(), []
        is_all = len(commits) <= limit
        for commit in commits[:limit]:
            try:
                earlier.append(Revision(self.top, f"{commit[:12]}^"))
            except GitError:
                # It is the first commit, unless it names a parent that a shallow clone lacks.
                header = self._git("cat-file", "commit", commit).partition(b"\n\n")[0]
                is_all &= b"\nparent " not in header
        return earlier, is_all

    def before_last_change(self, files: Iterable[Path], lines: str) -> "Revision | None":
        """The commit before the last that changed a line of these files which `lines` matches.

        None where the history, or as much of it as this clone has, holds no such commit.
        """
        inside = [str(file.resolve()) for file in files if file.resolve().is_relative_to(self.top)]
        options = ("--first-parent", "-m", "--no-patch", "--no-renames", "--no-show-signature")
        search = ("--max-count=1", "--format=%P", f"-G{lines}", self._commit, "--", *inside)
        parents = self._git("--literal-pathspecs", "log", "--no-follow", *options, *search).split()
        return Revision(self.top, parents[0].decode()) if parents else None

    def copy(self, directory: Path, destination: Path) -> Path:
        """Copies that directory's contracts, and the files that they name wherever those lie.

        `destination` stands for the top of the repository. Returns the directory's copy.
        """
        relative = directory.resolve().relative_to(self.top)
        prefix = "".join(f"{part}/" for part in relative.parts)
        entries = self._entries()
        for name, entry in entries.items():
            if (
                entry.mode == _SUBMODULE
                and name.startswith(prefix)
                and _has_contracts(self.top / name)
            ):
                raise GitError(f"{name} is a submodule; compare the contracts in it on their own")
        settings = {(up / name).as_posix() for up in relative.parents for name in _SETTINGS}

        def is_ours(name: str) -> bool:
            return name in settings or (
                name.startswith(prefix) and name.lower().endswith(YAML_SUFFIXES)
            )

        ours = self._write(entries, is_ours, destination)
        words = set(_WORD.findall(b"\n".join(ours.values())))
        # Any word of a contract may name a folder or a glob of schemas.
        folders = {
            posixpath.normpath(posixpath.join(name, "..", fixed_part(os.fsdecode(word))))
            for name, content in ours.items()
            for word in set(_PATH.findall(content))
        }

        copied: set[str] = set()

        def is_named(name: str) -> bool:
            named = os.fsencode(posixpath.basename(name)) in words
            if name.lower().endswith(_SCHEMA_SUFFIXES):
                named |= any(up.as_posix() in folders for up in Path(name).parents)
            return (named or name.lower().endswith(".avsc")) and not is_ours(name)

        # A file that contracts extend may lie elsewhere, and name more files in its turn.
        while wanted := {name for name in entries if is_named(name)} - copied:
            copied |= wanted
            shared = {name for name in wanted if name.lower().endswith(YAML_SUFFIXES)}
            self._write(entries, (wanted - shared).__contains__, destination)
            texts = self._write(entries, shared.__contains__, destination) if shared else {}
            words.update(_WORD.findall(b"\n".join(texts.values())))
        (destination / ".git").mkdir()  # where the search for teams.yaml ends
        return destination / relative

    def _entries(self) -> dict[str, _Entry]:
        """Every file by its path, also by the paths that symbolic links give it."""
        entries = {}
        for line in self._git("ls-tree", "-r", "-z", self._commit).split(b"\0")[:-1]:
            details, _, name = line.partition(b"\t")
            mode, _, object_id = details.decode().split()
            if {"..", ".git"}.isdisjoint(os.fsdecode(name).split("/")):
                entries[os.fsdecode(name)] = _Entry(mode, object_id)
        for _ in range(MAX_LINK_HOPS):
            links = {name: entry for name, entry in entries.items() if entry.mode == _LINK}
            if not links:
                break
            reached = dict(entries)
            for link, content in zip(links, self._contents(links.values()), strict=True):
                del reached[link]
                target = posixpath.normpath(posixpath.join(link, "..", os.fsdecode(content)))
                if target in entries:
                    reached[link] = entries[target]
                elif not link.startswith(f"{target}/"):  # a link to its own ancestor never ends
                    inside = (name for name in entries if name.startswith(f"{target}/"))
                    reached |= {link + name.removeprefix(target): entries[name] for name in inside}
            entries = reached
        return entries

    def _write(
        self, entries: dict[str, _Entry], wanted: Callable[[str], bool], destination: Path
    ) -> dict[str, bytes]:
        files = {
            name: entry
            for name, entry in entries.items()
            if entry.mode not in (_LINK, _SUBMODULE) and wanted(name)
        }
        headers = self._batch("--batch-check", files.values()).splitlines()
        sizes = dict(zip(files, map(self._size, headers), strict=True))
        # A larger file wouldn't load, and neither will the contract that lacks it.
        chosen = {name: entry for name, entry in files.items() if sizes[name] <= MAX_FILE_BYTES}
        if sum(sizes[name] for name in chosen) > MAX_COPIED_BYTES:
            limit = MAX_COPIED_BYTES // 2**20
            raise GitError(f"{self.ref} holds over {limit} MiB there; name a smaller directory")
        contents = dict(zip(chosen, self._contents(chosen.values()), strict=True))
        for name, content in contents.items():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            (destination / name).write_bytes(content)
        return contents

    def _contents(self, entries: Iterable[_Entry]) -> list[bytes]:
        answer, contents = io.BytesIO(self._batch("--batch", entries)), []
        while header := answer.readline():
            contents.append(answer.read(self._size(header) + 1)[:-1])
        return contents

    def _batch(self, mode: str, entries: Iterable[_Entry]) -> bytes:
        request = "".join(f"{entry.object_id}\n" for entry in entries)
        return self._git("cat-file", mode, given=request.encode())

    def _size(self, header: bytes) -> int:
        if not (size := header.split()[-1]).isdigit():
            raise GitError(f"this clone lacks some files of {self.ref}; fetch it in full")
        return int(size)

    def _git(self, *arguments: str, given: bytes = b"", why: str = "git failed") -> bytes:
        try:
            done = subprocess.run(
                ["git", "-C", str(self._directory), *arguments],
                input=given,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
                # A git hook exports GIT_DIR, under which any directory would count as the top.
                env={k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")},
            )
        except FileNotFoundError:
            raise GitError("comparing with a commit needs git, which is not on PATH") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} took over {TIMEOUT_SECONDS} seconds") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise GitError(f"{why} ({said})" if said else why)
        return done.stdout


def _has_contracts(folder: Path) -> bool:
    return any(may_be_contract(file) for file in yaml_files(folder, []))
