"""Which records of our own topics give a `pii` value away, and what a row says without it."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from enforcer.contract.contract import Contract
from enforcer.contract.model import header_path
from enforcer.journal import ledger
from enforcer.journal.audit import AuditRecord
from enforcer.journal.entry import UnreadableEntry
from enforcer.journal.events import Event, Halted, Violated
from enforcer.journal.halts import Halt, Resume
from enforcer.journal.ledger import Breach, Flow, Notice
from enforcer.journal.names import Names
from enforcer.journal.samples import revealed_path
from enforcer.journal.table import Kinds
from enforcer.monitor.breaches.scrubbing import quotes_pii, scrub, scrub_flow, scrubbed_halt
from enforcer.monitor.drift.watch import remembers_pii
from enforcer.rules.values import WITHHELD

Contracts: TypeAlias = Mapping[str, Contract]

# Most events are only counts and positions, and a week of them is too many to decode.
_MAY_QUOTE = re.compile(rb'"violations":\[\{|"halted":|"measures":')
_LITERAL = re.compile(r"""["']|\b\d|\b(true|false)\b""")


class OwnTopic(NamedTuple):
    name: str
    # Takes a key and a value. Returns that very value if it is clean, and None if all must go.
    cleaner: Callable[[str, bytes, Contracts], bytes | None]
    kinds: Kinds | None  # None for a log, whose records need not be kept once they are counted

    def cleaned(self, key: bytes | None, value: bytes | None, contracts: Contracts) -> bytes | None:
        try:
            return value and self.cleaner((key or b"").decode(errors="replace"), value, contracts)
        except UnreadableEntry:
            return value  # a stray record, or one of a later release


def quoting_topics(names: Names) -> list[OwnTopic]:
    return [
        OwnTopic(names.events, _event, None),
        OwnTopic(names.ledger, _ledger_row, ledger.KINDS),
        OwnTopic(names.halts, _halt, {"halt/": Halt, "resume/": Resume}),
        OwnTopic(names.audit, _audit_record, {"": AuditRecord}),
    ]


def _event(_key: str, value: bytes, contracts: Contracts) -> bytes | None:
    if not _MAY_QUOTE.search(value):
        return value
    event = Event.decode(value)
    examples: list[tuple[str, Violated | Halted]] = [
        *((tally.contract, one) for tally in event.tallies for one in tally.violations),
        *((at.contract, at.halted) for at in event.positions if at.halted),
    ]
    if any(name in contracts and quotes_pii(one, contracts[name]) for name, one in examples):
        return None
    for figures in event.figures:
        if contract := contracts.get(figures.get("contract", "")):
            paths = (revealed_path(*measure) for measure in figures.get("measures", {}).items())
            if any(path and contract.is_pii(path) for path in paths):
                return None
    return value


def _ledger_row(key: str, value: bytes, contracts: Contracts) -> bytes | None:
    if key.startswith(ledger.DRIFT):
        return None if remembers_pii(key, value, contracts) else value
    if key.startswith(ledger.BREACHES):
        breach = Breach.decode(value)
        return breach.encode() if scrub(breach, contracts.get(breach.contract)) else value
    if key.startswith(ledger.NOTICES):
        notice = Notice.decode(value)
        changed = scrub(notice.breach, contracts.get(notice.breach.contract))
        return notice.encode() if changed else value
    if key.startswith(ledger.FLOWS) and b'"halted":' in value:
        flow = Flow.decode(value)
        contract = contracts.get(flow.contract)
        return flow.encode() if contract and scrub_flow(flow, contract) else value
    return value


def _halt(key: str, value: bytes, contracts: Contracts) -> bytes | None:
    if key.startswith("halt/"):
        halt = Halt.decode(value)
        contract = contracts.get(halt.contract)
        if contract and (clean := scrubbed_halt(halt.halted, contract)) is not halt.halted:
            return halt.model_copy(update={"halted": clean}).encode()
    return value


def _audit_record(_key: str, value: bytes, contracts: Contracts) -> bytes | None:
    """A replay's record has the literals of its `--set` and `--set-header`."""
    record = AuditRecord.decode(value)
    contract = contracts.get(record.details.get("to", record.contract))
    if contract is None:
        return value
    summary, details = record.summary, dict(record.details)
    for option in details.keys() & {"set", "set_headers"}:
        details[option] = [_setting(one, contract) for one in record.details[option]]
        for was, now in zip(record.details[option], details[option], strict=True):
            summary = summary.replace(was, now)
    if details == record.details:
        return value
    return record.model_copy(update={"summary": summary, "details": details}).encode()


def _setting(setting: str, contract: Contract) -> str:
    path, _, given = setting.partition("=")
    type_header = contract.spec.type_header
    if type_header and path.lower() == header_path(type_header.name).lower():
        return setting
    return f"{path}={WITHHELD}" if _LITERAL.search(given) and contract.holds_pii(path) else setting
