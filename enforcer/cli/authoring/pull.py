"""`enforcer pull`"""

import shlex
from contextlib import suppress
from pathlib import Path

import click

from enforcer import clock
from enforcer.cli.findings import report
from enforcer.cli.options import with_settings
from enforcer.contract.catalog import survey_catalog
from enforcer.contract.contract import Contract
from enforcer.contract.files.editing import save
from enforcer.contract.loading import load_bundle, load_contract
from enforcer.contract.policy import Policy
from enforcer.contract.problems import ContractError
from enforcer.contract.values import NAME
from enforcer.errors import EnforcerError
from enforcer.gate import sides
from enforcer.gate.bump import bump, keep_replaced_schema
from enforcer.gate.changes import Comparison
from enforcer.gate.diff import diff_contracts
from enforcer.gate.draft.suspicion import suspicion
from enforcer.gate.git import GitError
from enforcer.gate.rules import BREAKING, RULES, load_findings
from enforcer.judge.validation import load_checked_contract
from enforcer.kafka.cluster import Cluster
from enforcer.ops.audit import audited_topic
from enforcer.ops.live_schemas import Pulled, fetch, named, newest
from enforcer.ops.pull import edits
from enforcer.registry.client import Registry
from enforcer.schema.compatibility import unknown_fields
from enforcer.schema.paths import find
from enforcer.settings import Settings
from enforcer.text.spelling import suggestion
from enforcer.text.terminal import printable


@click.command("pull", short_help="Bring the schema that producers write into a contract.")
@click.argument("given", metavar="CONTRACT")
@click.option("--schema-id", metavar="ID", help="Take this schema, not the newest record's.")
@click.option("--bump", "bumping", is_flag=True, help="Also bump, unless the change is breaking.")
@with_settings
def command(given: str, schema_id: str | None, bumping: bool, settings: Settings) -> None:
    """Write the schema of the topic's newest record into the contract's schema file.

    Then says what `diff` makes of the change against HEAD, and which `bump` it needs. CONTRACT is
    a file, or the name of a contract under the current directory. Docs and aliases in the file
    are kept. Exits with 1 if the gate would not pass the contract as it then is.
    """
    before = load_contract(_file_of(given))
    wire = before.format.wire
    if not wire.uses_registry and not wire.carries_schema:
        raise EnforcerError(f"with `wire: {before.spec.wire}`, records name no schema to pull")
    registry = Registry.if_configured(settings)
    if schema_id is None:
        cluster = Cluster(settings)
        pulled = newest(cluster, registry, before, audited_topic(cluster, before))
    elif wire.carries_schema:
        cluster = Cluster(settings)
        pulled = named(cluster, before, audited_topic(cluster, before), schema_id)
    else:
        wanted = int(schema_id) if schema_id.isdecimal() else schema_id
        pulled = Pulled(fetch(registry, before, before.spec.topics.ingress, wanted))
    texts = edits(before, pulled)
    old, policy = _committed(before)
    if texts:
        _write(before, texts, pulled, recoverable=old is not None)
    else:
        click.echo(f"{before.name} already lists schema {pulled.value.id}")
        if pulled.others:
            ids = ", ".join(map(str, pulled.others))
            click.echo(printable(f"Earlier records have unlisted ones; see --schema-id: {ids}"))
    _tell(old or before, before.file, policy, bumping)


def _file_of(given: str) -> Path:
    if Path(given).is_file() or not NAME.fullmatch(given):
        return Path(given)
    contracts = survey_catalog([Path()])[0].contracts
    if given not in contracts:
        raise EnforcerError(
            f"no valid contract under this directory is named {given}"
            f"{suggestion(given, contracts) or '; run this in the checkout that holds it'}"
        )
    return contracts[given].file


def _committed(contract: Contract) -> tuple[Contract | None, Policy]:
    with suppress(GitError):
        found = sides.from_git(contract.file, "HEAD")
        return next(iter(found.old.values()), None), found.policy
    return None, survey_catalog([contract.file])[0].policy


def _write(contract: Contract, texts: dict[str, str], pulled: Pulled, *, recoverable: bool) -> None:
    try:
        load_bundle(contract.bundle | texts)
    except ContractError as error:
        # A clause that names a dropped field is for its author to mend, and is reported later.
        if faults := [one for one in error.problems if str(one.file) != contract.file.name]:
            raise EnforcerError(
                f"schema {pulled.value.id} does not fit into the contract's files, so nothing is "
                f"changed: {faults[0]}. Copy it from the registry by hand"
            ) from None
    click.echo(printable(f"Pulled schema {pulled.value.id}"))
    if not recoverable:
        kept = keep_replaced_schema(contract)
        click.echo(
            printable(f"No commit has the schema of {contract.spec.version}; it is in {kept}")
        )
    for name, text in texts.items():
        save(contract.file.parent / name, text)
        click.echo(printable(f"Wrote {contract.file.parent / name}"))


def _looking_personal(old: Contract, new: Contract) -> list[str]:
    """Once the contract knows a field, nothing holds it back from the published topic."""
    added = unknown_fields(old.schema.parsed, new.schema.parsed)
    targets = filter(None, (find(new.schema.parsed, path) for path in added))
    return [one.path for one in targets if suspicion(one, ()) and not new.is_pii(one.path)]


def _tell(old: Contract, file: Path, policy: Policy, bumping: bool) -> None:
    try:
        new = load_checked_contract(file)
    except ContractError as error:
        bumping_later = shlex.join(["enforcer", "bump", str(file)])
        click.echo(printable(f"Mend what no longer fits the schema, then run {bumping_later}"))
        report(load_findings(error.problems), "text")
        return
    for path in _looking_personal(old, new):
        click.echo(
            printable(f"{path} is new and looks personal; consider `pii` or a `mask` for it")
        )
    today = clock.today()
    findings = diff_contracts(old, new, policy, today)
    if bumping and not any(RULES[finding.rule].outcome is BREAKING for finding in findings):
        version, _ = bump(Comparison(old, new, policy, today))
        if version != new.spec.version:
            click.echo(f"{new.name}: {new.spec.version} -> {version}")
        findings = diff_contracts(old, load_contract(file), policy, today)
    if findings:
        report(findings, "text")
