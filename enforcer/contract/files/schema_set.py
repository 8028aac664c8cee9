"""Folders and globs of schema files: which of them a schema needs, and in what order."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from enforcer.contract.files.text import read_text
from enforcer.contract.files.yaml_schemas import as_json, is_yaml, is_yaml_schema
from enforcer.contract.problems import ContractError
from enforcer.errors import EnforcerError
from enforcer.formats.base import Declarations, Format, SchemaFileError
from enforcer.text.phrases import listing

MAX_FILES = 5_000

_WILDCARD = re.compile(r"[*?\[]")


class SchemaSetError(EnforcerError):
    """The files do not make one schema."""


class Listing:
    """The files that a contract can name: those around `folder`, or else only those of a bundle."""

    def __init__(self, folder: Path, bundled: Mapping[str, str] | None = None) -> None:
        self._folder, self._bundled = folder, bundled

    def is_set(self, name: str) -> bool:
        """Whether it is a folder or a glob. A file of that very name comes first."""
        if self._bundled is not None:
            return name not in self._bundled and bool(_WILDCARD.search(name) or self.members(name))
        path = self._folder / name
        try:
            return path.is_dir() or (bool(_WILDCARD.search(name)) and not path.exists())
        except OSError:
            return False  # reading it will say why

    def files(self, name: str, format: Format, shown: str | None = None) -> list[str]:
        """A folder's schemas at any depth, or a glob's, by name. Raises `SchemaSetError`."""
        (base, steps), name = _split(name), shown or name
        try:
            found = list(islice(self._under(base, steps), 20 * MAX_FILES + 1))
        except (OSError, ValueError) as error:
            raise SchemaSetError(f"{name} cannot be listed: {error}") from None
        schemas = sorted(one for one in found if self._is_schema(one, format))
        if len(schemas) > MAX_FILES or len(found) > 20 * MAX_FILES:
            raise SchemaSetError(f"{name} holds too many files; name a smaller folder")
        if schemas:
            return schemas
        advice = next(
            filter(None, map(format.advice_on, found)), "if they are generated, build first"
        )
        raise SchemaSetError(f"{name} holds no {format.suffix} file; {advice}")

    def _is_schema(self, name: str, format: Format) -> bool:
        """Contracts and other tools' YAML may lie in the same folder."""
        if not (format.in_yaml and is_yaml(name)):
            return name.lower().endswith(format.suffix)
        try:
            text = self._bundled[name] if self._bundled else read_text(self._folder / name)
        except ContractError:
            return False
        return is_yaml_schema(text, or_parts=True)

    def members(self, name: str) -> list[str]:
        """Of a bundle, whatever their format."""
        return [one for one in self._under(*_split(name)) if one in (self._bundled or ())]

    def _under(self, base: str, steps: list[str]) -> Iterable[str]:
        if self._bundled is not None:
            prefix = "" if base == "." else base.rstrip("/") + "/"
            inside = (name[len(prefix) :] for name in self._bundled if name.startswith(prefix))
            found = (name for name in inside if _matches(name.split("/"), steps))
        else:
            top = self._folder / base
            files = (file for file in top.glob("/".join(steps)) if file.is_file())
            found = (file.relative_to(top).as_posix() for file in files)
        # A Kubernetes ConfigMap keeps a second copy of each file in a hidden folder.
        visible = (name for name in found if "/." not in f"/{name}" and not name.startswith("/"))
        return (posixpath.normpath(posixpath.join(base, name)) for name in visible)


def fixed_part(name: str) -> str:
    """The folder that holds whatever this folder or glob names."""
    return _split(name)[0]


def _split(name: str) -> tuple[str, list[str]]:
    steps = posixpath.normpath(name).split("/")
    first = next((i for i, step in enumerate(steps) if _WILDCARD.search(step)), len(steps))
    wild = steps[first:] or ["**"]
    return "/".join(steps[:first]) or ".", wild + ["*"] * (wild[-1] == "**")


