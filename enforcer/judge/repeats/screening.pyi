from enforcer.formats.masks import Hidden, Place

def suspects(
    units: dict[Place, tuple[int, int] | None], data: bytes, hidden: list[Hidden]
) -> list[Hidden] | None: ...
