"""`enforcer init`: a commented first contract, from a schema or a live topic."""

import shlex
from dataclasses import replace
from pathlib import Path

import click

from enforcer.cli.authoring.local_schemas import LocalSchemas
from enforcer.cli.authoring.new_contract import force_option, output_option, write_contracts
from enforcer.cli.authoring.sample_file import from_file
from enforcer.cli.options import with_settings
from enforcer.cli.topic_patterns import is_pattern
from enforcer.contract.files.schema_file import format_of_files
from enforcer.contract.files.text import read_text
from enforcer.contract.files.yaml_reader import YAML_SUFFIXES, read_yaml
from enforcer.contract.files.yaml_schemas import is_yaml
from enforcer.contract.values import NAME, TOPIC
from enforcer.errors import EnforcerError
from enforcer.formats import SUFFIXES
from enforcer.formats.base import Format
from enforcer.gate.draft.drafting import draft
from enforcer.gate.draft.names import NO_OWNER, slug
from enforcer.gate.draft.sample import TABLES
from enforcer.gate.draft.seed import Seed, Start
from enforcer.gate.draft.tables import SHARED_FILE, draft_table, shared_text
from enforcer.gate.sides import is_schema
from enforcer.settings import Settings
from enforcer.text.terminal import printable


def _name(_ctx: click.Context, _param: click.Parameter, name: str | None) -> str | None:
    if name is not None and not NAME.fullmatch(name):
        raise click.BadParameter(f"use a-z, 0-9, _ and -, like {slug(name, 'orders')}")
    return name


def _topics(
    _ctx: click.Context, _param: click.Parameter, topics: tuple[str, ...]
) -> tuple[str, ...]:
    if not all(is_pattern(topic) or TOPIC.fullmatch(f"{topic}.dlq") for topic in topics):
        raise click.BadParameter("use up to 245 letters, digits, dots, dashes and underscores")
    return topics


@click.command()
@click.argument(
    "schemas",
    metavar="[SCHEMA]...",
    nargs=-1,
    type=click.Path(exists=True, path_type=Path),
)
@click.option(
    "--topic",
    "topics",
    multiple=True,
    callback=_topics,
    help="The topic. With no schema file it is sampled, and may be repeated or a pattern.",
)
@click.option(
    "--root", "roots", multiple=True, help="The topic's type, or each of its event types."
)
@click.option(
    "--sample",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file of plain JSON records, or of `kcat -J` lines, to draft the schema from too.",
)
@click.option("--copy", is_flag=True, help="Copy the schema files, even from this repository.")
@click.option("--name", callback=_name, help="The contract's name (the topic's or the file's).")
@click.option("--owner", default=NO_OWNER, callback=_name, help="The team that owns it.")
@click.option(
    "--limit",
    type=click.IntRange(1, 100_000),
    default=1000,
    show_default=True,
    help="How many of the topic's newest records to sample.",
)
@click.option(
    "--wire",
    type=click.Choice(["confluent", "apicurio", "apicurio3", "glue"]),
    default="confluent",
    show_default=True,
    help="How the topic's records are framed.",
)
@output_option
@force_option
@with_settings
def command(
    schemas: tuple[Path, ...],
    topics: tuple[str, ...],
    roots: tuple[str, ...],
    sample: Path | None,
    copy: bool,
    name: str | None,
    owner: str,
    limit: int,
    wire: str,
    output: Path,
    force: bool,
    settings: Settings,
) -> None:
    """Draft a contract from a schema or a live topic.

    Each SCHEMA is a file or a folder, and unrelated schemas get a contract each. Within one git
    repository, a contract links to its files. From a topic, the draft also has the constraints
    that a sample keeps. Fields that look like personal data are marked `pii`, and their values
    are never copied.

    \b
      enforcer init orders.avsc --owner team-payments
      enforcer init --sample orders.jsonl --topic orders
      enforcer init src/main/avro --root Order --topic orders
      enforcer init --topic orders --bootstrap kafka:9092 --registry http://registry:8081
      enforcer init --topic 'shop.public.*' --owner team-shop
    """
    failures: list[str] = []
    many = len(topics) > 1 or any(map(is_pattern, topics))
    if many and (schemas or name):
        raise click.UsageError("a schema file or --name goes with one --topic, and no pattern")
    if roots and not schemas:
        raise click.UsageError("--root chooses among schema files; a topic's schema is its own")
    if sample and (schemas or many):
        raise click.UsageError("--sample stands for a schema file, and goes with one --topic")
    if records := [file for file in schemas if file.suffix.lower() in (".jsonl", ".ndjson")]:
        raise click.UsageError(f"a file of records goes after --sample: {printable(records[0])}")
    if sample:
        name = name or slug(topics[0] if topics else sample.stem, "contract")
        seeds = [from_file(sample, Seed(name, owner, topics[0] if topics else name, {}), limit)]
    elif schemas:
        local = LocalSchemas(schemas, _format_of(schemas), output, owner, copy)
        seeds = local.starts(roots, name, topics[0] if topics else None)
        seeds = [(replace(seed, wire=wire), schema) for seed, schema in seeds]
    elif topics:
        # Imported here, so that drafting from a file starts without Kafka's client.
        from enforcer.cli.authoring.live_topics import TopicSampler, sampled_many

        if many:
            seeds, failures = sampled_many(settings, topics, output, owner, limit, force, wire)
        else:
            seeds = [TopicSampler(settings, owner, limit, wire)(topics[0], name)]
    else:
        raise click.UsageError("give a schema file or folder, or --topic to sample a live topic")
    if seeds:
        _write(seeds, output, owner, force=force, sharing=many)
    if failures:
        raise EnforcerError("\n".join(["some topics got no draft", *failures]))


def _format_of(schemas: tuple[Path, ...]) -> Format:
    """By the files' names. A folder of Avro or Protobuf may hold other JSON too."""
    files = [
        file
        for path in schemas
        for file in (sorted(path.rglob("*.*")) if path.is_dir() else [path])
        if file.suffix.lower() in (*SUFFIXES, *YAML_SUFFIXES) and file.is_file()
    ]
    files = [f for f in files if f in schemas or not is_yaml(f.name) or is_schema(f)]
    files.sort(key=lambda one: (is_yaml(one.name), one.suffix == ".json", one.suffix))
    return format_of_files(files)


def _write(seeds: list[Start], output: Path, owner: str, *, force: bool, sharing: bool) -> None:
    """Tables extend one file if there may be many, or if the directory has that file already."""
    file, unwritten, shared = output / SHARED_FILE, {}, None
    tables = [schema for seed, schema in seeds if seed.capture in TABLES]
    if tables and (sharing or file.exists()):
        unwritten = {} if file.exists() else {SHARED_FILE: shared_text(owner, tables)}
        shared = read_yaml(unwritten.get(SHARED_FILE) or read_text(file), file).value
        if not isinstance(shared, dict) or "contract" in shared:
            shared = None  # it is something else under that name
    bundles = {
        seed.name: draft_table(seed, schema, shared) if seed.capture in TABLES else draft(seed)
        for seed, schema in seeds
    }
    linked = {
        output / seed.name / name for seed, _ in seeds if seed.linked for name in seed.schemas
    }
    written, unlisted = write_contracts(
        output, bundles, force=force, shared=unwritten, linked=linked
    )
    for file in written:
        click.echo(f"Wrote {printable(file)}")
    if unlisted:
        click.echo(f"Add to teams.yaml: {', '.join(unlisted)}")
    click.echo(f"Next: edit the contract, then run enforcer lint {shlex.quote(str(output))}")
