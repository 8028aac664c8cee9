from hashlib import blake2b

from enforcer.journal.queues import Queues

class Sieve:
    def __init__(self, hashers: dict[str, blake2b], own: Queues, shared: Queues) -> None: ...
    def clears(self, key: bytes) -> bool: ...
