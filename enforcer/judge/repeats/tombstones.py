"""Keeps masked values out of a tombstone's key and headers, with no value to compare them to.

Three signs need no state, so they hold across restarts and rebalances: the key's schema has a
masked column, the key or a header names one, or it holds an e-mail address where one is masked.
Nothing in any other key tells a masked value from an id. For those, the keys of the records that
this judge has refused are remembered, and `relay.state.refused_keys` recovers earlier ones.
"""

import json
import re
from collections import OrderedDict
from hashlib import blake2b
from typing import Any

from enforcer.contract.contract import Contract, places
from enforcer.contract.masked_keys import masked_columns, masked_key_fields
from enforcer.formats.masks import Masks, redacted
from enforcer.judge.repeats.exposure import exposing
from enforcer.judge.repeats.header_masks import UNTOUCHED, IsFinal, bare, masked_headers
from enforcer.judge.repeats.spellings import Speller, Spellings
from enforcer.judge.verdict import Headers, Violation
from enforcer.schema.kinds import branches_of, is_null
from enforcer.schema.paths import find

MOST_REFUSED_KEYS = 50_000

_ADDRESS = re.compile(
    r"(?<![\w.+-])[\w.+-][\w.+'-]{0,63}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}(?![^\W_])"
)
_DOMAIN = re.compile(rb"[^\s@]@[\w\x80-\xff-]{1,63}(?:\.[\w-]{1,63}){0,7}\.[A-Za-z]{2}")
_STRUCT_FIELD = re.compile(rb"[{,](\w+)=")  # as Connect's StringConverter writes a struct
_ROW_PREFIX = re.compile(r"(?:before|after|ce|x)[._-]", re.IGNORECASE)


class RefusedKeys:
    """The latest keys in which a record has shown a masked value."""

    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._paths: OrderedDict[bytes, str] = OrderedDict()  # by the key's digest

    def add(self, key: bytes, path: str) -> None:
        self._paths[digest := _digest(key)] = path
        self._paths.move_to_end(digest)
        if len(self._paths) > MOST_REFUSED_KEYS:
            self._paths.popitem(last=False)

    def exposure(self, key: bytes) -> Violation | None:
        if not self._paths or (path := self._paths.get(_digest(key))) is None:
            return None
        return exposing(self._contract, path, "that value, as an earlier record showed")


class Tombstones:
    def __init__(self, contract: Contract, mask_key: bytes | None) -> None:
        self._contract, root = contract, contract.schema.parsed
        self._masks = Masks(root, contract.masks, mask_key, cdc=bool(contract.spec.cdc))
        self._speller = Speller(root)
        self._declared = masked_key_fields(contract, columns_only=True)
        self._columns = {bare(name): path for path, name in masked_columns(contract).items()}
        self._addresses = [
            path
            for path, clause in contract.spec.fields.items()
            if clause.mask and (clause.format == "email" or "email" in bare(path.split(".")[-1]))
        ]
        self.refused = RefusedKeys(contract)

    def exposure(self, key: bytes) -> Violation | None:
        """The violation's action is yet to be settled."""
        named = [self._columns[name] for name in map(bare, _fields(key)) if name in self._columns]
        if paths := self._declared or named:
            return exposing(self._contract, paths[0], "a field of that name")
        if earlier := self.refused.exposure(key):
            return earlier
        # With `equals`, the contract says that the key is a field which it publishes in clear.
        if self._addresses and self._contract.spec.key.equals is None and _DOMAIN.search(key):
            return exposing(self._contract, self._addresses[0], "an e-mail address")
        return None

    def masked_headers(self, headers: Headers, is_final: IsFinal) -> Headers | None:
        """None if none of them changes."""
        values: list[Spellings] = []
        for name, content in headers:
            if not content or name.startswith(UNTOUCHED) or is_final(name, content):
                continue
            text, name = content.decode(errors="surrogateescape"), name.lstrip("_")
            prefix = _ROW_PREFIX.match(name)
            column = name[prefix.end() :] if prefix else name
            if path := self._columns.get(bare(name)) or self._columns.get(bare(column)):
                is_quoted = len(text) > 1 and text[0] == text[-1] == '"'
                values += self._spellings(path, text[1:-1] if is_quoted else text)
            elif self._addresses and "@" in text:
                for address in dict.fromkeys(_ADDRESS.findall(text)):
                    values += self._spellings(self._addresses[0], address)
        return masked_headers(headers, values, is_final) if values else None

    def _spellings(self, path: str, clear: str) -> list[Spellings]:
        """As if a record had held this text at the path."""
        target = find(self._contract.schema.parsed, path)
        if target is None or clear in self._masks.kept:
            return []
        mask, published = str(self._contract.spec.fields[path].mask), None
        nodes = [one for node in target.nodes for one in branches_of(node) if not is_null(one)]
        if mask != "remove" and nodes:
            hashed = self._masks.hasher(mask, nodes[0])
            is_text = not any("\ud800" <= one <= "\udfff" for one in clear)
            published = hashed(clear) if hashed and is_text else redacted(nodes[0])
            published = published.decode() if isinstance(published, bytes) else published
        return list(self._speller.of((places(target)[0], clear, published)))


def _digest(key: bytes) -> bytes:
    return blake2b(key, digest_size=16).digest()


def _fields(key: bytes) -> list[str]:
    """The names of the fields that a key has values for, if it spells them out."""
    if key.startswith(b"Struct{"):
        return [name.decode() for name in _STRUCT_FIELD.findall(key)]
    # A schema's id may come first: five bytes from Confluent's serializers, nine from Apicurio's.
    body = key.lstrip() if key[0] else key[5:] if key[5:6] == b"{" else key[9:]
    if not body.startswith(b"{"):
        return []
    try:
        fields: Any = json.loads(body)
    except (ValueError, RecursionError):
        return []
    if fields.keys() == {"schema", "payload"}:
        fields = fields["payload"]
    return [name for name in fields if fields[name] is not None] if type(fields) is dict else []
