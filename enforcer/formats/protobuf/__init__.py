"""Protobuf. protoc compiles its schemas, and the protobuf library parses its records.

Nothing in a message names its type; a registry's framing does. So where `encode` is
given several event types, it puts the chosen one's number before the body, and `frame` turns that
into what its wire has. No record on a topic has that form.
"""

import re
import zlib
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from enforcer.engine import hooks
from enforcer.engine.plan import plan_for
from enforcer.engine.protobuf import ProtobufReader
from enforcer.engine.walker import Scanner
from enforcer.errors import EnforcerError
from enforcer.formats.base import (
    Declarations,
    Format,
    Misfit,
    SchemaError,
    SchemaFile,
    SchemaFileError,
    SchemaText,
)
from enforcer.formats.loose import Editor, Typed
from enforcer.formats.masks import Hidden, Masker, Masks
from enforcer.formats.protobuf import (
    compatibility,
    compiler,
    encoding,
    json_sets,
    masking,
    printed,
    scanning,
)
from enforcer.formats.protobuf.apicurio import NamingApicurio, NamingApicurio3, message_named
from enforcer.formats.protobuf.built_ins import VALIDATE
from enforcer.formats.protobuf.editing import ProtobufEditor
from enforcer.formats.protobuf.framing import IndexedConfluent, read_number
from enforcer.formats.protobuf.glue import IndexedGlue, index_of, message_at
from enforcer.formats.protobuf.loose import read_body
from enforcer.formats.protobuf.packing import unpacker
from enforcer.formats.protobuf.parse import Types
from enforcer.formats.protobuf.validation.stated import stated_rules
from enforcer.formats.stated import StatedRule
from enforcer.schema.compatibility import Mismatch
from enforcer.schema.kinds import branches_of
from enforcer.schema.model import Field, Record, Schema, Union
from enforcer.schema.resolution import pair_branch
from enforcer.schema.varint import encode_long
from enforcer.wire.base import Rooted, SchemaId, Wire

_MAIN = "schema-of-the-record.proto"  # a registry gives names only to references
_PACKAGE = re.compile(r"\bpackage\s+([\w.]+)\s*;")
_MESSAGE = re.compile(r"\bmessage\s+(\w+)\s*\{")
# Each wire that says which message a record is, and how it names one.
_FRAMINGS: dict[str, tuple[Wire, Callable[[Record], Hashable]]] = {
    "confluent": (IndexedConfluent(), lambda message: message.native.indexes),
    "apicurio": (NamingApicurio(), lambda message: message.name),
    "apicurio3": (NamingApicurio3(), lambda message: message.name),
    "glue": (IndexedGlue(), index_of),
}


