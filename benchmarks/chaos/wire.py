"""A proxy in front of each broker, which can be slow, or strike at one step of a transaction."""

import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from tests.support.brokers import Broker
from tests.support.daemons import free_port

# Kafka's request keys, in the order of a transaction.
STEPS = {"add-partitions": 24, "produce": 0, "add-offsets": 25, "commit-offsets": 28, "end": 26}


@dataclass
class Trap:
    client: str
    step: str
    deliver: bool  # whether the broker still gets the request
    action: Callable[[], None] = lambda: None
    when: Callable[[], bool] = lambda: True  # asked while the request waits
    answered: bool = False  # whether the connection stays, with the request and its answer
    role: str = "relay"  # or "replay", as in the transactional id
    sprung: threading.Event = field(default_factory=threading.Event)


class Wire:
    def __init__(self) -> None:
        self.delay_seconds = 0.0  # of each request
        self.handshake_seconds = 0.0  # of each connection, as TLS and SASL add round trips
        self._trap: Trap | None = None
        self._lock = threading.Lock()
        self._listeners: list[socket.socket] = []

    def front(self, node: Broker) -> str:
        """Gives a node that has yet to start a listener for relays, and returns its proxy."""
        inner, outer = free_port(), free_port()
        listener = socket.create_server(("127.0.0.1", outer), backlog=128)
        self._listeners.append(listener)
        _beside(self._accept, listener, inner)
        node.settings |= {
            "listeners": f"{node.settings['listeners']},RELAYS://127.0.0.1:{inner}",
            "advertised.listeners": f"PLAINTEXT://{node.bootstrap},RELAYS://127.0.0.1:{outer}",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,RELAYS:PLAINTEXT"
            ),
        }
        return f"127.0.0.1:{outer}"

    def lay(self, trap: Trap) -> Trap:
        """By default the connection is cut when it springs, so the relay never hears the answer."""
        self._trap = trap
        return trap

    def close(self) -> None:
        for listener in self._listeners:
            _hang_up(listener)

    def _accept(self, listener: socket.socket, broker_port: int) -> None:
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                try:
                    broker = socket.create_connection(("127.0.0.1", broker_port))
                except OSError:
                    client.close()
                    continue
                for end in (client, broker):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                _beside(self._requests, client, broker)
                _beside(_answers, broker, client)

    def _requests(self, client: socket.socket, broker: socket.socket) -> None:
        time.sleep(self.handshake_seconds)
        with suppress(OSError), client.makefile("rb") as stream:
            while len(length := stream.read(4)) == 4:
                request = stream.read(int.from_bytes(length))
                if self.delay_seconds:
                    time.sleep(self.delay_seconds)
                if (trap := self._springs(request)) is None:
                    broker.sendall(length + request)
                    continue
                trap.action()
                if trap.answered:
                    broker.sendall(length + request)
                    trap.sprung.set()
                    continue
                _hang_up(client)
                if trap.deliver:
                    with broker.dup() as kept:
                        kept.sendall(length + request)
                trap.sprung.set()
                break
        with suppress(OSError):
            broker.shutdown(socket.SHUT_WR)

    def _springs(self, request: bytes) -> Trap | None:
        if self._trap is None or len(request) < 10:
            return None
        key, _version, _correlation, size = struct.unpack_from(">hhih", request)
        with self._lock:
            trap = self._trap
            if trap is None or (key, request[10 : 10 + size]) != (
                STEPS[trap.step],
                trap.client.encode(),
            ):
                return None
            # The monitor and the commands use the same client id, but other transactional ids.
            if f".{trap.role}.".encode() not in request[:200] or not trap.when():
                return None
            self._trap = None
            return trap


def _answers(broker: socket.socket, client: socket.socket) -> None:
    with suppress(OSError):
        while data := broker.recv(1 << 20):
            client.sendall(data)
    _hang_up(client)
    broker.close()


def _hang_up(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()


def _beside(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
