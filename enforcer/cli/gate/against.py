"""What `--against` names: a commit, or the releases on a cluster."""

from collections.abc import Callable
from pathlib import Path

import click
from click.core import ParameterSource

from enforcer.contract.contract import Contract
from enforcer.gate import sides
from enforcer.gate.git import GitError, Revision
from enforcer.settings import Settings

LIVE = "live"


def is_live(against: str | None, new: Path) -> bool:
    """A branch called `live` wins, unless the command line itself names a cluster."""
    if against != LIVE:
        return False
    context = click.get_current_context()
    sources = map(context.get_parameter_source, ("bootstrap", "kafka_config", "config"))
    if ParameterSource.COMMANDLINE in sources:
        return True
    try:
        Revision(new if new.is_dir() else new.parent, LIVE)
    except GitError:
        return True
    click.echo("Comparing with git's `live`. Pass --bootstrap for the cluster's.", err=True)
    return False


def sides_against(new: Path, against: str, get_settings: Callable[[], Settings]) -> sides.Sides:
    if not is_live(against, new):
        return sides.from_git(new, against)
    # Imported here, so that comparing with a commit starts without Kafka's client.
    from enforcer.kafka.cluster import Cluster
    from enforcer.ops.cluster.contracts import Live
    from enforcer.ops.publish.origin import Origins, is_within

    settings = get_settings()
    live, folder = Live.read(Cluster(settings)), Origins().of(new)

    def was_here(contract: Contract) -> bool:
        release = live.releases.get(contract.name)
        return release is not None and is_within(release.origin, folder)

    where = f"the namespace {settings.namespace} on {settings.bootstrap}"
    return sides.from_releases(live.contracts, new, was_here, where)
