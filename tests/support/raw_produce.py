"""One Produce request by hand, for records that librdkafka cannot write."""

import socket
import struct


def produce_raw(bootstrap, topic, records):
    """Writes the keys, values and timestamps to partition 0, which this broker must lead."""
    stamps = [record.timestamp for record in records]
    count = len(records)
    body = struct.pack(">hiqqqhii", 0, count - 1, stamps[0], max(stamps), -1, -1, -1, count)
    for index, record in enumerate(records):
        place = b"\0" + _varint(record.timestamp - stamps[0]) + _varint(index)
        body += _sized(place + _sized(record.key) + _sized(record.value) + _varint(0))
    batch = struct.pack(">qiibI", 0, len(body) + 9, -1, 2, _crc32c(body)) + body
    request = struct.pack(">hhih", 0, 3, 1, -1) + struct.pack(
        ">hhiih", -1, -1, 30_000, 1, len(topic)
    )
    request += topic.encode() + struct.pack(">iii", 1, 0, len(batch)) + batch
    host, _, port = bootstrap.rpartition(":")
    with socket.create_connection((host, int(port)), 60) as link, link.makefile("rb") as replies:
        link.sendall(struct.pack(">i", len(request)) + request)
        reply = replies.read(int.from_bytes(replies.read(4), "big"))
    assert struct.unpack_from(">h", reply, 18 + len(topic)) == (0,)


def _varint(number):
    rest, encoded = (number << 1) ^ (number >> 63), b""
    while rest > 127:
        rest, encoded = rest >> 7, encoded + bytes([rest & 127 | 128])
    return encoded + bytes([rest])


def _sized(data):
    return _varint(len(data)) + data


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    return crc ^ 0xFFFFFFFF
