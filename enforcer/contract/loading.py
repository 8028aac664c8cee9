"""One contract from its files, with every problem found in one pass."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.embeds import Embedder, message_types
from enforcer.contract.extends import merged
from enforcer.contract.files.schema_file import parse_schema_files
from enforcer.contract.files.schema_set import Listing, SchemaSet, SchemaSetError
from enforcer.contract.files.text import read_text
from enforcer.contract.files.yaml_reader import YAML_SUFFIXES, YamlDocument, read_yaml
from enforcer.contract.model import FORMAT, ContractSpec
from enforcer.contract.problems import ContractError, Keys, Problem
from enforcer.contract.roots import RootError, rooted, rooted_like, why_unclear
from enforcer.contract.validation.clauses import (
    format_faults,
    schema_faults,
    spec_faults,
    waiver_faults,
)
from enforcer.contract.validation.model_errors import Fault, prune, salvage, validate
from enforcer.contract.validation.views import view_mask_faults, view_name_faults
from enforcer.contract.values import NAME
from enforcer.contract.views import with_views_pii
from enforcer.formats import format_named
from enforcer.formats.base import Format, SchemaFile, SchemaFileError

# Finds what this layer can't, such as a rule that doesn't compile. It is also given faulty
# contracts, less their faulty clauses, so that the author learns of everything at once.
Check: TypeAlias = Callable[[Contract], Iterable[Problem]]


_NO_SCHEMA = "\0"
_STAND_INS = {
    "enforcer": FORMAT,
    "contract": "unnamed",
    "version": "0.0.0",
    "owner": "unowned",
    "topics": {"ingress": "unnamed.in", "published": "unnamed"},
    "schema": _NO_SCHEMA,
}


def load_contract(path: Path | str, *, check: Check | None = None, past: bool = False) -> Contract:
    """Raises `ContractError`. Needs no `teams.yaml`, and knows of no other contract."""
    file = Path(path)
    return load_text(read_text(file), file, check=check, past=past)


def load_text(text: str, file: Path, *, check: Check | None = None, past: bool = False) -> Contract:
    """As if `file` held `text`. A `past` version is only compared with, and judges nothing."""
    return Loader(file, text, read_yaml(text, file), past=past).load(check)


def load_bundle(bundle: Mapping[str, str], *, check: Check | None = None) -> Contract:
    """Loads `Contract.bundle` again, and touches no file."""
    names = [name for name in bundle if name.lower().endswith(YAML_SUFFIXES)] or list(bundle)
    if not names:
        raise ContractError([Problem(Path(), None, "the bundle holds no contract")])
    if len(bundle) > 1 and names != [next(iter(bundle))]:
        # The others are files that it extends, and only a contract has a name.
        names = [name for name in (*names, *bundle) if _has_name(name, bundle[name])] or names
    file, text = Path(names[0]), bundle[names[0]]

    def read(name: str) -> str:
        if name not in bundle:
            raise ContractError([Problem(Path(name), None, "no such file")])
        return bundle[name]

    return Loader(file, text, read_yaml(text, file), read, Listing(Path(), bundle)).load(check)


def _has_name(name: str, text: str) -> bool:
    try:
        document = read_yaml(text, Path(name)).value
    except ContractError:
        return False
    return isinstance(document, dict) and "contract" in document


class Loader:
    def __init__(
        self,
        file: Path,
        text: str,
        source: YamlDocument,
        read: Callable[[str], str] | None = None,
        listing: Listing | None = None,
        *,
        past: bool = False,
    ) -> None:
        self._past = past
        # What is left of a refused contract, for the catalog's checks of teams and topics.
        self.spec: ContractSpec | None = None
        self.source = source
        self.shared_files: list[str] = []  # those that `extends` led to, also if they are faulty
        self._file = file
        self._read = read or (lambda name: read_text(file.parent / name))
        self._listing = listing or Listing(file.parent)
        self._bundle = {file.name: text}
        self._pool: dict[str, str] = {}  # of folders and globs; only what is used is bundled
        self._problems = list(source.problems)

    def load(self, check: Check | None) -> Contract:
        document = self.source.value
        if isinstance(document, dict) and document.get("kind") == "DataContract":
            message = "not a contract, but an ODCS file; make one from it with `enforcer import`"
            raise ContractError([Problem(self._file, 1, message)])
        if not isinstance(document, dict) or document.keys().isdisjoint(_STAND_INS):
            message = f"not a contract: a contract is a YAML mapping with `enforcer: {FORMAT}`"
            raise ContractError([Problem(self._file, 1, message)])
        contract = self._build(self.source.value) if self._extend() else None
        if contract is not None and check is not None:
            self._problems += check(contract)
        if contract is None or self._problems:
            name = document.get("contract")
            known = name if isinstance(name, str) and NAME.fullmatch(name) else None
            raise ContractError(replace(problem, contract=known) for problem in self._problems)
        return contract

    def _extend(self) -> bool:
        def read(name: str) -> str:
            self.shared_files.append(name)
            return self._read(name)

        try:
            self.source, texts = merged(self._file, self.source, read)
        except ContractError as error:
            self._problems += error.problems
            return False
        self._bundle |= texts
        return True

    def _build(self, document: dict[str, Any]) -> Contract | None:
        spec, faults = validate(ContractSpec, document)
        self._note(faults)
        if spec is None:
            document = copy.deepcopy(document)
            spec = salvage(ContractSpec, document, _STAND_INS)
        else:
            # After a salvage, a waiver's rule may be missing only because it was set aside.
            self._note(waiver_faults(spec))
        if spec is None:
            return None
        self.spec = spec
        self._note(spec_faults(spec))
        if faults := list(format_faults(spec)):
            self._note(faults)
            return None
        contract = self._with_schemas(spec)
        if contract is not None:
            embedder = Embedder(contract, self._schema)
            contract = embedder.run()
            self._note(embedder.faults)
        if contract is None:
            return None
        faults = list(view_name_faults(contract))
        if not faults:
            contract = replace(contract, spec=with_views_pii(contract.spec))
        if faults := faults + schema_faults(contract) or list(view_mask_faults(contract)):
            self._note(faults)
            document = copy.deepcopy(document)
            prune(document, [fault.keys for fault in faults])
            sound = salvage(ContractSpec, document, _STAND_INS)
            return replace(contract, spec=sound) if sound else None
        if contract.has_pii:
            kept = {"retention": contract.spec.retention.under_pii()}
            return replace(contract, spec=contract.spec.model_copy(update=kept))
        return contract

    def _note(self, faults: Iterable[Fault]) -> None:
        self._problems += (fault.at(self._file, self.source) for fault in faults)

    def _with_schemas(self, spec: ContractSpec) -> Contract | None:
        values = format_named(spec.format, spec.wire)
        named = spec.schema_ != [_NO_SCHEMA]
        earlier = {i: names for i, names in enumerate(spec.history) if isinstance(names, list)}
        others = [
            *earlier.values(),
            spec.key.schema_,
            *(c.schema_ for c in spec.consumers.values()),
        ]
        spare = [names[-1] for names in others if names]
        roots = spec.root and [*message_types(spec), *spec.root]
        own = self._expanded(values, ("schema",), spec.schema_, roots, spare) if named else []
        schema = self._schema(values, ("schema",), own) if own else None
        shared = own[:-1]
        history = [
            self._schema(values, ("history", index), names, shared)
            for index, names in earlier.items()
        ]
        key = None
        if spec.key.schema_:
            keys = format_named(spec.key.format, spec.wire)
            key = self._schema(keys, ("key", "schema"), spec.key.schema_, shared)
        readers = {
            name: self._schema(values, ("consumers", name, "schema"), consumer.schema_, shared)
            for name, consumer in spec.consumers.items()
            if consumer.schema_
        }
        if schema is None or (spec.key.schema_ and key is None):
            return None
        if root := spec.root:
            try:
                schema = rooted(schema, root)
            except RootError as error:
                self._note([Fault(("root",), str(error), "schema")])
                return None
            history = [file and rooted_like(file, root) for file in history]
            readers = {name: file and rooted_like(file, root) for name, file in readers.items()}
        if why := why_unclear(schema, root, spec.wire, has_type_header=bool(spec.type_header)):
            self._note([Fault(("root" if root else "schema",), why, "schema")])
            return None
        return Contract(
            spec,
            self._file,
            schema,
            tuple(filter(None, history)),
            key,
            {name: reader for name, reader in readers.items() if reader},
            self._bundle,
            self.source,
            shared_files=tuple(self.shared_files),
        )

    def _schema(
        self, format: Format, keys: Keys, names: list[str], shared: Iterable[str] = ()
    ) -> SchemaFile | None:
        """A lone file that doesn't stand alone may use the types that `schema` lists."""
        is_embedded = keys[0] == "fields" or (keys[0] == "history" and len(keys) > 2)
        roots = self.spec.root if self.spec and keys[0] != "key" and not is_embedded else None
        names = self._expanded(format, keys, names, roots)
        texts = [text for name in names if (text := self._text(keys, name))]
        if not names or len(texts) < len(names):
            return None
        past = self._past or keys[0] == "history"
        try:
            return parse_schema_files(texts, format, past=past)
        except ContractError as error:
            problems = error.problems
        if len(names) == 1 and "unknown type" in problems[0].message:
            if self._pool:
                pool = self._pool | {names[0]: self._bundle[names[0]]}
                shared = self._ordered(format, keys, pool, lambda _: names)[:-1]
            borrowed = [
                (self._file.parent / n, self._bundle[n]) for n in shared if n in self._bundle
            ]
            try:
                return parse_schema_files(borrowed + texts, format, past=past)
            except ContractError as error:
                problems = error.problems
        self._problems += problems
        return None

    def _expanded(
        self,
        format: Format,
        keys: Keys,
        names: list[str],
        roots: Sequence[str] | None,
        spare: Sequence[str] = (),
    ) -> list[str]:
        """Folders and globs become the files that the top-level type needs; none after a fault."""
        is_set = [self._listing.is_set(name) for name in names]
        if not any(is_set):
            return names
        texts = {}
        for name, many in zip(names, is_set, strict=True):
            try:
                for file in self._listing.files(name, format) if many else [name]:
                    if (text := self._text(keys, file, bundled=False)) is None:
                        return []
                    texts[file] = text[1]
            except SchemaSetError as error:
                self._note([Fault(keys, str(error), "schema")])
                return []
        if keys == ("schema",):
            self._pool = texts
        last = [] if is_set[-1] or roots else names[-1:]
        return self._ordered(format, keys, texts, lambda one: last or one.tops(roots or ()), spare)

    def _ordered(
        self,
        format: Format,
        keys: Keys,
        texts: dict[str, str],
        tops: Callable[[SchemaSet], list[str]],
        spare: Sequence[str] = (),
    ) -> list[str]:
        try:
            files = SchemaSet(texts, format, spare)
            needed = files.needed_by(tops(files))
        except SchemaSetError as error:
            self._note([Fault(keys, str(error), "schema")])
            return []
        except SchemaFileError as error:
            file = self._file.parent / error.file
            self._problems.append(Problem(file, error.line, str(error), kind="schema"))
            return []
        self._bundle |= {name: texts[name] for name in needed}
        return needed

    def _text(self, keys: Keys, name: str, *, bundled: bool = True) -> tuple[Path, str] | None:
        try:
            text = self._bundle[name] if name in self._bundle else self._read(name)
        except ContractError as error:
            [problem] = error.problems
            if problem.line is not None:
                self._problems.append(problem)
            else:
                hint = "; separate folders with /" if "\\" in name else ""
                self._note([Fault(keys, f"{name}: {problem.message}{hint}", "schema")])
            return None
        if bundled:
            self._bundle[name] = text
        return self._file.parent / name, text
