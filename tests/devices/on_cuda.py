"""Run by ``test_devices.py`` in a process of its own: on a GPU if there is one, and else on the pretend one."""

import json
import math
from pathlib import Path

import pytest
import torch
from mmdet.registry import HOOKS, MODELS
from mmengine.hooks import Hook
from mmengine.logging import MessageHub
from mmengine.optim import build_optim_wrapper
from support import (
    CLASSES,
    METHODS,
    NARROW,
    NARROW_VIT,
    ON_VIT,
    all_losses,
    batch,
    fails,
    narrow_config,
    narrow_model,
    train,
)

from mmdet_da.apis import Predictor, adapt, evaluate, export, predict, recipe
from mmdet_da.apis.configs import stock_config
from mmdet_da.apis.runs import Run
from mmdet_da.devices import describe
from mmdet_da.errors import Diverged
from mmdet_da_cli import main

PRECISIONS = ['bfloat16', 'float16']


def test_the_device_refuses_what_cuda_refuses():
    own = torch.ones(2, device='cuda')
    for mistake in (lambda: own + torch.ones(2), own.numpy, lambda: torch.stack([own.sum(), torch.tensor(1.0)])):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()
    with torch.autocast('cuda'), pytest.raises(RuntimeError, match='unsafe to autocast'):
        torch.nn.functional.binary_cross_entropy(own, own)


@pytest.mark.parametrize('method', METHODS + ON_VIT)
@pytest.mark.parametrize('precision', PRECISIONS)
def test_each_method_has_the_losses_of_float32(method, precision):
    totals = []
    for options in (dict(tuned=False), dict(precision=precision)):
        torch.manual_seed(0)
        model = narrow_model(method).cuda()
        model.adapters.eval()  # dropout's masks follow the memory layout
        wrapper = build_optim_wrapper(model, dict(narrow_config('ssa-da').optim_wrapper, **options))
        with wrapper.optim_context(model):
            total, terms = model.parse_losses(all_losses(model, batch(2, 2)))
        wrapper.update_params(total)
        assert {(value.device.type, value.dtype) for value in terms.values()} == {('cuda', torch.float32)}
        assert all(parameter.isfinite().all() for parameter in model.parameters())
        totals.append(total.item())
    assert totals[1] == pytest.approx(totals[0], rel=0.1)


@pytest.mark.parametrize('precision', PRECISIONS)
@pytest.mark.parametrize(('preset', 'narrow'), [('tiny', NARROW), (None, NARROW_VIT)], ids=['tiny', 'default'])
def test_the_commands(precision, preset, narrow, domains, capsys):
    options = {**narrow, 'optim_wrapper.precision': precision, 'train_dataloader.num_workers': 0}
    results = adapt(domains['source'], domains['target'], 'run', preset=preset, iters=4, cfg_options=options)
    assert results['protocol']['precision'] == precision
    assert f'preset {preset or "vit-base"} on {describe(torch.device("cuda"))}' in capsys.readouterr().err
    export('run', 'export')
    image = domains['test'].parent / 'images/00.png'
    on_gpu, on_cpu = (Predictor('export', precision='float32', device=device) for device in ('cuda:0', 'cpu'))
    assert [next(own.backend.model.parameters()).device.type for own in (on_gpu, on_cpu)] == ['cuda', 'cpu']
    assert on_gpu(image)[0].score == pytest.approx(on_cpu(image)[0].score, abs=1e-3)
    assert len(predict('run', image.parent, 'out', precision=precision)) == 6
    assert evaluate('run', domains['test'], precision=precision)['images'] == 6


def test_the_cpu_can_be_chosen_beside_a_gpu(domains, capsys):
    adapt(domains['source'], domains['target'], 'run', iters=1, device='cpu', cfg_options=NARROW_VIT)
    assert 'preset vit-small on the CPU' in capsys.readouterr().err
    assert ' on cpu' in next(Path('run').glob('*/*.log')).read_text()
    assert 'There is no cuda:99' in fails('predict', 'run', domains['test'], '--out', 'out', '--device', 'cuda:99')


def test_a_gpu_that_torch_has_no_kernels_for(domains, monkeypatch, capsys):
    assert main(['doctor']) == 0
    monkeypatch.setattr(torch.cuda, 'get_device_capability', lambda device=None: (3, 0))
    assert main(['doctor']) == 1
    assert 'FAULT hardware' in capsys.readouterr().out
    adapt(domains['source'], domains['target'], 'run', method='source-only', iters=1, cfg_options=NARROW_VIT)
    assert 'compute capability 3.0). Install a build of torch that has. Computing on the CPU' in capsys.readouterr().err
    assert 'no kernels' in fails('predict', 'run', domains['test'], '--out', 'out', '--device', 'cuda')


@HOOKS.register_module()
class Overflow(Hook):
    def __init__(self, steps):
        self.steps = steps

    def before_backward(self, runner, step, losses):
        if runner.iter < self.steps:
            losses['loss_cls'].register_hook(lambda gradient: gradient * math.inf)


def overflowing(domains, steps):
    options = {'optim_wrapper.precision': 'float16', 'custom_hooks': [dict(type='Overflow', steps=steps)]}
    cfg = narrow_config('source-only', 3, dict(domains, test=None), **options)
    cfg.optim_wrapper.optimizer = dict(type='SGD', lr=0.01, momentum=0.9)
    return cfg


def test_sgd_goes_on_after_a_skipped_first_step(domains):
    assert all(value.isfinite().all() for value in train('run', overflowing(domains, 1)).values())
    assert Run('run').results()['skipped_steps'] == 1


def test_a_run_that_skips_every_step_fails(domains):
    with pytest.raises(Diverged, match='3 steps in a row'):
        train('run', overflowing(domains, 3))
    assert not Path('run/results.json').exists()


@HOOKS.register_module()
class Draws(Hook):
    def before_run(self, runner):
        vars(runner)['_rank'] = json.loads(Path('rank').read_text())

    def before_backward(self, runner, step, losses):
        with Path('draws').open('a') as file:
            print(torch.rand((), device='cuda').item(), file=file)


def test_the_gpus_random_numbers_follow_the_rank_and_the_step(domains):
    options = {'custom_hooks': [dict(type='Draws')], 'default_hooks.checkpoint.interval': 1}
    cfg = narrow_config('source-only', 2, dict(domains, test=None), **options)
    for name, rank in (('first', 0), ('second', 1)):
        Path('rank').write_text(str(rank))
        train(name, cfg)
    Path('second/iter_2.pth').unlink()
    train('second', cfg, resume=True)
    *unbroken, resumed = Path('draws').read_text().split()
    assert (len(set(unbroken)), resumed) == (4, unbroken[-1])


@pytest.mark.parametrize('name', ['autoassign_r50-caffe_fpn_1x_coco', 'tood_r50_fpn_1x_coco', 'gfl_r50_fpn_1x_coco'])
def test_the_zoos_heads_train_under_autocast(name):
    cfg = recipe.compose('tiny', 'source-only', CLASSES, stock_config(name), 1, seed=0)
    recipe.drop_pretraining(cfg.model)
    cfg.merge_from_dict({'model.detector.backbone.depth': 18, 'model.detector.neck.in_channels': [64, 128, 256, 512]})
    model = MODELS.build(cfg.model).cuda().train()
    wrapper = build_optim_wrapper(model, dict(cfg.optim_wrapper, precision='float16'))
    MessageHub.get_current_instance().update_info('epoch', 11)
    with wrapper.optim_context(model):
        assert model.parse_losses(all_losses(model, batch(1, 0)))[0].isfinite()
