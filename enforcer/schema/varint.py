"""Integers of variable length, as Avro and Protobuf write them."""


def varint(number: int) -> bytes:
    """Takes no negative number."""
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def encode_long(number: int) -> bytes:
    """Zigzag, as in Avro's int and long and in Confluent's message indexes."""
    return varint(number << 1 if number >= 0 else ~(number << 1))
