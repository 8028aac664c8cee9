"""The rules that need the stream: `unique`, `transitions` and `references`."""

from enforcer.relay.state.partition import PartitionState, stream_paths
from enforcer.relay.state.service import StreamRules

__all__ = ["PartitionState", "StreamRules", "stream_paths"]
