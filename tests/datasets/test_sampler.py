from itertools import islice
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmdet_da import InputError
from mmdet_da.datasets import DualDomainDataset, DualDomainSampler


class Blank(list):
    metainfo = dict(classes=())  # noqa: RUF012


def sampler(sizes, ratio=(1, 1), rank=0, ranks=1, seed=0):
    with patch('mmdet_da.datasets.samplers.dual_domain.get_dist_info', return_value=(rank, ranks)):
        return DualDomainSampler(DualDomainDataset(*(Blank(range(size)) for size in sizes)), ratio, seed)


def of_domain(own, domain, count):
    return list(islice((index for index in own if (index not in own.spans['source']) == domain), count))


quick = settings(derandomize=True, max_examples=60, deadline=None)
sizes = st.tuples(st.integers(4, 30), st.integers(4, 30))
ratios = st.tuples(st.integers(1, 4), st.integers(1, 4))


@quick
@given(sizes, ratios, st.integers(1, 3))
def test_every_batch_has_exactly_the_ratio(sizes, ratio, multiple):
    stream = iter(sampler(sizes, ratio))
    for _ in range(20):
        batch = list(islice(stream, multiple * sum(ratio)))
        assert sum(index < sizes[0] for index in batch) == multiple * ratio[0]


@quick
@given(sizes, ratios, st.integers(1, 4))
def test_ranks_share_each_pass_between_them_with_no_image_twice(sizes, ratio, ranks):
    for domain, size in enumerate(sizes):
        shards = [of_domain(sampler(sizes, ratio, rank, ranks), domain, 2 * size) for rank in range(ranks)]
        dealt = [index for turn in zip(*shards, strict=True) for index in turn]
        everything = list(range(domain * sizes[0], domain * sizes[0] + size))
        assert sorted(dealt[:size]) == sorted(dealt[size : 2 * size]) == everything


@quick
@given(sizes, ratios, st.integers(0, 100), st.integers(0, 2))
def test_seeking_equals_drawing(sizes, ratio, position, rank):
    own = sampler(sizes, ratio, rank, 3)
    expected = [(index, index.seed) for index in islice(own, position, position + 20)]
    own.seek(position, seed=0)
    assert [(index, index.seed) for index in islice(own, 20)] == expected


def test_domains_of_equal_size_are_shuffled_independently_and_anew_each_pass():
    source, target = (of_domain(sampler((500, 500)), domain, 1000) for domain in (0, 1))
    assert sum(frame + 500 == foggy for frame, foggy in zip(source, target, strict=True)) < 10
    assert source[:500] != source[500:]
    assert source != of_domain(sampler((500, 500), seed=1), 0, 1000)


def test_source_only_sees_the_same_source_images():
    assert of_domain(sampler((9, 0), (1, 0)), 0, 30) == of_domain(sampler((9, 5), (1, 3)), 0, 30)


def test_a_streams_order_depends_on_its_name_and_on_no_other_stream():
    def order(name, **sizes):
        streams = {
            own: dict(dataset=Blank(range(size)), domain='target', labelled=False) for own, size in sizes.items()
        }
        data = DualDomainDataset(Blank(range(9)), Blank(range(9)), streams)
        span, own = data.spans[name], DualDomainSampler(data, dict.fromkeys(data.spans, 1), 0)
        return list(islice(((index - span.start, index.seed) for index in own if index in span), 20))

    assert order('night', night=9) == order('night', dawn=4, night=9) != order('dawn', dawn=9)
    assert order('target') == order('target', dawn=4)


@pytest.mark.parametrize(
    'settings',
    [
        dict(ratio=(0, 0)),
        dict(ratio=(1, -1)),
        dict(ratio=(0.5, 0.5)),
        dict(ratio=(1,)),
        dict(ranks=4),
        dict(sizes=(5, 0)),
    ],
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(InputError):
        sampler(**{'sizes': (5, 3), **settings})
