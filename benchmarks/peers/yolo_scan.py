"""YOLO on every tile, as fast as we can make it: no PyTorch, one tile a core, and reading beside compute.

Usage, in Ultralytics' Python: yolo_scan.py MODEL.onnx|MODEL.xml INPUT OUT.csv [CLASS [ZOOM]]
INPUT is an image or a folder of them. The model is the default static export at 1024 px.
With ZOOM, each tile is cut so much smaller, and enlarged.
"""

import ast
import csv
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from offline import CORES

TILE, STEP = 1024, 824
MIN_SCORE, MERGE_IOU = 0.25, 0.1


def load(path: Path) -> tuple[Callable[[np.ndarray], np.ndarray], dict]:
    """A function that any thread may call, and the class names."""
    if path.suffix == ".xml":
        import openvino

        settings = {
            "INFERENCE_NUM_THREADS": CORES,
            "NUM_STREAMS": CORES,
            "CACHE_DIR": str(path.parent / "cache"),
        }
        compiled = openvino.Core().compile_model(path, "CPU", settings)
        idle = deque(compiled.create_infer_request() for _ in range(CORES))
        # Two threads that each wrap a first array can deadlock in OpenVINO's bindings.
        openvino.Tensor(np.zeros(1, np.float32), shared_memory=True)

        def infer(pixels: np.ndarray) -> np.ndarray:
            request = idle.pop()
            request.start_async([pixels], share_inputs=True)
            request.wait()
            output = request.get_output_tensor().data.copy()
            idle.append(request)
            return output

        return infer, ast.literal_eval(path.with_suffix(".names").read_text())
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = ast.literal_eval(session.get_modelmeta().custom_metadata_map["names"])
    return lambda pixels: session.run(None, {"images": pixels})[0], names


def starts(length: int, side: int) -> list[int]:
    return sorted({*range(0, length - side, STEP * side // TILE), max(length - side, 0)})


def strips(source: Path, side: int) -> Iterator[tuple[str, int, np.ndarray]]:
    """The name, top and (3, rows, width) pixels of each row of tiles. Nothing is decoded twice."""
    paths = sorted(source.iterdir()) if source.is_dir() else [source]
    yield from (strip for path in paths if path.suffix == ".tif" for strip in tiff_strips(path, side))
    pictures = ((p.stem, cv2.imread(str(p), cv2.IMREAD_COLOR_RGB)) for p in paths if p.suffix != ".tif")
    for name, rgb in pictures:
        yield from ((name, y, rgb[y : y + side].transpose(2, 0, 1)) for y in starts(len(rgb), side))


def tiff_strips(path: Path, side: int) -> Iterator[tuple[str, int, np.ndarray]]:
    import rasterio

    with rasterio.Env(GDAL_CACHEMAX=128 * 2**20), rasterio.open(path) as file:
        for y in starts(file.height, side):
            yield path.stem, y, file.read(window=((y, y + side), (0, file.width)))


def main(model: Path, source: Path, output: Path, only: str | None = None, zoom: str = "1") -> None:
    (infer, names), side = load(model), round(TILE / float(zoom))
    names = {k: hyphenated(name) for k, name in names.items()}

    def detect(strip: np.ndarray, x: int, y: int) -> np.ndarray:
        tile, pixels = strip[:, :, x : x + side], np.zeros((1, 3, TILE, TILE), np.float32)
        if side != TILE:
            tile = np.stack([cv2.resize(band, None, fx=TILE / side, fy=TILE / side) for band in tile])
        np.multiply(tile, np.float32(1 / 255), out=pixels[0, :, : tile.shape[1], : tile.shape[2]])
        channels = infer(pixels)[0]
        rows = channels[:, channels[4:-1].max(0) > MIN_SCORE].T
        rows[:, :4] *= side / TILE
        scores = rows[:, 4:-1]
        return merged(np.c_[rows[:, :2] + (x, y), rows[:, 2:4], rows[:, -1], scores.max(1), scores.argmax(1)])

    found, pending = {}, deque()
    with ThreadPoolExecutor(CORES) as pool:
        for name, y, strip in strips(source, side):
            for x in starts(strip.shape[2], side):
                pending.append(pool.submit(detect, strip, x, y))
                found.setdefault(name, []).append(pending[-1])
            while len(pending) > max(len(starts(strip.shape[2], side)), 4 * CORES):
                pending.popleft().result()
    rows = {name: merged(np.concatenate([tile.result() for tile in tiles])) for name, tiles in found.items()}
    write(
        ((n, names[r[6]], r[5], corners(r)) for n in rows for r in rows[n] if only in (None, names[r[6]])),
        output,
    )


def merged(rows: np.ndarray) -> np.ndarray:
    """Rotated NMS by class, only among boxes near enough to touch."""
    rows, alive = rows[np.argsort(-rows[:, 5])], np.ones(len(rows), bool)
    reach = np.hypot(rows[:, 2], rows[:, 3]) / 2
    for k, row in enumerate(rows):
        if alive[k]:
            near = (abs(rows[k + 1 :, :2] - row[:2]).max(1) < reach[k + 1 :] + reach[k]) & alive[k + 1 :]
            for j in k + 1 + np.flatnonzero(near & (rows[k + 1 :, 6] == row[6])):
                shared = cv2.intersectConvexConvex(corners(row), corners(rows[j]))[0]
                alive[j] = shared <= MERGE_IOU * (row[2] * row[3] + rows[j, 2] * rows[j, 3] - shared)
    return rows[alive]


def corners(row: np.ndarray) -> np.ndarray:
    return cv2.boxPoints((row[:2].tolist(), row[2:4].tolist(), float(np.degrees(row[4]))))


def write(rows: Iterator[tuple[str, str, float, np.ndarray]], output: Path) -> None:
    """In the columns of skysift's CSV."""
    with output.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "class", "score", *(axis + k for k in "1234" for axis in "xy")])
        for name, label, score, points in rows:
            table.writerow([name, hyphenated(label), score, *np.ravel(points)])


def hyphenated(name: str) -> str:
    """Ultralytics' weights spell DOTA's classes with spaces."""
    return name.replace(" ", "-")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), *sys.argv[4:])
