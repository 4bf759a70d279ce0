"""mmrotate's seconds for one tile and for one training step. Usage: mmrotate_speed.py FOLDER NAME

FOLDER holds batch.npz with a tile, and receives the checkpoint, NAME.pth, and the results, NAME.npz.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from clock import seconds_each
from mmrotate_models import build, detect, inputs, read_config, save, spread_outputs, total_losses, truth_of


def main(folder: Path, name: str) -> None:
    config, batch = read_config(name), dict(np.load(folder / "batch.npz"))
    model, tile = build(config), inputs(config, batch["tile"][None])
    spread_outputs(model, *tile)
    save(model, config, folder / f"{name}.pth", 15)
    found = []
    per_tile = seconds_each(lambda: found.append(detect(model, *tile)), warm=True)
    results = {"found": found[0], "per_tile": per_tile}
    np.savez(folder / f"{name}.npz", **results, per_step=np.nan)  # In case its steps are stopped.
    optimiser, truth = torch.optim.SGD(model.parameters(), 1e-6, 0.9), truth_of(config, batch)
    model.train()

    def step() -> None:
        optimiser.zero_grad()
        sum(total_losses(model, truth)).backward()
        torch.nn.utils.clip_grad_norm_([p for p in model.parameters() if p.grad is not None], 35)
        optimiser.step()

    np.savez(folder / f"{name}.npz", **results, per_step=seconds_each(step))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
