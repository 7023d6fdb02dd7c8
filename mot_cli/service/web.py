"""The service's addresses, as a WSGI application."""

import csv
import io
import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from http import HTTPStatus
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from ..core.errors import MotError, one_line, unknown
from ..counting.events import FIELDS
from ..counting.row_file import Row
from ..formats.cells import as_cell
from . import access, metrics, periods
from .access import Denied
from .camera import Camera
from .counts import COLUMNS, rows_of
from .history import Stored
from .service import Outdated, Service
from .status import failures, warnings
from .zone_edits import Edit

PAGE = Path(__file__).with_name("page")
MAX_BODY_BYTES = 4 << 20
USUAL_EVENTS, MAX_EVENTS = 100, 10_000
MAX_COUNT_ROWS = 500_000
WIDTH_STEP = 160  # pixels; viewers whose widths round alike share a picture
ROWS_AT_ONCE = 500
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_ALWAYS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; "
    "form-action 'none'; base-uri 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Environment = Mapping[str, Any]


@dataclass(frozen=True)
class Answer:
    body: Iterable[bytes]
    kind: str
    status: HTTPStatus = HTTPStatus.OK
    headers: Mapping[str, str] = field(default_factory=dict)


class Request:
    def __init__(self, environment: Environment) -> None:
        self.environment, self.query = environment, dict(parse_qsl(environment.get("QUERY_STRING", ""), True))

    def number(self, name: str, default: int, low: int, high: int) -> int:
        text = self.query.get(name, str(default))
        if not (text.isascii() and text.isdecimal() and len(text) < 20 and low <= int(text) <= high):
            raise MotError(f"{name} is a whole number from {low} to {high}")
        return int(text)

    def json(self) -> object:
        """No form can send this type, and no script of another site may without a leave that it does not get."""
        if self.environment.get("CONTENT_TYPE", "").partition(";")[0].strip().lower() != "application/json":
            raise Denied(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send application/json")
        try:
            return json.loads(self.environment["wsgi.input"].read(MAX_BODY_BYTES))
        except (ValueError, RecursionError):
            raise MotError("the body is not JSON") from None


class Application:
    def __init__(self, service: Service) -> None:
        self._service, self._history = service, service.recorder.history
        self._metrics = metrics.Metrics(service.status, service.recorder)
        self._files = {
            f"/{path.name}": Answer([path.read_bytes()], f"{_TYPES[path.suffix]}; charset=utf-8")
            for path in PAGE.iterdir()
            if path.suffix in _TYPES
        }
        self._page = self._files.pop("/index.html")
        self._routes: dict[str, tuple[str, Callable[[Request], Answer]]] = {
            "/": ("GET", lambda _: self._page),
            "/healthz": ("GET", self._health),
            "/metrics": ("GET", lambda _: Answer([self._metrics.text()], metrics.CONTENT_TYPE)),
            "/api/status": ("GET", self._status),
            "/api/cameras": ("GET", lambda _: _json(service.status()["cameras"])),
            "/api/spaces": ("GET", lambda _: _json(service.status()["spaces"])),
            "/api/events": ("GET", self._events),
            "/api/events.csv": ("GET", self._events_file),
            "/api/counts": ("GET", lambda request: Answer(_json_list(self._counts(request)), "application/json")),
            "/api/counts.csv": ("GET", lambda request: _csv("counts", COLUMNS, self._counts(request))),
            "/api/picture": ("GET", self._picture),
            "/api/zones": ("PUT", self._zones),
            "/api/session": ("POST", self._session),
        }

    def __call__(
        self, environment: Environment, start: Callable[[str, list[tuple[str, str]]], object]
    ) -> Iterable[bytes]:
        try:
            answer = self._answer(Request(environment))
        except Denied as error:
            answer = _json({"error": str(error)}, error.status)
            if error.status == HTTPStatus.UNAUTHORIZED:  # the page holds no data, and asks for the token
                shown = self._page if environment["PATH_INFO"] == "/" else answer
                answer = Answer(shown.body, shown.kind, error.status, {"WWW-Authenticate": "Bearer"})
        except MotError as error:
            answer = _json(
                {"error": str(error)}, HTTPStatus.CONFLICT if isinstance(error, Outdated) else HTTPStatus.BAD_REQUEST
            )
        except OSError as error:
            answer = _json({"error": one_line(error)}, HTTPStatus.INTERNAL_SERVER_ERROR)
        headers = {"Content-Type": answer.kind, **_ALWAYS, **answer.headers}
        start(f"{answer.status.value} {answer.status.phrase}", list(headers.items()))
        return [] if environment["REQUEST_METHOD"] == "HEAD" else answer.body

    def _answer(self, request: Request) -> Answer:
        path, method = request.environment["PATH_INFO"], request.environment["REQUEST_METHOD"].replace("HEAD", "GET")
        token = self._service.settings.token
        access.check_site(request.environment, token)
        if path in self._files and method == "GET":
            return self._files[path]
        access.check_token(request.environment, token)
        if path not in self._routes:
            raise Denied(HTTPStatus.NOT_FOUND, "no such address")
        allowed, handler = self._routes[path]
        if method != allowed:
            return _json({"error": f"use {allowed}"}, HTTPStatus.METHOD_NOT_ALLOWED, {"Allow": allowed})
        return handler(request)

    def _health(self, _: Request) -> Answer:
        status = self._service.status()
        failed = failures(status)
        body = {"ok": not failed, "failures": failed, "warnings": warnings(status)}
        return _json(body, HTTPStatus.SERVICE_UNAVAILABLE if failed else HTTPStatus.OK)

    def _status(self, _: Request) -> Answer:
        status = self._service.status()
        return _json(
            {
                **status,
                "failures": failures(status),
                "warnings": warnings(status),
                "newest": self._service.recorder.newest,
            }
        )

    def _events(self, request: Request) -> Answer:
        limit = request.number("limit", USUAL_EVENTS, 1, MAX_EVENTS)
        if "after" in request.query:
            events = self._history.after(request.number("after", 0, 0, 2**62), limit)
        else:
            events = self._history.latest(limit)
        return _json([self._event_row(*each) for each in events])

    def _events_file(self, request: Request) -> Answer:
        edges = periods.edges(*self._days(request), "day", self._service.settings.timezone)
        rows = (self._event_row(*each) for each in self._history.between(edges[0], edges[-1]))
        return _csv("events", (*FIELDS, "occupancy", "local", "number"), rows)

    def _event_row(self, number: int, event: Stored) -> Row:
        local = periods.local(event.utc, self._service.settings.timezone).isoformat(timespec="milliseconds")
        return event.as_dict() | {"local": local, "number": number}

    def _counts(self, request: Request) -> Iterator[Row]:
        by, zone = request.query.get("by", "hour"), self._service.settings.timezone
        if by not in periods.STEPS:
            raise unknown("period", by, periods.STEPS)
        edges = periods.edges(*self._days(request), by, zone)
        counts = self._history.counts(edges, request.query.get("camera"), request.query.get("zone"))
        if len(counts) * len(edges) > MAX_COUNT_ROWS:
            raise MotError(f"that is past the limit of {MAX_COUNT_ROWS:,} rows; ask for fewer days, or longer periods")
        return rows_of(counts, edges, zone)

    def _days(self, request: Request) -> tuple[date, date]:
        today = periods.local(time.time(), self._service.settings.timezone).date()
        until = periods.day_named(request.query.get("until", today), "until")
        return periods.day_named(request.query.get("since", until), "since"), until

    def _camera(self, request: Request) -> Camera:
        if not (camera := self._service.cameras.get(request.query.get("camera", ""))):
            raise Denied(HTTPStatus.NOT_FOUND, "no such camera")
        return camera

    def _picture(self, request: Request) -> Answer:
        camera, width = self._camera(request), request.number("width", 640, 1, 16_384)
        hides_faces = camera.maker.always_blurs or not self._service.settings.serve.show_faces
        if jpeg := camera.pictures.live(-(-width // WIDTH_STEP) * WIDTH_STEP, hides_faces):
            return Answer([jpeg], "image/jpeg")
        return Answer([], "image/jpeg", HTTPStatus.NO_CONTENT)

    def _zones(self, request: Request) -> Answer:
        name, body = self._camera(request).settings.name, request.json()
        edit = Edit.of(body)
        assert isinstance(body, dict)
        self._service.edit_zones(name, body.get("version"), edit)
        return self._status(request)

    def _session(self, request: Request) -> Answer:
        token, encrypted = self._service.settings.token, request.environment.get("HTTP_ORIGIN", "").startswith("https:")
        return _json({}, headers={"Set-Cookie": access.cookie_header(token, encrypted)} if token else {})


def _json(value: object, status: HTTPStatus = HTTPStatus.OK, headers: Mapping[str, str] | None = None) -> Answer:
    return Answer([json.dumps(value).encode()], "application/json", status, headers or {})


def _json_list(rows: Iterator[Row]) -> Iterator[bytes]:
    before = "["
    while some := list(islice(rows, ROWS_AT_ONCE)):
        yield (before + json.dumps(some)[1:-1]).encode()
        before = ","
    yield b"]" if before == "," else b"[]"


def _csv(name: str, columns: Sequence[str], rows: Iterator[Row]) -> Answer:
    def pieces() -> Iterator[bytes]:
        yield ("\ufeff" + ",".join(columns) + "\r\n").encode()  # by the mark, Excel knows that it is UTF-8
        while some := list(islice(rows, ROWS_AT_ONCE)):
            text = io.StringIO()
            cells = ((row.get(column) for column in columns) for row in some)
            csv.writer(text).writerows(
                [as_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in cells
            )
            yield text.getvalue().encode()

    return Answer(
        pieces(), "text/csv; charset=utf-8", headers={"Content-Disposition": f'attachment; filename="{name}.csv"'}
    )
