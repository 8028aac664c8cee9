"""Writing the files of a contract that `init` or `import` made."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

import click

from enforcer.contract.catalog import catalog_root, survey_catalog
from enforcer.contract.files.schema_set import Listing
from enforcer.contract.files.text import read_text
from enforcer.contract.files.yaml_reader import read_yaml
from enforcer.contract.files.yaml_writer import inline
from enforcer.contract.loading import Loader
from enforcer.contract.model import ContractSpec
from enforcer.errors import EnforcerError
from enforcer.gate.draft.names import CONTRACT_FILE

output_option = click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="contracts",
    show_default=True,
    help="The contracts directory. Each contract gets a folder in it.",
)
force_option = click.option("--force", is_flag=True, help="Overwrite files that exist.")


def write_contracts(
    directory: Path,
    bundles: Mapping[str, Mapping[str, str]],
    *,
    force: bool,
    shared: Mapping[str, str] | None = None,
    linked: Collection[Path] = (),
) -> tuple[list[Path], list[str]]:
    """Puts each contract in a folder of its name. Returns the files, and the unlisted teams.

    Nothing is written if anything would be overwritten. An existing `teams.yaml` is left alone.
    `shared` holds the files of `directory` itself that the contracts extend. `linked` are
    the files of the bundles that are in their place already.
    """
    files = {
        directory / name / relative: text
        for name, bundle in bundles.items()
        for relative, text in bundle.items()
        if directory / name / relative not in linked
    }
    for file, text in files.items():
        if not force and file.exists() and file.read_bytes() != text.encode():
            raise EnforcerError(f"{file} exists; choose another --output, or pass --force")
    teams: dict[str, None] = {}
    unwritten = {f"../{name}": text for name, text in (shared or {}).items()}
    files = {directory / name: text for name, text in (shared or {}).items()} | files
    for name, bundle in bundles.items():
        spec = _spec(directory / name / CONTRACT_FILE, {**bundle, **unwritten})
        named = [spec.owner, *(entry.team for entry in spec.consumers.values())]
        teams |= dict.fromkeys([*named, *(waiver.by for waiver in spec.waivers)])
    first = directory / next(iter(bundles)) / CONTRACT_FILE
    if catalog_root(first) is None:
        files[directory / "teams.yaml"] = "".join(f"{inline(team)}: {{}}\n" for team in teams)
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
    known = survey_catalog([first])[0].teams
    return list(files), [team for team in teams if team not in known]


def _spec(file: Path, unwritten: Mapping[str, str]) -> ContractSpec:
    """Of a contract whose folder may not exist yet, though files that it extends do."""

    def read(name: str) -> str:
        return unwritten.get(name) or read_text(Path(os.path.normpath(file.parent / name)))

    text = unwritten[CONTRACT_FILE]
    return (
        Loader(file, text, read_yaml(text, file), read, Listing(Path(), unwritten)).load(None).spec
    )
