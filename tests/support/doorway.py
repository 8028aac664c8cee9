"""A way to a server on loopback that a test can shut, for one client's outage."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Doorway(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url: str, port: int = 0):
        super().__init__(("127.0.0.1", port), _Passage)
        self.behind, self.is_open = urlsplit(url), True
        self.url = self.behind._replace(netloc=f"127.0.0.1:{self.server_address[1]}").geturl()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextmanager
    def shut(self):
        self.is_open = False
        try:
            yield
        finally:
            self.is_open = True


class _Passage(socketserver.BaseRequestHandler):
    def handle(self):
        address = self.server.behind.hostname, self.server.behind.port
        with suppress(OSError), socket.create_connection(address) as server:
            other = {server: self.request, self.request: server}
            while True:
                for end in select.select(list(other), [], [])[0]:
                    if not (data := end.recv(65536)) or not self.server.is_open:
                        return
                    other[end].sendall(data)
