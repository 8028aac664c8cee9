"""Views that nobody reads, and contracts that pass on what only a view may show."""

from collections.abc import Iterator

from enforcer.contract.catalog import Catalog
from enforcer.contract.contract import Contract
from enforcer.contract.visibility import mask_at, personal_paths, reveals_more
from enforcer.gate.findings import Finding
from enforcer.gate.rules import Lint
from enforcer.schema.paths import find


def view_findings(catalog: Catalog) -> Iterator[Finding]:
    by_ingress = {one.spec.topics.ingress: one for one in catalog.contracts.values()}
    for contract in catalog.contracts.values():
        for name, view in contract.views.items():
            if not view.audience:
                message = (
                    f"no consumer reads the view {name}, which still copies every record; give "
                    f"a consumer `view: {name}`, or remove the view."
                )
                yield Lint.VIEW_UNREAD.at(contract, ("views", name), message)
            if fed := by_ingress.get(view.spec.topics.published):
                yield from _republished(contract, view, fed)


def _republished(source: Contract, view: Contract, fed: Contract) -> Iterator[Finding]:
    """Anyone may join a published topic unasked, so the approval of the view would mean nothing."""
    for path in personal_paths(source):
        mask = mask_at(source, path)
        is_there = source.spec.header_at(path) or find(fed.schema.parsed, path)
        if is_there and all(reveals_more(mask, mask_at(one, path)) for one in (view, fed)):
            message = (
                f"{fed.name} takes {path} from the view {view.view} of {source.name}, and "
                f"publishes more of it than {source.name} does. Give it `mask: {mask}`, and serve "
                "those who need it through a view."
            )
            yield Lint.REPUBLISHED.at(fed, ("topics", "ingress"), message, path)