class Protobuf(Format):
    name, noun, suffix = "protobuf", "a Protobuf", ".proto"
    names_its_type = False

    def __init__(self, wire: str) -> None:
        super().__init__(wire)
        self._named_on_wire: Callable[[Record], Hashable] = lambda _: None
        if wire in _FRAMINGS:
            self.wire, self._named_on_wire = _FRAMINGS[wire]

    def load(self, texts: Sequence[tuple[Path, str]]) -> SchemaFile:
        named = _named(texts)
        loaded: list[SchemaFile] = []
        try:
            types = Types(
                compiler.compiled([(n, text) for n, (_, text) in named.items()], sets=True)
            )
            for name, (file, text) in named.items():
                if not compiler.is_source(text):
                    held = compiler.descriptors_in(name, text, is_set=True)
                    name = held[-1].name if held else ""
                if name in types.files:
                    top = next(iter(types.outermost(name)), None) or Record("nothing")
                    locate = partial(_line, types, name, top)
                    text = types.files[name].text
                    loaded.append(
                        SchemaFile(self, file, text, text.strip(), top, (*loaded,), locate)
                    )
            if not loaded or loaded[-1].parsed.native is None:
                raise SchemaError("it defines no message; list the file that does last")
            self.record_types(loaded[-1])
        except SchemaError as error:
            file = named.get(getattr(error, "name", None) or "", texts[-1])[0]
            why = str(error).replace(
                "was not found or had errors", "is not listed in `schema`, and nothing is fetched"
            )
            line = getattr(error, "line", None) or 1
            raise SchemaFileError(file, line, f"not a Protobuf schema: {why}") from None
        return loaded[-1]

    def declarations(self, name: str, text: str) -> Declarations:
        source = printed.without_comments(text)
        package = "".join(f"{one}." for one in _PACKAGE.findall(source)[:1])
        types = [package + message for message in _MESSAGE.findall(source)]
        uses = (one for one in compiler.imports_of(text) if compiler.built_in(one) is None)
        path = PurePosixPath(name)
        # A file lies in the folders of its package, of which the outer ones may be out of sight.
        whole = _package_path(path.name, text)
        shown = "/".join(part for part in path.parts if part != "..")
        names = [*_endings(path), *[whole] * whole.endswith(f"/{shown}")]
        return Declarations((*types, *names), uses=frozenset(uses))

    def is_built_in(self, name: str) -> bool:
        return name == VALIDATE or compiler.built_in(name) is not None

    def record_types(self, file: SchemaFile) -> list[Record]:
        types = _types(file.parsed)
        own = (name for name, one in types.files.items() if not one.is_supplied)
        return [record for name in own for record in types.messages_in(name, nested=True)]

    def rival_roots(self, file: SchemaFile) -> list[Record]:
        rivals = _types(file.parsed).outermost(_file_of(file.parsed))
        return rivals if len(rivals) > 1 else []

    def rooted(self, file: SchemaFile, types: Sequence[Record]) -> SchemaFile:
        parsed = types[0] if len(types) == 1 else Union(tuple(types))
        text = _types(parsed).files[_file_of(parsed)].text
        return replace(file, parsed=parsed, text=text, document=text.strip())

    def root_of(self, schema: Schema) -> Hashable:
        return frozenset(one.full_name for one in _records(schema))

    def document(self, text: str) -> Any:
        return text.strip()

    def text_of(self, document: Any) -> str:
        return f"{document}\n"

    def reference(self, name: str, text: str) -> Any:
        return name, text.strip()

    def parse(self, document: Any, references: Sequence[Any] = (), root: Hashable = None) -> Schema:
        """`root` is as a wire names a message, or full names of which the schema may lack some."""
        return self._root(_writer_types(document, references), root, ())

    def parse_like(
        self, like: Schema, document: Any, references: Sequence[Any] = (), root: Hashable = None
    ) -> Schema:
        names = frozenset(one.full_name for one in _records(like))
        types = _restored(_writer_types(document, references), _types(like))
        return self._root(types, names if root is None else root, names)

    def _root(self, types: Types, root: Hashable, likely: Collection[str]) -> Schema:
        if isinstance(root, tuple):
            return types.at_indexes(_MAIN, root, likely)
        wanted = root if isinstance(root, frozenset) else ()
        found = [one for one in types.messages_in(_MAIN, nested=True) if one.full_name in wanted]
        if isinstance(root, str):
            return message_named(types, _MAIN, root)
        if isinstance(root, int):
            return message_at(types, _MAIN, root)
        if len(found) > 1:
            return Union(tuple(found))
        if not (found := found or types.outermost(_MAIN)):
            raise SchemaError("a schema without a message")
        return found[0]

    def parts(self, file: SchemaFile) -> list[SchemaText]:
        files, main = _types(file.parsed).files, _file_of(file.parsed)
        needed, parts = {main}, []
        for name in reversed(files):
            if name in needed:
                imports = files[name].descriptor.dependency
                own = tuple(one for one in imports if compiler.built_in(one) is None)
                needed.update(own)
                parts.append(SchemaText(name, files[name].text, own))
        return parts[::-1]

    def standalone(self, schema: Schema, indent: int | None = None) -> str:
        """No one `.proto` file can hold several packages, so several files make a set, in JSON."""
        files, main = _types(schema).files, _file_of(schema)
        own = [name for name in files if name != main and not files[name].is_supplied]
        if not own and (source := files[main].source):
            return source.rstrip()
        whole = FileDescriptorSet(file=[files[name].descriptor for name in (*own, main)])
        for file in whole.file:
            file.ClearField("source_code_info")
            if file.name == _MAIN:  # so that several such sets can be loaded together
                file.name = f"{zlib.crc32(file.SerializeToString()):08x}.proto"
        return json_sets.to_json(whole, (one.descriptor for one in files.values()), indent)

    def file_text(
        self, text: str, references: Sequence[tuple[str, str]], replaced: str | None = None
    ) -> str:
        """Source is never replaced by descriptors, which nobody could go on editing."""
        if replaced is None or not compiler.is_source(replaced):
            return self.standalone(self.parse(text.strip(), references), indent=2) + "\n"
        if not compiler.is_source(text):
            why = "the registry has this schema only compiled, as its producer registered it"
            raise EnforcerError(f"{why}; copy the producer's .proto file into the contract")
        return text.rstrip("\n") + "\n"

    def suffix_of(self, text: str) -> str:
        return self.suffix if compiler.is_source(text) else ".json"

    def identity(self, schema: Schema) -> str:
        return compatibility.meaning(schema)

    def canonical_form(self, schema: Schema) -> str:
        return self.identity(schema)

    def reads_unnamed(self, new: SchemaFile, old: SchemaFile) -> bool:
        return not any(compatibility.removed(old.parsed, new.parsed))

    def stated_rules(self, schema: Schema) -> list[StatedRule]:
        return stated_rules(schema)

    def read_problems(self, reader: Schema, writer: Schema, **names: str) -> list[Mismatch]:
        return list(compatibility.read_problems(reader, writer, **names))

    def meaning_changes(self, old: Schema, new: Schema) -> list[Mismatch]:
        return list(compatibility.renumbered(old, new))

    def reused(self, old: Schema, new: Schema) -> list[Mismatch]:
        return list(compatibility.reused(old, new))

    def unreserved(self, old: Schema, new: Schema) -> list[Mismatch]:
        return list(compatibility.unreserved(old, new))

    def scanner(
        self, writer: Schema, reader: Schema, watch: hooks.Watch | None = None, slots: int = 0
    ) -> Scanner:
        plan = plan_for(reader, watch, scanning.ProtobufReading())
        strictly, as_consumer = scanning.WireLayout("writer"), scanning.WireLayout("consumer")
        roots = []
        for record in _records(writer):
            taker = pair_branch(reader, record)
            if not isinstance(taker, Record):
                raise SchemaError(f"a schema of another message, {record.full_name}")
            if taker is record or self.identity(taker) == self.identity(record):
                passes = [strictly.pass_over(taker, (plan.root,))]
            else:  # it is read again, as its consumers would read it
                passes = [
                    strictly.pass_over(record, ()),
                    as_consumer.pass_over(taker, (plan.root,)),
                ]
            roots.append((branches_of(reader).index(taker), passes))
        size = plan.size + strictly.size + as_consumer.size
        return Scanner(ProtobufReader(roots, isinstance(writer, Union)), plan.root, slots, size)

    def embedded_scanner(
        self, schema: Schema, watch: hooks.Watch, checked: Collection[Field]
    ) -> tuple[Scanner, Callable[[Any], bytes] | None]:
        """An Any names no version of its message, so it is read as the contract's consumers do."""
        plan, types = plan_for(schema, watch, scanning.ProtobufReading()), _records(schema)
        layout = scanning.WireLayout("consumer")
        roots = [(i, [layout.pass_over(one, (plan.root,))]) for i, one in enumerate(types)]
        reader = ProtobufReader(roots, len(types) > 1)
        return Scanner(reader, plan.root, 1, plan.size + layout.size), unpacker(types)

    def masker(self, writer: Schema, masks: Masks) -> Masker:
        own = masks.of(writer)
        maskers = [masking.masker(record, own) for record in _records(writer)]
        return partial(_by_number, maskers) if isinstance(writer, Union) else maskers[0]

    def mask_misfits(self, masks: Masks) -> list[str]:
        return masking.misfits(masks)

    def encode(self, schema: Schema, value: Any, unknown: set[str], ticks: bool = False) -> bytes:
        record, value = encoding.likeliest(_records(schema), value)
        number = encode_long(schema.branches.index(record)) if isinstance(schema, Union) else b""
        return number + encoding.encode(record, value, unknown, ticks=ticks)

    def reencode(self, schema: Schema, value: Any, body: bytes) -> bytes:
        return self.encode(schema, value, set(), ticks=True)

    def frame(self, schema: Schema, schema_id: SchemaId | None, datum: bytes) -> bytes:
        number, start = read_number(datum, 0) if isinstance(schema, Union) else (0, 0)
        root = self._named_on_wire(_records(schema)[number])
        ref = None if schema_id is None else Rooted(schema_id, root)
        return self.wire.frame(ref, datum[start:])

    def headed(self, schema: Schema, datum: bytes) -> bytes:
        return self.wire.lead_in(self._named_on_wire(_records(schema)[0])) + datum

    def as_it_stands(self, writer: Schema, body: bytes) -> Typed | None:
        return read_body(writer, body) if isinstance(writer, Record) else None

    def editor(self, writer: Schema, body: bytes) -> Editor | None:
        return ProtobufEditor(writer, body) if isinstance(writer, Record) else None

    def sample_reader(self, writer: Schema, reader: Schema) -> Callable[[bytes], Any]:
        watch = hooks.PathWatch()
        watch.capture((), 0, hooks.Shape())
        scanner = self.scanner(writer, reader, watch, 1)

        def read(body: bytes) -> Any:
            if scanner.scan(body, 0, 0) < 0:
                raise Misfit("one message", body, encoding.MALFORMED)
            return scanner.slots[0]

        return read


