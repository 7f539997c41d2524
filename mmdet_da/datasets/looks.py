"""Changes of an image's look that leave its objects where they are. Images are (H, W, 3) floats from 0 to 255."""

from collections.abc import Callable, Collection

import cv2
import numpy as np
from numpy.random import Generator


def _hue(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Turns the colours about the grey axis, by any angle."""
    turn, _ = cv2.Rodrigues(np.full(3, rng.uniform(-np.pi, np.pi) / np.sqrt(3)))
    return cv2.transform(image, turn)


def _grey(image: np.ndarray, rng: Generator) -> np.ndarray:
    return cv2.transform(image, np.tile(rng.dirichlet([4, 4, 4]), (3, 1)))


def _negative(image: np.ndarray, rng: Generator) -> np.ndarray:
    return 255 - _grey(image, rng)


def _flat(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Even areas within dark outlines, as in a drawing."""
    smooth = cv2.medianBlur(image.clip(0, 255).astype(np.uint8), 5)
    edges = cv2.Canny(smooth, 60, 140)[..., None] / np.float32(255)
    step = np.float32(rng.uniform(16, 64))
    return (smooth // step + 0.5) * step * (1 - edges * np.float32(rng.uniform(0.3, 1)))


def _haze(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Blends towards an even light, more in some parts than in others."""
    corners = rng.uniform(0.15, 0.6) * rng.uniform(0.5, 1.5, (3, 2)).astype(np.float32)
    clear = cv2.resize(corners, image.shape[1::-1])[..., None]
    return image * clear + np.float32(rng.uniform(130, 230)) * (1 - clear)


def _dark(image: np.ndarray, rng: Generator) -> np.ndarray:
    return cv2.pow(image.clip(0, 255) / 255, rng.uniform(1.3, 2.5)) * np.float32(255 * rng.uniform(0.3, 0.9))


def _blur(image: np.ndarray, rng: Generator) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 2))


def _noise(image: np.ndarray, rng: Generator) -> np.ndarray:
    return image + rng.standard_normal(image.shape, np.float32) * np.float32(rng.uniform(0.03, 0.2) * image.std())


LOOKS: dict[str, Callable[[np.ndarray, Generator], np.ndarray]] = dict(
    hue=_hue, grey=_grey, negative=_negative, flat=_flat, haze=_haze, dark=_dark, blur=_blur, noise=_noise
)
"""In the order in which they are applied."""


def restyled(image: np.ndarray, looks: Collection[str], jitter: float, rng: Generator) -> np.ndarray:
    """Returns bytes. ``jitter`` is the most by which brightness, contrast and tint change first, as a share."""
    mean = image.mean((0, 1), dtype=np.float32)
    gain = (1 + rng.uniform(-jitter, jitter)) * (1 + rng.uniform(-jitter, jitter, 3) / 3)
    offset = mean * (1 - gain) + 100 * (rng.uniform(-jitter, jitter) + rng.uniform(-jitter, jitter, 3) / 3)
    changed = cv2.transform(image.astype(np.float32), np.column_stack([np.diag(gain), offset]))
    for name, look in LOOKS.items():
        if name in looks:
            changed = look(changed, rng)
    return changed.round().clip(0, 255).astype(np.uint8)
