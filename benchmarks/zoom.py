"""Is each class seen at the right zoom? On drone imagery and resampled satellite tiles."""

import csv
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import skysift
from benchmarks.arguments import header, parser_for, row
from skysift.datasets.labels import Dataset, LabelledImage, labelled, upright_corners
from skysift.datasets.loading import read_dataset
from skysift.detections import Detections
from skysift.evaluation.gating import found, precision_recall
from skysift.evaluation.scoring import score
from skysift.imagery import open_raster
from skysift.runtime.model import Model
from skysift.scan.pipeline import SCORING_FLOOR, Scanner
from skysift.scan.windows import Window
from skysift.scan.zoom.sizes import is_cut

CAR, LORRY = "small-vehicle", "large-vehicle"
RESOLUTIONS = 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7
SPARSE, CROP = 8192, 128
"""The sides of the sparse scene, and of a box's picture."""

Rows = Iterator[tuple[object, ...]]


@dataclass(frozen=True)
class Setup:
    data: Path
    split: str
    model: Model
    every: int
    pictures: Path | None

    @property
    def plain_split(self) -> str:
        """The drone sets and the airports have no calib split."""
        return "val" if self.split == "val" else "train"

    def scan(
        self, source: Path | np.ndarray, name: str, gsd: float | None = None, **settings: Any
    ) -> Detections:
        with open_raster(source, gsd=gsd, name=name) as raster:
            return Scanner(self.model, **settings).scan(raster)

    def show(self, boxes: Detections, name: str) -> None:
        if self.pictures:
            skysift.save(boxes, self.pictures / f"{name}.png")


def pixels(path: Path) -> np.ndarray:
    """The picture without its tags."""
    with open_raster(path) as raster:
        return raster.read(0, 0, raster.width, raster.height).rgb


def as_vehicles(images: Sequence[LabelledImage], results: Sequence[Detections]) -> tuple[str, ...]:
    """Recall and precision by centre, with any other class as a false alarm.

    Precision is given again without the boxes on the picture's edge, where many vehicles have no label.
    """
    truth = [replace(image, names=np.full(len(image.names), CAR)) for image in images]
    merged = [
        replace(
            boxes,
            labels=(~np.isin(boxes.names, (CAR, LORRY))).astype(int),
            classes=(CAR, "other"),
            scene=replace(boxes.scene, name=image.name),
        )
        for image, boxes in zip(images, results, strict=True)
    ]
    labels = Dataset(Path(), tuple(truth), (CAR, "other"))
    precision, recall = precision_recall(labels, merged, "centre")
    inner = [b[~is_cut(b.boxes, Window(0, 0, b.scene.width, b.scene.height))] for b in merged]
    shares = (
        f"{share.value or 0:.2f}" for share in (precision, precision_recall(labels, inner, "centre")[0])
    )
    return f"{recall.value or 0:.2f} of {recall.total}", *shares, _resolutions(results)


def _resolutions(results: Iterable[Detections]) -> str:
    every = [boxes.report.resolution.gsd for boxes in results]
    values = [100 * gsd for gsd in every if gsd]
    text = f"{min(values):.1f} to {max(values):.1f} cm" if len(set(values)) > 1 else ""
    text = text or "".join(f"{value:.1f} cm" for value in values[:1])
    return ", ".join(filter(None, [text, f"{every.count(None)} unknown" if None in every else ""]))


def city_photo(path: Path) -> LabelledImage:
    size = np.array(pixels(path).shape[1::-1])
    rows = np.loadtxt(path.with_suffix(".txt"), ndmin=2)
    bounds = np.c_[rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2] * np.tile(size, 2)
    return labelled(path.stem, path, upright_corners(bounds), [CAR] * len(rows))


def clip_labels(path: Path) -> list[LabelledImage]:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    frames = [[r for r in rows if int(r["frame"]) == k] for k in range(int(rows[-1]["frame"]) + 1)]
    return [
        labelled(
            f"{path.stem}-{k}",
            None,
            upright_corners([[float(r[side]) for side in ("left", "top", "right", "bottom")] for r in frame]),
            [r["class"] for r in frame],
        )
        for k, frame in enumerate(frames)
    ]


