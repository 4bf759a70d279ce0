"""The few places where NumPy and PyTorch are spelled differently. Nothing here imports PyTorch."""

import sys
from typing import Any

import numpy as np

type Array = Any
"""A NumPy array or a PyTorch tensor."""


def namespace(array: Array) -> Any:
    """The module, `numpy` or `torch`, whose functions take `array`."""
    torch = sys.modules.get("torch")
    return torch if isinstance(array, getattr(torch, "Tensor", ())) else np


def floating(array: Array) -> Array:
    """`array` in float32 at least: half precision cannot tell neighbouring pixels apart."""
    xp = namespace(array)
    if xp is np:
        array = np.asarray(array)
        return array.astype(np.result_type(array.dtype, np.float32), copy=False)
    return array.to(xp.promote_types(array.dtype, xp.float32))


def cast(array: Array, dtype: str) -> Array:
    xp = namespace(array)
    return array.astype(dtype, copy=False) if xp is np else array.to(getattr(xp, dtype))


def arange(count: int, like: Array) -> Array:
    return namespace(like).arange(count, device=like.device)


def expand_ranges(starts: Array, counts: Array) -> tuple[Array, Array]:
    """Every (i, k) with starts[i] <= k < starts[i] + counts[i], as two flat arrays."""
    xp = namespace(counts)
    owner = np.repeat(np.arange(len(counts)), counts) if xp is np else xp.repeat_interleave(counts)
    return owner, arange(len(owner), owner) + (starts + counts - xp.cumsum(counts, 0))[owner]
