"""Adjusting the cameras of a flight together, so that their photos agree with each other and with the tags.

It is a bundle adjustment over nearly flat ground. Each camera has six unknowns: east, north, height, and
turns about those three axes. The flight has three more: the lens's distortion, and the errors that all its
heights and all its yaws have in common.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from skysift.geo import georef
from skysift.geo.camera import Camera, attitude
from skysift.objects.ground.plane import Plane
from skysift.objects.merging.ties import Tie, reduction

RELIEF = 1.5
"""Metres by which a tie point is expected to lie above or below the ground's plane."""
WRONG_YAW = 30.0
"""Degrees. A recorded yaw this far from what the pixels show is set aside."""
_STEPS, _NEAREST = 12, 25
_OUTLIER = 3.0
"""In standard deviations."""


@dataclass(frozen=True, eq=False)
class Flight:
    cameras: list[Camera]
    blocks: np.ndarray
    """(N,) a number that photos share if tie points join them, directly or through others."""
    turned: np.ndarray
    """(N,) whose recorded yaw was set aside."""
    spots: np.ndarray
    """(M, 3) east, north and height of tie points, on the plane."""

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.spots[:, :2])

    def terrain(self, points: np.ndarray) -> np.ndarray:
        """(K,) the height of the ground at (K, 2) points, as the nearest tie points show it."""
        if len(self.spots) < _NEAREST:
            return np.zeros(len(points))
        return np.median(self.spots[self._tree.query(points, _NEAREST)[1], 2], 1)


def adjust(cameras: Sequence[Camera], ties: Sequence[Tie], plane: Plane) -> Flight:
    """`ties` number the photos by their places in `cameras`. A photo without ties keeps its camera."""
    count = len(cameras)
    places = georef.reproject(np.array([(c.lon, c.lat) for c in cameras]), georef.WGS84, plane.crs)
    links = _plausible(cameras, places, ties) if ties else None
    if links is None or not len(links.pairs):
        return Flight(list(cameras), np.arange(count), np.zeros(count, bool), np.zeros((0, 3)))
    yaws = _yaw_corrections(cameras, places, links)
    turned = abs(yaws) > WRONG_YAW
    started = [
        replace(camera, yaw=camera.yaw + yaw, yaw_error=WRONG_YAW)
        if wrong or camera.yaw_error > 90
        else camera
        for camera, yaw, wrong in zip(cameras, yaws.tolist(), turned, strict=True)
    ]
    bundle = _Bundle(started, places, links.pairs, links.points)
    for step in range(_STEPS):
        if bundle.improve() < 0.01 and step > 2:
            break
    good = np.median(np.linalg.norm(bundle.residuals(), axis=-1), 1) < _OUTLIER
    blocks = connected_components(_graph(links.pairs[good], np.ones(good.sum()), count), directed=False)[1]
    tied = np.bincount(blocks)[blocks] > 1
    adjusted = [bundle.camera(k) if tied[k] else cameras[k] for k in range(count)]
    return Flight(adjusted, blocks, turned & tied, bundle.spots(good))


class _Links(NamedTuple):
    """Pairs of photos. Places on the ground are complex numbers, east plus i north."""

    pairs: np.ndarray
    """(P, 2) cameras."""
    points: np.ndarray
    """(P, 2, K, 2) pixels."""
    turns: np.ndarray
    """(P,) what the second photo's ground is multiplied by to lie as the first's."""
    baselines: np.ndarray
    """(P,) from the first camera to the second, as the first's photo and tags show it."""


def _plausible(cameras: Sequence[Camera], places: np.ndarray, ties: Sequence[Tie]) -> _Links:
    """The ties that put their cameras about as far apart, and as high, as the tags do."""
    pairs, points = np.array([tie[:2] for tie in ties]), np.array([tie.points for tie in ties])
    ground = [
        [cameras[k].to_ground(own) for k, own in zip(pair, both, strict=True)]
        for pair, both in zip(pairs, points, strict=True)
    ]
    first, second = (np.array(ground) @ [1, 1j]).swapaxes(0, 1)
    a, b = first - first.mean(1, keepdims=True), second - second.mean(1, keepdims=True)
    turns = (a * b.conj()).sum(1) / np.maximum((abs(b) ** 2).sum(1), 1e-9)
    baselines = first.mean(1) - turns * second.mean(1)
    recorded = np.linalg.norm(places[pairs[:, 1]] - places[pairs[:, 0]], axis=1)
    errors = np.array([camera.position_error + 0.05 * camera.height for camera in cameras])[pairs].sum(1)
    far = recorded > errors  # The ground may lie well above or below the take-off point.
    scale = np.median(abs(baselines[far]) / recorded[far]) if far.sum() > 2 else 1
    fits = abs(abs(baselines) - scale * recorded) < scale * (errors + recorded / 2)
    fits &= (abs(turns) > 2 / 3) & (abs(turns) < 3 / 2)
    return _Links(pairs[fits], points[fits], turns[fits], baselines[fits])


