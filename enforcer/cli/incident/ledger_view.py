"""What `status`, `breaches` and `ledger` share: one fresh look at the ledger."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import click

from enforcer.errors import EnforcerError
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.monitor.query.view import View
from enforcer.text.spelling import suggestion
from enforcer.text.terminal import printable


@contextmanager
def viewing(cluster: Cluster) -> Iterator[View]:
    if Names.of(cluster).ledger not in cluster.partition_counts():
        settings = cluster.settings
        raise EnforcerError(
            f"enforcer has never run in the namespace {settings.namespace} on "
            f"{settings.bootstrap}. Check --namespace and --bootstrap"
        )
    with closing(View(cluster)) as view:
        view.refresh()
        if caveat := view.caveat():
            click.echo(f"warning: {caveat}", err=True)
        yield view


def check_contract(view: View, contract: str | None) -> None:
    """A misspelt name must not read as a clean contract."""
    if contract is not None and contract not in (known := view.contract_names()):
        raise EnforcerError(
            f"no relay has reported the contract {printable(contract)}{suggestion(contract, known)}"
        )


def warn_of_unknown_team(view: View, team: str | None) -> None:
    """Only a warning, since a team that owns nothing is unknown until its first breach."""
    if team is not None and team not in (known := view.team_names()):
        hint = suggestion(team, known)
        click.echo(printable(f"warning: the ledger knows no team {team}{hint}"), err=True)
