from collections.abc import Sequence

from enforcer.kafka.record import Delivery, Record

class RecordSource(Sequence[Record]):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Record: ...  # type: ignore[override]
    def delivery(self, topic: str, partition: int) -> Delivery: ...

class PythonSource(RecordSource):
    def __init__(self, records: list[Record]) -> None: ...
