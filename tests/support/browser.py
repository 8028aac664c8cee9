"""Headless Chromium, which may reach nothing but loopback."""

import base64
import json
import socket
import struct
import subprocess
import zlib
from contextlib import contextmanager
from html.parser import HTMLParser
from pathlib import Path

from tests.support.requirements import require_program
from tests.support.waiting import wait_until

VOID = {"meta", "link", "img", "input", "br"}


class Element:
    def __init__(self, tag, attributes=()):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    @property
    def text(self) -> str:
        parts = (child if isinstance(child, str) else child.text for child in self.children)
        return " ".join(" ".join(parts).split())

    def all(self, tag=None, *classes, **attributes) -> list["Element"]:
        found = []
        for child in self.children:
            if isinstance(child, Element):
                if (
                    tag in (None, child.tag)
                    and set(classes) <= set((child.attributes.get("class") or "").split())
                    and attributes.items() <= child.attributes.items()
                ):
                    found.append(child)
                found += child.all(tag, *classes, **attributes)
        return found

    def one(self, *selector, **attributes) -> "Element":
        [element] = self.all(*selector, **attributes)
        return element


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("document")]

    def handle_starttag(self, tag, attrs):
        self.open[-1].children.append(element := Element(tag, attrs))
        if tag not in VOID:
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag, f"</{tag}> closes another element"

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parse(html: str) -> Element:
    parser = _Parser()
    parser.feed(html)
    return parser.open[0]


class Browser:
    def __init__(self, profile: Path):
        require_program("chromium")
        self._profile = profile

    def open(self, url: str) -> Element:
        """The page as Chromium built it. Fails on anything in its console, such as a refusal."""
        done = self._run(url, "--dump-dom", "--enable-logging=stderr")
        assert not [line for line in done.stderr.splitlines() if ":CONSOLE" in line], done.stderr
        return parse(done.stdout)

    def screenshot(self, url: str, file: Path, *, dark=False, size=(1280, 900)) -> Path:
        scheme = f"--blink-settings=preferredColorScheme={0 if dark else 1}"
        self._run(url, f"--screenshot={file}", "--window-size={},{}".format(*size), scheme)
        return file

    @contextmanager
    def tab(self):
        """One that can be typed in and measured."""
        ours, theirs = socket.socketpair()
        ours.settimeout(60)
        # Chromium reads the DevTools protocol from descriptor 3, and answers on 4.
        piped = ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "sh"]
        command = [*piped, *self._command("about:blank", "--remote-debugging-pipe")]
        with (
            ours,
            theirs,
            subprocess.Popen(command, stdin=theirs, stderr=subprocess.DEVNULL) as run,
        ):
            try:
                yield Tab(ours)
            finally:
                run.terminate()

    def _run(self, url, *flags):
        command = self._command(url, *flags)
        return subprocess.run(command, capture_output=True, text=True, timeout=180, check=True)

    def _command(self, url, *flags):
        return [
            *("chromium", "--headless", "--disable-gpu", "--hide-scrollbars"),
            "--no-sandbox",  # containers run the tests as root, where the sandbox can't start
            *("--disable-dev-shm-usage", "--disable-background-networking", "--no-proxy-server"),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            *(f"--user-data-dir={self._profile}", *flags, url),
        ]


class Tab:
    def __init__(self, pipe):
        self._pipe, self._unread, self._calls, self._session = pipe, b"", 0, {}
        self._events = set()
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)

    def call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._pipe.sendall(json.dumps(request).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            self._unread += (received := self._pipe.recv(1 << 20))
            assert received, "Chromium ended"
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        self._events.add(message.get("method"))
        return message

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def visit(self, url, size=(1280, 900)):
        screen = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        self.call("Page.navigate", url=url)
        loaded = f"location.href == {json.dumps(url)} && document.readyState == 'complete'"
        wait_until(lambda: self.evaluate(loaded), url)

    def let_pass(self, seconds):
        """Moves the page's clock on, without the wait."""
        policy = "pauseIfNetworkFetchesPending"
        self._events.clear()
        self.call("Emulation.setVirtualTimePolicy", policy=policy, budget=seconds * 1000)
        # A budget stops the clock when it runs out, even if a later one has been given.
        while "Emulation.virtualTimeBudgetExpired" not in self._events:
            self._receive()

    def screenshot(self, file: Path):
        file.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


def corner_colour(png: Path) -> str:
    """Of the top left pixel, which no PNG filter changes."""
    data, pixels, at = png.read_bytes(), b"", 8
    while at < len(data):
        length, kind = struct.unpack(">I4s", data[at : at + 8])
        pixels += data[at + 8 : at + 8 + length] * (kind == b"IDAT")
        at += length + 12
    return "#" + zlib.decompress(pixels)[1:4].hex()
