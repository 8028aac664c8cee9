import hmac

import pytest

from enforcer.formats.avro.parse import parse_schema
from enforcer.formats.masks import Masks


@pytest.mark.parametrize("size", [1, 63, 64, 65, 200])
def test_a_hash_is_the_standard_hmac_for_a_key_of_any_size(size):
    node, key = parse_schema("bytes"), bytes(range(size))
    hashed = Masks(node, {}, key).hasher("hash", node)
    for data in (b"", b"ann@example.com", b"x" * 5000):
        assert hashed(data) == hmac.digest(key, data, "sha256").hex().encode()
