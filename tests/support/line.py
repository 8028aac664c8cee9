"""One contract's topics, with numbered records in and a check of what came out."""

from itertools import count

from benchmarks.chaos.checker import whole_letters
from tests.support import kafka, orders
from tests.support.kafka import Record
from tests.support.waiting import wait_until

BAD = orders.MISTAKES["currency:in"]


class Line:
    distinct_orders = 50  # good records repeat their values after this many

    def __init__(
        self, bootstrap, directory, name, schema_id, partitions=1, configs=None, **clauses
    ):
        """`configs` holds topic settings under "ingress", "published" or "dead_letter"."""
        self.bootstrap, self.directory, self.name = bootstrap, directory, name
        self.ingress, self.published, self.dead_letter = f"{name}.in", name, f"{name}.dlq"
        self.schema_id, self.partitions = schema_id, partitions
        self.expected_published: list[Record] = []
        self.expected_dead: list[Record] = []
        self._numbers = count()
        self._good = [
            orders.framed(order, schema_id) for order in orders.orders(self.distinct_orders)
        ]
        self._bad = orders.framed(orders.order(**BAD), schema_id)
        self.file = self.write(**clauses)
        for role in ("ingress", "published", "dead_letter") if partitions else ():
            config = (configs or {}).get(role)
            kafka.create_topics(
                bootstrap, getattr(self, role), partitions=partitions, config=config
            )

    def write(self, **clauses):
        return orders.write_contract(self.directory, self.name, **clauses)

    def good(self, **changes) -> Record:
        """A conforming record with a key of its own, expected on the published topic."""
        return self._expect(self.expected_published, None, changes)

    def bad(self, **changes) -> Record:
        """By default it breaks currency:in. It is expected among the dead letters."""
        return self._expect(self.expected_dead, self._bad, changes)

    def breaking(self, **changes) -> Record:
        """It breaks currency:in, yet is expected on the published topic."""
        return self._expect(self.expected_published, self._bad, changes)

    def mixed(self, total: int, bad_every: int = 10) -> list[Record]:
        return [self.bad() if n % bad_every == 3 else self.good() for n in range(total)]

    def send(self, *records: Record):
        kafka.produce(self.bootstrap, self.ingress, records, **{"message.max.bytes": 20_000_000})

    def read(self, topic, at_least=0) -> list[Record]:
        return kafka.read_all(self.bootstrap, topic, at_least=at_least)

    def assert_exactly_once(self) -> tuple[list[Record], list[Record]]:
        """Each record is on its one output once, in its partition and in order."""
        published = self.read(self.published, len(self.expected_published))
        wanted = len(self.expected_dead)
        dead = whole_letters(self.read(self.dead_letter, wanted))
        if len(dead) < wanted:  # some of those records were parts
            wait_until(lambda: len(whole_letters(self.read(self.dead_letter))) >= wanted, "letters")
            dead = whole_letters(self.read(self.dead_letter))
        assert _places(published) == _places(self.expected_published)
        assert _places(dead) == _places(self.expected_dead)
        return published, dead

    def _expect(self, where, value, changes) -> Record:
        number = next(self._numbers)
        value = value or self._good[number % len(self._good)]
        record = Record(value, b"%d" % number, partition=number % (self.partitions or 1))
        where.append(record._replace(**changes))
        return where[-1]


def _places(records):
    return [(r.partition, r.key) for r in sorted(records, key=lambda record: record.partition)]
