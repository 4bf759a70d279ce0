"""Everything but the usual scene: other forms of input, the writers, `split`, `convert` and a huge VRT."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

import cv2
import numpy as np
import rasterio

import skysift
from benchmarks.arguments import header, parser_for, row
from benchmarks.measure import run_detect, timed
from benchmarks.scenes import GSDS, build
from skysift.datasets.loading import read_dataset
from skysift.detections import Detections
from skysift.files import staging
from skysift.imagery import open_raster, read_scene
from skysift.runtime.engine import cores

SKYSIFT = (sys.executable, "-m", "skysift")
SMALL = 256
"""The side of each JPEG in the folder."""
TIFFS = {
    "tiled-jpeg": {
        "driver": "GTiff",
        "tiled": True,
        "compress": "jpeg",
        "photometric": "ycbcr",
        "jpeg_quality": 90,
    },
    "striped": {"driver": "GTiff"},
    "striped-lzw": {"driver": "GTiff", "compress": "lzw"},
    "deflate": {"driver": "GTiff", "tiled": True, "compress": "deflate", "predictor": 2, "zlevel": 1},
    "uint16": {
        "driver": "GTiff",
        "tiled": True,
        "compress": "deflate",
        "predictor": 2,
        "zlevel": 1,
        "dtype": "uint16",
    },
    "cog": {"driver": "COG", "compress": "jpeg", "quality": 90},
}
PICTURES = {"png": [], "jpg": [cv2.IMWRITE_JPEG_QUALITY, 90], "webp": [cv2.IMWRITE_WEBP_QUALITY, 90]}
WRITERS = ("zip", "csv", "geojson", "kml", "gpkg", "shp")


@dataclass(frozen=True)
class Setup:
    sparse: Path
    """The scene's dataset."""
    data: Path
    split: str
    model: str
    side: int
    files: int
    boxes: int
    copies: int

    @property
    def image(self) -> Path:
        return self.sparse / "images" / "sparse.tif"

    @property
    def options(self) -> list[str]:
        return ["--model", self.model, "--device", "cpu"]

    def made(self, name: str, make: Callable[[Path], None]) -> Path:
        """A folder beside the scene, which `make` fills unless it is there already."""
        folder = self.sparse.with_name(f"{self.sparse.name}-{name}")
        if not any(folder.glob("[!.]*")):
            with staging(folder) as scratch:
                make(scratch)
        return folder

    def cut(self) -> np.ndarray:
        """A square of the scene around one of its objects."""
        [labels], scene = read_dataset(self.sparse).images, read_scene(self.image)
        room = np.array([scene.width, scene.height]) - self.side
        x, y = (labels.corners[0].mean(0) - self.side / 2).clip(0, room).astype(int)
        with open_raster(self.image) as raster:
            return raster.read(x, y, x + self.side, y + self.side).rgb


def build_forms(setup: Setup) -> list[Path]:
    """The same pixels in each form."""

    def make(folder: Path) -> None:
        rgb, scene = setup.cut(), read_scene(setup.image)
        shape = {"width": setup.side, "height": setup.side, "count": 3, "dtype": "uint8"}
        place = {"crs": scene.crs, "transform": rasterio.Affine(*scene.transform)}
        for name, layout in TIFFS.items():
            with rasterio.open(folder / f"{name}.tif", "w", **shape | place | layout) as file:
                file.write((rgb * np.uint16(8) if "dtype" in layout else rgb).transpose(2, 0, 1))
        for ending, settings in PICTURES.items():
            cv2.imwrite(str(folder / f"picture.{ending}"), rgb[..., ::-1], settings)

    folder = setup.made(f"forms-{setup.side}", make)
    return [
        *(folder / f"{name}.tif" for name in TIFFS),
        *(folder / f"picture.{ending}" for ending in PICTURES),
    ]


def forms(setup: Setup) -> Iterator[tuple[object, ...]]:
    yield f"{setup.side} px square", "`skysift detect`", "Peak memory", "`skysift.detect`", "Objects"
    model = skysift.load(setup.model, "cpu")
    for path in build_forms(setup):
        run = run_detect(path, [*setup.options, "--gsd", str(GSDS["sparse"])], False)
        seconds = _seconds(skysift.detect, path, model=model, gsd=GSDS["sparse"])
        yield path.name, f"{run.seconds:.2f} s", f"{run.megabytes:.0f} MB", seconds, len(run.found[0])


def folder(setup: Setup) -> Iterator[tuple[object, ...]]:
    def make(target: Path) -> None:
        bgr = setup.cut()[..., ::-1]
        for k, (x, y) in enumerate(
            np.random.default_rng(0).integers(0, setup.side - SMALL, (setup.files, 2))
        ):
            cv2.imwrite(str(target / f"{k}.jpg"), bgr[y : y + SMALL, x : x + SMALL])

    yield "Folder", "`skysift detect`", "Peak memory", "`skysift.detect_each`"
    path, model = setup.made(f"jpegs-{setup.side}-{setup.files}", make), skysift.load(setup.model, "cpu")
    run = run_detect(path, setup.options, False)
    seconds = _seconds(lambda: list(skysift.detect_each(path, model=model)))
    yield f"{setup.files:,} JPEGs of {SMALL} px", f"{run.seconds:.1f} s", f"{run.megabytes:.0f} MB", seconds