def drones(setup: Setup) -> Rows:
    yield "Vehicles", "Recall", "Precision", "Off the edge", "Resolution"
    if setup.split == "val":
        for path in sorted((setup.data / "drone-photos" / "city").glob("*.JPG")):
            image, tagged = city_photo(path), setup.scan(path, path.stem)
            setup.show(tagged, path.stem)
            name = f"`city/{path.stem}`, pitched at {tagged.scene.placement.pitch:.0f} degrees"
            yield name, *as_vehicles([image], [tagged])
            yield "The same without tags", *as_vehicles([image], [setup.scan(pixels(path), path.stem)])
        clips = sorted((setup.data / "traffic").glob("*.mp4"))
        frames = [
            frame for clip in clips for frame in skysift.detect_video(clip, model=setup.model, track=False)
        ]
        yield (
            "`traffic`",
            *as_vehicles([f for clip in clips for f in clip_labels(clip.with_suffix(".csv"))], frames),
        )
    for name in ("drone-cars", "cars-heading", "drone-street")[: 2 if setup.split == "val" else 3]:
        images = read_dataset(setup.data / name, setup.plain_split).images[:: setup.every]
        results = [setup.scan(image.image, image.name) for image in images]
        setup.show(results[0], name)
        yield f"`{name}/{setup.plain_split}`", *as_vehicles(images, results)


def large(setup: Setup) -> Rows:
    yield "Cars of `cars-heading`", "Found", "Called large"
    for split in dict.fromkeys(("train", setup.plain_split)):
        called: Counter[str] = Counter()
        for image in read_dataset(setup.data / "cars-heading", split).images[:: setup.every]:
            boxes = setup.scan(image.image, image.name)
            for name in (CAR, LORRY):
                truth = replace(image, names=np.full(len(image.names), name))
                called[name] += int(found(truth, boxes, "centre").sum())
        yield split, called.total(), f"{called[LORRY]} ({called[LORRY] / called.total():.1%})"


def beach(setup: Setup) -> Rows:
    """The flight has no labels. `--pictures` gets a sheet of every box, to be checked by eye."""
    yield "`drone-photos/beach`", "Boxes in all photos"
    counts, crops = Counter[str](), []
    for path in sorted((setup.data / "drone-photos" / "beach").glob("*.JPG")):
        boxes, rgb = setup.scan(path, path.stem), pixels(path)
        counts.update(boxes.counts())
        for name, box, value in zip(boxes.names, boxes.boxes, boxes.scores, strict=True):
            side = int(2 * box[2])
            crop = cv2.resize(cv2.getRectSubPix(rgb, (side, side), tuple(box[:2])), (CROP, CROP))
            text = f"{path.stem[-2:]} {name[:7]} {value:.2f}"
            crops.append(cv2.putText(crop, text, (2, 12), cv2.FONT_HERSHEY_PLAIN, 0.9, (255, 255, 0)))
    if setup.pictures and crops:
        crops += [np.zeros_like(crops[0])] * (-len(crops) % 10)
        sheet = np.vstack([np.hstack(crops[k : k + 10]) for k in range(0, len(crops), 10)])
        cv2.imwrite(setup.pictures / "beach.png", sheet[..., ::-1])
    yield from counts.most_common()


def car_tiles(setup: Setup) -> list[LabelledImage]:
    """Those of the scenes of 0.1 to 0.2 m. A box on a lorry is neither right nor wrong."""
    images = read_dataset(setup.data / "dota-tiles", setup.split).images
    return [
        replace(i, names=np.where(i.names == LORRY, CAR, i.names), difficult=i.difficult | (i.names != CAR))
        for i in images
        if i.gsd and 0.1 <= i.gsd <= 0.2 and CAR in i.names
    ][:: setup.every]


