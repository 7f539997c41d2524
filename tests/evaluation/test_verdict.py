import numpy as np
import pytest
import torch

from mmdet_da.evaluation.resemblance import describe, resemblance
from mmdet_da.evaluation.verdict import judge


def analysis(sureness, stability):
    return dict(sureness=sureness, stability=stability)


@pytest.mark.parametrize(
    ('run', 'baseline', 'verdict'),
    [
        (analysis(70, 50), analysis(55, 35), 'helped'),
        (analysis(70, 35), analysis(55, 35), 'unclear'),  # surer of fewer things
        (analysis(56, 36), analysis(55, 35), 'unclear'),
        (analysis(55, 35), analysis(70, 50), 'failed'),
        (analysis(15, 15), analysis(0, 0), 'failed'),
        (analysis(15, 15), None, 'failed'),
        (analysis(90, 90), None, 'unclear'),
        (analysis(90, 90) | dict(resemblance=60), analysis(55, 35), 'helped'),
        (analysis(90, 90) | dict(resemblance=20), analysis(55, 35), 'failed'),  # sure of something else
        (analysis(90, 90), dict(stability=10), 'unclear'),  # an analysis of format 1
    ],
)
def test_the_verdict(run, baseline, verdict):
    assert judge(run, baseline).verdict == verdict


def test_resemblance_is_the_weighted_cosine_to_the_nearest_object():
    tokens = torch.zeros(2, 8, 16)
    tokens[0, :, :8], tokens[:, :, 8:] = 2, torch.tensor([3.0, 4.0])[:, None, None]
    left, both, none = (describe(tokens, np.array([[1, 1, 6, 6], [9, 2, 15, 7]])[:count]) for count in (1, 2, 0))
    chances = [np.array([0.25, 0.75]), np.zeros(0)]
    assert resemblance([both, none], chances, [left, none]) == pytest.approx(100 * (0.25 + 0.75 * 3 / 5))
    assert resemblance([both, none], chances, [both]) == pytest.approx(100)
    assert resemblance([both, none], chances, [none]) is resemblance([none], chances[1:], [left]) is None