def writers(setup: Setup) -> Iterator[tuple[object, ...]]:
    rng, scene, count = np.random.default_rng(0), read_scene(setup.image), setup.boxes
    boxes = rng.uniform([0, 0, 20, 5, -1.5], [scene.width, scene.height, 90, 20, 1.5], (count, 5))
    found = Detections(
        boxes, rng.random(count), rng.integers(2, size=count), ("ship", "small-vehicle"), scene
    )
    yield f"{count:,} boxes", "`skysift.save`", "File"
    for ending in WRITERS:
        with tempfile.TemporaryDirectory() as scratch:
            skysift.save(found[:1], path := Path(scratch, f"found.{ending}"))  # Loads the writer's libraries.
            seconds = _seconds(skysift.save, found, path)
            yield (
                f".{ending}",
                seconds,
                f"{sum(file.stat().st_size for file in path.parent.iterdir()) / 1e6:.0f} MB",
            )


def commands(setup: Setup) -> Iterator[tuple[object, ...]]:
    yield "Command", "Time", "Peak memory"
    dense = build("dense", setup.data, setup.split, setup.sparse.parent, 0).folder
    cases = {
        "`split` of *dense*": ("split", dense),
        "`convert` of *sparse*'s labels to COCO": ("convert", setup.sparse, "--to", "coco"),
        "`convert` of dota-tiles to YOLO": ("convert", setup.data / "dota-tiles", "--to", "yolo-obb"),
    }
    for name, words in cases.items():
        with tempfile.TemporaryDirectory() as scratch:
            seconds, megabytes = timed([*SKYSIFT, *words, "-o", Path(scratch, "out")])
        yield name, f"{seconds:.1f} s", f"{megabytes:.0f} MB"


def vrt(setup: Setup, image: Path | None = None) -> Iterator[tuple[object, ...]]:
    """Copies of the scene, five to a row, against one copy in a VRT and against the file itself."""
    image = (image or setup.image).absolute()
    yield "Input", "Gigapixels", "Time", "Times the file's", "Peak memory", "Objects"
    with tempfile.TemporaryDirectory() as scratch:
        mosaics = [_mosaic(image, count, Path(scratch, f"{count}-copies.vrt")) for count in (1, setup.copies)]
        runs = {path.name: run_detect(path, setup.options, False) for path in (image, *mosaics)}
    for name, run in runs.items():
        [found], times = run.found, run.seconds / runs[image.name].seconds
        size = f"{found.scene.width * found.scene.height / 1e9:.2f}"
        yield (
            name,
            size,
            f"{run.seconds:.1f} s",
            f"{times:.2f}x",
            f"{run.megabytes:.0f} MB",
            f"{len(found):,}",
        )


def _mosaic(image: Path, copies: int, path: Path) -> Path:
    scene, across, down = read_scene(image), min(copies, 5), -(-copies // 5)
    size = f'xSize="{scene.width}" ySize="{scene.height}"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><ColorInterp>{colour}</ColorInterp>'
        + "".join(
            f"<SimpleSource><SourceFilename>{escape(str(image))}</SourceFilename>"
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{k % across * scene.width}" yOff="{k // across * scene.height}" {size}/>'
            "</SimpleSource>"
            for k in range(copies)
        )
        + "</VRTRasterBand>"
        for band, colour in enumerate(("Red", "Green", "Blue"), 1)
    )
    transform = ",".join(map(str, rasterio.Affine(*scene.transform).to_gdal()))
    path.write_text(
        f'<VRTDataset rasterXSize="{across * scene.width}" rasterYSize="{down * scene.height}">'
        f"<SRS>{escape(scene.crs)}</SRS><GeoTransform>{transform}</GeoTransform>{bands}</VRTDataset>",
        encoding="utf-8",
    )
    return path


def _seconds(function: Callable[..., object], *args: object, **options: object) -> str:
    started = time.perf_counter()
    function(*args, **options)
    return f"{time.perf_counter() - started:.2f} s"


CASES = {case.__name__: case for case in (forms, folder, writers, commands, vrt)}


def main() -> None:
    parser = parser_for("benchmarks.inputs", __doc__, scenes=True)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; all but vrt by default"
    )
    parser.add_argument("--side", type=int, default=8192, help="of the cut that is saved in each form")
    parser.add_argument("--files", type=int, default=1000, help="JPEGs in the folder")
    parser.add_argument("--boxes", type=int, default=500_000, help="for each writer")
    parser.add_argument("--copies", type=int, default=10, help="of the scene in the VRT")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}")
    sparse = build("sparse", args.data, args.split, args.folder, args.seed).folder
    setup = Setup(sparse, args.data, args.split, args.model, args.side, args.files, args.boxes, args.copies)
    print(f"{cores()} cores; commands are whole processes, and Python calls have the model loaded")
    for name in args.cases or [name for name in CASES if name != "vrt"]:
        print()
        for number, cells in enumerate(CASES[name](setup)):
            (row if number else header)(*cells)


if __name__ == "__main__":
    main()
