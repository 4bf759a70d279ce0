"""What the label writers share."""

import os
import shutil
from pathlib import Path

from skysift.datasets.labels import LabelledImage
from skysift.errors import SkysiftError
from skysift.files import check_writable
from skysift.imagery import image_size


def check_output(source: Path, folder: Path) -> None:
    """A dataset is whatever lies in its folder, so a new one must not mix with its source or an older one."""
    check_writable(folder, folder=True)
    if source.is_dir() and folder.resolve().is_relative_to(source.resolve()):
        raise SkysiftError(f"cannot write {folder} within the dataset {source}; choose a folder outside it")
    if folder.is_dir() and any(not file.name.startswith(".") for file in folder.iterdir()):
        raise SkysiftError(f"cannot write a dataset in {folder}: it is not empty; choose a new folder")


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def image_of(image: LabelledImage, format: str) -> Path:
    if image.image is None:
        raise SkysiftError(f"{format} needs the images as well as the labels, and {image.name} has none")
    return image.image


def size_of(image: LabelledImage, format: str) -> tuple[int, int]:
    return image_size(image_of(image, format))


def place_image(image: LabelledImage, folder: Path) -> str | None:
    """Put the image in `folder` under its id, with the files that georeference it; return its file name."""
    if (source := image.image) is None:
        return None
    folder.mkdir(parents=True, exist_ok=True)
    suffix = source.suffix
    if suffix.lower() == ".vrt":
        _copy_mosaic(source, folder / f"{image.name}{suffix}")
    else:
        _link(source, folder / f"{image.name}{suffix}")
    sidecars = [f"{suffix}{tail}" for tail in (".aux.xml", ".ovr", ".msk", "w")]
    for ending in (*sidecars, ".wld", ".prj", f"{suffix[:2]}{suffix[-1]}w"):
        for file in (source.with_name(source.stem + ending), source.with_name(source.stem + ending.upper())):
            if file.is_file():
                _link(file, folder / f"{image.name}{ending}")
                break
    return f"{image.name}{suffix}"


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source.resolve(), target)
    except FileExistsError:
        raise  # Copying would write through the link that is there, into an input.
    except OSError:
        shutil.copyfile(source, target)


def _copy_mosaic(source: Path, target: Path) -> None:
    """A VRT names its sources relative to itself, so the copy names them in full."""
    from xml.etree.ElementTree import tostring

    from skysift.datasets.formats.xml_files import parse

    root = parse(source, "VRTDataset").root
    for name in root.iterfind(".//*[@relativeToVRT='1']"):
        name.text = str(source.resolve().parent / (name.text or ""))
        name.set("relativeToVRT", "0")
    write_text(target, tostring(root, encoding="unicode"))
