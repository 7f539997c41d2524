"""Which runs can be set against each other."""

import json
from collections.abc import Sequence
from typing import Any

Protocol = dict[str, Any]
"""A run's ``protocol``, with its splits among the other entries."""

_SHAPES_THE_SCORE = (
    *('ap_rule', 'test', 'source', 'target', 'fog_level', 'weights', 'image_scale', 'steps', 'detector', 'classes'),
    *('source_images_per_step', 'optimiser', 'views_and_average', 'test_settings'),
)


def differing(protocols: Sequence[Protocol]) -> list[str]:
    """The entries that shape a score and are not the same in all."""
    return [key for key in _SHAPES_THE_SCORE if len({_comparable(own, key) for own in protocols} - {None}) > 1]


def baselines(protocols: Sequence[Protocol]) -> list[int | None]:
    """Returns the index of each adapted run's baseline: the run most like it of those with its seed and no target."""
    candidates = [index for index, own in enumerate(protocols) if not own.get('target')]

    def nearest(run: Protocol) -> int | None:
        paired = [index for index in candidates if protocols[index].get('seed') == run.get('seed')]
        return min(paired, key=lambda index: len(differing([run, protocols[index]])), default=None)

    return [nearest(run) if run.get('target') else None for run in protocols]


def _comparable(protocol: Protocol, key: str) -> str | None:
    """A run that has no test set, draws no target images or does not record an entry differs from none in that."""
    value = protocol.get(key)
    if key not in protocol or (value is None and key in ('ap_rule', 'test', 'target')):
        return None
    if isinstance(value, dict) and 'fingerprint' in value:  # the same data may lie in two places
        value = {name: own for name, own in value.items() if name != 'path'}
    return json.dumps(value, sort_keys=True)
