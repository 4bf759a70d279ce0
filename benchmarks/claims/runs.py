"""The models behind the tables, each trained from a recipe."""

import argparse
import sys
from functools import partial
from pathlib import Path

import skysift
from benchmarks.arguments import parser_for
from skysift.runtime.bundle import MANIFEST

RECIPES = Path(__file__).parents[2] / "recipes" / "claims"
log = partial(print, file=sys.stderr)


def parser_with_runs(module: str, description: str | None, scenes: bool = False) -> argparse.ArgumentParser:
    parser = parser_for(module, description, scenes)
    parser.add_argument(
        "--runs", type=Path, default=Path("runs"), help="keeps the models; a rerun carries on"
    )
    return parser


def trained(recipe: str, data: Path, runs: Path, start: str | None = None) -> Path:
    folder = runs / recipe
    if not (folder / MANIFEST).exists():
        skysift.train(data, folder, model=start, config=RECIPES / f"{recipe}.toml", log=log)
    return folder
