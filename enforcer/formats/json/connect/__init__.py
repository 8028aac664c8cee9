"""Kafka Connect's `{"schema", "payload"}` envelope, as its `JsonConverter` writes it.

The contract's JSON Schema describes the payload. The envelope's schema is the writer's schema:
`wire` finds it in a record, `conversion` makes a JSON Schema of it, and `comparison` decides
whether the contract admits it. `format` puts these together.
"""

from enforcer.formats.json.connect.conversion import from_connect as from_connect
from enforcer.formats.json.connect.wire import is_envelope as is_envelope
