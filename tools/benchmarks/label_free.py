"""Checks what ``adapt`` concludes without target labels against those labels, for the runs of a study.

The first table has each run on its own target, judged against the baseline of its seed. A baseline knows no target, so
in the second it meets other domains too, most of them hopeless.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from harness import heading, row

from mmdet_da.apis import Predictor
from mmdet_da.apis.analysing import analyse
from mmdet_da.apis.evaluating import scenes_of
from mmdet_da.apis.runs import Run
from mmdet_da.datasets import class_names, read_labelled
from mmdet_da.evaluation.scores import Scores
from mmdet_da.evaluation.verdict import judge

BASELINE = 'source-only-strong'


def scores(predictor: Predictor, domain: Path, *thresholds: float) -> list[dict[str, Any]]:
    """At each threshold. A domain with none of the detector's classes has an AP of 0."""
    path = str(domain / 'test.json')
    images = read_labelled(path, 'test')
    if not set(images.classes) & set(predictor.classes):
        return [dict(ap50=0.0)]
    kept = class_names.with_classes(images, path, predictor.classes, {})
    scenes = scenes_of(predictor, kept)
    return [Scores(scenes, predictor.classes, threshold).figures for threshold in thresholds]


def f1(figures: dict[str, Any]) -> float:
    return 200 * figures['precision'] * figures['recall'] / max(figures['precision'] + figures['recall'], 1e-9)


def domain(run: Run, stream: str) -> Path:
    return Path(run.config().train_dataloader.dataset[stream].path[0]).parent


def analysis(run: Run) -> dict[str, Any] | None:
    path = run.folder / 'analysis.json'
    return json.loads(path.read_bytes()) if path.is_file() else None


def own_target(run: Run) -> None:
    predictor, measured = Predictor(run.folder), analysis(run) or {}
    own, usual, *others = scores(predictor, domain(run, 'target'), predictor.threshold, 0.3, *np.arange(1, 20) / 20)
    baseline = run.folder.parents[1] / BASELINE / run.folder.name
    verdict = judge(measured, None if baseline == run.folder else analysis(Run(baseline))).verdict
    false = ['–' if (count := each['false_per_empty_image']) is None else f'{count:.2f}' for each in (own, usual)]
    figures = own['ap50'], f1(own), max(map(f1, others)), scores(predictor, domain(run, 'source'), 0.3)[0]['ap50']
    row(*run.folder.parts[-3:], verdict, own['threshold'], *false, *(f'{x:.1f}' for x in figures))


def other_target(run: Run, target: Path) -> None:
    predictor = Predictor(run.folder)
    predictor.backend.cfg.train_dataloader.dataset.target.path = [str(target / 'train')]
    measured = analyse(predictor.backend)
    figures = scores(predictor, target, 0.3)[0]['ap50'], measured['sureness'], measured['resemblance']
    shown = ('–' if value is None else f'{value:.0f}' for value in figures)
    row(domain(run, 'source').name, target.name, *shown, judge(measured, None).verdict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('work_dir', type=Path)
    parser.add_argument('--others', nargs='*', type=Path, default=[], help="domains for seed 0's baselines to meet")
    args = parser.parse_args()
    runs = [Run(path.parent) for path in sorted(args.work_dir.glob('*/*/seed-*/results.json'))]
    heading('Task', 'Method', 'Seed', 'Verdict', 'Threshold', 'False', 'At 0.3', 'AP50', 'F1', 'Best F1', 'Source AP50')
    for run in runs:
        own_target(run)
    heading('Source', 'Target', 'AP50', 'Sureness', 'Resemblance', 'Verdict')
    for source, run in {domain(own, 'source'): own for own in runs if own.folder.match(f'{BASELINE}/seed-0')}.items():
        for target in args.others:
            if target.absolute() != source:
                other_target(run, target)


if __name__ == '__main__':
    main()
