"""Breaks the relay's transactions on purpose: outputs commit first, and their offsets after."""

from enforcer.kafka.transactions import TransactionalProducer

commit = TransactionalProducer.commit


def commit_in_two_steps(self, offsets, group, rows, seconds=None):
    commit(self, [], group, rows, seconds)
    self.begin()
    commit(self, offsets, group, [], seconds)


TransactionalProducer.commit = commit_in_two_steps
