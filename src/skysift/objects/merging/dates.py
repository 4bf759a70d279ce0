"""Telling overlapping pictures of one time from those of different dates."""

from collections.abc import Sequence
from datetime import timedelta
from difflib import SequenceMatcher
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from skysift.geo.scene import Scene
from skysift.objects.ground.matching import link
from skysift.objects.ground.patches import Patches, likeness
from skysift.objects.ground.plane import Plane
from skysift.objects.ground.sightings import EDGE, Sightings, sightings_of
from skysift.objects.merging.overlaps import Sets
from skysift.stream.parts import Result

BETWEEN_FLIGHTS = timedelta(hours=1)
"""A longer pause between photos begins another date. A change of battery takes less."""
BETWEEN_IMAGES = timedelta(hours=20)
"""The same for map-projected images, whose time may be only that of their export."""
SAME_PICTURE = 0.8
"""The least `likeness` of two copies of one picture, after resampling and compression."""
_SPOTS, _SIDE, _SURE = 4, 48, 0.75


class Split(NamedTuple):
    surveys: list[list[int]]
    """Pictures that show the ground at one time."""
    by_ground: bool
    """Whether any were parted because their shared ground differs."""
    grounds: str | None
    """Why the others were put together, if any were."""


def visits(scenes: Sequence[Scene], pause: timedelta) -> list[int | None]:
    """For each scene that has a time, the number of the spell without a long pause in which it was taken."""
    numbers: list[int | None] = [None] * len(scenes)
    timed, number = sorted((scene.taken, k) for k, scene in enumerate(scenes) if scene.taken), 0
    for (earlier, _), (time, k) in pairwise([*timed[:1], *timed]):
        numbers[k] = number = number + (time - earlier > pause)
    return numbers


def flights(scenes: Sequence[Scene]) -> list[list[int]]:
    """Photos by their times. One without a time goes with the photo before it."""
    numbers = visits(scenes, BETWEEN_FLIGHTS)
    groups: dict[int, list[int]] = {}
    current = next((number for number in numbers if number is not None), 0)
    for k, number in enumerate(numbers):
        current = current if number is None else number
        groups.setdefault(current, []).append(k)
    return list(groups.values())


def split_images(results: Sequence[Result], outlines: np.ndarray, plane: Plane, patches: Patches) -> Split:
    """Map-projected images, by their times and by whether the ground that they share looks the same.

    The largest overlaps are tried first. Images that only abut, or share featureless ground, come last:
    each joins the neighbour whose name is most like its own, unless the two are known to differ.
    """
    scenes = [result.found.scene for result in results]
    pixels, times = np.array([plane.pixel_size(scene) for scene in scenes]), visits(scenes, BETWEEN_IMAGES)
    first, second = shapely.STRtree(outlines).query(outlines, "dwithin", EDGE * pixels)
    pairs = np.unique(np.sort(np.c_[first, second][first != second]), axis=0)
    shared = shapely.intersection(*outlines[pairs.T])
    shared = shapely.buffer(shared, -EDGE * pixels[pairs].max(1), quad_segs=1)
    sets, by_ground, grounds, unsure = Sets(len(scenes)), False, None, []
    foes: dict[int, set[int]] = {k: set() for k in range(len(scenes))}

    def open_question(a: int, b: int) -> bool:
        a, b = sets.root(a), sets.root(b)
        timed = times[a] is not None and times[b] is not None
        return a != b and not (timed and times[a] != times[b]) and all(sets.root(k) != b for k in foes[a])

    def join(a: int, b: int) -> None:
        low, high = sorted((sets.root(a), sets.root(b)))
        sets.join(low, high)
        foes[low] |= foes.pop(high)
        times[low] = times[high] if times[low] is None else times[low]

    share = shapely.area(shared) / shapely.area(outlines)[pairs].min(1)
    for k in np.argsort(-share.round(1), kind="stable"):
        a, b = pairs[k].tolist()
        if not open_question(a, b):
            continue
        same = None
        if not shared[k].is_empty:
            coarse, fine = (results[a], results[b]) if pixels[a] >= pixels[b] else (results[b], results[a])
            tables = [sightings_of(results[number].found, number, plane) for number in (a, b)]
            same = _same_picture(coarse, fine, tables, shared[k], plane, patches)
        if same:
            join(a, b)
            grounds = "the ground that they share looks the same"
        elif same is None:
            unsure.append((a, b))
        else:
            foes[sets.root(a)].add(b)
            foes[sets.root(b)].add(a)
            by_ground = True
    if by_ground or len(set(times) - {None}) > 1:
        names = [str(scene.path) for scene in scenes]
        unsure.sort(key=lambda pair: -SequenceMatcher(None, names[pair[0]], names[pair[1]]).ratio())
    for a, b in unsure:
        if open_question(a, b):
            join(a, b)
            timed = scenes[a].taken and scenes[b].taken
            grounds = grounds or ("their times agree" if timed else "nothing tells them apart")
    return Split(sets.groups(), by_ground, grounds)


