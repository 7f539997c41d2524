"""Which runs can be set against each other."""

import json
from collections.abc import Sequence
from typing import Any

Protocol = dict[str, Any]
"""A run's ``protocol``, with its splits among the other entries."""

_SPLITS = ('test', 'source', 'target')
_SHAPES_THE_SCORE = (
    *('ap_rule', *_SPLITS, 'fog_level', 'weights', 'image_scale', 'steps', 'detector', 'classes'),
    *('source_images_per_step', 'optimiser', 'views_and_average', 'fixed_views', 'test_settings'),
)


def differing(protocols: Sequence[Protocol]) -> list[str]:
    """The entries that shape a score and are not the same in all."""
    return [key for key in _SHAPES_THE_SCORE if len(_values(protocols, key)) > 1]


def baselines(protocols: Sequence[Protocol]) -> list[int | None]:
    """Returns the index of each adapted run's baseline: the run most like it of those with its seed and no target."""
    candidates = [index for index, own in enumerate(protocols) if not own.get('target')]

    def nearest(run: Protocol) -> int | None:
        paired = [index for index in candidates if protocols[index].get('seed') == run.get('seed')]
        return min(paired, key=lambda index: len(differing([run, protocols[index]])), default=None)

    return [nearest(run) if run.get('target') else None for run in protocols]


def _values(protocols: Sequence[Protocol], key: str) -> set[str]:
    """A run that has no test set, draws no target images or does not record an entry differs from none in that."""
    if key == 'image_scale':  # choosing it may be part of a method
        protocols = [own for own in protocols if 'chosen_from_the_target' not in own]
    values = [own[key] for own in protocols if key in own and (own[key] or key not in ('ap_rule', *_SPLITS))]
    if key in _SPLITS:  # the same data may lie in two places
        unused = 'path' if all('fingerprint' in split for split in values) else 'fingerprint'
        values = [{name: own for name, own in split.items() if name != unused} for split in values]
    return {json.dumps(value, sort_keys=True) for value in values}
