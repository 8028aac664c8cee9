"""A queue knows its key by a hash, so that the state of waiting keys shows no key."""

from hashlib import blake2b

from enforcer.contract.contract import Contract

_PURPOSE = b"enforcer.waiting"  # so that no hash equals one that a mask or a stream rule made


class KeyHashes:
    """Anyone can test a guess against a plain hash, so a key that may be pii needs the mask key.

    Marking a field `pii` changes which hash new queues get. Both kinds are therefore looked up.
    """

    def __init__(self, contract: Contract, mask_key: bytes | None) -> None:
        self.hashers = {"": blake2b(digest_size=16, person=_PURPOSE)}
        self.secret = ""  # of new queues
        if mask_key:
            keyed = blake2b(key=blake2b(mask_key).digest(), digest_size=16, person=_PURPOSE)
            name = blake2b(keyed.digest(), digest_size=4).hexdigest()
            self.hashers[name] = keyed
            self.secret = name if contract.key_is_private else ""

    def knows(self, secret: str) -> bool:
        return secret in self.hashers

    def of(self, key: bytes, secret: str) -> str:
        hasher = self.hashers[secret].copy()
        hasher.update(key)
        return hasher.hexdigest()
