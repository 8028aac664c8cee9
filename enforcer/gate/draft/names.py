"""Names for what a draft or an import creates."""

import re
import unicodedata

from enforcer.contract.values import NAME

CONTRACT_FILE = "contract.yaml"
NO_OWNER = "unassigned"


def words(name: str) -> list[str]:
    """Splits snake_case, camelCase and the like, in lower case and without accents."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return [word.lower() for word in re.findall(r"[A-Z]+[0-9]*(?![a-z])|[A-Z]?[a-z0-9]+", plain)]


def slug(text: str, fallback: str) -> str:
    """The nearest valid name of a contract, team or rule."""
    if NAME.fullmatch(text):
        return text
    return "_".join(words(text)).lstrip("0123456789_")[:100] or fallback
