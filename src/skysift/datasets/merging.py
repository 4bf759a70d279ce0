"""Moving results on patches back onto their whole images, as the DOTA devkit does."""

from dataclasses import replace

import numpy as np

from skysift.datasets.formats.task_files import Results, numbered, suppress
from skysift.datasets.patches import parse_patch_name
from skysift.errors import SkysiftError

_LEAST_PATCH_SIZE = 32
"""mmrotate's patch names hold the patch's size where the devkit's hold the rate of resizing."""


def merged(results: Results, threshold: float) -> Results:
    """A box removes the lower-scoring boxes of its class and image whose IoU with it is above `threshold`."""
    patches = []
    for name in results.images:
        if (patch := parse_patch_name(name)) is None or not patch[1]:
            raise SkysiftError(f"the results' image {name!r} is not a patch name such as 'P0001__1__824___0'")
        patches.append(patch)
    images = numbered(patch[0] for patch in patches)
    places = np.array([patch[1:] for patch in patches], float).reshape(-1, 1, 3)[results.owners]
    rates = np.where(places[..., :1] < _LEAST_PATCH_SIZE, places[..., :1], 1)
    owners = np.array([images[patch[0]] for patch in patches], int)[results.owners]
    corners = (results.corners + places[..., 1:]) / rates
    return suppress(replace(results, corners=corners, owners=owners, images=tuple(images)), threshold)
