"""What a notice says. Every channel carries these same facts, as plain text."""

from dataclasses import dataclass
from urllib.parse import quote

from enforcer.contract.rule_ids import TOO_MANY_WAITING
from enforcer.journal.ledger import LETTERS_LOST, PLATFORM_RULES, Breach, Kind, Notice, What
from enforcer.journal.waiting import waiting_phrase, way_past_halt
from enforcer.monitor.next_step import next_command, refuses_schema
from enforcer.settings import Settings
from enforcer.text.phrases import listing
from enforcer.text.terminal import printable
from enforcer.text.times import span, when

FACT_LIMIT = 1200

_PREFIXES: dict[What, str] = {
    "reopened": "Back again: ",
    "raised": "Now worse: ",
    "eased": "Now milder: ",
    "expiring": "Records will be lost: ",
    "reminder": "Reminder: ",
    "waiting": "Keys wait: ",
    "acknowledged": "Acknowledged: ",
    "overdue": "Overdue: ",
    "transferred": "No longer yours: ",
    "reassigned": "New owner: ",
    "resolved": "Recovered: ",
}
_HEADLINES: dict[Kind, str] = {
    "violation": "{contract} breaks {rule}",
    "halt": "{contract} is halted by {rule}",
    "schema": "{contract} is written with an unlisted schema",
    "quality": "{contract} misses {rule}",
    "semantic": "{contract} has drifted on {rule}",
    "ingress": "{contract} only observes, yet records arrive on its ingress",
    "outage": "enforcer has an outage: {rule}",
    "trouble": "enforcer needs attention: {rule} {contract}",
    "sunset": "{contract} will be retired",
    "letters": "{contract} has pending dead letters that will expire",
}
_RULE_HEADLINES = {
    **dict.fromkeys(PLATFORM_RULES, "enforcer failed on records of {contract}: {rule}"),
    LETTERS_LOST: "{contract} has lost dead letters",
}
_FROM_THE_OVERFLOW = (
    "Mend or dismiss the dead letters that keys wait behind, then run `enforcer dlq replay` until "
    "the partition's held records are all sent"
)


@dataclass(frozen=True)
class Message:
    """`title` holds names and counts. `facts` may hold record text, which must be kept inert."""

    title: str
    facts: dict[str, str]
    command: str
    link: str | None

    def text(self) -> str:
        lines = [f"{label}: {fact}" for label, fact in self.facts.items()]
        return "\n".join([*lines, f"Run next: {self.command}"])


def compose(notice: Notice, settings: Settings) -> Message:
    breach = notice.breach
    prefix = _PREFIXES.get(notice.what, "")
    if notice.what == "resolved" and breach.kind in ("sunset", "trouble", "letters"):
        prefix = "Closed: "  # nothing was repaired; its time has passed
    if notice.what == "waiting" and breach.only_keys_remain:
        prefix = "The flow is clean, but keys still wait: "
    facts = facts_of(breach, notice.at)
    if notice.role == "copy":
        facts["Assigned to"] += f" ({notice.team} is only copied)"
    title = prefix + headline(breach)
    if notice.what == "resolved" and (missing := breach.pending):
        title += f", but {missing:,} {'record is' if missing == 1 else 'records are'} not delivered"
    return Message(
        title=title,
        facts=facts,
        command=next_command(breach, settings),
        link=_link(breach, settings),
    )


def headline(breach: Breach) -> str:
    template = _RULE_HEADLINES.get(breach.rule) or _HEADLINES[breach.kind]
    if breach.rule == TOO_MANY_WAITING and breach.held and not breach.waiting:
        template = "{contract} holds every record of a partition, after {rule}"
    line = template.format(contract=breach.contract, rule=breach.rule).strip()
    return printable(line + (" (observed only)" if breach.observing else ""))[:200]


