"""Words why a record's type header is refused."""

import re

from enforcer.contract.contract import Contract
from enforcer.contract.model import header_path
from enforcer.contract.rule_ids import TYPE_MISMATCH, TYPE_MISSING, TYPE_UNKNOWN
from enforcer.judge.verdict import Action, Headers, Ruling, Violation
from enforcer.rules.values import shortened, shown_bytes
from enforcer.text.phrases import listing

# Under `pii`, only a value that looks like a type's name is shown.
_LIKE_A_TYPE = re.compile(rb"[A-Za-z_][A-Za-z_.$:/-]*(?:[vV]?[0-9]{1,2}[A-Za-z_.$:/-]*)?")


class TypeRefusals:
    def __init__(self, contract: Contract, action: Action) -> None:
        assert contract.type_header is not None
        self._values, self._action = contract.type_header, action
        self._is_private, self._everyone = contract.has_pii, contract.read_by("")
        self._choices = shortened(f"one of {listing(self._values.types)}", 500)

    def of(self, like: Ruling, headers: Headers | None) -> Ruling:
        """`like` is what the framing and the body tell of the record."""
        rule, expected, observed = self._why(like, headers)
        path = header_path(self._values.name)
        violation = Violation(rule, path, expected, observed, self._everyone, self._action)
        return Ruling(self._action, (violation,), like.schema_id, like.listed, type=like.type)

    def _why(self, like: Ruling, headers: Headers | None) -> tuple[str, str, str]:
        values = self._values
        contents = values.contents_in(headers)
        if not values.is_in(headers):
            other = "only a header with its name in another case" if contents else "no header"
            return TYPE_MISSING, self._choices, other
        named = []
        for content in contents:
            if content is None:
                return TYPE_MISSING, self._choices, "null"
            if (record := values.type_of(content)) is None:
                private = self._is_private and not _LIKE_A_TYPE.fullmatch(content)
                way = "; if that is an event type, add it to `type_header.types`"
                return TYPE_UNKNOWN, self._choices, shown_bytes(content, private=private) + way
            named.append(record.name)
        if len(set(map(values.type_of, contents))) > 1:
            return TYPE_MISMATCH, "one event type", f"headers for {listing(dict.fromkeys(named))}"
        written = like.type or "a type that the writer's schema has"
        return TYPE_MISMATCH, f"the type that the record is written as, {written}", named[0]