def resampled(image: LabelledImage, gsd: float) -> tuple[np.ndarray, LabelledImage]:
    rgb = pixels(image.image)
    side = round(len(rgb) * image.gsd / gsd)
    method = cv2.INTER_AREA if side < len(rgb) else cv2.INTER_CUBIC
    corners = image.corners * side / len(rgb)
    return cv2.resize(rgb, (side, side), interpolation=method), replace(image, corners=corners)


def cars_found(truth: Sequence[LabelledImage], results: Sequence[Detections]) -> tuple[str, str]:
    cars = [boxes[boxes.names == CAR] for boxes in results]
    precision, recall = precision_recall(Dataset(Path(), tuple(truth), (CAR,)), cars, "centre")
    return f"{recall.value or 0:.2f}", f"{precision.value or 0:.2f}"


def curve(setup: Setup) -> Rows:
    yield "Metres per pixel", "Recall", "Precision", "Recall with `--no-zoom`"
    images = car_tiles(setup)
    for gsd in RESOLUTIONS:
        truth, zoomed, plain = [], [], []
        for rgb, image in (resampled(image, gsd) for image in images):
            truth.append(image)
            zoomed.append(setup.scan(rgb, image.name, gsd))
            plain.append(setup.scan(rgb, image.name, gsd, zoom=False))
        yield gsd, *cars_found(truth, zoomed), cars_found(truth, plain)[0]


