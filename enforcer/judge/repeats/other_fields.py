"""Finds a masked value in another field of its record, where it would be published in clear."""

import json
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, partial
from typing import Any

from enforcer.contract.headers.values import TEXT
from enforcer.contract.masked_keys import masked_paths
from enforcer.contract.model import header_path
from enforcer.formats.masks import Hidden, Unmaskable
from enforcer.judge.judge import ContractJudge
from enforcer.judge.repeats.spellings import SHORTEST_BYTES, Speller
from enforcer.judge.repeats.words import repeats_in
from enforcer.judge.verdict import Headers
from enforcer.judge.writers import Writer
from enforcer.schema.kinds import holders_within
from enforcer.schema.model import Field, Record
from enforcer.schema.paths import join


class OtherFields:
    """Too slow for the relay: it decodes the whole record."""

    def __init__(self, judge: ContractJudge) -> None:
        self._contract, self._writers = judge.contract, judge.writers
        schema = judge.contract.schema.parsed
        self._speller = Speller(schema)
        # Any other name may be a map's key, which is data and must stay out of a report.
        records = [one for one in (schema, *holders_within(schema)) if isinstance(one, Record)]
        self._names = {field.name for record in records for field in record.fields}
        self._type_check = judge.type_check
        self._masked_headers = {name.lower(): name for name in judge.contract.spec.header_masks}
        self._header_fields = {n: Field(n, TEXT.node) for n in judge.contract.spec.header_masks}
        self._paths = cache(partial(masked_paths, judge.contract))

    def find(self, value: bytes, headers: Headers | None) -> set[tuple[str, str]] | None:
        """For a readable record: each path that repeats a masked value, with the masked path.

        None if the record is too large to decode.
        """
        framing, hidden = self._writers.framing, list[Hidden]()
        plan = framing.find(value, headers)
        writer = (self._type_check.select(plan, headers) if self._type_check else plan).writer
        if writer is None:
            return set()
        body = framing.buffer(value)
        try:
            masked = (writer.mask and writer.mask(body, framing.start, hidden)) or body
        except Unmaskable:
            return set()  # the record is never published
        hidden += self._hidden_headers(headers)
        values = [
            (one, spellings)
            for one in hidden
            for spellings in self._speller.of(one)
            if not spellings.is_slight
        ]
        if not values:
            return set()
        if (decoded := self._decoded(writer, masked, framing.start)) is None:
            return None
        # A value that happens to be a word of what a mask wrote, such as "redacted", is no repeat.
        written = {text for _, spellings in values for text in spellings.texts.values()}
        return {
            (path, self._path_of(one))
            for path, text in self._texts(decoded, "")
            if text not in written
            for one, spellings in values
            if any(end - start >= SHORTEST_BYTES for start, end, _ in repeats_in(text, spellings))
        }

    def _hidden_headers(self, headers: Headers | None) -> Iterator[Hidden]:
        for name, content in headers or ():
            if content and (own := self._masked_headers.get(name.lower())):
                yield (self._header_fields[own], 0), content.decode(errors="surrogateescape"), None

    def _decoded(self, writer: Writer, data: bytes, start: int) -> Any:
        if self._contract.spec.format == "json":  # a scanner would leave out what is undeclared
            if self._contract.spec.wire == "connect":
                return json.loads(data, parse_float=Decimal)["payload"]
            return json.loads(data[start:], parse_float=Decimal)
        scanner = self._writers.decoder(writer, tagged=False)
        return None if scanner.scan(data, start, 0) < 0 else scanner.slots[0]

    def _texts(self, value: Any, path: str) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict):
            for name, part in value.items():
                below = join(path, name if name in self._names else "*")
                if name not in self._names:
                    yield below, str(name)
                yield from self._texts(part, below)
        elif isinstance(value, list | tuple):
            for item in value:
                yield from self._texts(item, join(path, "*"))
        elif isinstance(value, bytes):
            yield path, value.decode(errors="surrogateescape")
        elif value is not None and not isinstance(value, bool):
            yield path, str(value)

    def _path_of(self, hidden: Hidden) -> str:
        field, stars = hidden[0]
        name = field.name if field else ""
        if field is self._header_fields.get(name, False):
            return header_path(name)
        return next(iter(self._paths(name, stars)), name)
