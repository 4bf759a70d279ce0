"""mmrotate's five detectors with seeded weights, imported and compared with it number for number."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch

import skysift
from benchmarks.agreement import agreement, as_rows
from benchmarks.arguments import parser_for
from benchmarks.peers.seeded import seeded
from skysift.datasets.classes import DOTA_CLASSES
from skysift.datasets.loading import read_dataset
from skysift.geometry import from_corners
from skysift.imagery import open_raster
from skysift.nn.network import Network
from skysift.nn.targets import KNOWN_STRIDE, Targets
from skysift.runtime.bundle import Manifest, read_manifest
from skysift.runtime.model import Model
from skysift.runtime.torch_engine import TorchEngine, load_network

NAMES = ("retinanet-o", "retinanet-o-le135", "faster-rcnn-o", "roi-transformer", "s2anet", "oriented-rcnn")
REFERENCE = Path(__file__).parent / "peers" / "mmrotate_reference.py"
RECORD = Path(__file__).parents[1] / "tests" / "training" / "mmrotate"


def main() -> None:
    parser = parser_for("benchmarks.parity", __doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=NAMES, help=f"of {', '.join(NAMES)}")
    parser.add_argument("--mmrotate", required=True, help="the Python that has mmrotate 0.3.4")
    parser.add_argument("--record", action="store_true", help="renew the narrow answers that the tests keep")
    args = parser.parse_args()
    batch, agreed = noise_batch() if args.record else real_batch(args.data), True
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.savez(folder / "batch.npz", **batch)
        size = "narrow" if args.record else "full"
        subprocess.run([args.mmrotate, "-W", "ignore", REFERENCE, folder, size, *args.names], check=True)
        for name in args.names:
            theirs = dict(np.load(folder / f"{name}.npz"))
            agreed &= compare(folder / f"{name}.pth", theirs, batch)
            if args.record:
                record(folder / f"{name}.pth", theirs)
    raise SystemExit(0 if agreed else 1)


def compare(checkpoint: Path, theirs: dict, batch: dict) -> bool:
    folder = checkpoint.with_suffix("")
    skysift.import_checkpoint(checkpoint, folder)
    manifest = read_manifest(folder)
    network, image = load_network(folder, manifest), batch["images"][0]
    with_onnx = as_rows(skysift.detect(image, model=folder, min_score=0.05, device="cpu"))
    with_torch, losses = detections(network, manifest, image), head_losses(network, batch)
    pairs = {
        "ONNX against mmrotate": (with_onnx, theirs["found"]),
        "ONNX against PyTorch": (with_onnx, with_torch),
    }
    results, gap = (
        {name: agreement(*pair) for name, pair in pairs.items()},
        abs(losses - theirs["losses"]).max(),
    )
    print(f"{folder.name}: scores from {with_onnx[:, 5].min():.2f} to {with_onnx[:, 5].max():.2f}")
    print(*(f"  {name}: {result}" for name, result in results.items()), sep="\n")
    print(f"  losses {losses.round(4)} against {theirs['losses'].round(4)}: within {gap:.1e}")
    print(f"  with ties left to rounding, mmrotate's are {theirs['noisy_losses'].round(4)}", flush=True)
    return all(result.same for result in results.values()) and len(with_onnx) >= 50 and gap <= 1e-3


def detections(network: Network, manifest: Manifest, image: np.ndarray) -> np.ndarray:
    model = Model(manifest, TorchEngine(network, torch.device("cpu")))
    return as_rows(skysift.detect(image, model=model, min_score=0.05))


@torch.no_grad()
def head_losses(network: Network, batch: dict) -> np.ndarray:
    losses = network(*tensors_of(batch))
    return np.array([value for name, value in losses.items() if name not in ("oan", "scout")])


def tensors_of(batch: dict) -> tuple[torch.Tensor, Targets]:
    images, boxes, *others = (torch.from_numpy(batch[k]) for k in ("images", "boxes", "labels", "windows"))
    cells = (side // KNOWN_STRIDE for side in images.shape[1:3])
    return images, Targets(
        boxes.float(), *others, torch.ones(len(images), int(batch["classes"]), *cells).bool()
    )


def whole_tile(batch: dict) -> np.ndarray:
    """A 1024 px tile of four different quarters, so that no two places score alike."""
    halves = np.concatenate(batch["images"], 1)
    return np.concatenate([halves, halves[::-1, ::-1]])


def real_batch(data: Path) -> dict:
    """The first two val tiles that hold ten objects or more, of two classes or more."""
    tiles = read_dataset(data / "dota-tiles", "val").images
    tiles = [tile for tile in tiles if len(tile.names) >= 10 and len(set(tile.names)) > 1][:2]
    images = []
    for tile in tiles:
        with open_raster(tile.image) as raster:
            images.append(raster.read(0, 0, raster.width, raster.height).rgb)
    return {
        "images": np.stack(images),
        "boxes": from_corners(np.concatenate([tile.corners for tile in tiles])),
        "labels": np.array([DOTA_CLASSES.index(name) for tile in tiles for name in tile.names]),
        "windows": np.repeat(np.arange(len(tiles)), [len(tile.names) for tile in tiles]),
        "classes": 15,
    }


def noise_batch() -> dict:
    """Blotches at three scales, and boxes up to the window's size. NumPy keeps this stream fixed."""
    rng = np.random.RandomState(0)
    blotches = [rng.randint(0, 86, (2, 224 // n, 256 // n, 3)).repeat(n, 1).repeat(n, 2) for n in (1, 8, 32)]
    lengths = np.geomspace(40, 220, 12)
    boxes = np.c_[
        rng.uniform(40, 190, (12, 2)), lengths, lengths * rng.uniform(0.4, 0.9, 12), rng.uniform(-3, 3, 12)
    ]
    return {
        "images": sum(blotches).astype(np.uint8),
        "boxes": boxes,
        "labels": np.arange(12) % 3,
        "windows": np.arange(12) % 2,
        "classes": 3,
    }


def record(checkpoint: Path, theirs: dict) -> None:
    """Keep mmrotate's answers, and what `replay` needs to make the checkpoint again."""
    content = torch.load(checkpoint, weights_only=True)
    weights = {key: value.numpy() for key, value in content["state_dict"].items()}
    changed = {k: v for k, v in weights.items() if v.ndim and not np.array_equal(v, seeded(k, v.shape))}
    shapes = [" ".join([key, *map(str, value.shape)]) for key, value in weights.items()]
    config = content["meta"]["config"]
    RECORD.mkdir(exist_ok=True)
    np.savez_compressed(RECORD / f"{checkpoint.stem}.npz", shapes=shapes, config=config, **theirs, **changed)


def replay(name: str) -> tuple[dict, dict]:
    """The content of a recorded checkpoint, and mmrotate's answers."""
    kept = dict(np.load(RECORD / f"{name}.npz"))
    shapes = {key: tuple(map(int, shape)) for key, *shape in map(str.split, kept["shapes"])}
    weights = {
        key: torch.tensor(kept[key] if key in kept else seeded(key, shapes[key]) if shapes[key] else 0)
        for key in shapes
    }
    return {"state_dict": weights, "meta": {"config": str(kept["config"]), "CLASSES": DOTA_CLASSES[:3]}}, kept


if __name__ == "__main__":
    main()
