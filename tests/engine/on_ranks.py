"""Run under torchrun by ``test_ranks.py``: two ranks with 1+1 images each against one with 2+2, for every method."""

import copy
from pathlib import Path

import torch
import torch.distributed as dist
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from support import METHODS, all_losses, batch, in_burn_in, narrow_model
from torch.nn.parallel import DistributedDataParallel

from mmdet_da.engine.hooks import StyleStatisticsHook
from mmdet_da.models.labellers.thresholds import ClassThresholds


def with_style_hook(method):
    torch.manual_seed(0)
    model = narrow_model(method, **({'model.adapters.dadain': dict(spread=0, share=1)} if 'dadain' in method else {}))
    if 'view' in model.adapters:  # each rank draws its own
        del model.adapters['view']
    model.adapters.eval()
    if not model.hooks:
        model.hooks = [StyleStatisticsHook()]
        model.hooks[0].attach(model)
    return model


def style_terms(model, data, forward=None):
    """The style losses, and a total in which every other loss takes part with no weight."""
    total, terms = model.parse_losses(all_losses(model, data, forward))
    styles = torch.stack([terms['style_similarity.loss'], terms['style_consistency.loss']])
    (1000 * styles.sum() + 0 * total).backward()
    return styles.detach(), {name: weight.grad for name, weight in model.named_parameters() if weight.requires_grad}


def main():
    init_default_scope('mmdet')
    whole = batch(2, 2, sizes=((64, 96),))
    whole['inputs'][3] //= 3
    alone = {method: style_terms(with_style_hook(method), copy.deepcopy(whole)) for method in METHODS}

    dist.init_process_group('gloo')
    rank, collectives, all_reduce = dist.get_rank(), [], dist.all_reduce
    dist.all_reduce = lambda tensor: collectives.append(1) or all_reduce(tensor)
    for method in METHODS:
        model = with_style_hook(method)
        wrapped = DistributedDataParallel(model, broadcast_buffers=False)
        collectives.clear()
        share = {key: values[rank::2] for key, values in copy.deepcopy(whole).items()}
        styles, gradients = style_terms(model, share, wrapped)
        assert len(collectives) == 1
        assert gradients['detector.backbone.layer1.0.conv1.weight'].abs().max() > 1e-3
        torch.testing.assert_close((styles, gradients), alone[method], atol=1e-5, rtol=1e-3)

        # DDP raises at the next step if a parameter got no gradient. One rank has no boxes.
        for adapting in (False, True, True):
            model.phases = {}
            if not adapting:
                in_burn_in(model)
            model.parse_losses(all_losses(model, batch(boxes=2 * rank), wrapped))[0].backward()
        Path(f'{method} agreed on rank {rank}').touch()

    # The teacher's thresholds count what every rank has seen.
    dist.all_reduce, thresholds = all_reduce, ClassThresholds(2, 0.1, 0.9)
    found = InstanceData(labels=torch.tensor([rank] * (1 + rank)), scores=torch.full((1 + rank,), 0.955))
    thresholds.observe([found], [found])
    thresholds.update(rate=1)
    assert thresholds.kept().tolist() == thresholds.labelled.tolist() == [0.5, 1]

    # Tuning changes the weights' layout under DDP, whose first gradients must still be right.
    layer, inputs = torch.nn.Conv2d(4, 4, 3), torch.randn(2, 4, 5, 5, generator=torch.Generator().manual_seed(0))
    wrapped = DistributedDataParallel(layer)
    (expected,) = torch.autograd.grad(layer(inputs).sum() / 2, layer.weight)
    build_optim_wrapper(wrapped, dict(constructor='TunedOptimWrapperConstructor', optimizer=dict(type='SGD', lr=1)))
    wrapped(inputs[rank, None]).sum().backward()
    torch.testing.assert_close(layer.weight.grad, expected)
    dist.destroy_process_group()


if __name__ == '__main__':
    main()
