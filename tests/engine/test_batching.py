import copy
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmdet.structures import DetDataSample
from mmengine.hooks import Hook
from mmengine.runner import Runner
from support import METHODS, batch, narrow_config, narrow_model, train, write_coco

from mmdet_da.apis import Predictor
from mmdet_da.engine.acceleration import batch_is_full, run_batched

MODEL = SimpleNamespace(data_preprocessor=SimpleNamespace(pad_size_divisor=32))


def loaded(height, width, domain='target', images=1):
    samples = [DetDataSample(metainfo=dict(stream=domain)) for _ in range(images)]
    return dict(inputs=[torch.empty(3, height, width)] * images, data_samples=samples)


sides = st.sampled_from([1, 32, 33, 64])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.builds(loaded, sides, sides, st.sampled_from(['source', 'target']), st.integers(1, 2)), max_size=9))
def test_each_image_comes_back_in_its_place_with_the_padding_and_domain_it_has_alone(waiting):
    def step(data):
        canvas = [(max(image.shape[axis] for image in data['inputs']) + 31) // 32 for axis in (1, 2)]
        return [(id(sample), canvas, data['data_samples'][0].stream) for sample in data['data_samples']]

    assert run_batched(step, waiting, MODEL) == [step(one) for one in waiting]


def test_only_small_single_images_wait():
    assert not batch_is_full([loaded(256, 256)] * 6)
    assert batch_is_full([loaded(256, 256)] * 7)
    assert batch_is_full([loaded(1, 1)] * 8)
    assert batch_is_full([loaded(600, 800)])
    assert batch_is_full([loaded(32, 32, images=2)])
    assert batch_is_full([dict(inputs=[[torch.empty(3, 32, 32)]])])  # test-time augmentation


@pytest.mark.parametrize('method', METHODS)
@torch.no_grad()
def test_an_image_has_the_same_detections_in_company(method):
    model, data, calls = narrow_model(method).eval(), batch(0, 4, sizes=((64, 96), (90, 50), (50, 70), (70, 64))), []
    waiting = [{key: [items[place]] for key, items in data.items()} for place in range(4)]
    alone = [model.test_step(one) for one in copy.deepcopy(waiting)]
    model.data_preprocessor.register_forward_hook(lambda _, args, output: calls.append(len(output['inputs'])))
    for (found,), (expected,) in zip(run_batched(model.test_step, waiting, model), alone, strict=True):
        assert len(expected.pred_instances)
        torch.testing.assert_close(found.pred_instances.scores, expected.pred_instances.scores, atol=1e-4, rtol=0)
    assert calls == [2, 2]


def test_validation_and_prediction_reach_every_image_in_order(domains, tmp_path):
    """More images than wait at once, and a remainder."""
    labels, seen = write_coco(tmp_path / 'many', count=19), []

    class Watcher(Hook):
        def after_test_iter(self, runner, batch_idx, data_batch=None, outputs=None):
            seen.append((batch_idx, data_batch['data_samples'][0].img_id, outputs[0].img_id))

    cfg = narrow_config('source-only', 1, dict(domains, test=labels), work_dir='test')
    cfg.visualizer.name = tmp_path.name  # mmengine would reuse a namesake, with its folder
    runner = Runner.from_cfg(cfg)
    runner.register_hook(Watcher())
    runner.test()
    assert seen == [(number,) * 3 for number in range(19)]

    train('run', narrow_config('source-only', 1, dict(domains, test=None)))
    predictor, paths = Predictor('run', precision='float32'), sorted(labels.parent.glob('images/*'))
    best = [[found[0].score for found in way(paths)] for way in (predictor.each, lambda each: map(predictor, each))]
    assert best[0] == pytest.approx(best[1], abs=1e-6)
    assert len(set(best[0])) == 19
