"""A number of any scale, such as JSON's, as the unscaled integer that checks compare."""

from decimal import Decimal

from enforcer.engine.faults import Undecodable
from enforcer.schema.kinds import ANY_DECIMAL

POWERS = [10**places for places in range(ANY_DECIMAL.scale + 1)]


def unscaled(number: int | Decimal) -> int:
    numerator, denominator = number.as_integer_ratio()
    factor, rest = divmod(POWERS[-1], denominator)
    if rest:
        most = f"at most {ANY_DECIMAL.scale} decimal places, in a number that the contract reads"
        raise Undecodable("limit", most, "more")
    return int(numerator * factor)
