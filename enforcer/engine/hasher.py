# cython: language_level=3
# mypy: disable-error-code="import-untyped, untyped-decorator, no-any-return"
"""What `mask: hash` writes: the value's HMAC-SHA256. Compiled, as every record comes here."""

from hashlib import sha256
from typing import Any
from uuid import UUID

import cython

BLOCK_BYTES = 64


@cython.final
@cython.cclass
class Hasher:
    """RFC 2104, with the key hashed in once. `hmac.digest` takes three times as long."""

    _new_inner: Any
    _new_outer: Any
    _form: str | None
    _as_uuid: cython.bint

    def __init__(self, key: bytes, form: str | None, *, as_uuid: bool) -> None:
        """`form` is a format string around the hash."""
        block = (sha256(key).digest() if len(key) > BLOCK_BYTES else key).ljust(BLOCK_BYTES, b"\0")
        self._new_inner = sha256(bytes([byte ^ 0x36 for byte in block])).copy
        self._new_outer = sha256(bytes([byte ^ 0x5C for byte in block])).copy
        self._form, self._as_uuid = form, as_uuid

    def hashed(self, value: Any) -> Any:
        """Text for text, and bytes for bytes."""
        is_text: cython.bint = isinstance(value, str)
        inner, outer = self._new_inner(), self._new_outer()
        inner.update(value.encode() if is_text else value)
        outer.update(inner.digest())
        text: str = str(UUID(bytes=outer.digest()[:16])) if self._as_uuid else outer.hexdigest()
        if self._form is not None:
            text = self._form.format(text)
        return text if is_text else text.encode()
