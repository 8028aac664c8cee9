"""The headers that are not the producer's own to use."""

from enforcer.wire.resemblance import ID_HEADERS

OUR_PREFIX = "enforcer."  # the relay drops every incoming header that has it
# The starts of the names that serializers use. Consumers can't read a record without them.
FRAMING_HEADERS = (*ID_HEADERS, "apicurio.key.", "apicurio.value.")
