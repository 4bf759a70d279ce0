"""Cutting a dataset into patches, as the DOTA devkit does."""

import re

_PATCH_NAME = re.compile(r"(.+)__(\d+(?:\.\d+)?)__(\d+)___(\d+)")


def parse_patch_name(name: str) -> tuple[str, float, int, int] | None:
    """The image id, rate, x and y in `{id}__{rate}__{x}___{y}`; None for any other name."""
    match = _PATCH_NAME.fullmatch(name)
    return (match[1], float(match[2]), int(match[3]), int(match[4])) if match else None
