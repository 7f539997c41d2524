"""The report's training curves, each with a caption that reads it."""

import re
from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from . import charts

Records = Sequence[dict[str, float]]
"""The logged figures, by step."""

_CLASSES_SHOWN = 9
_STAGE = re.compile(r'[ds]\d+')  # a cascade's stages and a DETR's layers prefix their losses, as adapters do
_READINGS = (
    (80, 'mostly tell the domains apart, so at their depth the domains are not aligned'),
    (60, 'are right more often than not, so the domains are partly aligned there'),
    (40, 'do no better than guess: the domains look alike there, or they never learnt'),
    (0, 'are wrong more often than not: the detector is ahead of them'),
)
_IDLE, _DROWNING = 1, 50  # per cent of the backbone's gradient


def panels(records: Records) -> list[dict[str, str]]:
    """Each ``chart`` with the ``text`` that explains it."""
    if not records:
        return []
    terms, result = list(records[-1]), []
    losses = loss_curves(records)
    if 'detection' in losses:
        _, values = losses['detection']
        start, end = values[0], _late(values)
        reading = 'it learnt the labels' if end < 0.9 * start else 'it has hardly fallen, so it may need longer'
        text = f'The detection loss went from {start:.2f} to {end:.2f}: {reading}.'
    else:
        text = 'The run had no true labels.'
    result.append(dict(chart=charts.curves(losses, 'loss'), text=text))

    # The mean over both domains, so that guessing scores 50.
    names = _having(terms, '.acc_source')
    if accuracies := {name: series(records, [f'{name}.acc_source', f'{name}.acc_target'], 50) for name in names}:
        text = accuracy_caption({name: _late(values) for name, (_, values) in accuracies.items()})
        result.append(dict(chart=charts.curves(accuracies, 'discriminator accuracy, %', chance=50), text=text))
    if shares := {name: _shares(records, f'{name}.gradient_share') for name in _having(terms, '.gradient_share')}:
        text = share_caption({name: fmean(values) for name, (_, values) in shares.items()})
        result.append(dict(chart=charts.curves(shares, 'share of the gradient, %'), text=text))
    if boxes := {term.partition('/')[2]: series(records, [term]) for term in terms if '.boxes/' in term}:
        most = dict(sorted(boxes.items(), key=lambda item: -item[1][1][-1])[:_CLASSES_SHOWN])
        text = 'What the teacher labels in the target. A class near zero is rare there, or is not being found.'
        result.append(dict(chart=charts.curves(most, 'pseudo-boxes per image'), text=text))
    return result


def series(records: Records, terms: Sequence[str], factor: float = 1) -> charts.Curve:
    """The sum of some logged figures, at the steps that have them all."""
    complete = [record for record in records if all(term in record for term in terms)]
    return [record['step'] for record in complete], [factor * sum(record[t] for t in terms) for record in complete]


def loss_curves(records: Records) -> charts.Series:
    """The detector's own logged losses as ``detection``, and those of each adapter or stream under its name."""
    groups: dict[str, list[str]] = {}
    for term in records[-1]:
        owner, _, own = term.partition('/')[0].rpartition('.')
        owner = owner.partition('.')[0]
        if 'loss' in own and term != 'loss':
            groups.setdefault('detection' if not owner or _STAGE.fullmatch(owner) else owner, []).append(term)
    return {name: series(records, terms) for name, terms in groups.items()}


def accuracy_caption(accuracies: dict[str, float]) -> str:
    groups: dict[str, list[str]] = {}
    for name, accuracy in accuracies.items():
        reading = next(text for floor, text in _READINGS if round(accuracy) >= floor)
        groups.setdefault(reading, []).append(f'{name} ({accuracy:.0f}%)')
    sentences = [f'Discriminators that {text}: {", ".join(names)}.' for text, names in groups.items()]
    return ' '.join(['A discriminator guesses which domain a feature came from; 50% is chance.', *sentences])


def share_caption(shares: dict[str, float]) -> str:
    sentences = ["How hard each part pulls on the backbone, beside the detector's loss on true labels."]
    if idle := [f'{name} ({share:.1f}%)' for name, share in shares.items() if share < _IDLE]:
        sentences.append(f'These do next to nothing: {", ".join(idle)}.')
    if loud := [f'{name} ({share:.0f}%)' for name, share in shares.items() if share > _DROWNING]:
        sentences.append(f'This outweighs the detector: {", ".join(loud)}.')
    return ' '.join(sentences)


def _shares(records: Records, term: str) -> charts.Curve:
    """In per cent, and only where it was measured: the log repeats a figure until there is a new one."""
    firsts = [next(repeats) for _, repeats in groupby(records, lambda record: record.get(term))]
    return series(firsts, [term], 100)


def _having(terms: Sequence[str], ending: str) -> list[str]:
    return [term.removesuffix(ending) for term in terms if term.endswith(ending)]


def _late(values: Sequence[float]) -> float:
    return fmean(values[-max(len(values) // 5, 1) :])
