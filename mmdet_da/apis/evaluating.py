"""``evaluate``: scores a run or an export on labelled sets."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..datasets import ImageSet, class_names, read_labelled
from ..engine.acceleration import keeping_freed_memory
from ..errors import InputError, say
from ..evaluation import Scene, Scores
from ..evaluation.average_precision import coco_boxes
from ..files import write_text
from ..structures import Detections
from ..upstream.process_state import without_library_warnings
from ..visualization import score_page
from .ownership import claim, is_page, start_of
from .predictor import Predictor

# Other tools write COCO results too, and not in this layout.
_DUMP = re.compile(r'\[  \]\n|\[ \{"image_id": .*, "category_id": .*, "bbox": .*, "score": [^,]*\}(,| \])\n')


@without_library_warnings()
def evaluate(
    run: str | Path,
    labelled: str | Path | Sequence[str | Path],
    *,
    dump: str | Path | None = None,
    page: str | Path | None = None,
    threshold: float | None = None,
    aliases: class_names.Aliases | Sequence[tuple[str, str]] = (),
    precision: str | None = None,
    device: str | None = None,
    tiles: str = 'auto',
) -> dict[str, Any]:
    """Returns a set's scores. For several sets, it returns each one's under its path.

    Args:
        dump: A file for the detections as COCO results. Several sets get one each: ``NAME-1.json`` and so on.
        page: An HTML file for the curves, the confusion matrix and the worst images.
        threshold: The lowest score that counts in precision, recall and the false boxes. By default the run's own.
        aliases: From a class name in the files to the detector's, beside those that the run was given.
    """
    paths = list(dict.fromkeys(map(str, [labelled] if isinstance(labelled, str | Path) else labelled)))
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f'The threshold is a score from 0 to 1, not {threshold}.')
    dumps = [] if dump is None else [Path(dump).expanduser()]
    if dumps and len(paths) > 1:
        dumps = [dumps[0].with_stem(f'{dumps[0].stem}-{number + 1}') for number in range(len(paths))]
    for path in dumps:
        claim(path, _is_dump)
    if page is not None:
        claim(Path(page).expanduser(), is_page)

    predictor = Predictor(run, precision=precision, device=device, tiles=tiles)
    threshold = predictor.threshold if threshold is None else threshold
    aliases = predictor.backend.aliases | dict(aliases)
    read = {path: _read(path, predictor.classes, aliases) for path in paths}
    with keeping_freed_memory():
        sets = {
            path: (own, Scores(scenes_of(predictor, own), predictor.classes, threshold)) for path, own in read.items()
        }
    for path, (images, scores) in zip(dumps, sets.values(), strict=False):
        write_text(path, _coco_results(images, scores.scenes))
    if page is not None:
        write_text(Path(page).expanduser(), score_page.render(Path(run).absolute().name, sets))
    figures = {path: scores.figures for path, (_, scores) in sets.items()}
    return figures if len(paths) > 1 else figures[paths[0]]


def _read(path: str, classes: list[str], aliases: class_names.Aliases) -> ImageSet:
    """A set with no boxes at all is welcome: it shows the false ones."""
    images = read_labelled(path, 'test')
    images = class_names.with_classes(images, path, classes, aliases, may_be_empty=not len(images.boxes))
    for problem in images.problems:
        say(problem)
    return images


def scenes_of(predictor: Predictor, images: ImageSet) -> list[Scene]:
    """Each image's detections beside its labels."""
    scenes, outcomes = [], predictor.outcomes(map(images.path, range(len(images))))
    for index, found in enumerate(tqdm(outcomes, total=len(images), unit='image', disable=None, leave=False)):
        if isinstance(found, InputError):
            raise found
        own = images.boxes_of(index)
        labelled = Detections(images.boxes[own], np.ones(own.stop - own.start), images.labels[own])
        scenes.append(Scene(found, labelled[~images.ignored[own]], labelled[images.ignored[own]]))
    return scenes


def _coco_results(images: ImageSet, scenes: Sequence[Scene]) -> str:
    """Under a COCO file's own ids, and without the classes that it lacks. In other formats, classes count from 1."""
    ids = images.category_ids or {name: label + 1 for label, name in enumerate(images.classes)}
    results = [
        dict(image_id=image, category_id=ids[own.name], bbox=box, score=own.score)
        for image, scene in zip(images.ids.tolist(), scenes, strict=True)
        for own, box in zip(scene.found.named(images.classes), coco_boxes(scene.found), strict=True)
        if own.name in ids
    ]
    return '[ ' + ',\n  '.join(map(json.dumps, results)) + ' ]\n'


def _is_dump(path: Path) -> bool:
    return bool(_DUMP.match(start_of(path)))
