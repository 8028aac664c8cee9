"""Breaks the relay's transactions on purpose: outputs commit first, and their offsets after."""

from enforcer.kafka.transactions import TransactionalProducer

commit = TransactionalProducer.commit


def commit_in_two_steps(self, offsets, group, rows):
    commit(self, [], group, rows)
    self.begin()
    commit(self, offsets, group, [])


TransactionalProducer.commit = commit_in_two_steps