def _writer_types(document: Any, references: Sequence[Any]) -> Types:
    if not isinstance(document, str) or document.startswith("{"):
        raise SchemaError("neither .proto source nor a descriptor in base64")
    choices = [references]
    if len(others := [one for one in references if one[0] != VALIDATE]) < len(references):
        # A registry's print of protovalidate's file may not compile, so source is tried with ours
        # first. Descriptors don't show which release their options are of, so they keep their own.
        choices.insert(0 if compiler.is_source(document) else 1, others)
        with suppress(SchemaError):
            return Types(compiler.compiled([*choices[0], (_MAIN, document)], sets=False))
    return Types(compiler.compiled([*choices[-1], (_MAIN, document)], sets=False))


def _restored(writer: Types, contract: Types) -> Types:
    originals = printed.Originals(
        one.descriptor for one in contract.files.values() if not one.is_supplied
    )
    changed = {
        name: compiler.File(whole)
        for name, one in writer.files.items()
        if not one.is_supplied and (whole := originals.restored(one.descriptor, one.source))
    }
    with suppress(SchemaError):  # then it was no print of the contract's kind of file
        return Types(writer.files | changed) if changed else writer
    return writer


def _records(schema: Schema) -> list[Record]:
    return [one for one in branches_of(schema) if isinstance(one, Record)]


