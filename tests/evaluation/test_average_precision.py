import contextlib
import io

import numpy as np
import pytest
import torch
from mmdet.evaluation import eval_map
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmdet_da.evaluation import RULES, AP50Metric, Scene, Scores
from mmdet_da.evaluation.domain_distance import proxy_a_distance
from mmdet_da.structures import Detections

LABELS = range(3)


def boxes_of(*rows):
    """Each row is a label, the left edge of a square of 10 pixels, and perhaps a score."""
    boxes = np.float32([[left, 0, left + 10, 10] for _, left, *_ in rows]).reshape(-1, 4)
    return Detections(boxes, np.float32([(*row, 1)[2] for row in rows]), np.int64([row[0] for row in rows]))


def random_scenes(seed):
    """Near misses, duplicates, wrong classes, ignored objects and empty images."""
    rng = np.random.default_rng(seed)
    scenes = []
    for objects, guesses in [(0, 4), (5, 0), (9, 100), *rng.integers(1, 14, (12, 2))]:
        corners = rng.uniform(0, 60, (objects + 1, 2))
        boxes, labels = (
            np.hstack([corners, corners + rng.uniform(15, 60, corners.shape)]),
            rng.integers(3, size=objects + 1),
        )
        aims = rng.integers(objects + 1, size=guesses)
        found = (boxes[aims] + rng.uniform(-6, 6, (guesses, 4))).astype(np.float32)
        named = np.where(rng.random(guesses) < 0.8, labels[aims], rng.integers(3, size=guesses))
        truth, ignored = (
            Detections(boxes[:-1].astype(np.float32), np.ones(objects), labels[:-1]),
            rng.random(objects) < 0.2,
        )
        scores = np.sort(rng.random(guesses).astype(np.float32))[::-1]
        scenes.append(Scene(Detections(found, scores, named), truth[~ignored], truth[ignored]))
    return scenes


@pytest.mark.parametrize('seed', range(4))
def test_voc07_agrees_with_mmdets_eval_map(seed):
    scenes, inclusive = random_scenes(seed), np.float32([0, 0, 1, 1])
    results = [[np.c_[s.found.boxes - inclusive, s.found.scores][s.found.labels == n] for n in LABELS] for s in scenes]
    annotations = [
        dict(bboxes=s.objects.boxes - inclusive, labels=s.objects.labels)
        | dict(bboxes_ignore=s.ignored.boxes - inclusive, labels_ignore=s.ignored.labels)
        for s in scenes
    ]
    _, theirs = eval_map(
        results, annotations, eval_mode='11points', use_legacy_coordinate=True, logger='silent', nproc=1
    )
    assert RULES['voc07'](scenes, 3) == pytest.approx([100 * own['ap'] for own in theirs], abs=1e-3)


@pytest.mark.parametrize('seed', range(6))
def test_coco_scores_and_matches_agree_with_pycocotools(seed):
    def records(part, **more):
        return [
            dict(image_id=n, category_id=label, bbox=[x, y, r - x, b - y], area=(r - x) * (b - y), score=score, **more)
            for n, scene in enumerate(scenes)
            for _, label, score, (x, y, r, b) in getattr(scene, part).named('abc')
        ]

    scenes, truth = random_scenes(seed), COCO()
    objects = [
        dict(own, id=n + 1) for n, own in enumerate(records('objects', iscrowd=0) + records('ignored', iscrowd=1))
    ]
    images, categories = ([dict(id=n) for n in ids] for ids in (range(len(scenes)), LABELS))
    truth.dataset = dict(info={}, images=images, annotations=objects, categories=categories)
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(records('found')), 'bbox')
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    figures, per_class = Scores(scenes, 'abc', 0.4).figures, 100 * evaluation.eval['precision'][0, :, :, 0, -1].mean(0)
    assert RULES['coco'](scenes, 3) == pytest.approx(per_class.tolist()) == list(figures['per_class'].values())
    ours = [
        figures['ap'],
        figures['ap50'],
        figures['ap75'],
        figures['per_size']['small'],
        figures['per_size']['medium'],
    ]
    assert ours == pytest.approx((100 * evaluation.stats[:5]).tolist())
    assert figures['per_size']['large'] is None

    every_size = [own for own in evaluation.evalImgs if own and own['aRng'] == evaluation.params.areaRng[0]]
    counted = [
        own['dtMatches'][0][(np.array(own['dtScores']) >= 0.4) & ~own['dtIgnore'][0].astype(bool)] for own in every_size
    ]
    hits = np.concatenate(counted) > 0
    assert (figures['precision'], figures['recall']) == (hits.mean(), hits.sum() / len(records('objects')))


@pytest.mark.parametrize('rule', RULES)
def test_no_cap_on_an_images_detections_and_none_found_scores_zero(rule):
    crowd = boxes_of(*((0, 20 * n) for n in range(600)))
    assert RULES[rule]([Scene(crowd, crowd, boxes_of())], 2) == [pytest.approx(100), None]
    assert RULES[rule]([Scene(boxes_of(), crowd, boxes_of())], 1) == [0]


@pytest.mark.parametrize('rule', RULES)
def test_a_dont_care_region_excuses_any_class_and_hides_no_object(rule):
    region = Detections(np.float32([[0, 0, 100, 50]]), np.ones(1), np.int64([-1]))
    found, objects = boxes_of((0, 30, 0.9), (1, 60, 0.9), (0, 0, 0.5), (1, 200, 0.5)), boxes_of((0, 0), (1, 200))
    assert RULES[rule]([Scene(found, objects, region)], 2) == pytest.approx([100, 100])
    assert RULES[rule]([Scene(found, objects, boxes_of())], 2) == pytest.approx([50, 50])


def test_confusions_false_boxes_in_empty_images_and_the_worst_images():
    scenes = [
        Scene(boxes_of((0, 0, 0.9)), boxes_of((0, 0)), boxes_of()),
        Scene(boxes_of((0, 0, 0.9), (1, 50, 0.8), (1, 99, 0.1)), boxes_of((1, 0), (0, 99)), boxes_of()),
        Scene(boxes_of((1, 0, 0.9), (1, 20, 0.3), (1, 40, 0.29)), boxes_of(), boxes_of()),
        Scene(boxes_of(), boxes_of(), boxes_of()),
    ]
    scores = Scores(scenes, 'ab', 0.3)
    assert scores.confusion().tolist() == [[1, 0, 1], [1, 0, 0], [0, 3, 0]]
    assert [scores.figures[key] for key in ('precision', 'recall', 'false_per_empty_image')] == [1 / 5, 1 / 3, 1]
    assert scores.worst(9) == [1, 2]
    assert Scores(scenes[:2], 'ab', 0.3).figures['false_per_empty_image'] is None


def test_one_hit_among_many_objects_scores_the_papers_telltale_9_1():
    objects = boxes_of(*((0, 20 * n) for n in range(30)))
    assert RULES['voc07']([Scene(boxes_of((0, 0)), objects, boxes_of())], 1) == [pytest.approx(100 / 11)]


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
