"""Waiting keys, for the commands that mention them beside their own result."""

from collections.abc import Collection

import click

from enforcer.contract.contract import Contract
from enforcer.errors import EnforcerError
from enforcer.journal.events import Waiting
from enforcer.kafka.cluster import Cluster
from enforcer.ops.cluster.waiting import read_waiting


def waiting_or_warning(
    cluster: Cluster, contracts: Collection[Contract], *, expected: bool = False
) -> dict[str, Waiting] | None:
    """None if they can't be read. Whoever never used `order: strict` needs no right to them."""
    try:
        return read_waiting(cluster, contracts)
    except EnforcerError as trouble:
        if expected or any(contract.spec.key.order == "strict" for contract in contracts):
            click.echo(f"warning: cannot tell which keys wait: {trouble}", err=True)
        return None
