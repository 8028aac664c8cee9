"""Contracts, teams and policy from any number of directories."""

import gc
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, RootModel

from enforcer.contract.contract import Contract
from enforcer.contract.files.discovery import file_identity, may_be_contract, yaml_files
from enforcer.contract.files.text import read_text
from enforcer.contract.files.yaml_reader import YamlDocument, read_yaml
from enforcer.contract.loading import Check, Loader
from enforcer.contract.model import ContractSpec
from enforcer.contract.policy import Policy
from enforcer.contract.problems import ContractError, Problem, in_file_order
from enforcer.contract.teams import Team
from enforcer.contract.validation import relations
from enforcer.contract.validation.model_errors import Fault, Model, salvage, validate
from enforcer.contract.values import NAME, Name
from enforcer.text.spelling import suggestion

_NAME_LINE = re.compile(rf"""(?m)^contract:[ \t]*["']?({NAME.pattern})["']?[ \t]*(#.*)?$""")


@dataclass
class Catalog:
    contracts: dict[str, Contract] = field(default_factory=dict)
    teams: dict[str, Team] = field(default_factory=dict)
    policy: Policy = field(default_factory=Policy)

    def downstream(self, name: str) -> tuple[str, ...]:
        """Every contract derived from this one, directly or through others, sorted."""
        found, pending = {name}, [name]
        while pending:
            children = self._children.get(pending.pop(), set()) - found
            found |= children
            pending += children
        return tuple(sorted(found - {name}))

    @cached_property
    def _children(self) -> dict[str, set[str]]:
        children = defaultdict(set)
        for name, contract in self.contracts.items():
            for parent in contract.spec.upstream:
                children[parent].add(name)
        return children


def load_catalog(dirs: Iterable[Path | str], *, check: Check | None = None) -> Catalog:
    """Raises `ContractError` with every problem in every file."""
    catalog, problems = survey_catalog(dirs, check=check)
    if problems:
        raise ContractError(problems)
    return catalog


def survey_catalog(
    dirs: Iterable[Path | str], *, check: Check | None = None, past: bool = False
) -> tuple[Catalog, list[Problem]]:
    """The valid contracts, and what is wrong with the rest.

    A contract file may stand in place of a directory. It takes the teams and policy of the
    nearest folder above it that has a `teams.yaml`, and needs none.
    """
    survey = _Survey(check, past)
    # Nearly all that loading makes is kept, so collecting would only walk it again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        for given in dirs:
            survey.add(Path(given))
        return survey.finish()
    finally:
        if collecting:
            gc.enable()


def catalog_root(file: Path) -> Path | None:
    """The nearest folder above a contract that has a `teams.yaml`, within its repository."""
    for folder in Path(os.path.abspath(file)).parents:
        if _settings_file(folder, "teams"):
            return folder if file.is_absolute() else Path(os.path.relpath(folder))
        if (folder / ".git").exists():
            break
    return None


def _settings_file(folder: Path, stem: str) -> Path | None:
    files = (folder / f"{stem}.yaml", folder / f"{stem}.yml")
    return next((file for file in files if os.path.exists(file)), None)


class _Teams(RootModel[dict[Name, Team]]):
    model_config = ConfigDict(defer_build=True)


