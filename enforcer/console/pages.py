"""The console's pages, as a WSGI application. It only reads.

Pages show text that producers wrote. Templates escape all of it, and the content security policy
allows no script or style but the console's own two files.
"""

import hashlib
from collections.abc import Callable, Iterable
from importlib.resources import files
from urllib.parse import parse_qsl, urlencode
from wsgiref.types import StartResponse, WSGIEnvironment

import structlog
from jinja2 import Environment, PackageLoader, StrictUndefined

from enforcer.clock import now_ms
from enforcer.console import wording
from enforcer.console.content import RETRY_SECONDS, Content, NotFound, Visit
from enforcer.console.health import tone_of
from enforcer.console.sources import Sources, StillReading
from enforcer.contract.catalog import Catalog
from enforcer.contract.values import format_duration
from enforcer.errors import EnforcerError
from enforcer.journal.waiting import waiting_phrase
from enforcer.kafka.cluster import Cluster
from enforcer.monitor.delivery.message import headline
from enforcer.text.terminal import printable
from enforcer.text.times import iso, span, when

log = structlog.get_logger()

POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; script-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
HTML = "text/html; charset=utf-8"
ASSETS = {
    "console.css": "text/css; charset=utf-8",
    "icon.svg": "image/svg+xml",
    "reload.js": "text/javascript; charset=utf-8",
}
MOST_QUERY_CHARACTERS = 2_000

_FILTERS: tuple[Callable[..., str], ...] = (
    *(wording.compact, wording.percent, wording.counted, wording.relative, wording.shortened),
    *(wording.contrast, format_duration, printable, headline, tone_of, iso, span, when),
    waiting_phrase,
)

# By the path's first step and whether a name follows it: the template, and what fills it.
_ROUTES: dict[tuple[str, bool], tuple[str, Callable[..., Content]]] = {
    ("", False): ("overview", Visit.overview),
    ("contracts", False): ("overview", Visit.overview),
    ("contracts", True): ("contract", Visit.contract),
    ("lineage", False): ("lineage", Visit.lineage),
    ("breaches", False): ("breaches", Visit.breaches),
    ("breaches", True): ("breach", Visit.breach),
    ("ledger", False): ("ledger", Visit.ledger),
}


def pages_app(cluster: Cluster, catalog: Callable[[], Catalog]) -> "Pages":
    return Pages(Sources(cluster, catalog))


class Pages:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        folder = files("enforcer.console") / "static"
        self._assets = {name: (folder / name).read_bytes() for name in ASSETS}
        self._templates = Environment(
            loader=PackageLoader("enforcer.console"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters.update({each.__name__: each for each in _FILTERS})
        assets_hash = hashlib.sha256(b"".join(self._assets.values())).hexdigest()
        self._templates.globals["assets_hash"] = assets_hash[:8]

    def __call__(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = request.get("PATH_INFO", "").encode("latin-1").decode(errors="replace")
        method = request["REQUEST_METHOD"]
        headers = {"Content-Type": HTML, "Cache-Control": "no-store"}
        if method not in ("GET", "HEAD"):
            status, body = "405 Method Not Allowed", b"The console only reads.\n"
            headers |= {"Content-Type": "text/plain; charset=utf-8", "Allow": "GET, HEAD"}
        elif path[1:] in ASSETS:
            status, body = "200 OK", self._assets[path[1:]]
            headers = {"Content-Type": ASSETS[path[1:]], "Cache-Control": "private, max-age=86400"}
        else:
            query = dict(parse_qsl(request.get("QUERY_STRING", "")[:MOST_QUERY_CHARACTERS]))
            status, page = self._page(path, query)
            body = page.encode(errors="replace")
        headers |= {
            "Content-Length": str(len(body)),
            "Content-Security-Policy": POLICY,
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
        }
        respond(status, list(headers.items()))
        return [] if method == "HEAD" else [body]

    def close(self) -> None:
        self._sources.close()

    def _page(self, path: str, query: dict[str, str]) -> tuple[str, str]:
        section, _, name = path.strip("/").partition("/")
        frame: Content = {
            # Links are relative, so the console works under any prefix that a proxy gives it.
            "root": "../" * (path.count("/") - 1) or "./",
            "section": section or "contracts",
            "namespace": self._sources.settings.namespace,
            "now": now_ms(),
            "query": query,
            "link": lambda **changes: "?" + urlencode(query | changes),
            "caveat": None,
            "open_count": 0,
            "reload_seconds": 0,
        }

        def notice(status: str, title: str, text: str) -> tuple[str, str]:
            frame["reload_seconds"] = RETRY_SECONDS if status.startswith("503") else 0
            return status, self._render("notice", frame, title=title, text=text)

        try:
            if (route := _ROUTES.get((section, bool(name)))) is None:
                raise NotFound("There is no page at this address.")
            frame["caveat"] = self._sources.refresh()
            visit = Visit(self._sources, query, frame["now"])
            frame["open_count"] = sum(tone_of(breach) != "info" for breach in visit.open)
            template, fill = route
            content = fill(visit, name) if name else fill(visit)
            return "200 OK", self._render(template, frame, **content)
        except NotFound as error:
            return notice("404 Not Found", "Not found", str(error))
        except StillReading:
            text = "Kafka has not answered yet. This page tries again by itself."
            return notice("503 Service Unavailable", "Reading the ledger", text)
        except EnforcerError as error:
            return notice("503 Service Unavailable", "This page can't be shown", str(error))
        except Exception:
            log.exception("a console page failed", page=section)
            return notice("500 Internal Server Error", "This page failed", "The log has the cause.")

    def _render(self, template: str, frame: Content, **content: object) -> str:
        return self._templates.get_template(f"{template}.html").render({**frame, **content})
