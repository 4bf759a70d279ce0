"""The HTML report: one page that holds its data, its imagery and its code, and fetches nothing."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from string import Template

from skysift.errors import SkysiftError
from skysift.files import atomic, head
from skysift.geo.scene import Scene
from skysift.report import packing
from skysift.report.collecting import Collector
from skysift.report.contents import contents, to_json
from skysift.stream.parts import Add, Run

MAX_BYTES = 30_000_000

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def check(path: Path, scenes: Sequence[Scene]) -> None:
    if not scenes:
        raise SkysiftError(f"{path} would be empty: the report needs at least one image")


def is_ours(path: Path) -> bool:
    """Every release has given its page this title, near its start."""
    return b"<title>skysift report</title>" in head(path)


@contextmanager
def open_sink(path: Path, run: Run) -> Iterator[Add]:
    """The page is written when the block ends, if any picture came."""
    collector = Collector(run)
    yield collector.add
    if pictures := collector.within_limits():
        before, _, after = _frame().rpartition("$data")
        page = before + to_json(contents(pictures, run, MAX_BYTES - len((before + after).encode()))) + after
        if len(encoded := page.encode()) >= MAX_BYTES:
            limit = MAX_BYTES // 10**6
            raise SkysiftError(f"{path} would pass the limit of {limit} MB: report on fewer images")
        with atomic(path) as scratch:
            scratch.write_bytes(encoded)


def web_file(name: str) -> str:
    """A file of the front end, which the review app shares."""
    return files(__package__).joinpath("web", name).read_text("utf-8")


def _frame() -> str:
    """The page, with `$data` where its data goes."""
    parts = {
        "style": "".join(map(web_file, ("leaflet/leaflet.css", "parts.css", "page.css"))),
        "library": web_file("leaflet/leaflet.js").partition("//# sourceMappingURL")[0],
        "script": _joined("page.js", set()),
    }
    hashes = {
        f"{name}_hash": packing.text(hashlib.sha256(part.encode()).digest()) for name, part in parts.items()
    }
    fields = parts | hashes | {"licence": web_file("leaflet/LICENSE"), "data": "$data"}
    return Template(web_file("page.html")).substitute(fields)


def _joined(name: str, seen: set[str]) -> str:
    """A module after those that it imports, as one. So no two may use the same name at their top level."""
    if name in seen:
        return ""
    seen.add(name)
    source = web_file(name)
    needed = [_joined(other, seen) for other in _IMPORT.findall(source)]
    return "".join([*needed, _EXPORT.sub("", _IMPORT.sub("", source))])