class _Survey:
    def __init__(self, check: Check | None, past: bool) -> None:
        self._past = past
        self._check = check
        self._problems: list[Problem] = []
        self._seen: set[object] = set()
        self._contracts: list[Contract] = []
        self._specs: list[tuple[ContractSpec, Path, YamlDocument]] = []
        self._teams: dict[str, Team] = {}
        self._team_sources: dict[str, tuple[Path, YamlDocument]] = {}
        self._team_names: set[str] = set()  # also those whose entry is faulty
        self._teams_found = self._teams_unreadable = False
        self._policy: dict[str, tuple[Any, Path]] = {}
        self._directories: list[Path] = []
        self._extended: set[object] = set()
        self._nameless: list[tuple[Path, str, YamlDocument]] = []

    def add(self, given: Path) -> None:
        if not given.is_dir():
            self._contract(given, named=True)
            if root := catalog_root(given):
                self._settings(root)
            return
        self._directories.append(given)
        has_teams = _settings_file(given, "teams") is not None
        self._settings(given)
        for file in yaml_files(given, self._problems):
            if file.stem == "teams" and not self._holds_contract(file):
                has_teams = True
                self._settings(file.parent)
            else:
                self._contract(file, named=False)
        if not has_teams and (root := catalog_root(given)):
            self._settings(root)

    def _holds_contract(self, file: Path) -> bool:
        try:
            value = read_yaml(read_text(file), file).value
        except ContractError:
            return False
        return isinstance(value, dict) and type(value.get("enforcer")) is int

    def _is_new(self, file: Path) -> bool:
        real = file_identity(file)
        is_new = real not in self._seen
        self._seen.add(real)
        return is_new

    def _contract(self, file: Path, *, named: bool) -> None:
        if not self._is_new(file):
            return
        text = ""
        try:
            text = read_text(file)
            source = read_yaml(text, file)
        except ContractError as error:
            if named or may_be_contract(file):
                name = match[1] if (match := _NAME_LINE.search(text)) else None
                self._problems += (replace(problem, contract=name) for problem in error.problems)
            return
        keys = source.value.keys() if isinstance(source.value, dict) else set()
        named |= source.value is None and file.stem.lower() == "contract"
        # A contract that lost its `enforcer` line must not quietly stop being enforced.
        unmarked = keys >= {"contract", "topics", "schema"} or keys >= {"contract", "extends"}
        if "enforcer" in keys and "contract" not in keys and not named:
            self._nameless.append((file, text, source))  # at fault, unless a contract extends it
        elif named or "enforcer" in keys or unmarked:
            self._load(file, text, source)

    def _load(self, file: Path, text: str, source: YamlDocument) -> None:
        loader = Loader(file, text, source, past=self._past)
        try:
            self._contracts.append(loader.load(self._check))
        except ContractError as error:
            self._problems += error.problems
        self._extended.update(file_identity(file.parent / name) for name in loader.shared_files)
        if loader.spec is not None:
            self._specs.append((loader.spec, file, loader.source))

    def _settings(self, folder: Path) -> None:
        for stem, add in (("teams", self._add_teams), ("policy", self._add_policy)):
            file = _settings_file(folder, stem)
            if file is None or self._holds_contract(file) or not self._is_new(file):
                continue
            self._teams_found |= stem == "teams"
            try:
                source = read_yaml(read_text(file), file)
            except ContractError as error:
                self._problems += error.problems
                self._teams_unreadable |= stem == "teams"
                continue
            source.value = {} if source.value is None else source.value
            self._problems += source.problems
            add(file, source)

    def _validated(self, model: type[Model], file: Path, source: YamlDocument) -> Model | None:
        found, faults = validate(model, source.value)
        self._note(faults, file, source)
        return salvage(model, source.value, {}) if found is None else found

    def _add_teams(self, file: Path, source: YamlDocument) -> None:
        if isinstance(source.value, dict):
            self._team_names.update(source.value)
        teams = self._validated(_Teams, file, source)
        self._teams_unreadable |= teams is None
        for name, team in teams.root.items() if teams else ():
            # A repository may list another's team as `{}`, only to be able to name it.
            if not self._teams.get(name, Team()).model_fields_set:
                self._teams[name], self._team_sources[name] = team, (file, source)
            elif team.model_fields_set and team != self._teams[name]:
                message = f"differs from the team of that name in {self._team_sources[name][0]}"
                self._note([Fault((name,), message, "team")], file, source)

    def _add_policy(self, file: Path, source: YamlDocument) -> None:
        if self._validated(Policy, file, source) is None:
            return
        for key, value in source.value.items():
            first, where = self._policy.setdefault(key, (value, file))
            if first != value:
                self._note([Fault((key,), f"differs from the same key in {where}")], file, source)

    def _note(
        self, faults: Iterable[Fault], file: Path, source: YamlDocument, name: str | None = None
    ) -> None:
        self._problems += (fault.at(file, source, name) for fault in faults)

    def _check_teams(self) -> None:
        if not self._teams_found:
            if self._directories and self._specs:
                message = "no such file; it lists the teams that contracts name, one to a line, "
                message += f"like `{self._specs[0][0].owner}: {{}}`"
                file = self._directories[0] / "teams.yaml"
                self._problems.append(Problem(file, None, message, kind="team"))
            return
        if self._teams_unreadable:
            return
        for spec, file, source in self._specs:
            faults = relations.team_faults(spec, self._team_names)
            real = [
                f for f in faults if f.keys != ("owner",) or source.value.get("owner") == spec.owner
            ]
            self._note(real, file, source, spec.contract)
        for name, team in self._teams.items():
            if team.escalate_to is not None and team.escalate_to not in self._team_names:
                hint = suggestion(team.escalate_to, self._team_names)
                fault = Fault((name, "escalate_to"), f"no team {team.escalate_to}{hint}", "team")
                self._note([fault], *self._team_sources[name])

    def finish(self) -> tuple[Catalog, list[Problem]]:
        for file, text, source in self._nameless:
            if file_identity(file) not in self._extended:
                self._load(file, text, source)
        self._check_teams()
        problems = self._problems
        if not self._contracts and not problems and self._directories:
            message = "holds no contract: no .yaml or .yml file here has the key `enforcer`"
            problems += (Problem(directory, None, message) for directory in self._directories)
        problems += relations.shared_names(self._contracts)
        by_name = {contract.name: contract for contract in self._contracts}
        problems += relations.topic_problems(by_name)
        problems += relations.reference_problems(by_name)
        refused = {problem.file for problem in problems}
        valid = {name: c for name, c in sorted(by_name.items()) if c.file not in refused}
        for contract in valid.values():
            contract.warnings += relations.missing_parents(contract, valid)
        policy = Policy.model_validate({key: value for key, (value, _) in self._policy.items()})
        return Catalog(valid, self._teams, policy), in_file_order(problems)
