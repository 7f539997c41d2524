"""The page of ``evaluate``: scores, precision–recall curves, confusions and the worst images of each set."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..datasets import ImageSet
from ..datasets.decoding import decode
from ..evaluation import Scores
from . import charts, pages, pictures

_CLASSES_SHOWN, _WORST = 12, 6


def render(run: str, sets: Mapping[str, tuple[ImageSet, Scores]]) -> str:
    return pages.render('scores.html', run=run, sets={name: _section(*own) for name, own in sets.items()})


def _section(images: ImageSet, scores: Scores) -> dict[str, Any]:
    confusion, names = scores.confusion(), scores.classes
    # Of many classes, those with the most errors.
    errors = (confusion.sum(0) + confusion.sum(1) - 2 * confusion.diagonal())[:-1]
    shown = sorted(np.argsort(-errors, kind='stable')[:_CLASSES_SHOWN].tolist())
    curves = {names[label]: own for label in shown if (own := scores.precision.curve(label)).min() >= 0}
    return dict(
        figures=scores.figures,
        curves=charts.precision_recall(curves) if curves else None,
        shown=[names[label] for label in shown],
        confusion=confusion[np.ix_([*shown, -1], [*shown, -1])].tolist(),
        worst=[_worst(images, scores, index) for index in scores.worst(_WORST)],
    )


def _worst(images: ImageSet, scores: Scores, index: int) -> dict[str, Any]:
    image, scene = decode(images.path(index)), scores.scenes[index]
    sides = scene.objects, scene.scored.above(scores.threshold)
    labelled, found = (pictures.data_uri(pictures.draw(image, own.named(scores.classes), 480)) for own in sides)
    return dict(name=images.path(index).name, labelled=labelled, found=found, matches=scores.matches[index])