def _same_picture(
    a: Result,
    b: Result,
    tables: Sequence[Sightings],
    shared: shapely.Geometry,
    plane: Plane,
    patches: Patches,
) -> bool | None:
    """Whether two images show the same thing on their shared ground; None if nothing there tells.

    Where their boxes do not settle it, a few spots are compared. Objects that only one of them found come
    first, since most ground looks alike from date to date.
    """
    table = Sightings.join(tables)
    table = table[shapely.contains_xy(shared, *table.boxes[:, :2].T) & ~table.cut]
    best = link(table)
    paired = np.bincount(best)[best] > 1
    lone = table[~paired & shapely.contains(shared, table.shapes())]
    exact = paired & (np.linalg.norm(table.boxes[:, :2] - table.boxes[best, :2], axis=1) < 2 * table.pixel)
    if exact.sum() >= max(10, 0.9 * (paired.sum() + len(lone))) and not (lone.scores > _SURE).any():
        return True
    lone, scene = lone[np.argsort(-lone.scores, kind="stable")[:_SPOTS]], a.found.scene
    anywhere = np.random.default_rng(0).uniform(shared.bounds[:2], shared.bounds[2:], (200, 2))
    anywhere = anywhere[shapely.contains_xy(shared, *anywhere.T)][: 3 * _SPOTS]
    sides = np.clip(lone.boxes[:, 2] / plane.pixel_size(scene) + 8, _SIDE / 2, 4 * _SIDE).astype(int).tolist()
    votes: list[bool] = []
    for middle in plane.pixels(scene, np.r_[lone.boxes[:, :2], anywhere]):
        side = sides.pop(0) if sides else _SIDE
        corner = (middle - side / 2).round().astype(int)
        own = patches.read(a.picture, np.r_[corner, corner + side])
        other = patches.warped(b.picture, side, side, partial(plane.between, scene, b.found.scene, corner))
        if (value := likeness(own, other)) is not None:
            votes.append(value >= SAME_PICTURE)
        if votes.count(True) == 3 or votes.count(False) == 2:
            break
    return votes.count(False) < min(2, len(votes)) if votes else None


def lay_out(
    surveys: Sequence[Sequence[int]], scenes: Sequence[Scene], outlines: np.ndarray
) -> list[list[int]]:
    """The pictures of each date, earliest first. Surveys that share no ground may be of one date."""
    owner = np.zeros(len(scenes), int)
    for number, members in enumerate(surveys):
        owner[list(members)] = number
    # Shrunk, since to abut is not to share ground.
    inner = shapely.buffer(outlines, -shapely.length(outlines) / 1000, quad_segs=1)
    first, second = owner[shapely.STRtree(inner).query(inner, "intersects")]
    clashes = set(zip(first[first != second].tolist(), second[first != second].tolist(), strict=True))
    if not clashes:
        return [list(range(len(scenes)))]
    days = [min((time for k in members if (time := scenes[k].taken)), default=None) for members in surveys]
    dates: list[list[int]] = []
    for number in sorted(range(len(surveys)), key=lambda number: str(days[number])):
        for date in dates:
            if str(days[date[0]])[:10] == str(days[number])[:10] and all(
                (number, k) not in clashes for k in date
            ):
                date.append(number)
                break
        else:
            dates.append([number])
    return [sorted(k for number in date for k in surveys[number]) for date in dates]
