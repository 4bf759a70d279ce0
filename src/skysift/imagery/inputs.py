"""From what a user typed to a list of images or videos."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

from skysift.errors import SkysiftError, plural, some
from skysift.imagery.formats import CONVERSIONS, IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_image
from skysift.imagery.marks import is_marked

Named = list[tuple[str, Path | str]]
"""Paths and URLs, each after a name that no other in the list has."""

_OURS = "skysift's own annotated output is not scanned; give the original"
_OTHER_ADDRESS = re.compile(r"([a-z][a-z0-9+]+):[/\\]|[/\\](vsi\w+)", re.IGNORECASE)


@dataclass(frozen=True)
class Inputs:
    images: Named
    videos: Named
    notes: list[str]
    """One sentence for each kind of imagery that was left out."""


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def shown(source: Path | str) -> str:
    """A path or URL fit for messages and outputs: a URL loses its password and its signed query."""
    text = str(source)
    return without_secrets(text) if is_url(source) or text.startswith("/vsi") else legible(text)


def without_secrets(url: str) -> str:
    return re.sub(r"(?<=://)[^/?#]*@|[?#].*", "", url, flags=re.DOTALL)


def legible(text: str) -> str:
    """Bytes of a file's name that are not UTF-8 are taken for Latin-1, so that the text can be written."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), text)


def stem(source: Path | str) -> str:
    return _parts(source).stem


def is_video(source: Path | str) -> bool:
    return _parts(source).suffix.lower() in VIDEO_SUFFIXES


def find_inputs(inputs: Sequence[str | Path]) -> Inputs:
    """The images and videos among files, folders, wildcards and URLs; a repeat is listed once.

    An input that holds no imagery is an error, and so are inputs of which everything is left out.
    """
    sources, notes = _gather(inputs, videos=True)
    videos = [source for source in sources if is_video(source)]
    return Inputs(named([source for source in sources if not is_video(source)]), named(videos), notes)


def find_images(inputs: Sequence[str | Path]) -> Named:
    """As `find_inputs`, for images alone. A video that is given by name is listed, and refused on opening."""
    return named(_gather(inputs, videos=False)[0])


def check_address(item: str | Path) -> None:
    """Refuse `s3://` and its like with advice, where the file system would only say "No such file"."""
    match = _OTHER_ADDRESS.match(str(item))
    if match and not is_url(item) and not os.path.lexists(item):
        kind = f"{match[1]}://" if match[1] else f"/{match[2]}/"
        advice = {
            "file://": "give the file's path",
            "http://": "give the URL as a string, not as a Path",
            "https://": "give the URL as a string, not as a Path",
            "s3://": "download the file, or give an https:// URL of it, as `aws s3 presign` makes",
        }.get(kind.lower(), "download the file, or give a public or signed https:// URL of it")
        raise SkysiftError(f"cannot read {kind} addresses: {advice}")


def _gather(inputs: Sequence[str | Path], *, videos: bool) -> tuple[list[Path | str], list[str]]:
    sources: list[Path | str] = []
    left_out: defaultdict[str, dict[Path, None]] = defaultdict(dict)
    for item in inputs:
        if is_url(item):
            sources.append(item)
            continue
        files, by_name = _files(item)
        imagery = files if by_name else [file for file in files if _is_imagery(file, videos)]
        if not imagery:
            looked = ", ".join(sorted(IMAGE_SUFFIXES | {".gpkg"}))
            raise SkysiftError(f"no image in {Path(item).expanduser()}: looked for {looked}")
        for file in imagery:
            # A shell expands wildcards itself, so our own output may also arrive by name.
            reason = _OURS if is_marked(file) else None if by_name else CONVERSIONS.get(file.suffix.lower())
            if reason:
                left_out[reason][file] = None
            else:
                sources.append(file)
    notes = [
        f"Left out {plural(len(files), 'file')} ({some(map(shown, files))}): {why}."
        for why, files in left_out.items()
    ]
    if notes and not sources:
        raise SkysiftError(f"nothing to scan. {' '.join(notes)}")
    return sources, notes


def _is_imagery(file: Path, videos: bool) -> bool:
    return is_image(file) or file.suffix.lower() in CONVERSIONS or (videos and is_video(file))


def _files(item: str | Path) -> tuple[list[Path], bool]:
    """The files that a path, folder or wildcard stands for, and whether it is one file's own name."""
    check_address(item)
    path = Path(item).expanduser()
    try:
        if path.is_dir():
            return sorted(_walk(path, set())), False
        if os.path.lexists(path) or glob.escape(str(path)) == str(path):
            path.stat()
            return [path], True
        # Windows' shells leave wildcards to the program.
        matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise SkysiftError(f"no file matches {path}")
        seen: set[Path] = set()
        return [
            file for match in matches for file in (_walk(match, seen) if match.is_dir() else [match])
        ], False
    except OSError as error:
        raise SkysiftError(f"cannot read {error.filename or path}: {error.strerror}") from error


def named(sources: Sequence[Path | str]) -> Named:
    """Each source once, after a name that no other has."""
    distinct: dict[str, Path | str] = {}
    for source in sources:
        distinct.setdefault(source if isinstance(source, str) else os.path.realpath(source), source)
    found = list(distinct.values())
    return list(zip(_names([_parts(source) for source in found]), found, strict=True))


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """The files under `folder`, following each link to a folder once."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walk(path, seen)


def _parts(source: Path | str) -> PurePath:
    if is_url(source):
        return PurePosixPath(unquote(shown(source).partition("://")[2]))
    return PurePath(legible(str(Path(source).absolute())))


def _names(paths: Sequence[PurePath]) -> list[str]:
    """Stems; those that clash, even by letter case alone, gain their folder, their ending or a number."""
    spellings = [
        (
            p.stem,
            f"{p.parent.name}_{p.stem}",
            f"{p.stem}_{p.suffix[1:]}",
            "_".join((*p.parts[1:][-3:-1], p.stem)),
        )
        for p in paths
    ]
    names: dict[int, str] = {}
    taken: set[str] = set()
    for column in zip(*spellings, strict=True):
        uses = Counter(name.casefold() for k, name in enumerate(column) if k not in names)
        for k, name in enumerate(column):
            if k not in names and uses[name.casefold()] == 1 and name.casefold() not in taken:
                names[k] = name
                taken.add(name.casefold())
    numbers: Counter[str] = Counter()
    for k, path in enumerate(paths):
        while k not in names:
            numbers[path.stem] += 1
            if (name := f"{path.stem}_{numbers[path.stem]}").casefold() not in taken:
                names[k] = name
                taken.add(name.casefold())
    return [names[k] for k in range(len(paths))]
