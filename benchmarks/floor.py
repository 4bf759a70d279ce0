"""The least that a scan of sparse could cost with these networks: each part alone, on one core."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import skysift
from benchmarks.arguments import header, parser_for, row
from benchmarks.scenes import PIECE, build
from skysift.datasets.loading import read_dataset
from skysift.imagery import open_raster
from skysift.runtime.engine import cores
from skysift.runtime.model import padded
from skysift.scan.scouting import reduced
from skysift.scan.windows import Window, blocks


def main() -> None:
    args = parser_for("benchmarks.floor", __doc__, scenes=True).parse_args()
    [image] = read_dataset(build("sparse", args.data, args.split, args.folder, args.seed).folder).images
    model, spent = skysift.load(args.model, "cpu"), Counter[str]()

    def timed(name: str, work: Callable[..., Any], *inputs: Any) -> Any:
        started = time.process_time()
        result = work(*inputs)
        spent[name] += time.process_time() - started
        return result

    with open_raster(image.image) as raster:
        scene = Window(0, 0, raster.width, raster.height)
        for block in blocks(scene):
            pixels = timed(f"Decoding {scene.area / 1e6:.0f} megapixels once", raster.read, *block)
            timed("The scout", model.scout, reduced(pixels).rgb)
        cells = sorted({(x, y) for x, y in (image.corners.mean(1) // PIECE * PIECE).astype(int).tolist()})
        name = f"The detector on the {len(cells)} squares of {PIECE} px that hold an object"
        for x, y in cells:
            rgb = raster.read(*Window(x, y, x + PIECE, y + PIECE).grown(0, scene)).rgb
            timed(name, model.detect, [padded(rgb, PIECE)], model.manifest.thresholds.min_score)
    header("Work", "Core-seconds")
    for name, seconds in spent.items():
        row(name, f"{seconds:.1f}")
    floor, scan = spent.total() / cores(), skysift.detect(image.image, model=model).report.seconds
    print(f"\nOn {cores()} cores the floor is {floor:.1f} s, and a scan takes {scan / floor:.2f} times that")


if __name__ == "__main__":
    main()
