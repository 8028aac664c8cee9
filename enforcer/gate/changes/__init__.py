"""Every difference between two versions of a contract, each under one rule of `Diff`."""

from dataclasses import replace

from enforcer.contract.drafts import is_draft
from enforcer.gate.changes.checks import check_changes
from enforcer.gate.changes.comparison import Change, Comparison
from enforcer.gate.changes.embedded import embedded_changes
from enforcer.gate.changes.fields import field_changes
from enforcer.gate.changes.headers import header_changes
from enforcer.gate.changes.masks import exposures, stricter_masks
from enforcer.gate.changes.parties import party_changes
from enforcer.gate.changes.schemas import listing_changes, schema_changes
from enforcer.gate.changes.service import service_changes
from enforcer.gate.changes.terms import term_changes
from enforcer.gate.changes.views import view_changes
from enforcer.gate.rules import APPROVAL, BREAKING, Diff

__all__ = ["Change", "Comparison", "changes_between", "exposures", "schema_changes"]

_FINDERS = (
    schema_changes,
    listing_changes,
    embedded_changes,
    term_changes,
    field_changes,
    header_changes,
    view_changes,
    stricter_masks,
    exposures,
    check_changes,
    service_changes,
    party_changes,
)
# Its own finder is the verdict on the bump.
_NOT_A_CHANGE = "version"


def changes_between(both: Comparison) -> list[Change]:
    if both.old.digest == both.new.digest:
        return []
    found = [change for finder in _FINDERS for change in finder(both)]
    # A clause that differs with no effect on anyone, such as a reordered list, is still a change.
    explained = {change.keys[0] for change in found} | {_NOT_A_CHANGE}
    if "schema" in explained:
        explained.add("root")  # it acts only through the schema that it selects
    if both.old.document.get("retention") == both.new.document.get("retention"):
        explained.add("retention")  # a `pii` mark shortens it, and is classed by itself
    for name, info in type(both.after).model_fields.items():
        key = info.alias or name
        if key not in explained and getattr(both.before, name) != getattr(both.after, name):
            found.append(Change(Diff.DESCRIBED, (key,), f"`{key}` is restated, to the same effect"))
    return [_in_draft(change) for change in found] if is_draft(both.old) else found


def _in_draft(change: Change) -> Change:
    if change.is_final or change.rule.outcome not in (APPROVAL, BREAKING):
        return change
    message = f"{change.message}, in a draft that was only ever observed"
    return replace(change, rule=Diff.CORRECTED, message=message)
