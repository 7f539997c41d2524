"""Whether a run has worked on its target, judged with no target labels."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

_LOST = 25  # sureness below which a detector has failed
_ALIEN = 35  # resemblance below which it has found other things than the source's
_CLEAR = 5  # points by which it must differ from the baseline's

_TRY = (
    'Check with `mmdet-da inspect` that the target shows the classes of the source. Then try another --image-size, '
    'more --iters, or a few labelled target images as a second --source.'
)


class Verdict(NamedTuple):
    verdict: Literal['helped', 'unclear', 'failed']
    reason: str
    advice: str


def judge(run: Mapping[str, Any], baseline: Mapping[str, Any] | None) -> Verdict:
    """Both are what ``analysis.json`` holds. The baseline is the same recipe, trained without the target."""
    sure = f'Its sureness on the target is {run["sureness"]:.0f} of 100'
    if run['sureness'] < _LOST:
        return Verdict('failed', f'{sure}: it finds little, or other things in each view of an image.', _TRY)
    if (alike := run.get('resemblance')) is not None and alike < _ALIEN:
        reason = f"What it finds does not look like the source's objects: their resemblance is {alike:.0f} of 100."
        return Verdict('failed', reason, _TRY)
    if baseline is None or 'sureness' not in baseline:
        reason = f'{sure}, so it finds objects there, but there is no baseline to set it against.'
        return Verdict('unclear', reason, 'Look at its detections. --baseline measures what the target has added.')
    gains = [run[key] - baseline[key] for key in ('sureness', 'stability')]
    reason = f"{sure}. Against the baseline's that is {gains[0]:+.0f}, and its stability {gains[1]:+.0f}."
    if min(gains) >= _CLEAR:
        return Verdict('helped', reason, 'Look at its detections before you rely on it.')
    if max(gains) <= -_CLEAR:
        return Verdict('failed', reason, 'Use the baseline, or try another --method.')
    return Verdict('unclear', reason, 'Label a few target images, and score both runs with `mmdet-da evaluate`.')
