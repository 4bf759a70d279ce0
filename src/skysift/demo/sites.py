"""Places that hold objects. Each is painted around the brush's origin, within RADIUS of it."""

import math

import numpy as np

from skysift.demo.brush import Brush

RADIUS = 380
_PAINTS = np.array(
    [(235, 235, 232), (190, 194, 198), (170, 40, 38), (45, 70, 140), (225, 225, 228), (35, 37, 42)]
)
_WHITE, _GLASS = (236, 237, 238), (40, 50, 62)


def airfield(brush: Brush) -> None:
    rng = brush.rng
    brush.rectangle(620, 330, np.array([150, 149, 143]) + rng.uniform(-25, 15))
    brush.line([(-300, 0), (300, 0)], (205, 180, 70))
    for x in (-225, -75, 75, 225):
        for side in (-1, 1):
            if rng.random() < 0.7:
                _plane(brush.at(x, side * 88, side * math.pi / 2 + rng.normal(0, 0.3)), rng.uniform(70, 115))


def lake(brush: Brush) -> None:
    rng = brush.rng
    brush.disc(310, np.array([38, 72, 88]) + rng.uniform(-10, 10, 3), wobble=0.14)
    for x in (-130, 0, 130):
        for y in (-130, 0, 130):
            if rng.random() < 0.65:
                _ship(
                    brush.at(rng.normal(x, 8), rng.normal(y, 8), rng.uniform(0, math.tau)),
                    rng.uniform(40, 90),
                )


def depot(brush: Brush) -> None:
    rng = brush.rng
    brush.rectangle(400, 330, np.array([98, 99, 101]) + rng.uniform(-12, 20))
    for y in (-130, -65):
        for x in range(-170, 171, 17):
            brush.line([(x - 8.5, y - 14), (x - 8.5, y + 14)], (175, 175, 172))
            if rng.random() < 0.55:
                _car(brush.at(x, y, rng.choice([-1, 1]) * math.pi / 2 + rng.normal(0, 0.04)))
    for x in range(-160, 161, 28):
        if rng.random() < 0.6:
            _truck(brush.at(x, 80, 2 + rng.normal(0, 0.02)), rng.uniform(58, 76))


def courts(brush: Brush) -> None:
    rng = brush.rng
    count, surface = int(rng.integers(2, 6)), rng.choice([(62, 98, 150), (70, 125, 90), (175, 98, 70)])
    brush.rectangle(count * 80 + 20, 170, (84, 122, 92))
    for k in range(count):
        court = brush.at((k - (count - 1) / 2) * 80, 0, math.pi / 2)
        court.rectangle(108, 50, surface)
        court.line([(-54, -25), (54, -25), (54, 25), (-54, 25), (-54, -25)], _WHITE)
        for side in (-1, 1):
            court.line([(-54, side * 19), (54, side * 19)], _WHITE)
            court.line([(side * 29, -19), (side * 29, 19)], _WHITE)
        court.line([(-29, 0), (29, 0)], _WHITE)
        court.line([(0, -28), (0, 28)], _GLASS)
        court.label("tennis-court", 109, 51)


def tank_farm(brush: Brush) -> None:
    rng = brush.rng
    brush.rectangle(400, 300, np.array([160, 150, 130]) + rng.uniform(-20, 10))
    for x in (-140, -47, 47, 140):
        for y in (-95, 0, 95):
            if rng.random() < 0.7:
                tank, radius, shade = brush.at(x, y), rng.uniform(20, 34), rng.uniform(195, 235)
                tank.disc(radius, [shade - 35] * 3, shadow=radius / 4)
                tank.disc(radius - 2, [shade] * 3)
                tank.line([(0, 0), (radius, 0)], [shade - 50] * 3)
                tank.label("storage-tank", 2 * radius, 2 * radius, upright=True)


SITES = (airfield, lake, depot, courts, tank_farm)


def _plane(brush: Brush, length: float) -> None:
    wings = [(0.12, 0.04), (-0.12, 0.46), (-0.17, 0.46), (-0.06, 0.16), (-0.06, 0.04)]
    tail = [(-0.37, 0.02), (-0.47, 0.17), (-0.5, 0.17), (-0.47, 0.02)]
    body = [(0.5, 0.005), (0.46, 0.035), (0.38, 0.05), (-0.28, 0.05), (-0.5, 0.01)]
    brush.mirrored(length * np.array(wings + tail), (205, 208, 212), shadow=length / 25)
    for side in (-1, 1):
        brush.at(0.09 * length, side * 0.16 * length).rectangle(0.1 * length, 0.045 * length, _WHITE)
    brush.mirrored(length * np.array(body), _WHITE, shadow=1)
    brush.line(length * np.array([(-0.34, 0), (-0.49, 0)]), _PAINTS[brush.rng.integers(2, 4)], 2)
    brush.label("plane", length, 0.92 * length)


def _ship(brush: Brush, length: float) -> None:
    hull = length * np.array([(0.5, 0.005), (0.36, 0.09), (0.15, 0.14), (-0.3, 0.14), (-0.5, 0.12)])
    brush.mirrored(hull, _WHITE, shadow=1.5)
    brush.at(-0.36 * length, 0).rectangle(0.2 * length, 0.19 * length, (170, 140, 105))
    brush.mirrored(hull * (0.42, 0.7), _GLASS)
    brush.at(-0.07 * length, 0).rectangle(0.3 * length, 0.18 * length, (220, 222, 225), shadow=1)
    brush.label("ship", length, 0.28 * length)


def _car(brush: Brush) -> None:
    paint, length = _PAINTS[brush.rng.integers(len(_PAINTS))], brush.rng.uniform(20, 24)
    brush.mirrored(
        length * np.array([(0.5, 0.13), (0.42, 0.2), (-0.45, 0.2), (-0.5, 0.15)]), paint, shadow=1.5
    )
    brush.at(-0.06 * length, 0).rectangle(0.56 * length, 0.3 * length, _GLASS)
    brush.at(-0.08 * length, 0).rectangle(0.28 * length, 0.28 * length, paint)
    brush.label("small-vehicle", length + 1, 0.4 * length + 1)


def _truck(brush: Brush, length: float) -> None:
    brush.at(length / 2 - 5, 0).rectangle(10, 11, _PAINTS[brush.rng.integers(4)], shadow=2)
    brush.at(-6, 0).rectangle(length - 12, 12, np.array(_WHITE) - brush.rng.uniform(0, 30), shadow=3)
    brush.label("large-vehicle", length + 1, 13)
