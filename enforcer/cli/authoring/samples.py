"""What `init` does and says about a sample, whether it came from a file or a topic."""

import click

from enforcer.gate.draft.embedded import with_embeds
from enforcer.gate.draft.fitting import fitted
from enforcer.gate.draft.seed import Start
from enforcer.registry.client import Registry
from enforcer.text.terminal import printable

_CAPTURES = {
    "changes": "Debezium's change events",
    "rows": "rows that were unwrapped from Debezium's change events",
    "outbox": "the events of a Debezium outbox",
}


def say_sampled(source: str, read: int, unread: int) -> None:
    why = "as they are damaged, or of another schema than the draft's"
    more = f"; {unread:,} more could not be read, {why}" if unread else ""
    click.echo(f"Sampled {read:,} records of {source}{more}")


def accepting_its_sample(start: Start, registry: Registry | None) -> Start:
    seed, misfits = fitted(with_embeds(start[0]), start[1], registry)
    if seed.capture:
        click.echo(f"They are {_CAPTURES[seed.capture]}")
    if not seed.left_out.isdisjoint({"key.missing", "key.format"}):
        click.echo("The draft says nothing of the key's format, as some keys are missing or differ")
    for rule, records in misfits.most_common():
        click.echo(
            f"{records:,} of them break {printable(rule)}, which no draft of these records "
            "avoids; `enforcer audit` shows why"
        )
    return seed, start[1]
