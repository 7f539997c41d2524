import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmdet_da.evaluation.stability import USUAL_THRESHOLD, choose_threshold, stability, sureness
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


def test_sureness_pools_the_classes_and_knows_no_count_of_objects():
    first, second = found((0, 0.9, 0), (50, 0.5, 0), (80, 0.6, 1)), found((1, 0.8, 0), (56, 0.4, 0), (80, 0.5, 1))
    pairs = [(first, second)] * 2
    assert sureness(pairs) == pytest.approx(100 * (0.72 + 0.3) / 1.85)
    assert sureness(pairs + [(found(), found())] * 50) == sureness(pairs)
    assert sureness([(found(), found())]) == 0


def test_the_threshold_lies_between_what_both_views_find_and_what_one_does():
    first = found((0, 0.9, 0), (20, 0.8, 0), (40, 0.62, 0), (60, 0.61, 0))
    assert 0.62 < choose_threshold([(first, found((0, 0.9, 0), (20, 0.9, 0), (40, 0.9, 1)))]) <= 0.8
    assert choose_threshold([(first, first)]) <= 0.61
    assert choose_threshold([(first, found())]) == choose_threshold([(found(), found())]) == USUAL_THRESHOLD


ROWS = st.lists(st.tuples(st.integers(0, 40), st.floats(0, 1), st.integers(0, 1)), max_size=5)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(ROWS, ROWS), min_size=1, max_size=3))
def test_empty_images_change_neither_and_both_keep_to_their_scales(rows):
    pairs = [(found(*first), found(*second)) for first, second in rows]
    assert 0 <= sureness(pairs) == sureness([*pairs, (found(), found())]) <= 100
    assert 0 < choose_threshold(pairs) == choose_threshold([*pairs, (found(), found())]) < 1
