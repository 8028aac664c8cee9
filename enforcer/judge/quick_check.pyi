from collections.abc import Callable
from threading import Lock
from types import ModuleType

from enforcer.judge.verdict import Ruling

class QuickCheck:
    def __init__(self, judge: Callable[..., Ruling], lock: Lock, time: ModuleType) -> None: ...
    def conforms(self, value: object, key: object, headers: object, now: object) -> bool: ...
