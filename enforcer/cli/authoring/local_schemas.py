"""What `init` drafts from schema files and folders."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from enforcer.contract.files.discovery import repository_of
from enforcer.contract.files.schema_file import parse_schema_files
from enforcer.contract.files.schema_set import Listing, SchemaSet
from enforcer.contract.files.text import read_text
from enforcer.contract.problems import ContractError, Problem
from enforcer.contract.roots import rooted, why_unclear
from enforcer.errors import EnforcerError
from enforcer.formats import DEFAULT
from enforcer.formats.base import Format, SchemaFile, SchemaFileError
from enforcer.gate.draft.names import slug
from enforcer.gate.draft.sample import capture_of
from enforcer.gate.draft.seed import Seed, Start
from enforcer.schema.model import Enum, Fixed, Record
from enforcer.text.phrases import listing


@dataclass(frozen=True)
class LocalSchemas:
    """Files in the repository of `output` are linked to. The gate would guard a copy in vain."""

    given: Sequence[Path]
    format: Format
    output: Path
    owner: str
    copy: bool

    def starts(self, roots: Sequence[str], name: str | None, topic: str | None) -> list[Start]:
        """One for each schema that no other uses, unless `roots` choose the types of one."""
        texts = {file: read_text(Path(file)) for file in self._files()}
        try:
            files = SchemaSet(texts, self.format)
        except SchemaFileError as error:
            raise ContractError([Problem(error.file, error.line, str(error))]) from None
        groups = [files.tops(roots)] if roots else [[top] for top in files.unused()]
        schemas = [
            parse_schema_files(
                [(Path(one), texts[one]) for one in files.needed_by(tops)], self.format
            )
            for tops in groups or [files.tops()]
        ]
        # A type that nothing uses yet is no topic's schema.
        schemas = [one for one in schemas if not isinstance(one.parsed, Enum | Fixed)] or schemas
        if len(schemas) > 1 and (name or topic):
            raise EnforcerError(
                f"these are {len(schemas)} unrelated schemas "
                f"({listing(one.file.name for one in schemas)}); name the topic's type with "
                "--root, once for each of its event types"
            )
        starts = [self._start(one, texts, roots, name, topic) for one in schemas]
        if len({seed.name for seed, _ in starts}) < len(starts):
            raise EnforcerError("two schemas would give one name; draft each with its own --name")
        return starts

    def _files(self) -> Iterator[str]:
        for path in self.given:
            if path.is_dir():
                inside = Listing(path).files(".", self.format, shown=str(path))
                yield from (posixpath.normpath((path / name).as_posix()) for name in inside)
            else:
                yield posixpath.normpath(path.as_posix())

    def _start(
        self,
        schema: SchemaFile,
        texts: dict[str, str],
        roots: Sequence[str],
        name: str | None,
        topic: str | None,
    ) -> Start:
        needed = [one.file for one in (*schema.references, schema)]
        if not roots and (why := why_unclear(schema, None, "confluent")):
            raise EnforcerError(why.replace("in `root`", "with --root"))
        top = rooted(schema, list(roots)) if roots else schema
        if len(roots) > 1 and not (name or topic):
            raise EnforcerError("several event types share a topic; name it with --topic")
        name = name or slug(topic or (roots[0] if roots else top.file.stem), "contract")
        folder, home = (self.output / name).resolve(), _repository(self.output)
        linked = not self.copy and home is not None and all(_repository(f) == home for f in needed)

        common = Path(os.path.commonpath([file.resolve().parent for file in needed]))
        common = next((one.resolve() for one in self.given if _holds(one, [common])), common)
        common = Path(os.path.commonpath([common, *self._import_roots(top, needed)]))

        def spelt(path: Path) -> str:
            if linked:
                return Path(os.path.relpath(path.resolve(), folder)).as_posix()
            if self.format.name == DEFAULT:
                return path.stem + self.format.suffix
            # These refer to each other by path.
            return path.resolve().relative_to(common).as_posix()

        files = {spelt(file): texts[file.as_posix()] for file in needed}
        if len(files) < len(needed):
            raise EnforcerError("two of the schema files have the same name; rename one")
        folders = []
        if linked and all(path.is_dir() for path in self.given):
            # A folder also takes in the files that the schema comes to need.
            roots = roots or ([top.parsed.full_name] if isinstance(top.parsed, Record) else [])
            folders = [f"{spelt(path)}/" for path in self.given if roots and _holds(path, needed)]
        seed = Seed(
            name, self.owner, topic or name, files, folders=folders, roots=roots, linked=linked
        )
        capture = capture_of(top.parsed, seed.topic, ())
        return replace(seed, format=self.format.name, capture=capture), top.parsed

    def _import_roots(self, top: SchemaFile, files: Sequence[Path]) -> Iterator[Path]:
        """The folders that imports start from. A copy must keep all that lies below them."""
        names = [part.name for part in self.format.parts(top)[:-1]]
        for file in map(Path.resolve, files):
            own = (name for name in names if file.as_posix().endswith(f"/{name}"))
            yield from (file.parents[name.count("/")] for name in own)


def _holds(folder: Path, files: Sequence[Path]) -> bool:
    return any(file.resolve().is_relative_to(folder.resolve()) for file in files)


def _repository(path: Path) -> Path | None:
    return repository_of(path.resolve())
