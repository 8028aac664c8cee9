VALUES_PER_RECORD: int
VALUES_PER_BYTE: int
TOKEN_KINDS: dict[type, int]

class Reader: ...
