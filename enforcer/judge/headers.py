"""The names of the Kafka headers that enforcer writes."""

from enforcer.wire.headers import OUR_PREFIX

PREFIX = OUR_PREFIX

CONTRACT = "enforcer.contract"
VERSION = "enforcer.version"
OWNER = "enforcer.owner"
TIER = "enforcer.tier"
CONSUMERS = "enforcer.consumers"
RULES = "enforcer.rules"
SOURCE_TOPIC = "enforcer.source.topic"
SOURCE_PARTITION = "enforcer.source.partition"
SOURCE_OFFSET = "enforcer.source.offset"
SOURCE_TIMESTAMP = "enforcer.source.timestamp"
REPORT = "enforcer.report"
TRUNCATED = "enforcer.truncated"
PARTS = "enforcer.parts"
PART_OF = "enforcer.part_of"
MOVED = "enforcer.moved"

WARNINGS = "enforcer.warnings"
REPLAY = "enforcer.replay"  # set on ingress by `dlq replay`, and dropped by the relay
TURN = "enforcer.turn"  # the same, on the copy of a letter that waits in a queue
