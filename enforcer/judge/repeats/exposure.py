"""`key.exposes`: a masked value must not leave in the key, which is never rewritten."""

from __future__ import annotations

import re
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from enforcer.contract.contract import Contract
from enforcer.contract.masked_keys import masked_paths
from enforcer.contract.model import header_path
from enforcer.engine.hooks import watch_for
from enforcer.formats.embedded import opener
from enforcer.formats.masks import Hidden
from enforcer.judge.repeats.spellings import SHORTEST_BYTES, Speller, Spellings
from enforcer.judge.repeats.words import numbers_in
from enforcer.judge.verdict import Violation

if TYPE_CHECKING:  # `writers` imports this module, through the explainer
    from enforcer.judge.writers import Writer

RULE = "key.exposes"


class Exposure:
    """Gives violations whose action is yet to be settled. None of them quotes the key."""

    def __init__(self, contract: Contract, speller: Speller) -> None:
        self._contract, self._speller = contract, speller
        self._paths = lru_cache(1024)(partial(masked_paths, contract))

    def violation(
        self, key: bytes, hidden: list[Hidden], writer: Writer, value: bytes, start: int
    ) -> Violation | None:
        """For the first of the replaced values that the key holds."""
        repeats = (one for one in hidden if any(_holds(key, s) for s in self._speller.of(one)))
        if (repeated := next(repeats, None)) is None:
            return None
        (field, stars), clear, _ = repeated
        name = field.name if field else ""
        paths = self._paths(name, stars) or [f"{name}{'.*' * stars}".lstrip(".")]
        path = paths[0]
        if len(paths) > 1:  # a place stands for every use of its type, so ask the record which
            held = list(zip(paths, self._values_at(paths, writer, value, start), strict=True))
            likely = [at for at, one in held if one == clear] or [at for at, one in held if one]
            path = likely[0] if likely else path
        return exposing(self._contract, path, "that value in clear")

    def of_headers(self, key: bytes, hidden: list[Hidden]) -> Violation | None:
        """For the first of the masked headers whose value the key holds."""
        for one in hidden:
            if (header := one[0][0]) and any(_holds(key, s) for s in self._speller.of(one)):
                return exposing(self._contract, header_path(header.name), "that value in clear")
        return None

    def _values_at(self, paths: list[str], writer: Writer, value: bytes, start: int) -> list[Any]:
        name = (RULE, *paths)
        if name not in writer.readers:
            ours = self._contract.schema.parsed
            watch = watch_for(ours, opener(()))
            for slot, path in enumerate(paths):
                watch.capture_path(path, slot)
            scanner = self._contract.format.scanner(writer.schema, ours, watch, len(paths))
            writer.readers[name] = scanner
        scanner = writer.readers[name]
        return [None] * len(paths) if scanner.scan(value, start, 0) < 0 else list(scanner.slots)


def exposing(contract: Contract, path: str, held: str) -> Violation:
    expected = f"a key without {path}, which is masked"
    return Violation(RULE, path, expected, f"a key with {held}", contract.read_by(path))


def _holds(key: bytes, spellings: Spellings) -> bool:
    """Avro and Protobuf keep text as it is, so one search serves text keys and framed ones."""
    if spellings.is_slight:
        return False
    number = spellings.number
    for text in spellings.texts:
        data = text.encode(errors="surrogatepass")
        if len(data) < SHORTEST_BYTES or key.find(data) < 0:
            continue
        # Digits among other digits are part of another number, or of a hexadecimal id.
        if number is None or re.search(rb"(?<![0-9a-f])%s(?![0-9a-f])" % re.escape(data), key):
            return True
    if key in spellings.packed or any(key.find(one) >= 0 for one in spellings.encoded):
        return True
    return number is not None and number in numbers_in(key.decode("latin-1"))
