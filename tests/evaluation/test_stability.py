import numpy as np
import pytest

from mmdet_da.evaluation.stability import stability
from mmdet_da.structures import Detections


def found(*rows):
    """Each row is a 10 px box's left edge, its score and its class."""
    left, scores, labels = np.array(rows, float).reshape(-1, 3).T
    return Detections(np.stack([left, 0 * left, left + 10, 0 * left + 10], 1), scores, labels)


def test_a_worked_example():
    first, second = found((0, 0.9, 0), (50, 0.5, 0), (80, 0.6, 1)), found((1, 0.8, 0), (56, 0.4, 0), (80, 0.5, 1))
    # Class 0: one match, over the mean of 1.4 and 1.2. Class 1: over the source's two objects. Class 2 has none.
    assert stability([(first, second)], [1, 2, 0]) == pytest.approx(100 * (0.72 / 1.3 + 0.3 / 2) / 2)


@pytest.mark.parametrize(
    ('first', 'second', 'expected'),
    [([(0, 1, 0)], [(0, 1, 0)], 100), ([], [], 0), ([(0, 1, 0)], [], 0), ([(0, 1, 0)], [(0, 1, 1)], 0)],
)
def test_the_ends_of_the_scale(first, second, expected):
    assert stability([(found(*first), found(*second))], [1]) == expected
