"""Making a picture look as another sensor, season or processing chain would have it."""

import cv2
import numpy as np

_LUMA = np.array([0.299, 0.587, 0.114])
_LEVELS = np.linspace(0, 1, 256)[:, None]


def relight(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Saturation, hue, white balance, exposure, contrast and haze; now and then grey or false colour."""
    saturation = 0 if rng.random() < 0.06 else rng.uniform(0.5, 1.6)
    leak = rng.normal(0, 0.08, (3, 3))
    mix = saturation * (np.eye(3) + leak - leak.mean(1, keepdims=True)) + (1 - saturation) * _LUMA
    if rng.random() < 0.05:
        mix = mix[rng.permutation(3)]
    curve = _LEVELS ** np.exp(rng.normal(0, 0.22)) * np.exp(rng.normal(0, 0.18) + rng.normal(0, 0.04, 3))
    curve = 0.4 + (curve - 0.4) * np.exp(rng.normal(0, 0.15))
    if rng.random() < 0.15:
        curve += rng.uniform(0, 0.55) * (rng.uniform(0.6, 0.95) + rng.normal(0, 0.03, 3) - curve)
    elif rng.random() < 0.06:
        curve *= rng.uniform(0.3, 0.7)
    return _toned(cv2.transform(rgb, mix), curve)


def hazy(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Seen through thick haze or thin cloud."""
    veil = rng.uniform(0.65, 0.95) + rng.normal(0, 0.02, 3)
    return _toned(rgb, _LEVELS + rng.uniform(0.35, 0.7) * (veil - _LEVELS))


def dark(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At dusk, or in a cloud's shadow."""
    return _toned(rgb, _LEVELS * rng.uniform(0.2, 0.5) * np.exp(rng.normal(0, 0.08, 3)))


def snowy(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Empty ground as if under snow: grey, and nearly white but for its darkest parts."""
    grey = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    white = rng.uniform(0.85, 1) + rng.normal(0, 0.015, 3)
    return _toned(grey, white * (1 - (1 - _LEVELS) ** rng.uniform(3, 10)))


def _toned(rgb: np.ndarray, curve: np.ndarray) -> np.ndarray:
    return cv2.LUT(rgb, (curve.clip(0, 1) * 255).round().astype(np.uint8)[None])


def degrade(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur or sharpening, sensor noise and JPEG artefacts, each now and then."""
    focus = rng.random()
    if focus < 0.12:
        rgb = cv2.GaussianBlur(rgb, (5, 5), rng.uniform(0.5, 1.3))
    elif focus < 0.27:
        amount = rng.uniform(0.4, 1.5)
        rgb = cv2.addWeighted(rgb, 1 + amount, cv2.GaussianBlur(rgb, (5, 5), 1.1), -amount, 0)
    if rng.random() < 0.2:
        grain: np.ndarray = np.frombuffer(rng.bytes(rgb.size), np.uint8).reshape(rgb.shape)
        if rng.random() < 0.5:
            grain = cv2.cvtColor(np.ascontiguousarray(grain[..., 0]), cv2.COLOR_GRAY2RGB)
        strength = rng.uniform(0.02, 0.12)
        rgb = cv2.addWeighted(rgb, 1, grain, strength, -127.5 * strength)
    if rng.random() < 0.15:
        _, data = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 92))])
        rgb = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
    return rgb
