"""Opening a project in the review app."""

import json
import threading
import webbrowser
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from skysift.api import inputs as plans
from skysift.api import stages
from skysift.api.running import explained
from skysift.api.settings import Paths, Settings, as_list
from skysift.api.sinks import FORMATS, choose_outputs, writing
from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.imagery.inputs import find_inputs
from skysift.review import images, server
from skysift.review import project as projects
from skysift.review.app import App
from skysift.review.exporting import Outputs
from skysift.review.session import Session
from skysift.review.tiles import Tiles
from skysift.review.worker import Worker
from skysift.runtime.loading import Device, ModelLike, check_device
from skysift.scan.pipeline import Gate
from skysift.stream.parts import Result, Run
from skysift.stream.sources import ImageSource, Reading

_SCAN_OPTIONS = ("classes", "min_score", "gate", "scales", "zoom", "model_gsd")
_ENDINGS = [*(ending for ending in FORMATS if ending not in (".htm", ".jpeg", ".mp4")), ".zip"]


class Review:
    """The review app, running in the background. Close it, or use it in a `with` block."""

    def __init__(self, url: str, notes: Sequence[str], resources: ExitStack) -> None:
        self.url = url
        """The page's address, with its token. Whoever has it on this machine can change the project."""
        self.notes = tuple(notes)
        """What was left out of the inputs, or could not be read."""
        self._resources, self._closed = resources, threading.Event()

    def wait(self) -> None:
        """Block until another thread closes it, or until Ctrl-C."""
        while not self._closed.wait(0.5):  # On Windows, Ctrl-C does not end an endless wait.
            pass

    def close(self) -> None:
        """Stop the server, and any scan or teaching. What the page showed as saved is on the disk."""
        self._resources.close()
        self._closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_review(
    inputs: Paths,
    project: str | Path,
    *,
    model: ModelLike | None = None,
    classes: str | Sequence[str] | None = None,
    min_score: float | None = None,
    gate: Gate = "scout",
    device: Device = "auto",
    scales: Sequence[float] | None = None,
    zoom: bool = True,
    model_gsd: float | None = None,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    ground_height: float | None = None,
    port: int | None = None,
    browser: bool = True,
) -> Review:
    """Start the app for correcting results, teaching a model and estimating a true count, and return at once.

    The settings that are not described here are those of `detect`. A project remembers them.

    Args:
        inputs: Images, folders, wildcards and URLs. A project keeps its earlier ones, so this may be empty.
        project: A folder that is new, empty or a project already.
        port: On loopback. By default, any that is free.
        browser: Whether to open the page in the default browser.
    """
    settings = Settings.among({name: value for name, value in locals().items() if value is not None})
    check_device(device)
    folder = Path(project).expanduser()
    if is_new := not projects.exists(folder):
        projects.check_new(folder)
        if not as_list(inputs):
            raise SkysiftError(f"{folder} is no project yet: name the images to review")
    with ExitStack() as resources:
        listener = resources.enter_context(server.listen(port))
        if is_new:
            sources, notes = _sources(inputs, settings)
            scanner = settings.scanner()
            projects.create(folder, [source.scene for source in sources])
        opened = resources.enter_context(closing(projects.Project(folder)))
        given = {name: getattr(settings, name) for name in ("bands", "gsd", "ground_height")}
        reading = opened.setting("reading") | _plain({k: v for k, v in given.items() if v is not None})
        if not is_new:
            sources, notes = _sources(inputs, replace(settings, **reading))
        opened.set_setting("reading", reading)
        session = Session(opened, images.gather(opened, sources, Reading(**reading), explained), device)
        chosen = [each for each in opened.rounds() if not each.taught]
        options = _plain(
            {k: getattr(settings, k) for k in _SCAN_OPTIONS if getattr(settings, k) != getattr(Settings, k)}
        )
        if is_new:
            session.begin(scanner, options)
        elif model is not None or options or not chosen:
            earlier = session.model_of(chosen[-1]) if chosen and model is None else None
            session.begin(replace(settings, model=earlier or settings.model).scanner(), options)
        else:
            session.begin(None, options)
        tiles = resources.enter_context(closing(Tiles(session.images, opened.folder / ".cache")))
        worker = Worker(session, explained)
        worker.start()
        resources.callback(worker.close)
        app = App(
            session, worker, tiles, Outputs(_ENDINGS, stages.for_images(settings), _check, _write), notes
        )
        url = resources.enter_context(closing(server.Server(app.routes(), listener))).url
        if browser:  # A browser in the terminal would block.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        problems = [image.problem for image in session.images if image.problem]
        return Review(url, [*notes, *problems], resources.pop_all())


def _sources(inputs: Paths, settings: Settings) -> tuple[list[ImageSource], list[str]]:
    """The inputs that can be opened, and notes on the others. It is an error if none of them can."""
    if not as_list(inputs):
        return [], []
    plan = plans.only_images(find_inputs(as_list(inputs)), settings, "review takes still images only")
    sources, errors = [], []
    for name, location in plan.locations:
        try:
            sources.append(ImageSource(location, settings.reading, name))
        except Exception as error:
            errors.append(explained(error, location))
    if not sources:
        raise errors[0]
    return sources, [*plan.notes, *(f"Left out: {error}" for error in errors)]


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """As the project will give them back."""
    if isinstance(values.get("classes"), str):
        values["classes"] = [name for name in values["classes"].split(",") if name.strip()]
    return json.loads(json.dumps(values))


def _check(path: Path, scenes: Sequence[Scene]) -> None:
    [output] = choose_outputs([path], None, ())
    output.format.check(path, scenes)


def _write(path: Path, results: Iterable[Result], run: Run) -> None:
    _check(path, run.scenes)
    with writing(choose_outputs([path], None, run.provenance.classes if run.provenance else ()), run) as add:
        for result in results:
            add(result)
