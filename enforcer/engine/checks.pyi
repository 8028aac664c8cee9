from enforcer.engine.hooks import Holds, Shortcut
from enforcer.engine.nodes import TypePlan

class Check:
    whole: TypePlan | None
    def __init__(
        self, shortcut: Shortcut, check: Holds | None = None, whole: TypePlan | None = None
    ) -> None: ...
    def passes_text(self, text: str) -> bool: ...
