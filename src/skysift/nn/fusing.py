"""Compiling the hot parts of a training step into few kernels.

A light network has thousands of tiny operations, and a large card spends most of a step waiting for Python
to launch them. Only parts without data-dependent branches are marked; the code between them runs as it is.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps

import torch

VARIANTS = 64
"""How many shapes and kinds of network one part may be compiled for."""
_FUSING = ContextVar("fusing", default=False)


def fusable[**Arguments, Result](
    *, ragged: bool = False
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Marks a function that is compiled within `fusing`: for each shape, or if `ragged` once for all."""

    def mark(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        compiled = cache(lambda: torch.compile(function, dynamic=ragged))

        @wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            plain = torch.compiler.is_compiling() or not _FUSING.get()
            return (function if plain else compiled())(*args, **kwargs)

        return call

    return mark


@contextmanager
def fusing(enabled: bool) -> Iterator[None]:
    if enabled:
        torch._dynamo.config.recompile_limit = VARIANTS
    token = _FUSING.set(enabled)
    try:
        yield
    finally:
        _FUSING.reset(token)
