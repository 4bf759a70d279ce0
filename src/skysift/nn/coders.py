"""Boxes as regression targets relative to anchors. All functions take (..., 5) boxes."""

import math
from typing import Protocol

import torch
from torch import Tensor

from skysift.geometry.boxes import into_frame, normalize, wrap

MAX_LOG = abs(math.log(0.016))


class Coder(Protocol):
    size: int

    def encode(self, boxes: Tensor, anchors: Tensor) -> Tensor: ...

    def decode(self, deltas: Tensor, anchors: Tensor) -> Tensor: ...


class Le135Coder:
    """TS4Net's: the centre in the anchor's frame, log sides, and the angle in [-pi/4, 3pi/4)."""

    size = 5

    def encode(self, boxes: Tensor, anchors: Tensor) -> Tensor:
        x, y, w, h, angle = normalize(boxes, -math.pi / 4).unbind(-1)
        ax, ay, aw, ah, aa = anchors.unbind(-1)
        u, v = into_frame(x - ax, y - ay, aa)
        return torch.stack([u / aw, v / ah, _log(w / aw), _log(h / ah), wrap(angle - aa, -math.pi / 4)], -1)

    def decode(self, deltas: Tensor, anchors: Tensor) -> Tensor:
        u, v, w, h, angle = deltas.unbind(-1)
        ax, ay, aw, ah, aa = anchors.unbind(-1)
        x, y = into_frame(u * aw, v * ah, -aa)
        return torch.stack([ax + x, ay + y, aw * _exp(w), ah * _exp(h), wrap(aa + angle, -math.pi / 4)], -1)


class ContinuousCoder:
    """Targets that depend on the rectangle alone, and change smoothly as it turns.

    An angle target jumps where it wraps, and for a square it jumps every quarter turn. Here a shape is its
    log size, its elongation ln(w / h) as a vector at twice the angle, and a unit vector at four times the
    angle, which a square still has. The deltas are the centre's offset and the change in these five numbers.
    """

    size = 7

    def encode(self, boxes: Tensor, anchors: Tensor) -> Tensor:
        offset = (boxes[..., :2] - anchors[..., :2]) / self._side(anchors)
        return torch.cat([offset, self._shape(boxes) - self._shape(anchors)], -1)

    def decode(self, deltas: Tensor, anchors: Tensor) -> Tensor:
        x, y = (anchors[..., :2] + deltas[..., :2] * self._side(anchors)).unbind(-1)
        size, ex, ey, qx, qy = (self._shape(anchors) + deltas[..., 2:]).unbind(-1)
        # Squaring the elongation as a complex number turns it to four times the angle too. The two votes add.
        angle = torch.atan2(qy + 4 * ex * ey, qx + 2 * (ex * ex - ey * ey) + 1e-6) / 4
        stretch, _ = into_frame(ex, ey, 2 * angle)
        side = self._side(anchors)[..., 0]
        size = size - side.log()
        return torch.stack([x, y, side * _exp(size + stretch), side * _exp(size - stretch), angle], -1)

    @staticmethod
    def _side(boxes: Tensor) -> Tensor:
        return (boxes[..., 2:3] * boxes[..., 3:4]).sqrt()

    @staticmethod
    def _shape(boxes: Tensor) -> Tensor:
        w, h, angle = _log(boxes[..., 2]), _log(boxes[..., 3]), boxes[..., 4]
        elongation = [(w - h) * (2 * angle).cos(), (w - h) * (2 * angle).sin()]
        return torch.stack([w + h, *elongation, (4 * angle).cos(), (4 * angle).sin()], -1) / 2


CODERS: dict[str, Coder] = {"le135": Le135Coder(), "continuous": ContinuousCoder()}


def _log(x: Tensor) -> Tensor:
    return x.clamp(min=1e-3).log()


def _exp(x: Tensor) -> Tensor:
    return x.clamp(-MAX_LOG, MAX_LOG).exp()
