"""Where the service runs. Policy never lives here: it belongs to the contract."""

import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from enforcer.errors import EnforcerError

MASK_KEY_BYTES = 16
MASK_KEY_ADVICE = f"a secret of {MASK_KEY_BYTES} bytes or more, as `openssl rand -hex 32` prints"


@dataclass(frozen=True)
class Settings:
    bootstrap: str = "localhost:9092"
    namespace: str = "enforcer"
    instance_id: str = field(default_factory=socket.gethostname)
    create_topics: bool = False
    replication: int | None = None
    kafka_auth: str | None = None
    state_dir: Path | None = None
    listen: str = "127.0.0.1:9464"
    console_url: str | None = None
    log_level: str = "info"
    # The rest may hold secrets, so they stay out of repr() and with it out of the logs.
    registry: str | None = field(default=None, repr=False)
    registry_auth: str | None = field(default=None, repr=False)
    registry_token: str | None = field(default=None, repr=False)
    registry_ca: Path | None = None
    registry_cert: Path | None = None
    registry_key: Path | None = None
    registry_oauth_url: str | None = field(default=None, repr=False)
    registry_oauth: str | None = field(default=None, repr=False)
    registry_oauth_scope: str | None = None
    registry_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    kafka: Mapping[str, str] = field(default_factory=dict, repr=False)
    mask_key: bytes | None = field(default=None, repr=False)
    console_token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        # HMAC pads its key with NULs, so those at the end add nothing to it.
        if self.mask_key is not None and len(self.mask_key.rstrip(b"\0")) < MASK_KEY_BYTES:
            raise EnforcerError(
                f"ENFORCER_MASK_KEY is short enough to guess; set it to {MASK_KEY_ADVICE}. "
                "A new key changes every hash, so first tell the consumers that join on one"
            )
