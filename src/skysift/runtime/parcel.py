"""A model as plain values, for a machine that shares no disk with this one."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from skysift.errors import SkysiftError
from skysift.runtime.bundle import MANIFEST
from skysift.runtime.loading import load
from skysift.runtime.model import Model


@dataclass(frozen=True)
class Parcel:
    """It pickles; with a function inside, as far as that function does."""

    files: dict[str, bytes] = field(repr=False)
    function: dict[str, Any] | None = None
    """The arguments of `load` for a model that is a function."""

    @classmethod
    def of(cls, model: Model) -> Self:
        if model.origin is None and model.function is None:
            raise SkysiftError("only a model that skysift.load returned can be sent to other machines")
        return cls(model.origin.contents() if model.origin else {}, model.function)

    def load(self, device: str = "auto") -> Model:
        with tempfile.TemporaryDirectory(prefix="skysift-") as scratch:
            folder = Path(scratch)
            for name, content in self.files.items():
                (folder / name).write_bytes(content)
            if self.function is not None:
                model = load(**self.function, device=device, scout=folder if self.files else None)
            else:
                model = load(folder if MANIFEST in self.files else folder / next(iter(self.files)), device)
        model.origin = None
        return model
