import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import padded, whole

from mmdet_da.models import FeatureMap

sizes = st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, max_size=3)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(sizes, st.sampled_from([0.0, -1e4, float('inf')]))
def test_statistics_are_those_of_each_image_alone(sizes, fill):
    images = [torch.randn(3, *size, dtype=torch.float64) for size in sizes]
    feature = padded(*images, fill=fill)
    for image, mean, deviation, gram in zip(images, *feature.moments(), feature.gram(), strict=True):
        f = image.numpy().reshape(3, -1)
        np.testing.assert_allclose(mean, f.mean(1))
        np.testing.assert_allclose(deviation, np.sqrt(f.var(1) + 1e-5))
        np.testing.assert_allclose(gram, [[sum(f[i] * f[j]) / f.shape[1] for j in range(3)] for i in range(3)])


def test_gram_gradient_matches_finite_differences():
    values = torch.randn(2, 3, 4, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda values: FeatureMap(values, ((4, 4), (2, 3))).gram(), values)


def test_statistics_of_half_precision_features_are_float32_and_do_not_overflow():
    feature = whole(torch.full((1, 2, 150, 300), 300.0, dtype=torch.float16))
    with torch.autocast('cpu', torch.bfloat16):
        gram, (mean, _) = feature.gram(), feature.moments()
    assert gram.dtype == mean.dtype == torch.float32
    np.testing.assert_allclose(gram, 90_000, rtol=1e-3)
    np.testing.assert_allclose(mean, 300, rtol=1e-5)


def test_a_gram_matrix_of_bfloat16_features_is_float32_and_finer_than_bfloat16():
    values = (torch.rand(2, 16, 40, 50) * 300).bfloat16()
    gram, positions = whole(values).gram(), values.double().flatten(2)
    assert gram.dtype == torch.float32
    torch.testing.assert_close(gram.double(), positions @ positions.mT / 2000, rtol=2e-3, atol=0)