def _graph(pairs: np.ndarray, weights: np.ndarray, count: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((weights, tuple(pairs.T)), (count, count))


def _yaw_corrections(cameras: Sequence[Camera], places: np.ndarray, links: _Links) -> np.ndarray:
    """(N,) rough degrees to add to each yaw, however wrong it is.

    Tie points give the photos' rotations against each other. What remains, the rotation of a whole block,
    comes from the directions in which the drone moved; or, if it hardly moved, from the yaws that agree best.
    """
    count = len(cameras)
    tree = minimum_spanning_tree(_graph(links.pairs, abs(links.baselines) + 1e-3, count))
    between = {}
    for (a, b), turn in zip(links.pairs.tolist(), (links.turns / abs(links.turns)).tolist(), strict=True):
        between[a, b], between[b, a] = turn, 1 / turn
    turns, blocks = np.ones(count, complex), connected_components(tree, directed=False)[1]
    for block in np.flatnonzero(np.bincount(blocks) > 1):
        members, parents = breadth_first_order(tree, np.argmax(blocks == block), directed=False)
        for member in members[1:].tolist():
            turns[member] = turns[parents[member]] * between[parents[member], member]
        inside = blocks[links.pairs[:, 0]] == block
        first, second = links.pairs[inside].T
        seen, recorded = turns[first] * links.baselines[inside], (places[second] - places[first]) @ [1, 1j]
        if abs(seen).max() > 4 * cameras[members[0]].position_error:
            whole = (recorded * seen.conj()).sum()
        else:
            voters = turns[members[:200]]
            whole = voters[abs(voters[:, None] - voters).sum(1).argmin()].conj()
        turns[members] *= np.exp(1j * np.angle(whole))
    return -np.degrees(np.angle(turns))


class _Bundle:
    """Robust Gauss-Newton. `_own` holds each camera's six changes, and `_shared` the flight's three."""

    def __init__(
        self, cameras: Sequence[Camera], places: np.ndarray, pairs: np.ndarray, points: np.ndarray
    ) -> None:
        self._cameras, self._pairs = cameras, pairs
        self._centres = np.c_[places, [camera.height for camera in cameras]]
        self._rotations = np.array([camera.rotation for camera in cameras])
        sizes, focals = np.array([c.size for c in cameras]), np.array([c.focal for c in cameras])
        self._flat = (points - sizes[pairs][:, :, None] / 2) / focals[pairs][:, :, None, None]
        self._own, self._shared = np.zeros((len(cameras), 6)), np.zeros(3)
        # A point is found to within about a matched pixel, which covers more ground the further off it is.
        centres, angle = (
            self._centres[pairs][:, :, None],
            np.array([reduction(c.size) for c in cameras]) / focals,
        )
        away = ((self._ground(self._own[pairs], 0) - centres[..., :2]) ** 2).sum(-1)
        self._noise = (angle[pairs][..., None] * (centres[..., 2] + away / centres[..., 2])).mean(1)
        self._prior = self._priors()

    def _priors(self) -> sparse.csr_matrix:
        """The matrix that takes all the unknowns to their distances from the tags, in standard deviations."""
        count, heights = len(self._cameras), self._centres[:, 2]
        place, tilt, yaw = np.array([(c.position_error, c.tilt_error, c.yaw_error) for c in self._cameras]).T
        own = np.c_[place, place, 0.5 + 0.01 * heights, np.radians(np.c_[tilt, tilt, yaw])]
        spreads = np.r_[own.ravel(), 0.1, 0.1 * np.median(heights), np.radians(5)]
        rows = np.arange(count) * 6
        common = sparse.csr_matrix(
            (
                np.ones(2 * count),
                (np.r_[rows + 2, rows + 5], np.repeat([6 * count + 1, 6 * count + 2], count)),
            ),
            (len(spreads),) * 2,
        )
        return sparse.diags(1 / spreads) @ (sparse.identity(len(spreads)) - common)

    def _ground(self, changes: np.ndarray, distortion: float) -> np.ndarray:
        """(P, 2, K, 2) where each photo of each pair puts the tie points, given (P, 2, 6) `changes`."""
        turns = Rotation.from_rotvec(changes[..., 3:].reshape(-1, 3)).as_matrix().reshape(-1, 2, 3, 3)
        depth = 1 + distortion * (self._flat**2).sum(-1, keepdims=True)
        rays = np.concatenate([self._flat, depth], -1) @ (turns @ self._rotations[self._pairs]).swapaxes(
            -1, -2
        )
        centres = (self._centres[self._pairs] + changes[..., :3])[:, :, None]
        return centres[..., :2] + rays[..., :2] * (centres[..., 2:] / np.maximum(-rays[..., 2:], 0.05))

    def _gaps(self, ground: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """(P, K, 2) between the photos of each pair, in standard deviations, along their parallax and across.

        A point above the plane is displaced along the line between the cameras, so less is expected there.
        """
        centres = self._centres[self._pairs] + self._own[self._pairs, :3]
        baseline = (centres[:, 1, :2] - centres[:, 0, :2]) @ [1, 1j]
        # Without this factor, the gaps could be closed by shrinking the whole flight.
        heights = self._centres[self._pairs, 2].sum(1)
        factor = heights / (heights + changes[..., 2].sum(1)) * np.exp(-1j * np.angle(baseline))
        gaps = ((ground[:, 0] - ground[:, 1]) @ [1, 1j]) * factor[:, None]
        parallax = (abs(baseline) * RELIEF / (heights / 2))[:, None]
        return np.stack([gaps.real / np.hypot(self._noise, parallax), gaps.imag / self._noise], -1)

    def residuals(self) -> np.ndarray:
        changes = self._own[self._pairs]
        return self._gaps(self._ground(changes, self._shared[0]), changes)

    def improve(self) -> float:
        """Take a step, and return about how many metres the cameras' ground moved."""
        changes, distortion, small = self._own[self._pairs], self._shared[0], 1e-5
        ground = self._ground(changes, distortion)
        gaps = self._gaps(ground, changes)
        slopes = np.empty((*gaps.shape, 13))
        for k in range(6):
            nudged = changes + small * np.eye(6)[k]
            moved = self._ground(nudged, distortion)
            for side in (0, 1):
                which = np.arange(2) == side
                mixed = (
                    np.where(which[:, None, None], moved, ground),
                    np.where(which[:, None], nudged, changes),
                )
                slopes[..., 6 * side + k] = self._gaps(*mixed)
        slopes[..., 12] = self._gaps(self._ground(changes, distortion + small), changes)
        slopes -= gaps[..., None]
        # Cauchy's weights, on a scale that narrows as the photos come together.
        sizes = np.linalg.norm(gaps, axis=-1, keepdims=True)
        weights = (1 + (sizes / max(2 * np.median(sizes), 1)) ** 2) ** -0.5
        slopes *= weights[..., None] / small
        slopes, gaps = slopes.reshape(len(gaps), -1, 13), (gaps * weights).reshape(len(gaps), -1, 1)

        total = self._own.size + 3
        columns = np.c_[(self._pairs[..., None] * 6 + np.arange(6)).reshape(-1, 12), [total - 3] * len(gaps)]
        places = np.repeat(columns, 13, 1).ravel(), np.tile(columns, 13).ravel()
        normal = sparse.csc_matrix(((slopes.swapaxes(1, 2) @ slopes).ravel(), places), (total, total))
        gradient = np.bincount(columns.ravel(), (slopes.swapaxes(1, 2) @ gaps).ravel(), total)
        offsets = self._prior @ np.r_[self._own.ravel(), self._shared]
        prior = sparse.diags((1 + (offsets / _OUTLIER) ** 2) ** -0.5) @ self._prior  # A tag may be wrong too.
        normal, gradient = (
            normal + prior.T @ prior,
            gradient + prior.T @ (prior @ np.r_[self._own.ravel(), self._shared]),
        )
        # The matrix is positive definite, so it needs no pivoting, which would make its factors dense.
        factors = splu(normal.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        step = -factors.solve(gradient)
        own = step[:-3].reshape(-1, 6)
        self._own, self._shared = self._own + own, self._shared + step[-3:]
        self._own[:, 2] = np.maximum(self._own[:, 2], -0.9 * self._centres[:, 2])
        return float(np.quantile(abs(own[:, :3]).sum(1) + abs(own[:, 3:]).sum(1) * self._centres[:, 2], 0.9))

    def camera(self, k: int) -> Camera:
        """Its position's error stays: most of a GPS receiver's is the same all through a flight."""
        east, north, up = self._own[k, :3].tolist()
        camera = self._cameras[k].moved(east, north)
        yaw, pitch, roll = attitude(Rotation.from_rotvec(self._own[k, 3:]).as_matrix() @ camera.rotation)
        camera = replace(camera, height=camera.height + up, yaw=yaw, pitch=pitch, roll=roll)
        return replace(camera, distortion=float(self._shared[0]), yaw_error=1.5, tilt_error=1.0)

    def spots(self, pairs: np.ndarray) -> np.ndarray:
        """(M, 3) where the two rays of each tie point of these pairs meet, if they are far from parallel."""
        changes = self._own[self._pairs]
        ground = self._ground(changes, self._shared[0])[pairs]
        centres = (self._centres[self._pairs] + changes[..., :3])[pairs, :, None]
        slopes = (centres[..., :2] - ground) / centres[..., 2:]
        closing, gaps = slopes[:, 1] - slopes[:, 0], ground[:, 0] - ground[:, 1]
        clear = (closing**2).sum(-1) > 0.1**2
        heights = (gaps * closing).sum(-1)[clear] / (closing**2).sum(-1)[clear]
        return np.c_[ground[:, 0][clear] + slopes[:, 0][clear] * heights[:, None], heights]
