import pytest

from tests.support import kafka, streams


class Flow:
    """One contract and its topics."""

    def __init__(self, bootstrap, directory, name, partitions, clauses):
        self.bootstrap, self.name, self.ingress = bootstrap, name, f"{name}.in"
        self._directory, self._clauses = directory, clauses
        kafka.create_topics(bootstrap, name, self.ingress, f"{name}.dlq", partitions=partitions)
        self.change()

    def change(self, **clauses):
        self.file = streams.write_contract(self._directory, self.name, **self._clauses | clauses)

    def send(self, *records, **properties):
        kafka.produce(self.bootstrap, self.ingress, records, **properties)

    def published(self, at_least=0):
        return kafka.read_all(self.bootstrap, self.name, at_least=at_least)

    def letters(self, at_least=0):
        return kafka.read_all(self.bootstrap, f"{self.name}.dlq", at_least=at_least)


@pytest.fixture
def new_flow(bootstrap, directory, unique):
    def new(suffix="", partitions=1, **clauses):
        return Flow(bootstrap, directory, unique + suffix, partitions, clauses)

    return new
