"""Who is to be erased, and how their records are told from the others."""

import hmac
import json
import os
import re

from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.formats.masks import Masks
from enforcer.judge.verdict import Headers
from enforcer.ops.dlq.decoding import KeySpeller
from enforcer.ops.dlq.where import Undecided, Where, equalities, literals_in
from enforcer.ops.offline import OfflineJudge
from enforcer.registry.client import Registry
from enforcer.rules.stream.values import FieldValues
from enforcer.schema.kinds import kind_of
from enforcer.schema.paths import find

# A shorter text would be found by chance in other people's records.
LEAST_TEXT_BYTES = 6
MOST_TEXTS = 200
MOST_REFERENCED = 1_000_000

_EVIDENCE = re.compile(rb'"observed":"((?:[^"\\]|\\.)*)"')


class Texts:
    """Texts to look for in bytes of any format."""

    def __init__(self, *, surely: bool = False) -> None:
        """With `surely`, a text that may be part of a longer one does not count."""
        self._surely = surely
        self._patterns: dict[bytes, re.Pattern[bytes]] = {}

    def __len__(self) -> int:
        return len(self._patterns)

    def add(self, text: bytes) -> None:
        if len(text) >= LEAST_TEXT_BYTES and len(self) < MOST_TEXTS and text not in self._patterns:
            # It stands as a whole word, or after its length as Protobuf or Avro writes that.
            sizes = (size for size in (len(text), 2 * len(text)) if size < 128)
            word, before, after = re.escape(text), rb"(?<![\w.+-])", rb"(?![\w@-]|\.\w)"
            if self._surely:
                # A length that is also a character, such as the dot of `mary.ann@`, proves nothing.
                sizes = (size for size in sizes if size < ord(" ") and size not in b"\t\n\r")
                before += rb"(?<![\x80-\xff])(?<!\w')"
                after += rb"(?![\xc2-\xf4][\x80-\xbf])"
            forms = [re.escape(bytes([size])) + word for size in sizes]
            forms.append(before + word + after)
            self._patterns[text] = re.compile(b"|".join(forms))

    def are_in(self, key: bytes | None, value: bytes | None, headers: Headers) -> bool:
        data = b"\0".join(filter(None, (key, value, *(content for _, content in headers))))
        return any(text in data and found.search(data) for text, found in self._patterns.items())


class Person:
    def __init__(self, key: str | None, where: str | None, mask_key: bytes | None) -> None:
        """One of `key` and `where` is given."""
        self.key, self.where, self.mask_key = key, where, mask_key
        self.equalities = [] if where is None else equalities(where)
        self.literals = [one for one in (literals_in(where) if where else [key]) if one]
        words = b"|".join(re.escape(os.fsencode(one)) for one in self.literals)
        self._quoted = re.compile(rb"(?<![\w.-])(?:" + words + rb")(?![\w@-]|\.\w)")
        self.named = Texts(surely=True)  # by the command line; a letter is removed for these
        self.texts = Texts()  # those, the addresses in the person's records, and hashes of both
        # By path: the values of the person's records to which other contracts may refer.
        self.referenced: dict[str, set[bytes]] = {}
        for text in [key] if key is not None else [text for _, text in self.equalities]:
            self.named.add(os.fsencode(text))
            self.note_text(os.fsencode(text))

    @property
    def digest(self) -> str | None:
        """For the audit trail. Whoever has the mask key and the same words can make it again."""
        said = f"erase key {self.key}" if self.where is None else f"erase where {self.where}"
        key = self.mask_key
        return hmac.digest(key, os.fsencode(said), "sha256").hex() if key else None

    def note_text(self, text: bytes) -> None:
        self.texts.add(text)
        if self.mask_key:
            self.texts.add(hmac.digest(self.mask_key, text, "sha256").hex().encode())

    def is_in_evidence(self, entry: bytes) -> bool:
        """For an entry of ours, whose offsets and counts a short key would match by chance."""
        if not self.literals:
            return False
        return any(map(self._quoted.search, _EVIDENCE.findall(entry)))

    def is_named_in(self, text: str) -> bool:
        long = (one for one in self.literals if len(os.fsencode(one)) >= LEAST_TEXT_BYTES)
        return any(one.casefold() in text.casefold() for one in long)


