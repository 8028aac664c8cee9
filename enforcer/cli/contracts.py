"""The CONTRACT of a command against a cluster: a file, or the name of one in force there."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.contract.files.yaml_reader import YAML_SUFFIXES
from enforcer.contract.values import NAME
from enforcer.judge.validation import load_checked, load_checked_contract
from enforcer.kafka.cluster import Cluster
from enforcer.ops.cluster.contracts import in_force


def contract_given(given: str, cluster: Cluster) -> Contract:
    if _is_name(given) and not Path(given).is_file():
        return in_force(cluster, given)
    return load_checked_contract(Path(given))


def catalog_given(given: Sequence[str], cluster: Cluster) -> Catalog:
    """Each may also be a directory, which wins over a contract of the same name."""
    names = [one for one in given if _is_name(one) and not Path(one).exists()]
    paths = [one for one in given if one not in names]
    catalog = load_checked(paths) if paths else Catalog()
    named = {name: in_force(cluster, name) for name in names}
    return replace(catalog, contracts=named | catalog.contracts)


def _is_name(given: str) -> bool:
    return bool(NAME.fullmatch(given)) and not given.lower().endswith(YAML_SUFFIXES)
