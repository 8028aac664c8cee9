"""What every format provides."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BufferedReader
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from enforcer.engine.faults import Fault
from enforcer.engine.hooks import Watch
from enforcer.engine.walker import Scanner
from enforcer.errors import EnforcerError
from enforcer.formats.loose import Editor, Typed
from enforcer.formats.masks import Masker, Masks
from enforcer.formats.reach import Place
from enforcer.formats.stated import StatedRule
from enforcer.schema import compatibility
from enforcer.schema.compatibility import Mismatch
from enforcer.schema.events import event_types
from enforcer.schema.kinds import branches_of, holders_within
from enforcer.schema.model import Field, Record, Schema, Union
from enforcer.schema.paths import find, steps_of
from enforcer.violation import JSON_UNCHECKED, Violation
from enforcer.wire import wire_named
from enforcer.wire.base import SchemaId

MISSING: Any = object()  # a misfit's value, where a field is absent
PLAIN = "plain"  # the encoding of records as a producer holds them
TYPE_KEY = "-type"  # names a union's record in an object, as it does for fastavro
# What sampled values are: those of any producer, a table's, an outbox's events, or keys.
Role: TypeAlias = Literal["records", "table", "events", "key"]


class SchemaError(EnforcerError):
    """Not a schema of this format. `source` is the part of the document nearest to the fault."""

    def __init__(self, message: str, source: Any = None) -> None:
        super().__init__(message)
        self.source = source


class SchemaFileError(EnforcerError):
    def __init__(self, file: Path, line: int | None, message: str) -> None:
        super().__init__(message)
        self.file, self.line = file, line


class DamagedContainer(EnforcerError):
    """The file's own structure is broken, so its records can't be found."""


class Misfit(EnforcerError):
    """A value is not of its type. The message never holds it, since it may be personal."""

    def __init__(self, expected: str, value: Any, rule: str, encoding: str | None = None) -> None:
        super().__init__(f"expected {expected}")
        self.rule = rule
        self.expected = expected
        self.value = value
        self.encoding = encoding  # another, in which the value seems to be
        self.trail: list[Any] = []  # as the scanner's
        self.branch: Schema | None = None  # what the outermost union took the value for


class Edit(NamedTuple):
    """What was done to a schema, and how to get the same safely. Neither ends in a stop."""

    what: str
    mend: str


class SchemaText(NamedTuple):
    """One of the texts that a registry is given for a schema."""

    name: str
    text: str
    references: tuple[str, ...] = ()  # the names of earlier parts


class Declarations(NamedTuple):
    """The names by which schema files depend on each other: of types, or of the files."""

    types: tuple[str, ...]  # what the file is for
    nested: frozenset[str] = frozenset()  # defined within those, perhaps as a copy
    uses: frozenset[str] = frozenset()  # left for other files to define


@dataclass(eq=False)
class SchemaFile:
    format: Format
    file: Path
    text: str = field(repr=False)  # what a registry is given
    document: Any = field(repr=False)  # as `Format.document` gives it
    parsed: Schema = field(repr=False)
    references: tuple[SchemaFile, ...]  # the files listed before it, dependencies first
    # The line of a field that this file defines, or with None that of the schema itself.
    locate: Callable[[Field | None], int | None] = field(repr=False)
    unrooted: SchemaFile | None = field(default=None, repr=False)  # the file, if `root` overrode it
    # Of the records that its values hold, by the paths that a contract's `embeds` are written at.
    embedded: dict[str, SchemaFile] = field(default_factory=dict, repr=False)

    @cached_property
    def identity(self) -> str:
        return self.format.identity(self.parsed)

    @cached_property
    def type_identities(self) -> frozenset[str]:
        """Of each of its event types, as a schema of its own."""
        return frozenset(map(self.format.identity, event_types(self.parsed)))

    @property
    def files(self) -> list[SchemaFile]:
        """Itself, its references, and those of its embedded records."""
        return [file for one in (self, *self.embedded.values()) for file in (one, *one.references)]

    def place_of(self, path: str, unchanged: Collection[str] = ()) -> tuple[Path, int]:
        """The file and line of that field, or else of the nearest thing that holds it.

        Files with one of the `unchanged` texts come last, so that a finding lands on an edit.
        """
        places = [*self._places(path), *((one, one.locate(None) or 1) for one in self.references)]
        file, line = next((at for at in places if at[0].text not in unchanged), places[0])
        return file.file, line

    def _places(self, path: str) -> Iterator[tuple[SchemaFile, int]]:
        files, steps = self.files, steps_of(path)
        for depth in range(len(steps), 0, -1):
            if (target := find(self.parsed, ".".join(steps[:depth]))) is None:
                continue
            own = [(f, line) for one in target.fields for f in files if (line := f.locate(one))]
            held = branches_of(target.embedded.schema) if target.embedded else target.nodes
            types = [
                (file, file.locate(None) or 1)
                for file in files[1:]
                if not set(branches_of(file.parsed)).isdisjoint(held)
            ]
            # A field that is gone was in its holder's type, which may have a file of its own.
            yield from own + types if depth == len(steps) else types + own
        yield self, self.locate(None) or 1


class Container(Protocol):
    """A file of records that carries their schema. Reading raises `DamagedContainer`."""

    schema: Any  # as `Format.document` gives it

    def count(self) -> int: ...

    def records(self, writer: Schema) -> Iterator[tuple[bytes, int]]:
        """Each datum, and how many records it stands for."""


class Format(ABC):
    """One format on one wire. It keeps no state, so threads share it."""

    name: str
    noun: str  # with its article, to go before "schema" or "key"
    suffix: str  # of a schema file
    names_its_type = True  # whether a body alone shows which of several types it is
    # Whether its bytes say which field a value is of. If not, a fault may be in another's bytes.
    marks_its_fields = True
    has_union_index = False  # whether the body of a union starts with its branch's number
    keyed_by_name = False  # whether a mask can find a field where no type declares it
    in_yaml = False  # whether a schema's file may be YAML, which `load` is then given as JSON

    def __init__(self, wire: str) -> None:
        """A format that adds to a framing sets its own subclass of that wire."""
        self.wire = wire_named(wire)

    @abstractmethod
    def load(self, texts: Sequence[tuple[Path, str]]) -> SchemaFile:
        """The last file's schema, which may use the others' types. Raises `SchemaFileError`."""

    def declarations(self, name: str, text: str) -> Declarations:
        """Puts the files of a folder in order. Raises `SchemaFileError`."""
        return Declarations((name,))

    def is_built_in(self, name: str) -> bool:
        """Whether a schema can refer to this name with no file of the contract's for it."""
        return False

    def advice_on(self, name: str) -> str | None:
        """For a file that schemas are generated from: how to get them."""
        return None

    def load_past(self, texts: Sequence[tuple[Path, str]]) -> SchemaFile:
        """As `load`, for a schema that is already in use, whose faults nobody can mend any more."""
        return self.load(texts)

    def record_types(self, file: SchemaFile) -> list[Record]:
        """Those that `root` may name: all that the file and its references define."""
        within = holders_within(*(one.parsed for one in (*file.references, file)))
        return [node for node in within if isinstance(node, Record)]

    def rival_roots(self, file: SchemaFile) -> list[Record]:
        """The types that `root` must choose among, where the file doesn't say which is meant."""
        return []

    def root_of(self, schema: Schema) -> Hashable:
        """What makes `parse` choose the same types in another version of that schema."""
        return None

    def parts(self, file: SchemaFile) -> list[SchemaText]:
        """The schema itself comes last. By default it goes in whole, as Java's classes send it."""
        return [
            SchemaText("", self.standalone(file.parsed) if file.references else file.text.strip())
        ]

    def suffix_of(self, text: str) -> str:
        """For a file that is to hold this text from `standalone`."""
        return self.suffix

    def rooted(self, file: SchemaFile, types: Sequence[Record]) -> SchemaFile:
        """The same files, with one of their `record_types` at the top, or a union of several."""
        if len(types) > 1:
            return replace(file, parsed=Union(tuple(types)), unrooted=file)
        whole = (one for one in (file, *file.references) if one.parsed is types[0])
        return next(whole, None) or replace(file, parsed=types[0], unrooted=file)

    @abstractmethod
    def document(self, text: str) -> Any:
        """A schema's text as `parse` takes it, comparable with `==`. Raises `SchemaError`."""

    def text_of(self, document: Any) -> str:
        """The way back from `document`, for a file."""
        return json.dumps(document, indent=2) + "\n"

    def reference(self, name: str, text: str) -> Any:
        """As `document`, for a schema that another refers to by `name`."""
        return self.document(text)

    @abstractmethod
    def parse(self, document: Any, references: Sequence[Any] = (), root: Hashable = None) -> Schema:
        """A writer's schema, which anyone may have registered. Raises `SchemaError`."""

    def parse_like(
        self, like: Schema, document: Any, references: Sequence[Any] = (), root: Hashable = None
    ) -> Schema:
        """As `parse`, where the contract's schema `like` settles what a registry leaves open."""
        return self.parse(document, references, self.root_of(like) if root is None else root)

    def carried(self, text: bytes, listed: Sequence[Schema] = ()) -> Schema:
        """The writer's schema of records that carry this text. Raises `SchemaError`.

        `listed` are the contract's schemas, the current one last. Where the text matches one of
        them, the result has that one's identity. Only a wire that `carries_schema` needs this.
        """
        raise NotImplementedError

    def pulled_text(
        self, texts: Sequence[bytes], replaced: SchemaFile, *, is_event_type: bool = False
    ) -> str:
        """As `file_text`, for the schemas that records carry. The newest comes first."""
        raise NotImplementedError

    @abstractmethod
    def standalone(self, schema: Schema, indent: int | None = None) -> str:
        """Its whole text, docs included, with no references."""

    def file_text(
        self, text: str, references: Sequence[tuple[str, str]], replaced: str | None = None
    ) -> str:
        """A registered schema as one file. `references` are the names and texts that it uses.

        `replaced` is the text of the file that it overwrites, for a format that keeps its remarks.
        """
        if references:
            used = [self.reference(*one) for one in references]
            text = self.standalone(self.parse(self.document(text), used), indent=2)
        return text.rstrip("\n") + "\n"

    @abstractmethod
    def identity(self, schema: Schema) -> str:
        """Equal for schemas whose records are laid out alike and mean the same."""

    @abstractmethod
    def canonical_form(self, schema: Schema) -> str:
        """Equal for schemas that can read each other's bytes without knowing which wrote them."""

    def reads_unnamed(self, new: SchemaFile, old: SchemaFile) -> bool:
        """Whether records of `old` can be taken for those of `new`, as `wire: bare` takes them."""
        return self.canonical_form(new.parsed) == self.canonical_form(old.parsed)

    def fingerprint(self, schema: Schema) -> str | None:
        """The ref by which a wire without a registry names it."""
        return None

    def stated_rules(self, schema: Schema) -> list[StatedRule]:
        """What the schema says of values that a scanner does not enforce, in the schema's order."""
        return []

    def read_problems(self, reader: Schema, writer: Schema, **names: str) -> list[Mismatch]:
        """Why `reader` can't read all that `writer` can write."""
        return compatibility.read_problems(reader, writer, **names)

    def overlapping_types(self, schema: Schema) -> Iterator[tuple[Record, Record]]:
        """The pairs of event types that a body alone may not tell apart."""
        return iter(())

    def edit_at(self, old: Schema, new: Schema, path: str, compatibility: str) -> Edit | None:
        """Retells a mismatch at that path for the author of the change, where it can."""
        return None

    def is_closed(self, schema: Schema) -> bool:
        """Whether its readers refuse a field that is added later, even an optional one."""
        return False

    def read_doubts(self, reader: Schema, writer: Schema, **names: str) -> list[Mismatch]:
        """Where it can't be decided whether `reader` reads all that `writer` can write."""
        return []

    def meaning_changes(self, old: Schema, new: Schema) -> list[Mismatch]:
        """What one of the two can read from the other, but misreads."""
        return compatibility.meaning_changes(old, new)

    def reused(self, old: Schema, new: Schema) -> list[Mismatch]:
        """What `new` numbers or names as `old` did something else."""
        return []

    def unreserved(self, old: Schema, new: Schema) -> list[Mismatch]:
        """What `new` removes without guarding against its reuse. Only the gate minds that."""
        return []

    @abstractmethod
    def scanner(
        self, writer: Schema, reader: Schema, watch: Watch | None = None, slots: int = 0
    ) -> Scanner:
        """For bodies of `writer`, as `reader` sees them. Raises `SchemaError` past a limit."""

    def guarding_scanner(
        self, writer: Schema, reader: Schema, watch: Watch, slots: int, checked: Collection[Field]
    ) -> Scanner:
        """As `scanner`, and no reader can find another value than a check's for a `checked` field.

        That takes more only in a format whose records spell out their own keys.
        """
        return self.scanner(writer, reader, watch, slots)

    def embedded_scanner(
        self, schema: Schema, watch: Watch, checked: Collection[Field]
    ) -> tuple[Scanner, Callable[[Any], bytes] | None]:
        """What an `Opener` gives, for an embedded record of this format."""
        return self.guarding_scanner(schema, schema, watch, 1, checked), None

    def other_types(self, writer: Schema) -> Callable[[bytes, int], list[Schema]] | None:
        """Where a valid body can fit several event types: gives those after the first."""
        return None

    def describe_fault(self, fault: Fault, *, private: bool) -> Violation:
        """A scanner's `fault` as a violation. The caller adds the path."""
        observed = fault.observed if private else fault.detail or fault.observed
        rule = fault.rule if ":" in fault.rule else f"{self.name}.{fault.rule}"
        if fault.rule == "unchecked":  # also where the JSON is embedded in another format
            rule = JSON_UNCHECKED
        return Violation(rule, "", fault.expected, observed)

    @abstractmethod
    def masker(self, writer: Schema, masks: Masks) -> Masker:
        """Raises `Unmaskable`."""

    def mask_misfits(self, masks: Masks) -> list[str]:
        """Why a mask can't apply although its type fits, since the schema says more than types."""
        return []

    def unmodelled(self, schema: Schema, marked: Collection[Place]) -> set[Place]:
        """The places that can hold a marked field, although their types don't show it."""
        return set()

    @abstractmethod
    def encode(self, schema: Schema, value: Any, unknown: set[str]) -> bytes:
        """A datum. Keys that a serializer would drop are added to `unknown`. Raises `Misfit`."""

    def reencode(self, schema: Schema, value: Any, body: bytes) -> bytes:
        """As `encode`, for values that were decoded from `body`, in which a time is its ticks."""
        return self.encode(schema, value, set())

    def encoder(self, encoding: str) -> Callable[[Schema, Any, set[str]], bytes]:
        """As `encode`, for values that were read from JSON in that encoding."""
        if encoding != PLAIN:
            raise EnforcerError(f"records of {self.noun} schema have no encoding {encoding}")
        return self.encode

    def body_start(self, writer: Schema, datum: bytes) -> int:
        """Where this wire's body begins, in a datum from `encode` or from a container."""
        return 0

    def frame(self, schema: Schema, schema_id: SchemaId | None, datum: bytes) -> bytes:
        """A record's value, for a datum from `encode` and the id that names its schema."""
        return self.wire.frame(schema_id, datum[self.body_start(schema, datum) :])

    def headed(self, schema: Schema, datum: bytes) -> bytes:
        """The same, for a record whose headers name its schema, which has one type."""
        return datum[self.body_start(schema, datum) :]

    @abstractmethod
    def as_it_stands(self, writer: Schema, body: bytes) -> Typed | None:
        """All that a body holds, as `formats.loose` describes. None unless its bytes parse."""

    def editor(self, writer: Schema, body: bytes) -> Editor | None:
        """For a body that parses. A format needs none if a record holds only what it declares."""
        return None

    @abstractmethod
    def sample_reader(self, writer: Schema, reader: Schema) -> Callable[[bytes], Any]:
        """Gives a body as a consumer's objects, to draft a contract from. That raises `Misfit`."""

    def infer(
        self, bodies: Sequence[bytes], title: str, role: Role = "records"
    ) -> tuple[str, str] | None:
        """A schema's text and a wire for these bodies, unless most are not of this format."""
        return None

    def container(self, stream: BufferedReader) -> Container | None:
        """None, with nothing consumed, unless the stream holds this format's own kind of file."""
        return None
