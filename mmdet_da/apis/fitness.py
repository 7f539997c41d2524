"""Whether a detector suits a set's objects: their sizes, and how many an image has."""

import math

from mmengine.config import Config

from ..config_tree import first, nodes
from ..datasets import ImageSet, checks
from ..models.crowds import USUAL_CAP

_SMALLEST = 4  # pixels, for a detector without anchors


def small_boxes(images: ImageSet, cfg: Config) -> list[str]:
    """A problem if many boxes would overlap no anchor of this config enough to be taught."""
    scale, anchors = first(cfg.test_dataloader, 'scale'), first(cfg.model.detector, 'anchor_generator') or {}
    smallest: float = _SMALLEST
    if anchors.get('scales') and (overlap := first(cfg.model.detector, 'min_pos_iou')):
        smallest = min(anchors['scales']) * min(anchors['strides']) * math.sqrt(overlap)
    return checks.small_boxes(images, scale, smallest) if scale else []


def make_room(cfg: Config, objects: int) -> list[str]:
    """Raises the detector's caps to twice this many objects in an image. Returns a problem if it lacks queries."""
    detector = cfg.model.detector
    if queries := detector.get('num_queries'):
        for node in nodes(detector.get('test_cfg')):
            node['max_per_img'] = max(node.get('max_per_img', queries), min(2 * objects, queries))
        problem = f'An image has {objects} objects, and this detector finds at most num_queries={queries}. Raise that.'
        return [problem] if objects > queries else []
    for node in nodes([detector.get('test_cfg'), first(detector.get('train_cfg'), 'rpn_proposal')]):
        # Several candidates and proposals lie on each object, and one detection.
        needed = dict(nms_pre=10 * objects, max_per_img=(2 if 'score_thr' in node else 4) * objects)
        node.update({key: count for key, count in needed.items() if USUAL_CAP <= node.get(key, 0) < count})
    return []
