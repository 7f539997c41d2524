"""What is wrong with a set beyond its headers: pixels that cannot be decoded, blank images, boxes too small."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ImageStat
from tqdm import tqdm

from ..errors import InputError
from ..prefetching import prefetch
from .decoding import decode
from .image_set import ImageSet
from .readers.files import some

_BLANK = 1.0  # the deviation, in grey levels, under which an image shows nothing
_NOTABLE = 0.1  # the share of a class's boxes from which their size is worth a word


def decode_all(images: ImageSet, indices: Sequence[int]) -> tuple[dict[int, str], list[str]]:
    """Decodes these images. Returns the fault of each that cannot be, by index, and a problem if most are blank."""
    faults, blank = {}, []
    outcomes = prefetch(_deviation, map(images.path, indices))
    for index, outcome in zip(tqdm(indices, unit='image', disable=None, leave=False, delay=1), outcomes, strict=True):
        if isinstance(outcome, InputError):
            faults[index] = str(outcome)
        elif outcome < _BLANK:
            blank.append(images.path(index))
    if 2 * len(blank) <= len(indices):
        return faults, []
    return faults, [
        f'{len(blank)} of {len(indices)} images are blank, so nothing can be learnt of them: {some(blank)}.'
    ]


def _deviation(path: Path) -> float | InputError:
    try:
        return max(ImageStat.Stat(decode(path, at_least=64)).stddev)
    except InputError as error:
        return error


def small_boxes(images: ImageSet, scale: Sequence[int], smallest: float) -> list[str]:
    """A problem if many boxes of a class come out under ``smallest`` pixels a side in images resized to ``scale``."""
    factors = np.minimum(max(scale) / images.sizes.max(1), min(scale) / images.sizes.min(1))
    sides = np.sqrt((images.boxes[:, 2:] - images.boxes[:, :2]).prod(1)) * factors[images.images]
    small = np.bincount(images.labels[~images.ignored & (sides < smallest)], minlength=len(images.classes))
    counts = images.counts()
    shares = [
        f'{own / count:.0%} of {name}'
        for (name, count), own in zip(counts.items(), small.tolist(), strict=True)
        if own > _NOTABLE * count
    ]
    if not shares:
        return []
    return [
        f'{small.sum()} of {sum(counts.values())} boxes are too small to learn ({some(shares)}): under {smallest:.0f} '
        f'pixels at the training size of {max(scale)}×{min(scale)}. Give --tile-size, or raise --image-size.'
    ]
