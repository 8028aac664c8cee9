class Partitioner:
    def __call__(self, key: bytes, partitions: int) -> int: ...

murmur2: Partitioner
crc32: Partitioner
fnv1a: Partitioner
