from enforcer.contract.contract import Contract
from enforcer.judge.header_clauses.privacy import HeaderPrivacy

class HeaderChecks:
    has_masks: bool
    def __init__(
        self, contract: Contract, privacy: HeaderPrivacy, mask_key: bytes | None
    ) -> None: ...
    def is_masked(self, name: str) -> bool: ...