class Matcher:
    """Tells the person's records among one contract's. Raises if `--where` doesn't fit it."""

    def __init__(
        self, person: Person, contract: Contract, registry: Registry | None, *, masked: bool = False
    ) -> None:
        """With `masked`, the records are those of the contract's published topic."""
        self.is_blind = False  # a mask hides what the condition reads
        self._key, self._speller = person.key, KeySpeller(contract, registry)
        self._needs_spelling = contract.key_schema is not None
        self._where = None if person.where is None else Where(person.where, contract, registry)
        if masked and self._where and _hides(contract, self._where):
            if text := _for_hashes(person, contract):
                self._where = Where(text, contract, registry)
            else:
                self.is_blind = True

    def matches(self, key: bytes | None, value: bytes | None, headers: Headers, at: int) -> bool:
        """Raises `Undecided`."""
        if self.is_blind and value is not None:
            raise Undecided("a mask hides what --where reads, and no clear copy is left to tell")
        if self._where:
            return self._where.holds(key, value, headers, at)
        if key is None or key == os.fsencode(self._key or ""):
            return key is not None
        spellings = list(self._speller(key, headers))
        if self._needs_spelling and not spellings:
            raise Undecided("the key doesn't parse, or its schema can't be found")
        return self._key in spellings


def _hides(output: Contract, where: Where) -> bool:
    return any(map(output.holds_mask, where.reads)) or (output.has_masks and where.reads_headers)


def _for_hashes(person: Person, output: Contract) -> str | None:
    """The same comparisons with what `mask: hash` publishes, if no other mask matters."""
    schema, terms = output.schema.parsed, []
    masks = Masks(schema, output.masks, person.mask_key, cdc=bool(output.spec.cdc))
    for path, text in person.equalities:
        # Records from before the mask was added hold the value itself.
        terms.append(f"{path} == {json.dumps(text, ensure_ascii=False)}")
        if (target := find(schema, path)) is None:
            return None
        if mask := output.mask_of(path):
            if not (hashed := masks.hasher(mask, target.nodes[0])):
                return None
            terms.append(f"{path} == {json.dumps(hashed(text))}")
    return " || ".join(terms)


class Values:
    """Reads some fields of a contract's valid records."""

    def __init__(self, contract: Contract, registry: Registry | None, paths: list[str]) -> None:
        self._judge = OfflineJudge(contract, registry)
        self._fields = [FieldValues(contract, path) for path in paths]
        self._read = self._judge.judge.reader(paths) if paths else None

    def of(
        self, key: bytes | None, value: bytes | None, headers: Headers, at: int
    ) -> list[tuple[str, bytes]] | None:
        """Each path with a value, as `references` spells it. None if the record can't be read."""
        if value is None or self._read is None:
            return []
        if not self._judge.rule(value, key, headers, at).readable:
            return None
        read = zip(self._fields, self._read(value, headers), strict=True)
        return [(f.path, f.spelled(one)) for f, values in read for _, one in f.each(values)]


class Learner:
    """Finds in the person's records what else stands for them."""

    def __init__(self, person: Person, contract: Contract, registry: Registry | None) -> None:
        self._person = person
        schema = contract.schema.parsed
        self._personal = [
            path
            for path, clause in contract.spec.fields.items()
            if clause.is_personal
            and (target := find(schema, path))
            and all(kind_of(node) == "string" for node in target.nodes)
        ]
        paths = sorted({*self._personal, *person.referenced})
        self._values = Values(contract, registry, paths)

    def learn(self, key: bytes | None, value: bytes | None, headers: Headers, at: int) -> None:
        person = self._person
        for path, spelled in self._values.of(key, value, headers, at) or ():
            if (known := person.referenced.get(path)) is not None:
                if len(known) >= MOST_REFERENCED:
                    raise EnforcerError(f"over {MOST_REFERENCED:,} values of {path} match")
                known.add(spelled)
            # Other personal values, such as a town, are shared with other people.
            if path in self._personal and b"@" in spelled:
                person.note_text(spelled.removeprefix(b"s"))
