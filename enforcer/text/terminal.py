"""Users' text, made safe to print."""


def printable(text: object) -> str:
    """Escapes what would steer a terminal or start a new line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