def _types(schema: Schema) -> Types:
    types: Types = _records(schema)[0].native.types
    return types


def _file_of(schema: Schema) -> str:
    return str(_records(schema)[-1].native.descriptor.file.name)


def _endings(path: PurePosixPath) -> list[str]:
    """What an `import` could call that file, the longest first."""
    return ["/".join(path.parts[start:]) for start in range(len(path.parts))]


def _named(texts: Sequence[tuple[Path, str]]) -> dict[str, tuple[Path, str]]:
    """Each file under the name that the others import it by, so no include path is needed."""
    imported = {name for _, text in texts for name in compiler.imports_of(text)}
    seen = {one for file, _ in texts for one in _endings(PurePosixPath(file.as_posix()))}
    named: dict[str, tuple[Path, str]] = {}
    for file, text in texts:
        names = _endings(PurePosixPath(file.as_posix()))
        names += {_package_path(file.name, text)} - seen
        free = [one for one in names if one not in named]
        unused = f"{len(named)}-{re.sub(r'[^A-Za-z0-9_.-]', '_', file.name)[:100]}"
        named[next((one for one in free if one in imported), unused)] = file, text
    return named


def _package_path(file_name: str, text: str) -> str:
    """Files lie in the folders of their package, though a relative path may not show them all."""
    package = _PACKAGE.findall(printed.without_comments(text))[:1]
    return "/".join([*(part for one in package for part in one.split(".")), file_name])


def _line(types: Types, name: str, top: Record, field: Field | None) -> int | None:
    file, line = types.places.get(field or top, (None, None))
    return line if file == name else None


def _by_number(
    maskers: Sequence[Masker], value: bytes, start: int, hidden: list[Hidden]
) -> bytes | None:
    number, start = read_number(value, start)
    return maskers[number](value, start, hidden)


FORMAT = Protobuf
