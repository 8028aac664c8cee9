"""`enforcer usage`."""

from contextlib import nullcontext
from dataclasses import asdict

import click

from enforcer.cli.contracts import catalog_given
from enforcer.cli.incident.ledger_view import viewing
from enforcer.cli.options import with_settings
from enforcer.cli.output import format_option, print_json, print_table
from enforcer.clock import now_ms
from enforcer.errors import EnforcerError
from enforcer.journal.names import Names
from enforcer.kafka.cluster import Cluster
from enforcer.ops.cluster.contracts import Live
from enforcer.ops.cluster.rights import may_describe_every_group
from enforcer.ops.usage import TopicReader, Usage, usage
from enforcer.registry.client import Registry
from enforcer.settings import Settings
from enforcer.text.spelling import suggestion
from enforcer.text.terminal import printable
from enforcer.text.times import iso, span, when


@click.command("usage", short_help="Show who reads each published topic, and the schemas in use.")
@click.argument("paths", metavar="[DIR|CONTRACT]...", nargs=-1)
@click.option("--contract", metavar="NAME", help="Only this contract.")
@format_option()
@with_settings
def command(
    paths: tuple[str, ...], contract: str | None, output_format: str, settings: Settings
) -> None:
    """Show who reads each published topic, and which schemas are still written.

    Consumer groups are listed whether the contract registers them or not. The contracts are those
    given, or else those in force on the cluster. With --registry, each schema id is matched to
    the contract's files.
    """
    cluster = Cluster(settings)
    known = catalog_given(paths, cluster).contracts if paths else Live.read(cluster).contracts
    if not known and not paths:
        raise EnforcerError(
            f"no contract is in force in the namespace {settings.namespace}. "
            "Check --namespace and --bootstrap, or name a contracts directory"
        )
    if contract is not None and contract not in known:
        raise EnforcerError(
            f"no contract is called {printable(contract)}{suggestion(contract, known)}"
        )
    chosen = [known[name] for name in sorted(known) if contract in (None, name)]
    # Before the first relay has run, the readers alone are worth knowing.
    has_run = Names.of(cluster).ledger in cluster.partition_counts()
    with viewing(cluster) if has_run else nullcontext() as view:
        found = usage(cluster, Registry.if_configured(settings), view, chosen)
    if not may_describe_every_group(cluster):
        click.echo("warning: some readers may be hidden. Grant DESCRIBE on the group `*`", err=True)
    if output_format == "json":
        print_json({"contracts": [_document(each) for each in found]})
        return
    for position, each in enumerate(found):
        click.echo("\n" * bool(position), nl=False)
        _print(each)


def _print(found: Usage) -> None:
    now = now_ms()
    sunset = f", sunset {found.sunset}" if found.sunset else ""
    click.echo(f"{found.contract} {found.version} on {found.topic}{sunset}\n")
    _print_readers(found.readers)
    for view in found.views:
        click.echo(f"The view {view.view} on {view.topic}\n")
        _print_readers(view.readers)
    writers = [
        [
            *(writer.schema_id, writer.standing, writer.file, f"{writer.records:,}"),
            f"{span(now - writer.last_at)} ago",
        ]
        for writer in found.writers
    ]
    if writers:
        print_table(["schema", "standing", "file", "records", "last written"], writers)
    else:
        click.echo("No relay has reported a record of it.")


def _print_readers(readers: list[TopicReader]) -> None:
    rows = [
        [
            *(reader.group, reader.consumer or "NOT REGISTERED", reader.team, reader.state),
            None if reader.lag is None else f"{reader.lag:,}",
            None if reader.unread_since is None else when(reader.unread_since),
        ]
        for reader in readers
    ]
    if rows:
        print_table(["group", "consumer", "team", "state", "lag", "unread since"], rows)
    else:
        click.echo("No consumer group reads it.")
    click.echo()


def _reader_documents(readers: list[TopicReader]) -> list[dict[str, object]]:
    return [
        asdict(reader)
        | {
            "registered": reader.registered,
            "unread_since": None if reader.unread_since is None else iso(reader.unread_since),
        }
        for reader in readers
    ]


def _document(found: Usage) -> dict[str, object]:
    readers = _reader_documents(found.readers)
    views = [asdict(view) | {"readers": _reader_documents(view.readers)} for view in found.views]
    writers = [
        asdict(writer) | {"first_at": iso(writer.first_at), "last_at": iso(writer.last_at)}
        for writer in found.writers
    ]
    return asdict(found) | {"readers": readers, "writers": writers, "views": views}
