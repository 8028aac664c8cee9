"""Where the service runs. Policy never lives here: it belongs to the contract."""

import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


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
