from collections.abc import Callable, Sequence

from enforcer.judge.explainer import Explainer
from enforcer.judge.writers import Writer
from enforcer.schema.model import Schema

class Views:
    def __init__(self, explainers: list[Explainer]) -> None: ...

def admitted_with_views(
    admit: Callable[[Schema], Writer], views: Sequence[Callable[[Schema], Writer]], schema: Schema
) -> Writer: ...
