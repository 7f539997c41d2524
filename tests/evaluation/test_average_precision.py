import contextlib
import io

import numpy as np
import pytest
import torch
from mmdet.evaluation import eval_map
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmdet_da.evaluation import AP50Metric, ap50
from mmdet_da.evaluation.average_precision import Scene
from mmdet_da.evaluation.domain_distance import proxy_a_distance

LABELS = range(3)


def random_scenes(seed):
    """Near misses, duplicates, wrong classes, ignored objects, empty images, and over 100 detections of a class."""
    rng = np.random.default_rng(seed)
    scenes = []
    for objects, guesses in [(0, 4), (5, 0), (9, 400), *rng.integers(1, 14, (12, 2))]:
        corners = rng.uniform(0, 60, (objects + 1, 2))
        boxes, labels = (
            np.hstack([corners, corners + rng.uniform(15, 40, corners.shape)]),
            rng.integers(3, size=objects + 1),
        )
        aims = rng.integers(objects + 1, size=guesses)
        found = (boxes[aims] + rng.uniform(-6, 6, (guesses, 4))).astype(np.float32)
        named = np.where(rng.random(guesses) < 0.8, labels[aims], rng.integers(3, size=guesses))
        truth = boxes[:-1].astype(np.float32), labels[:-1], rng.random(objects) < 0.2
        scenes.append(Scene(found, rng.random(guesses).astype(np.float32), named, *truth))
    return scenes


@pytest.mark.parametrize('seed', range(4))
def test_voc07_agrees_with_mmdet(seed):
    scenes, inclusive = random_scenes(seed), np.float32([0, 0, 1, 1])
    results = [[np.c_[s.boxes - inclusive, s.scores][s.labels == label] for label in LABELS] for s in scenes]
    annotations = [
        {
            f'{key}{suffix}': values[keep]
            for suffix, keep in (('', ~s.ignored), ('_ignore', s.ignored))
            for key, values in (('bboxes', s.true_boxes - inclusive), ('labels', s.true_labels))
        }
        for s in scenes
    ]
    _, theirs = eval_map(
        results, annotations, eval_mode='11points', use_legacy_coordinate=True, logger='silent', nproc=1
    )
    assert [ap50(scenes, label, 'voc07') for label in LABELS] == pytest.approx(
        [100 * c['ap'] for c in theirs], abs=1e-3
    )


@pytest.mark.parametrize('seed', range(8))
def test_coco_agrees_with_pycocotools(seed):
    def record(image, label, box, **more):
        x1, y1, x2, y2 = box.tolist()
        return dict(image_id=image, category_id=int(label), bbox=[x1, y1, x2 - x1, y2 - y1], area=100, **more)

    scenes, truth = random_scenes(seed), COCO()
    rows = [(n, *row) for n, s in enumerate(scenes) for row in zip(s.true_labels, s.true_boxes, s.ignored, strict=True)]
    objects = [record(*row[:3], iscrowd=int(row[3]), id=place + 1) for place, row in enumerate(rows)]
    rows = [(n, *row) for n, s in enumerate(scenes) for row in zip(s.labels, s.boxes, s.scores, strict=True)]
    images, categories = ([dict(id=n) for n in ids] for ids in (range(len(scenes)), LABELS))
    truth.dataset = dict(info={}, images=images, annotations=objects, categories=categories)
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes([record(*row[:3], score=float(row[3])) for row in rows]), 'bbox')
        evaluation.evaluate()
        evaluation.accumulate()
    theirs = 100 * evaluation.eval['precision'][0, :, :, 0, -1].mean(0)
    assert [ap50(scenes, label, 'coco') for label in LABELS] == pytest.approx(theirs.tolist())


def test_one_hit_among_many_objects_scores_the_papers_telltale_9_1():
    boxes = np.float32([[20 * n, 0, 20 * n + 10, 10] for n in range(30)])
    scene = Scene(boxes[:1], np.ones(1), np.zeros(1), boxes, np.zeros(30), np.zeros(30, bool))
    assert ap50([scene], 0, 'voc07') == pytest.approx(100 / 11)


def test_classes_without_objects_are_left_out_and_no_labels_give_no_score():
    found = dict(bboxes=torch.tensor([[0.0, 0, 9, 9]]), scores=torch.ones(1), labels=torch.ones(1))
    metric = AP50Metric('coco')
    metric.dataset_meta = dict(classes=('car', 'bus'))
    metric.process(None, [dict(pred_instances=found, gt_instances=found)])
    assert metric.evaluate(1) == {'coco/ap50': 100, 'coco/ap50/bus': 100}
    metric.process(None, [dict(pred_instances=found)])
    assert metric.evaluate(1) == {}


def test_proxy_a_distance_is_2_apart_and_near_0_together():
    source, target = np.random.default_rng(0).normal(size=(2, 200, 8))
    assert proxy_a_distance(source, target + 5) == 2
    assert proxy_a_distance(source, target) < 0.3
    assert proxy_a_distance(source[:3], target) is None