def sparse_scene(setup: Setup, gsd: float) -> tuple[np.ndarray, LabelledImage]:
    """The curve's tiles at `gsd`, strewn over empty ground."""
    rng, tiles = np.random.default_rng(0), [resampled(image, gsd) for image in car_tiles(setup)]
    ground = [pixels(i.image) for i in read_dataset(setup.data / "background-wild", setup.split).images]
    ground, count = [rgb for rgb in ground if rgb.shape[:2] == (256, 256)], SPARSE // 256
    scene = np.vstack(
        [np.hstack([ground[k] for k in rng.integers(len(ground), size=count)]) for _ in range(count)]
    )
    slots, corners = rng.permutation((SPARSE // 512) ** 2), []
    for (rgb, image), slot in zip(tiles, slots, strict=False):
        x, y = np.array(divmod(slot, SPARSE // 512)) * 512 + rng.integers(512 - len(rgb), size=2)
        scene[y : y + len(rgb), x : x + len(rgb)] = rgb
        corners.append(image.corners + np.array([x, y]))
    names, difficult = (np.concatenate([getattr(i, key) for _, i in tiles]) for key in ("names", "difficult"))
    return scene, LabelledImage("sparse", None, np.concatenate(corners), names, difficult)


def empty_tiles(setup: Setup) -> list[np.ndarray]:
    """Of 512 px, each made of four pictures of empty ground."""
    ground = [pixels(i.image) for i in read_dataset(setup.data / "background-wild", setup.split).images]
    ground = [rgb for rgb in ground if rgb.shape[:2] == (256, 256)]
    return [
        np.vstack([np.hstack(ground[k : k + 2]), np.hstack(ground[k + 2 : k + 4])])
        for k in range(0, len(ground) - 3, 4)
    ]


def cost(setup: Setup) -> Rows:
    yield "Input", "Processor time", "With `--no-zoom`", "Cars' recall", "With `--no-zoom`"
    tiles, (scene, truth) = empty_tiles(setup), sparse_scene(setup, 0.3)
    inputs = [(f"{len(tiles)} empty tiles at {gsd} m", tiles, gsd) for gsd in (0.15, 0.25, 0.5)]
    inputs += [("The same, resolution unknown", tiles, None), ("A sparse scene at 0.3 m", [scene], 0.3)]
    setup.scan(tiles[0], "warm-up")
    for name, pictures, gsd in inputs:
        seconds, recalls = [], []
        for zoom in (True, False):
            started = time.process_time()
            results = [setup.scan(rgb, truth.name, gsd, zoom=zoom) for rgb in pictures]
            seconds.append(f"{time.process_time() - started:.2f} s")
            recalls.append("" if pictures is tiles else cars_found([truth], results)[0])
        yield name, *seconds, *recalls


def coarse(setup: Setup) -> Rows:
    yield "Metres per pixel", "Aircraft's recall", "Precision"
    labels = read_dataset(setup.data / "airbus-aircraft", setup.plain_split)
    for gsd in (1.5, 2.5, 4):
        pairs = [resampled(replace(image, gsd=0.5), gsd) for image in labels.images[:: setup.every]]
        results = [setup.scan(rgb, image.name, gsd, classes=["plane"]) for rgb, image in pairs]
        truth = replace(labels, images=tuple(image for _, image in pairs))
        precision, recall = precision_recall(truth, results, "centre")
        yield gsd, f"{recall.value or 0:.2f}", f"{precision.value or 0:.2f}"


def withheld(setup: Setup) -> Rows:
    return _against_own_size(setup, "Resolution withheld", stated=False)


def known(setup: Setup) -> Rows:
    return _against_own_size(setup, "Resolution known", stated=True)


def _against_own_size(setup: Setup, title: str, stated: bool) -> Rows:
    yield "`dota-tiles`", "mAP", "Processor time", "Estimates within a factor of 1.5"
    labels = read_dataset(setup.data / "dota-tiles", setup.split)
    labels = replace(labels, images=labels.images[:: setup.every])
    for name, zoom in (("At its own size", False), (title, True)):
        given = zoom and stated
        started = time.process_time()
        results = [
            setup.scan(i.image, i.name, i.gsd if given else None, zoom=zoom, min_score=SCORING_FLOOR)
            for i in labels.images
        ]
        seconds = time.process_time() - started
        pairs = [(i.gsd, r.report.resolution.gsd) for i, r in zip(labels.images, results, strict=True)]
        errors = [max(a / b, b / a) for a, b in pairs if a and b and not given]
        close = f"{sum(error < 1.5 for error in errors)} of {len(errors)}" if errors else ""
        yield name, f"{score(labels, results).map:.4f}", f"{seconds:.0f} s", close


def estimating(setup: Setup) -> Rows:
    yield "Picture", "Megapixels", "Processor time", "Estimate", "True"
    city = setup.data / "drone-photos" / "city" / "DJI_0010.JPG"
    frame = read_dataset(setup.data / "drone-cars", setup.plain_split).images[0].image
    scenes = read_dataset(setup.data / "dota-scenes").images
    cases = [(city, None), (setup.data / "cases" / "drone-photo-scale" / "input" / "DJI_0001.JPG", None)]
    for path, gsd in [*cases, (frame, None), *((scene.image, scene.gsd) for scene in scenes)]:
        with open_raster(path) as tagged, open_raster(pixels(path)) as raster:
            times = []
            for _ in range(3):
                started = time.process_time()
                estimate = Scanner(setup.model).resolution(raster)
                times.append(time.process_time() - started)
            true = gsd or tagged.gsd
            size = f"{raster.width * raster.height / 1e6:.1f}"
        yield path.name, size, f"{min(times):.3f} s", estimate.gsd or "unknown", f"{true:.3f}" if true else ""


def cases(setup: Setup) -> Rows:
    yield "Drawn case of 32 cars", "Found"
    for name in ("fine-orthophoto", "drone-photo-scale"):
        [path] = (setup.data / "cases" / name / "input").iterdir()
        yield f"`{name}`", setup.scan(path, name).counts()


CASES = {
    case.__name__: case
    for case in (drones, large, beach, curve, coarse, cost, withheld, known, estimating, cases)
}


def main() -> None:
    parser = parser_for("benchmarks.zoom", __doc__, scenes=True)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--every", type=int, default=1, help="use one image in so many")
    parser.add_argument("--pictures", type=Path, help="a folder for pictures of the results")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}")
    setup = Setup(args.data, args.split, skysift.load(args.model, "cpu"), args.every, args.pictures)
    for name in args.cases or CASES:
        print()
        for number, cells in enumerate(CASES[name](setup)):
            (row if number else header)(*cells)


if __name__ == "__main__":
    main()
