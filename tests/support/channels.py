"""Loopback servers that follow Slack's and Jira's API docs, and a real Alertmanager."""

import json
import re
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx

from tests.support.daemons import Daemon, free_port
from tests.support.requirements import require_program


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes
    at: float

    @property
    def json(self):
        return json.loads(self.body)


class Loopback:
    """Takes anything, as a webhook's receiver does. `refusals` are answered first, in order."""

    def __init__(self):
        self.requests: list[Request] = []
        self.accepted: list[Request] = []
        self.refusals: list[tuple[int, dict]] = []
        self.down = False
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                parts = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                query = {name: values[0] for name, values in parse_qs(parts.query).items()}
                request = Request(self.command, parts.path, query, headers, body, time.time())
                status, extra, answer = outer._handle(request)
                payload = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
                try:
                    self.send_response(status)
                    for name, value in {"content-length": len(payload), **extra}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(payload)
                except OSError:
                    pass  # the test killed the client

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _handle(self, request):
        self.requests.append(request)
        if self.down:
            return 503, {}, "unavailable"
        if self.refusals:
            return *self.refusals.pop(0), "refused"
        status, answer = self.answer(request)
        if status < 300:
            self.accepted.append(request)
        return status, {}, answer

    def answer(self, request):
        return 200, ""


class Slack(Loopback):
    """An incoming webhook, with Block Kit's limits."""

    def answer(self, request):
        if request.headers.get("content-type") != "application/json":
            return 400, "invalid_payload"
        message = request.json
        if not message.get("text") and not message.get("blocks"):
            return 400, "no_text"
        blocks = message.get("blocks", [])
        if len(blocks) > 50 or not all(map(self._valid, blocks)):
            return 400, "invalid_blocks"
        return 200, "ok"

    @staticmethod
    def _valid(block):
        def fits(text, limit):
            return text["type"] in ("plain_text", "mrkdwn") and 0 < len(text["text"]) <= limit

        if block["type"] == "header":
            return block["text"]["type"] == "plain_text" and fits(block["text"], 150)
        if block["type"] == "context":
            return 0 < len(block["elements"]) <= 10 and all(
                fits(e, 3000) for e in block["elements"]
            )
        if "fields" in block:
            return 0 < len(block["fields"]) <= 10 and all(fits(f, 2000) for f in block["fields"])
        return block["type"] == "section" and fits(block["text"], 3000)

    @property
    def titles(self):
        return [request.json["text"] for request in self.accepted]


class Jira(Loopback):
    """REST API v2. Cloud searches at `search/jql` and has removed `search`; Data Center has only
    `search`. While `indexed` is false the search finds nothing, as it may just after a write."""

    def __init__(self, authorization="Bearer jira-token", cloud=True):
        self.issues: dict[str, dict] = {}
        self.indexed = True
        self.after_create = lambda: None  # runs before the answer; may return another status
        self._authorization, self._cloud = authorization, cloud
        super().__init__()

    def answer(self, request):
        if request.headers.get("authorization") != self._authorization:
            return 401, {"errorMessages": ["Client must be authenticated"]}
        route = (request.method, request.path.removeprefix("/rest/api/2/"))
        if route == ("GET", "myself"):
            return 200, {"active": True}
        if route == ("POST", "issue"):
            return self._create(request.json["fields"])
        if route == ("GET", "search/jql" if self._cloud else "search"):
            label = re.fullmatch(r'labels = "([^"]+)"', request.query["jql"])[1]
            keys = [key for key, issue in self.issues.items() if label in issue["labels"]]
            return 200, {"issues": [{"key": key} for key in keys if self.indexed]}
        if route == ("GET", "search"):
            return 410, {"errorMessages": ["The requested API has been removed"]}
        commented = re.fullmatch(r"issue/([^/]+)/comment", route[1])
        if commented and commented[1] in self.issues and isinstance(request.json["body"], str):
            self.issues[commented[1]]["comments"].append(request.json["body"])
            return 201, {"id": "10000"}
        return 404, {"errorMessages": ["Not found"]}

    def _create(self, fields):
        valid = {
            "project": fields["project"]["key"] in ("PAY", "OPS"),
            "issuetype": fields["issuetype"]["name"] in ("Task", "Bug"),
            "summary": 0 < len(fields["summary"]) <= 255 and "\n" not in fields["summary"],
            "description": len(fields["description"]) <= 32_767,
            "labels": not any(" " in label for label in fields["labels"]),
        }
        if errors := {name: "is not valid" for name, fine in valid.items() if not fine}:
            return 400, {"errorMessages": [], "errors": errors}
        key = f"{fields['project']['key']}-{len(self.issues) + 1}"
        self.issues[key] = {**fields, "comments": []}
        return self.after_create() or 201, {"id": "10000", "key": key}


class Alertmanager(Daemon):
    """The real one. It routes by the label `team` to `receiver`/owner, else to `receiver`/rest."""

    def __init__(self, folder, receiver: str):
        program = require_program("prometheus-alertmanager", "alertmanager")
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        route = {
            "receiver": "rest",
            "group_by": ["..."],
            "group_wait": "0s",
            "group_interval": "1s",
        }
        route["routes"] = [{"receiver": "owner", "matchers": ['team="team-payments"']}]
        receivers = [
            {"name": name, "webhook_configs": [{"url": f"{receiver}/{name}"}]}
            for name in ("owner", "rest")
        ]
        config = folder / "alertmanager.yml"
        config.write_text(json.dumps({"route": route, "receivers": receivers}))
        flags = [f"--config.file={config}", f"--storage.path={folder / 'alertmanager'}"]
        flags += [f"--web.listen-address={address}", "--cluster.listen-address="]
        super().__init__([program, *flags], folder / "alertmanager.log")
        self.wait_until(self._ready, "Alertmanager to start")

    def alerts(self) -> list[dict]:
        return httpx.get(f"{self.url}/api/v2/alerts", timeout=30).raise_for_status().json()

    def _ready(self):
        try:
            return httpx.get(f"{self.url}/-/ready").is_success
        except httpx.TransportError:
            return False
