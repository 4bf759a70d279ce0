"""What the page may ask of the server. web/link.js is the other end."""

import json
from collections import Counter
from collections.abc import Callable, Coroutine
from functools import cached_property
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from skysift.errors import SkysiftError, first_problem, plural
from skysift.outputs.features import PALETTE, colour
from skysift.report.layout import lay_out
from skysift.review import exporting, guidance, overlaps
from skysift.review.edits import Edit
from skysift.review.exporting import Outputs
from skysift.review.project import Unsaved
from skysift.review.session import Session
from skysift.review.tiles import TILE, Tiles
from skysift.review.worker import Worker

MAX_REQUEST = 100_000_000
"""Bytes: enough to accept 400,000 boxes at once."""
_MAX_LINES = 50
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class _Nothing(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Known(_Nothing):
    """What the page has already."""

    revision: Annotated[int, Field(ge=0, lt=2**53)]
    stamp: str = ""


class _Teach(_Nothing):
    imagenet: bool = False


class _Round(_Nothing):
    id: int
    kept: bool


class _Sample(_Nothing):
    label: int


class _Export(_Nothing):
    ending: str
    labels: Annotated[list[int], Field(min_length=1)]
    min_score: Annotated[float, Field(ge=0, le=1)] | None


class App:
    def __init__(
        self, session: Session, worker: Worker, tiles: Tiles, outputs: Outputs, notes: list[str]
    ) -> None:
        """`notes` are on the inputs: what was left out, or failed."""
        self._session, self._worker, self._tiles, self._outputs, self._notes = (
            session,
            worker,
            tiles,
            outputs,
            notes,
        )
        self._project, self._guide = session.project, guidance.Guide(session)
        self._files = _front_end()

    def routes(self) -> Starlette:
        orders: dict[str, tuple[Any, Callable[[Any], Any]]] = {
            "project": (_Nothing, lambda _: self._layout | self._project.snapshot()),
            "news": (_Known, self._news),
            "detections": (
                _Nothing,
                lambda _: Response(self._session.table(), media_type="application/octet-stream"),
            ),
            "edit": (Edit, self._project.save),
            "teach": (_Teach, lambda order: self._worker.teach(order.imagenet)),
            "cancel": (_Nothing, lambda _: self._worker.cancel()),
            "retry": (_Nothing, lambda _: self._worker.retry()),
            "round": (_Round, lambda order: self._worker.keep_round(order.id, order.kept)),
            "sample": (_Sample, self._draw_sample),
            "formats": (_Nothing, lambda _: exporting.formats(self._session, self._outputs)),
            "export": (_Export, self._export),
        }
        return Starlette(
            routes=[
                *(
                    Route(f"/api/{name}", _endpoint(*order), methods=["POST"])
                    for name, order in orders.items()
                ),
                Route("/tiles/{image:int}/{step:int}/{column:int}/{row:int}", self._tile),
                Route("/{name:path}", self._file),
            ]
        )

    def _file(self, request: Request) -> Response:
        name = request.path_params["name"] or "review/web/app.html"
        if name not in self._files:
            return PlainTextResponse("Not found", 404)
        return Response(self._files[name].read_bytes(), media_type=_TYPES[PurePosixPath(name).suffix])

    def _tile(self, request: Request) -> Response:
        try:
            encoded = self._tiles.encoded(*request.path_params.values())
        except LookupError:
            return PlainTextResponse("Not found", 404)
        except Exception as error:
            return _refusal(error)
        return Response(encoded, media_type="image/png" if encoded.startswith(b"\x89PNG") else "image/jpeg")

    @cached_property
    def _layout(self) -> dict[str, Any]:
        """Images that overlap lie side by side, since each has boxes of its own to correct. So do photos."""
        images = self._session.images
        scenes = [image.scene for image in images]
        overlapping = overlaps.any_overlap(scenes)
        mapped = not overlapping and all(scene.transform or not scene.placement for scene in scenes)
        layout = lay_out(scenes) if mapped else None
        return {
            "name": self._project.folder.name,
            "scenes": [
                {"name": image.scene.name, "width": image.scene.width, "height": image.scene.height}
                | {"coarsest": 0 if image.problem else self._tiles.coarsest(image)}
                | ({"map": layout.places[image.id]} if layout and layout.places[image.id] else {})
                for image in images
            ],
            "sites": [site.name for site in layout.sites] if layout else [],
            "overlapping": overlapping,
            "tile": TILE,
            "palette": [colour(k) for k in range(len(PALETTE))],
        }

    def _news(self, known: _Known) -> dict[str, Any]:
        session, activity = self._session, self._worker.activity
        with self._project.transaction():
            stamp = self._guide.stamp()
            return {
                "revision": self._project.revision(),
                "edits": self._project.edits_since(known.revision),
                "stamp": stamp,
                "guidance": None if stamp == known.stamp else self._guide.now(),
                "results": session.results,
                "status": {
                    "activity": activity and activity._asdict(),
                    "scanned": not session.unscanned(),
                    "problem": self._worker.problem,
                    "round": session.round.id,
                    "rounds": [each.model_dump(exclude={"options"}) for each in self._project.rounds()],
                    "notes": [*self._notes, *self._scan_notes()][:_MAX_LINES],
                    "failures": _counted(
                        [*session.failures.values(), *filter(None, (each.problem for each in session.images))]
                    ),
                    "retry": bool(session.failures),
                },
            }

    def _scan_notes(self) -> list[str]:
        return _counted([note for notes in self._session.notes.values() for note in notes])

    def _draw_sample(self, order: _Sample) -> None:
        guidance.draw_sample(
            self._session, order.label, exporting.adjusted_scenes(self._session, self._outputs)
        )
        self._guide.samples += 1

    def _export(self, order: _Export) -> Response:
        if order.ending not in self._outputs.endings:
            raise SkysiftError(f"choose one of {', '.join(self._outputs.endings)}")
        name, content = exporting.export(
            self._session, self._outputs, order.ending, order.labels, order.min_score
        )
        headers = {"X-File-Name": quote(name, errors="replace")}
        return Response(content, headers=headers, media_type="application/octet-stream")


def _endpoint[Order: BaseModel](
    kind: type[Order], work: Callable[[Order], Any]
) -> Callable[[Request], Coroutine[Any, Any, Response]]:
    def answer(body: bytearray) -> Response:
        try:
            result = work(kind.model_validate_json(body))
        except Exception as error:
            return _refusal(error)
        return (
            result
            if isinstance(result, Response)
            else Response(json.dumps(result), media_type="application/json")
        )

    async def endpoint(request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST:
                return PlainTextResponse(
                    "that is too many boxes for one edit: take a smaller piece of ground", 413
                )
        return await run_in_threadpool(answer, body)

    return endpoint


def _refusal(error: Exception) -> Response:
    """Only after a 503 does the page try again."""
    if isinstance(error, ValidationError):
        status, words = 400, first_problem(error)
    elif isinstance(error, SkysiftError):
        status, words = 503 if isinstance(error, Unsaved) else 409, str(error)
    else:
        status, words = 500, f"{error} ({type(error).__name__})"
    return PlainTextResponse(words.encode(errors="replace"), status)


def _counted(lines: list[str]) -> list[str]:
    counts = Counter(lines)
    shown = [line + (f" ({plural(count, 'image')})" if count > 1 else "") for line, count in counts.items()]
    return shown[: _MAX_LINES - 1] + [f"and {len(shown) - _MAX_LINES + 1:,} more"] * (
        len(shown) >= _MAX_LINES
    )


def _front_end() -> dict[str, Any]:
    """The only files that are served, by their paths in the package."""
    return {
        f"{folder}/{file.name}": file
        for folder in ("review/web", "report/web", "report/web/leaflet")
        for file in files("skysift").joinpath(folder).iterdir()
        if PurePosixPath(file.name).suffix in _TYPES
    }
