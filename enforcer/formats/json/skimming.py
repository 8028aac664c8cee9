"""Plans `skim`'s pass for a schema. Where a keyword is beyond it, the pass vouches for nothing."""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

from enforcer.formats.json.demands import Demand
from enforcer.formats.json.documents import ScopedSchema, Subschema, asserted
from enforcer.formats.json.lookalikes import folded
from enforcer.formats.json.parse import types_of
from enforcer.formats.json_values import MAX_BYTES

try:
    from enforcer.formats.json import skim
except ImportError:  # installed without a C compiler
    skim = None  # type: ignore[assignment]

MAX_NODES = 2_000

_FOLLOWED = {"type", "format", "properties", "required", "additionalProperties", "items"}
_FOLLOWED |= {"minItems", "maxItems"}
_FAR = 2**62


def skimmer(
    source: ScopedSchema, wanted: Collection[str], demands: Mapping[str, Demand] | None = None
) -> Callable[[bytes, int], Any] | None:
    """`wanted` are the names of the properties to build, wherever they are.

    With `demands` on the top-level properties, it vouches only for a record that meets them.
    """
    if skim is None:
        return None
    planner = _Planner(source, wanted)
    root = planner.demanding(source.schema, Demand("object", parts=demands or {}))
    while planner.unfilled and len(planner.nodes) < MAX_NODES:
        planner.fill(*planner.unfilled.pop())
    return skim.Skimmer(root, MAX_BYTES).skim if root.types else None


class _Planner:
    """A node accepts no type until it is filled."""

    def __init__(self, source: ScopedSchema, wanted: Collection[str]) -> None:
        self._definitions, self._wanted = source.definitions, wanted
        self.nodes: dict[int, Any] = {}
        self.unfilled: list[tuple[Any, Subschema]] = []

    def node(self, schema: Subschema) -> Any:
        schema = self._definitions.followed(schema)
        if id(schema) not in self.nodes:
            self.nodes[id(schema)] = skim.Node()
            self.unfilled.append((self.nodes[id(schema)], schema))
        return self.nodes[id(schema)]

    def demanding(self, schema: Subschema, demand: Demand) -> Any:
        """A node of its own. It accepts no type if the schema is not laid out as the demand is."""
        node, schema = skim.Node(), self._definitions.followed(schema)
        self.fill(node, schema)
        node.types &= skim.TYPE_BITS[demand.type] | (
            0 if demand.required else skim.TYPE_BITS["null"]
        )
        low, high = (max(-_FAR, min(bound, _FAR)) for bound in (demand.low, demand.high))
        node.low, node.high, node.automata = low, high, list(demand.automata) or None
        node.min_items, node.max_items = max(node.min_items, low), min(node.max_items, high)
        own = self._keywords(schema)
        names = list(own.get("properties", ()))
        for name, part in demand.parts.items():
            if demand.type == "array" and node.items is not None:
                node.items = inner = self.demanding(own.get("items", True), part)
            elif demand.type == "object" and node.members is not None and name in names:
                index, inner = names.index(name), self.demanding(own["properties"][name], part)
                node.members[index] = skim.Member(name, inner, name in self._wanted)
                node.required |= part.required << index
            else:
                inner = skim.Node()
            if not inner.types:
                node.types = 0
        return node

    def fill(self, node: Any, schema: Subschema) -> None:
        own = self._keywords(schema)
        types = set(types_of(own))
        if not _FOLLOWED.issuperset(own):
            types -= {"array", "object"}
            node.accepts = ScopedSchema(self._definitions, schema).validator().is_valid
            if own.keys() <= {"type", "enum"} and all(type(one) is str for one in own["enum"]):
                node.accepts = frozenset(own["enum"]).__contains__
        if "array" in types and "object" in types and "properties" in own:
            return  # the model may see such an array's objects as maps, which need every key
        if "array" in types and not isinstance(items := own.get("items", True), list):
            node.items = self.node(items)
            node.min_items = min(int(own.get("minItems", 0)), _FAR)
            node.max_items = min(int(own.get("maxItems", _FAR)), _FAR)
        else:
            types.discard("array")
        if "object" in types and not self._fill_object(node, own):
            types.remove("object")
        node.types = sum(skim.TYPE_BITS[one] for one in types)

    def _keywords(self, schema: Subschema) -> dict[str, Any]:
        """An optional value is often spelled as the branches null and one other."""
        own = asserted(schema)
        branches = own.get("oneOf") or own.get("anyOf") or ()
        parts = [asserted(self._definitions.followed(one)) for one in branches]
        if len(own) == 1 and len(parts) == 2 and {"type": "null"} in parts:
            other = parts[1 - parts.index({"type": "null"})]
            if _FOLLOWED.issuperset(other) and "null" not in types_of(other):
                named = other["type"]
                return other | {"type": ["null", *([named] if isinstance(named, str) else named)]}
        return own

    def _fill_object(self, node: Any, own: dict[str, Any]) -> bool:
        declared, required = own.get("properties", {}), set(own.get("required", ()))
        is_plain = all(json.dumps(name, ensure_ascii=False)[1:-1] == name for name in declared)
        if len(declared) > skim.MAX_PROPERTIES or not required <= declared.keys() or not is_plain:
            return False
        if "properties" in own:
            node.members = [
                skim.Member(name, self.node(one), name in self._wanted)
                for name, one in declared.items()
            ]
            spellings = frozenset(map(folded, declared))
            node.resembles = lambda key: folded(key) in spellings
        node.required = sum(1 << index for index, name in enumerate(declared) if name in required)
        node.others = self.node(own.get("additionalProperties", True))
        return True
