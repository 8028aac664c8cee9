"""Keys that differ from a declared property only by case.

Go's `encoding/json` matches keys without regard to case, and the last one wins. So in
`{"total": 5, "Total": -5}` a check sees 5 and that consumer reads -5.
"""

from collections.abc import Callable, Collection, Iterable

from enforcer.engine.faults import Undecodable
from enforcer.formats.json.documents import asserted
from enforcer.formats.json.library import PLAIN_INTEGER
from enforcer.schema.model import Field

EXPECTED = "each property spelled as the schema declares it"

# These say how a value is laid out. Any other keyword is a check on what it holds.
_LAYOUT = {"type", "properties", "required", "additionalProperties", "items", "$ref"}
_LAYOUT |= {"allOf", "anyOf", "oneOf", PLAIN_INTEGER}


def folded(name: str) -> str:
    """Upper case comes first, as some readers compare that, in which a dotless i is an I."""
    return name.upper().casefold()


def guard(
    guarded: Iterable[str], declared: Collection[str] = ()
) -> Callable[[str], Undecodable | None]:
    """Gives the refusal of an undeclared key that resembles a guarded name."""
    names = {folded(name): name for name in guarded}

    def refusal(key: str) -> Undecodable | None:
        if (name := names.get(folded(key))) is None or key in declared:
            return None
        observed = f"{key}, which a reader that ignores case takes for {name}"
        return Undecodable("schema", EXPECTED, f"{observed}. Spell it {name}, or omit it", [name])

    return refusal


def is_constrained(field: Field) -> bool:
    """Whether the schema itself checks the property's value, or anything within it."""
    return not all(_LAYOUT.issuperset(asserted(one)) for one in field.native.reached())
