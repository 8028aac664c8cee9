"""Views that come, go, move to another topic or keep records for another time."""

from collections.abc import Iterator
from dataclasses import replace

from enforcer.contract.contract import Contract
from enforcer.gate.changes.comparison import Change, Comparison, limit_change, moved
from enforcer.gate.rules import Diff

_MOVE_FIRST = "Keep it beside a new view, and remove it once its consumers have moved or left"


def view_changes(both: Comparison) -> Iterator[Change]:
    old, new = both.old.views, both.new.views
    fresh = {_topic(view): view for name, view in new.items() if name not in old}
    for name, view in old.items():
        heir = new.get(name) or fresh.pop(_topic(view), None)
        yield from _fate(both, view, heir)
        if heir:
            yield from _retention_change(both, view, heir)
    for topic, view in fresh.items():
        message = f"the view {view.view} is added, on {topic}"
        yield Change(Diff.VIEW_ADDED, ("views", str(view.view)), message, consumers=())


def _topic(output: Contract) -> str:
    return output.spec.topics.published


def _fate(both: Comparison, view: Contract, heir: Contract | None) -> Iterator[Change]:
    """Moving a consumer's entry in the same change doesn't move its application."""
    name = str(view.view)
    staying = [consumer for consumer, entry in view.audience.items() if not entry.leaving]
    if heir is None and staying:
        message = f"the view {name} is removed while it has consumers"
        yield Change(Diff.VIEW_REMOVED, ("views",), message, consumers=staying, mend=_MOVE_FIRST)
    elif heir is None:
        message = (
            f"the view {name} is removed, and no consumer remains. {_topic(view)} keeps its "
            "records until you delete it"
        )
        yield Change(Diff.VIEW_RETIRED, ("views",), message, consumers=())
    elif heir.view != name:
        message = f"the view {name} is renamed to {heir.view}"
        yield Change(Diff.DESCRIBED, ("views", str(heir.view)), message, consumers=staying)
    elif _topic(heir) != _topic(view):
        keys, rule = ("views", name, "topic"), Diff.VIEW_TOPIC if staying else Diff.TOPICS
        message = moved(keys, _topic(view), _topic(heir))
        yield Change(rule, keys, message, consumers=staying, mend=_MOVE_FIRST)


def _retention_change(both: Comparison, view: Contract, heir: Contract) -> Iterator[Change]:
    """A view that only ever follows the published topic is classified with that."""
    name = str(heir.view)
    if both.before.views[str(view.view)].retention == both.after.views[name].retention:
        return
    was, now = view.spec.retention.published, heir.spec.retention.published
    rules, keys = (Diff.SERVICE, Diff.STRENGTHENED), ("views", name, "retention")
    for change in limit_change(rules, keys, was, now, strongest=max):
        yield replace(change, consumers=list(both.readers("") & view.audience.keys()))
