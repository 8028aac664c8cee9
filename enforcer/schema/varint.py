"""Integers of variable length, as Avro and Protobuf write them."""

MAX_INDEX_BYTES = 3


def varint(number: int) -> bytes:
    """Takes no negative number."""
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def read_varint(data: bytes, start: int) -> tuple[int, int]:
    """A small number, such as an index, and where it ends. It is -1 where there is none."""
    bits = 0
    for count, byte in enumerate(data[start : start + MAX_INDEX_BYTES]):
        bits |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return bits, start + count + 1
    return -1, start


def encode_long(number: int) -> bytes:
    """Zigzag, as in Avro's int and long and in Confluent's message indexes."""
    return varint(number << 1 if number >= 0 else ~(number << 1))