def _matches(parts: list[str], steps: list[str]) -> bool:
    reached = {0}  # how many of the parts the steps so far can have taken
    for step in steps:
        if step == "**" and reached:
            reached = set(range(min(reached), len(parts)))
        else:
            reached = {i + 1 for i in reached if i < len(parts) and fnmatchcase(parts[i], step)}
    return len(parts) in reached


class SchemaSet:
    """Files that may use each other's types.

    `spare` are those that other clauses name. A past schema or a consumer's defines the same
    types as the present one, so they are chosen last. JSON is chosen before YAML, from which it
    may have been generated.
    """

    def __init__(self, texts: Mapping[str, str], format: Format, spare: Collection[str] = ()):
        self._spare = {posixpath.normpath(name) for name in spare}
        self._declared: dict[str, Declarations] = {
            name: _declarations(format, name, texts[name]) for name in sorted(texts, key=self._rank)
        }
        self._providers: dict[str, str] = {}
        for name, declared in self._declared.items():
            self._providers |= {one: name for one in declared.types if one not in self._providers}
        for name, declared in self._declared.items():
            self._providers |= {one: name for one in declared.nested if one not in self._providers}

    def tops(self, roots: Sequence[str] = ()) -> list[str]:
        """The files that define `roots`, or without any the one file that no other uses."""
        if roots:
            return list(dict.fromkeys(map(self._defining, roots)))
        tops = self.unused()
        if len(tops) == 1:
            return tops
        if not tops:
            raise SchemaSetError("its files all use each other; name the top-level type in `root`")
        names = [next(iter(self._declared[top].types), top) for top in tops]
        raise SchemaSetError(
            f"its files hold {len(tops)} unrelated schemas ({listing(names)}); "
            "name the topic's type, or its event types, in `root`"
        )

    def unused(self) -> list[str]:
        # A generator may write a type into each file that uses it, and into one of its own too.
        used = {
            name
            for declared in self._declared.values()
            for name in {*declared.uses, *declared.nested}.difference(declared.types)
        }
        return self._preferred(n for n, one in self._declared.items() if used.isdisjoint(one.types))

    def needed_by(self, tops: Sequence[str]) -> list[str]:
        """Those files and all that they use, each after its own dependencies."""
        ordered: dict[str, None] = {}
        seen: set[str] = set()
        pending = [(name, False) for name in reversed(tops)]
        while pending:
            name, ready = pending.pop()
            if ready:
                ordered[name] = None
            elif name not in seen:
                seen.add(name)
                used = {self._providers.get(one, name) for one in self._declared[name].uses}
                pending += [(name, True), *((one, False) for one in sorted(used, reverse=True))]
        return list(ordered)

    def _defining(self, root: str) -> str:
        for is_root in (root.__eq__, lambda name: name.endswith(f".{root}")):
            own = self._preferred(
                n for n, d in self._declared.items() if any(map(is_root, d.types))
            )
            if len(own) > 1:
                raise SchemaSetError(f"{listing(own)} each define {root}; name fewer files")
            if found := own or [file for name, file in self._providers.items() if is_root(name)]:
                return found[0]
        known = [name for declared in self._declared.values() for name in declared.types]
        raise SchemaSetError(f"none of its files defines {root}; they define {listing(known)}")

    def _preferred(self, names: Iterable[str]) -> list[str]:
        every = list(names)
        best = min(map(self._rank, every), default=None)
        return [name for name in every if self._rank(name) == best]

    def _rank(self, name: str) -> tuple[bool, bool]:
        return name in self._spare, is_yaml(name)


def _declarations(format: Format, name: str, text: str) -> Declarations:
    try:
        return format.declarations(name, as_json(Path(name), text) if format.in_yaml else text)
    except ContractError as error:
        first = error.problems[0]
        raise SchemaFileError(first.file, first.line, first.message) from None