def facts_of(breach: Breach, now: int) -> dict[str, str]:
    producers = not breach.ours and breach.kind not in ("sunset", "letters")
    tier = f", tier {breach.tier}" if breach.tier else ""
    example, taken = breach.example, breach.acknowledged
    facts = {
        "Breach": f"{breach.id} ({breach.severity})",
        "Contract": breach.contract and f"{breach.contract} {breach.version or ''}".strip() + tier,
        "Assigned to": breach.transferred_to or breach.team,
        "Last good version": (breach.last_good_version or "none seen") if producers else None,
        "Field": breach.path,
        "Expected": breach.expected,
        "Observed": breach.observed,
        "Count": _count(breach),
        "Pending": _pending(breach),
        "Waiting": breach.waiting and f"{breach.waiting:,} on ingress, from the halted record on",
        "Waiting keys": breach.waiting_keys and waiting_phrase(breach.waiting_keys, now),
        "Since": when(breach.onset),
        "Example": example and f"partition {example.partition}, offset {example.offset}",
        "Sunset" if breach.kind == "sunset" else "Retention": breach.stage,
        "Consumers": listing(breach.consumers) or ("none listed" if producers else None),
        "Field read by": listing(breach.read_by),
        "Downstream": listing(breach.downstream),
        "Due": breach.due and when(breach.due),
        "Escalated to": breach.escalated_to,
        "Acknowledged": taken and f"by {taken.by}" + (f": {taken.note}" if taken.note else ""),
        "Ticket": breach.ticket,
        "Repaired": _repair(breach),
        "Way out": _way_out(breach),
    }
    return {label: printable(fact)[:FACT_LIMIT] for label, fact in facts.items() if fact}


def _pending(breach: Breach) -> str | None:
    if not breach.quarantined or breach.pending is None:
        return None
    if not breach.pending:
        return "none: every dead letter was replayed or dismissed"
    share = f"{breach.pending:,} of {breach.quarantined:,}"
    if breach.open:
        return f"{share} dead letters are neither replayed nor dismissed"
    return (
        f"The flow is clean, but {share} quarantined records are not delivered. "
        "Replay them; `enforcer dlq replay` says what to do with any that it holds back"
    )


def _way_out(breach: Breach) -> str | None:
    if breach.rule == TOO_MANY_WAITING:
        if breach.waiting:
            return way_past_halt(breach.expected)
        return _FROM_THE_OVERFLOW if breach.held else None
    return ". ".join(filter(None, [_way_to_repair(breach), _way_to_release(breach)]))


def _way_to_release(breach: Breach) -> str | None:
    if breach.waiting_keys is None:
        return None
    if breach.pending == 0:
        return "Its dead letters are cleared. Replay the held records, and their keys flow again"
    return (
        "The breach stays open until its keys flow again. Replay its dead letters, and the held "
        "records follow in order; or dismiss the letters, and then replay the held records"
    )


def _way_to_repair(breach: Breach) -> str | None:
    if breach.open and breach.rule == LETTERS_LOST:
        return (
            "Have the producer send those records again, then acknowledge the loss with "
            "`enforcer dlq dismiss --lost`"
        )
    if breach.open and breach.kind == "letters":
        return "Replay the letters, or raise retention.ms on their topic"
    if (
        not breach.open
        or breach.kind == "schema"
        or not refuses_schema(breach.rule, breach.expected)
    ):
        return None
    return (
        "Have the producer write the contract's schema, or take its schema into the contract with "
        "`enforcer pull` and `enforcer bump` in its checkout, adding --break if the consumers agree"
    ) + (
        ". Records from before an agreed break need `enforcer resume --all` and then "
        "`enforcer dlq replay --reencode`"
    ) * breach.held


def _count(breach: Breach) -> str | None:
    if not breach.count:
        return None
    return f"{breach.count:,}" + (
        f" ({breach.quarantined:,} quarantined)" * bool(breach.quarantined)
    )


def _repair(breach: Breach) -> str | None:
    if breach.open or breach.due is None or breach.repaired_at is None:
        return None
    return f"{when(breach.repaired_at)}, after {span(breach.repaired_at - breach.opened_at)}"


def _link(breach: Breach, settings: Settings) -> str | None:
    base = settings.console_url
    if base is None:
        host = settings.listen.rpartition(":")[0]
        if host in ("", "0.0.0.0", "[::]"):
            return None  # we cannot tell by which name others reach us
        base = f"http://{settings.listen}"
    page = f"contracts/{quote(breach.contract)}" if breach.contract else f"breaches/{breach.id}"
    return f"{base.rstrip('/')}/{page}"
