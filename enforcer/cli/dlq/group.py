"""`enforcer dlq`."""

import click

from enforcer.cli.dlq import dismiss as dlq_dismiss
from enforcer.cli.dlq import list_ as dlq_list
from enforcer.cli.dlq import replay as dlq_replay
from enforcer.cli.dlq import show as dlq_show


@click.group(
    "dlq", commands=[dlq_list.command, dlq_show.command, dlq_replay.command, dlq_dismiss.command]
)
def command() -> None:
    """List, show, replay and dismiss a contract's dead letters."""
