"""Confluent's registry API in memory, for what Apicurio can't show: GUIDs, auth and faults."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


def error(status, code, message):
    return status, {"error_code": code, "message": message}


class StubRegistry:
    """Set its attributes at any time to make it misbehave. It checks no compatibility."""

    media_type = "application/vnd.schemaregistry.v1+json"

    def __init__(self, tls=None):
        self.schemas: dict[int, dict] = {}
        self.subjects: dict[str, list[int]] = {}
        self.compatibility: dict[str, str] = {}
        self.settings: dict[str, dict] = {}  # a subject's others
        self.deleted: dict[str, list[int]] = {}
        self.requests: list[tuple[str, str]] = []  # method, and path with its query
        self.authorization: str | None = None  # the header that requests must carry
        self.read_only = False  # registering gives 403
        self.down = False  # every request gives 503
        self.hanging = False  # no request gets an answer
        self.override = None  # takes the request handler, and answers in our place
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stub = self
        self._server.handle_error = lambda *_: None  # clients that time out hang up on us
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def add(self, schema, subject=None, *, references=(), schema_type="AVRO", **more) -> int:
        """Registers parsed JSON, or text as it is, and returns the id, which follows `more` too."""
        entry = {"schema": schema if isinstance(schema, str) else json.dumps(schema), **more}
        if references:
            entry["references"] = list(references)
        if schema_type != "AVRO":
            entry["schemaType"] = schema_type
        with self._lock:
            known = (number for number, other in self.schemas.items() if other == entry)
            schema_id = next(known, max(self.schemas, default=0) + 1)
            self.schemas[schema_id] = entry
            if subject and schema_id not in self.subjects.setdefault(subject, []):
                self.subjects[subject].append(schema_id)
        return schema_id

    def soft_delete(self, subject, schema_id):
        self.subjects[subject].remove(schema_id)
        self.deleted.setdefault(subject, []).append(schema_id)

    @staticmethod
    def guid(schema_id: int) -> uuid.UUID:
        return uuid.uuid5(uuid.NAMESPACE_OID, str(schema_id))

    def answer(self, method, path, body, query):
        match method, *path:
            case "GET", "schemas", "ids", number:
                return self._schema(int(number), query.get("subject", ""))
            case "GET", "schemas", "guids", guid:
                return self._schema(next((n for n in self.schemas if str(self.guid(n)) == guid), 0))
            case "GET", "subjects":
                return 200, list(self.subjects)
            case ("POST", "subjects", _, "versions") | ("PUT", "config", _) if self.read_only:
                return error(403, 40301, "User is denied operation Write on this subject")
            case "POST", "subjects", subject, "versions":
                references, kind = body.get("references"), body.get("schemaType", "AVRO")
                more = {name: body[name] for name in ("metadata", "ruleSet") if name in body}
                added = self.add(
                    body["schema"], subject, references=references, schema_type=kind, **more
                )
                return 200, {"id": added}
            case _, "subjects", subject, *_ if subject not in self.subjects:
                return error(404, 40401, f"Subject '{subject}' not found.")
            case "GET", "subjects", subject, "versions":
                return 200, list(range(1, len(self.subjects[subject]) + 1))
            case "GET", "subjects", subject, "versions", version:
                latest = len(self.subjects[subject])
                return self._version(subject, latest if version == "latest" else int(version))
            case "POST", "subjects", subject:
                for version, number in enumerate(self.subjects[subject], 1):
                    if self._matches(number, body):
                        return self._version(subject, version)
                for number in (
                    self.deleted.get(subject, ()) if query.get("deleted") == "true" else ()
                ):
                    if self._matches(number, body):
                        return 200, {"id": number, **self.schemas[number]}
                return error(404, 40403, "Schema not found")
            case "GET", "config", subject if subject in self.compatibility:
                level = {"compatibilityLevel": self.compatibility[subject]}
                return 200, level | self.settings.get(subject, {})
            case "GET", "config", subject if subject in self.settings:
                return 200, self.settings[subject]
            case "GET", "config", _:
                return error(404, 40408, "Subject does not have subject-level compatibility")
            case "PUT", "config", subject:
                if "compatibility" in body:
                    self.compatibility[subject] = body["compatibility"]
                if others := {name: body[name] for name in body.keys() - {"compatibility"}}:
                    self.settings.setdefault(subject, {}).update(others)
                return 200, body
            case "DELETE", "config", subject:
                self.settings.pop(subject, None)
                return 200, self.compatibility.pop(subject, None)
        return error(404, 404, "HTTP 404 Not Found")

    def _matches(self, schema_id, body):
        """A look-up that names no rules or metadata matches a version that has some."""
        named = (name for name in ("schema", "metadata", "ruleSet") if name in body)
        return all(self.schemas[schema_id].get(name) == body[name] for name in named)

    def _schema(self, schema_id, subject=""):
        context = subject[: subject.find(":", 1) + 1] if subject.startswith(":.") else ""
        within = (ids for name, ids in self.subjects.items() if name.startswith(context))
        if schema_id not in self.schemas or (context and all(schema_id not in i for i in within)):
            return error(404, 40403, f"Schema {schema_id} not found")
        return 200, self.schemas[schema_id]

    def _version(self, subject, version):
        if not 1 <= version <= len(self.subjects[subject]):
            return error(404, 40402, f"Version {version} not found.")
        schema_id = self.subjects[subject][version - 1]
        place = {"subject": subject, "version": version, "id": schema_id}
        return 200, {**place, "guid": str(self.guid(schema_id)), **self.schemas[schema_id]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        stub = self.server.stub
        self.body = body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        stub.requests.append((self.command, self.path))
        while stub.hanging and not stub.closing.wait(0.02):
            pass
        if stub.override:
            stub.override(self)
        elif stub.down:
            self.reply(*error(503, 50003, "Error while forwarding the request to the leader"))
        elif stub.authorization and self.headers.get("Authorization") != stub.authorization:
            self.reply(*error(401, 401, "Unauthorized"))
        else:
            path = [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]
            query = dict(parse_qsl(urlsplit(self.path).query))
            self.reply(*stub.answer(self.command, path, json.loads(body or "null"), query))

    do_GET = do_POST = do_PUT = do_DELETE = handle_request

    def reply(self, status, document, headers=()):
        body = document if isinstance(document, bytes) else json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", self.server.stub.media_type)
        self.send_header("Content-Length", str(len(body)))
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
