"""Predicting crowded images whole, though a detector's config caps its proposals and its detections."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmdet.structures import SampleList
from torch import Tensor

from ..config_tree import nodes

USUAL_CAP = 100  # a lower one is a choice, and is kept
_SURE, _FULL = 0.5, 0.4  # an image is crowded if detections of this score fill this share of the cap
_FACTORS = (4, 16)


def detection_cap(detector: Any) -> int | None:
    """The lowest cap in the detector's test config, or None if it is not one that may be raised."""
    caps = _settings(detector, 'max_per_img')
    last = next((node for node in caps if 'score_thr' in node), None)  # a DETR has none: its queries are its cap
    if last is None or min(node['max_per_img'] for node in caps) < USUAL_CAP:
        return None
    return min(node['max_per_img'] for node in caps)


def predict_whole(detector: Any, images: Tensor, samples: SampleList, rescale: bool, grow: bool) -> SampleList:
    """The detector's predictions. A crowded image's are made again, with four and then sixteen times the room."""
    samples, cap = detector.predict(images, samples, rescale=rescale), detection_cap(detector)
    if not (grow and cap):
        return samples
    crowded = list(range(len(samples)))
    for before, factor in zip((1, *_FACTORS), _FACTORS, strict=False):
        found = [sample.pred_instances for sample in samples]
        room = _FULL * cap * before
        crowded = [n for n in crowded if len(found[n]) > room and (found[n].scores > _SURE).sum() > room]
        if not crowded:
            break
        # The whole batch again, since adapters and labellers keep what they see of it.
        with _caps_times(detector, factor):
            again = detector.predict(images, [type(own)(metainfo=own.metainfo) for own in samples], rescale=rescale)
        for index in crowded:
            samples[index].pred_instances = again[index].pred_instances
    return samples


def _settings(detector: Any, key: str) -> list[dict[str, Any]]:
    """The dicts of its parts' test configs that have this key, each once."""
    heads = (detector, *detector.children())
    found = {id(node): node for head in heads for node in nodes(getattr(head, 'test_cfg', None))}
    return [node for node in found.values() if node.get(key, 0) > 0]


@contextmanager
def _caps_times(detector: Any, factor: int) -> Iterator[None]:
    caps = [(node, key, node[key]) for key in ('max_per_img', 'nms_pre') for node in _settings(detector, key)]
    for node, key, cap in caps:
        node[key] = cap * factor
    try:
        yield
    finally:
        for node, key, cap in caps:
            node[key] = cap
