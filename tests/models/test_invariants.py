"""What holds for every method."""

from itertools import product

import pytest
import torch
from mmdet.registry import MODELS
from support import METHODS, ON_VIT, all_losses, batch, in_burn_in, method_adapters, narrow_config, narrow_model
from torch.nn.functional import pad

from mmdet_da.models import Batch, FeatureMap, Step
from mmdet_da.models.recording import recording

pytestmark = pytest.mark.parametrize('method', METHODS + ON_VIT)


def adapter_losses(model, step):
    losses = {f'{name}.{term}': value for name, a in model.adapters.items() for term, value in a.loss(step).items()}
    for hook in model.hooks:
        losses.update(hook.losses(model, step))
    return losses


def test_padding_is_not_a_feature(method):
    model = narrow_model(method)
    all_losses(model, batch(2, 2, sizes=((64, 160), (150, 50))))
    model.eval()
    seen, wider = (Step(model.last_step.batches) for _ in range(2))
    seen.rois.update(model.last_step.rois)
    wider.rois.update(model.last_step.rois)
    for adapter, features in model.last_step.maps.items():
        for domain, feature in features.items():
            assert not feature.valid.all()
            junk = pad(torch.where(feature.valid, feature.values, 50), (0, 3, 0, 5), value=-70)
            seen.maps[adapter][domain], wider.maps[adapter][domain] = feature, feature.with_values(junk)
    torch.testing.assert_close(adapter_losses(model, wider), adapter_losses(model, seen), atol=1e-4, rtol=1e-4)

    # Views and labellers see images, and there too the padding changes nothing.
    ready, views = model.data_preprocessor(batch(2, 2, sizes=((64, 160), (150, 50))), True), []
    for fill, seed in product((0, 1e3), range(4)):
        loaded = {name: Batch(images, ready['data_samples'][name]) for name, images in ready['inputs'].items()}
        filled = {
            name: pad(own.images.where(own.pixels.valid, fill), (0, 32 * bool(fill)), value=fill)
            for name, own in loaded.items()
        }
        batches = {name: Batch(filled[name], own.samples) for name, own in loaded.items()}
        torch.manual_seed(seed)
        model.start(lambda batches=batches: [batches])
        for adapter in model.adapters.values():
            batches = adapter.prepare(batches, Step()) if adapter.tap == 'image' else batches
        views.append([own.pixels.masked()[..., :160] for own in batches.values()])
    torch.testing.assert_close(views[:4], views[4:])
    assert seen.maps or method.startswith(('teacher', 'auto'))

    # What flows on is the same too.
    for adapter in seen.maps:
        results = []
        for step in (seen, wider):
            torch.manual_seed(0)
            results.append(next(iter(adapter.visit({'source': step.maps[adapter]['target']}, step).values())))
        plain, padded = results
        cut = FeatureMap(padded.values[:, :, :-5, :-3], padded.sizes)
        torch.testing.assert_close(cut.masked(), plain.masked(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    'shape',
    [dict(), dict(source=2, target=2), dict(target=3), dict(source=3), dict(boxes=0), 'no RoIs', 'burn-in'],
    ids=str,
)
def test_any_batch_gives_finite_losses_and_a_gradient_for_every_parameter(method, shape):
    no_rois = {'model.detector.train_cfg.rpn_proposal.min_bbox_size': 1000} if shape == 'no RoIs' else {}
    model = narrow_model(method, **no_rois)
    if shape == 'burn-in':
        in_burn_in(model)
    data = batch(**shape) if isinstance(shape, dict) else batch(boxes=0 if no_rois else 2)
    total, terms = model.parse_losses(all_losses(model, data))
    total.backward()
    assert [name for name, value in terms.items() if not value.isfinite()] == []
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    assert [
        name for name, parameter in trained.items() if parameter.grad is None or not parameter.grad.isfinite().all()
    ] == []


def reseed(*_):
    torch.manual_seed(5)


def test_off_means_off(method):
    adapters = {
        name: dict(adapter, loss_weight=0, **({'reweigh': False} if 'reweigh' in adapter else {}))
        for name, adapter in method_adapters(method).items()
        if adapter.type
        not in ('SpatialAttentionNeck', 'ContextVectors', 'DAdaIN', 'LocalContentAlignment', 'StrongView')
    }
    model = narrow_model(method, **{'model.adapters': dict(adapters, _delete_=True)})
    for adapter in model.adapters.values():
        adapter.loss_weight = 0
    stock = MODELS.build(narrow_config(method).model.detector).train()
    stock.load_state_dict(model.detector.state_dict())
    for network, data in ((model, batch(2, 2)), (stock, batch(2, 0))):
        # The last pass through the backbone is the source's, and its anchors and RoIs are then sampled alike.
        getattr(network, 'detector', network).backbone.register_forward_pre_hook(reseed)
        network.parse_losses(all_losses(network, data))[0].backward()
    for ours, theirs in zip(model.detector.parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-7, rtol=1e-5)


def test_inference_runs_only_what_the_method_keeps(method):
    model = narrow_model(method).eval()
    deployed, viewed = model.deploy()[0], set()
    for name, adapter in deployed.adapters.items():
        adapter.prepare = lambda batches, step, name=name: viewed.add(name) or batches
    with recording(dict(deployed.adapters.named_modules())) as ran:
        model.test_step(batch(1, 0))
    assert viewed == ({'colours'} if method == 'auto' else set())
    kept = {
        'da-faster': set(),
        'teacher': set(),
        'auto': set(),
        'swda': {'strong', 'weak', 'context'},
        'htcn': {'strong', 'middle', 'weak', 'context'},
        'ssa-da': {'attention4', 'attention5'},
    }[method.partition('@')[0].removesuffix('-dadain').removesuffix('+teacher')]
    assert {path.split('.')[0] for path in ran} == kept
    assert not any(path.startswith(('attention4.c', 'attention5.c')) for path in ran)
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
