"""A constant-velocity Kalman filter for many objects at once, in a keyframe's pixels and in seconds.

Noise is stated in units of the object's size, which for a car is about its length. So one set of figures
serves every resolution and frame rate. An oblong object speeds up along its length, and only a moving one
swerves.
"""

import numpy as np

from skysift.geometry.homography import carry_boxes, jacobians

STATE = np.dtype(
    [("key", "i4"), ("time", "f8"), ("box", "f8", 5), ("velocity", "f8", 2), ("covariance", "f8", (4, 4))]
)
"""The covariance is that of the box's centre and the velocity."""

_JITTER, _CUT_JITTER = 0.05, 0.25
"""Of a box's centre, and of one that the frame's edge cuts."""
_SPEED, _ACCELERATION = 3.0, 0.4
_TURN, _MAX_SWERVE = 0.5, 0.5
"""Radians a second, and the sideways acceleration at which drivers turn less sharply."""
_TAILS = 8
"""The degrees of freedom of the Student's t distribution that errors follow."""


def size_of(boxes: np.ndarray) -> np.ndarray:
    return 1.5 * np.sqrt(boxes[:, 2] * boxes[:, 3])


def jitter(boxes: np.ndarray, whole: np.ndarray | bool = True) -> np.ndarray:
    """(N, 2, 2) the covariance of the centres."""
    variance = (np.where(whole, _JITTER, _CUT_JITTER) * size_of(boxes)) ** 2 + 0.5
    return variance[:, None, None] * np.eye(2) + _JITTER**2 / 2 * _lengthwise(boxes)


def begin(key: int, time: float, boxes: np.ndarray, whole: np.ndarray) -> np.ndarray:
    states = np.zeros(len(boxes), STATE)
    states["key"], states["time"], states["box"] = key, time, boxes
    states["covariance"][:, :2, :2] = jitter(boxes, whole)
    # A cut box's shape says nothing of where the object faces.
    anyway = np.where(whole, 0, size_of(boxes) ** 2)[:, None, None] * np.eye(2)
    states["covariance"][:, 2:, 2:] = _SPEED**2 * (_lengthwise(boxes) + anyway)
    return states


def predict(states: np.ndarray, time: np.ndarray | float) -> np.ndarray:
    ahead, boxes, velocity = states.copy(), states["box"], states["velocity"]
    seconds = (time - states["time"])[:, None, None]
    turn = np.minimum(_TURN, _MAX_SWERVE * size_of(boxes) / (np.hypot(*velocity.T) + 1e-9))
    swerve = velocity[:, ::-1] * (-1, 1) * turn[:, None]
    noise = (_ACCELERATION**2 * _lengthwise(boxes) + swerve[:, :, None] * swerve[:, None]) * seconds
    covariance = ahead["covariance"]
    covariance[:, :2] += seconds * covariance[:, 2:]
    covariance[:, :, :2] += seconds * covariance[:, :, 2:]
    covariance[:, :2, :2] += noise * seconds**2 / 3
    covariance[:, :2, 2:] += noise * seconds / 2
    covariance[:, 2:, :2] += noise * seconds / 2
    covariance[:, 2:, 2:] += noise
    ahead["box"][:, :2] += velocity * seconds[:, 0]
    ahead["time"] = time
    return ahead


def correct(states: np.ndarray, centres: np.ndarray, noise: np.ndarray) -> None:
    """Update predicted `states` in place."""
    covariance = states["covariance"]
    gain = covariance[:, :, :2] @ np.linalg.inv(covariance[:, :2, :2] + noise)
    change = (gain @ (centres - states["box"][:, :2])[:, :, None])[:, :, 0]
    states["box"][:, :2] += change[:, :2]
    states["velocity"] += change[:, 2:]
    covariance -= gain @ covariance[:, :2]


def carry(states: np.ndarray, homography: np.ndarray, key: int) -> np.ndarray:
    """The states in another keyframe; NaN for those behind it."""
    carried = states.copy()
    carried["key"], carried["box"] = key, carry_boxes(homography, states["box"])
    step = jacobians(homography, states["box"][:, :2], carried["box"][:, :2])
    both = np.zeros((len(states), 4, 4))
    both[:, :2, :2] = both[:, 2:, 2:] = step
    carried["velocity"] = (step @ states["velocity"][:, :, None])[:, :, 0]
    carried["covariance"] = both @ states["covariance"] @ both.swapaxes(1, 2)
    return carried


def distance(errors: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """(N,) squared Mahalanobis lengths."""
    return (errors * np.linalg.solve(covariance, errors[:, :, None])[:, :, 0]).sum(1)


def surprise(errors: np.ndarray, covariance: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(N,) the negative log density of (N, D) `errors`, in units of the objects' `sizes`."""
    count = errors.shape[1]
    spread = np.linalg.slogdet(covariance)[1] / 2 + count * np.log(np.sqrt(2 * np.pi) / sizes)
    return (_TAILS + count) / 2 * np.log1p(distance(errors, covariance) / _TAILS) + spread


def reach(centres: np.ndarray, covariance: np.ndarray, sigmas: float = 4) -> np.ndarray:
    """(N, 4) hulls that hold nearly all of each distribution."""
    half = sigmas * np.sqrt(covariance[:, [0, 1], [0, 1]])
    return np.concatenate([centres - half, centres + half], 1)


def _lengthwise(boxes: np.ndarray) -> np.ndarray:
    """(N, 2, 2) a spread of one size along each box, and the less across it the more slender it is."""
    along = np.stack([np.cos(boxes[:, 4]), np.sin(boxes[:, 4])], 1)
    across = np.maximum((boxes[:, 3] / boxes[:, 2]) ** 4, 0.02)[:, None, None]
    spread = (1 - across) * along[:, :, None] * along[:, None] + across * np.eye(2)
    return spread * size_of(boxes)[:, None, None] ** 2
