"""One HTTP exchange, with one deadline for the whole of it and a limit on the answer's size."""

import json
import time
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import httpx

from enforcer.executor import Executor
from enforcer.registry.errors import AnswerTooLarge

MAX_ANSWER_BYTES = 8 * 1024 * 1024


@dataclass(frozen=True)
class Reply:
    status: int
    content: bytes = b""
    retry_after: str | None = None

    @cached_property
    def body(self) -> Any:
        """Parsed JSON, or None."""
        try:
            return json.loads(self.content)
        except (ValueError, RecursionError):
            return None

    def get(self, name: str) -> object:
        return self.body.get(name) if isinstance(self.body, dict) else None

    @property
    def error_code(self) -> object:
        return self.get("error_code")


def exchange(client: httpx.Client, request: httpx.Request, seconds: float) -> Reply:
    """Waits on another thread, since httpx times each read and not the whole, nor DNS.

    A server that drips its headers keeps that thread, so the client must limit its connections.
    """
    deadline = time.monotonic() + seconds
    # Not a standing thread, which a producer that forks after its first call would lose.
    with closing(Executor("registry-request", 1)) as executor:
        return executor.submit(lambda: _send(client, request, deadline)).result(seconds)


def _send(client: httpx.Client, request: httpx.Request, deadline: float) -> Reply:
    with closing(client.send(request, stream=True)) as response:
        received = bytearray()
        for chunk in response.iter_raw():
            received += chunk
            if time.monotonic() > deadline:
                raise TimeoutError
            if len(received) > MAX_ANSWER_BYTES:
                if response.is_success and received.startswith((b"{", b"[")):
                    limit = MAX_ANSWER_BYTES >> 20
                    raise AnswerTooLarge(f"the schema registry's answer is over {limit} MB")
                return Reply(response.status_code)
    return Reply(response.status_code, bytes(received), response.headers.get("Retry-After"))
