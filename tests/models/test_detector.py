from pathlib import Path

import pytest
import safetensors.torch
import torch
import torchvision
from mmdet.registry import MODELS
from mmengine.runner import load_checkpoint
from support import CLASSES, all_losses, batch, narrow_config, narrow_model

from mmdet_da import InputError
from mmdet_da.apis import recipe
from mmdet_da.apis.configs import stock_config
from mmdet_da.models.backbones import VGG16, VGG16BBoxHead
from mmdet_da.models.recording import recording
from mmdet_da.models.taps import Taps
from mmdet_da.models.weights import ImageNetWeights


def taps_of(backbone):
    return Taps(MODELS.build(dict(narrow_config('source-only').model.detector, backbone=backbone, neck=None)))


SWIN = dict(type='SwinTransformer', embed_dims=8, depths=(1, 2, 1, 1), num_heads=(1, 1, 1, 1))
PVT = dict(type='PyramidVisionTransformerV2', embed_dims=8, num_layers=(1, 1, 1, 1), num_heads=(1, 2, 4, 8))
HRNET = dict(
    type='HRNet',
    extra={
        f'stage{n}': dict(
            num_modules=1, num_branches=n, block='BASIC', num_blocks=(1,) * n, num_channels=(8, 16, 32, 64)[:n]
        )
        for n in (1, 2, 3, 4)
    },
)


@pytest.mark.parametrize(
    ('backbone', 'mid', 'high'),
    [(SWIN, 'stages.1.blocks.1', 'stages.3.blocks.0'), (PVT, 'layers.1.2', 'layers.3.2'), (HRNET, 'stage2', 'stage4')],
    ids=['swin', 'pvt', 'hrnet'],
)
def test_taps_are_the_ends_of_the_stages_of_transformers_and_hrnet(backbone, mid, high):
    taps = taps_of(backbone)
    assert [(taps[name].stride, taps[name].channels) for name in ('low', 'mid', 'block5', 'high')] == [
        (4, 8), (8, 16), (16, 32), (32, 64),
    ]  # fmt: skip
    assert (taps['mid'].path, taps['high'].path) == (f'backbone.{mid}', f'backbone.{high}')

    # DAdaIN's fork must reach what follows.
    options = {
        'model.detector.backbone': dict(backbone, _delete_=True),
        'model.detector.neck': dict(in_channels=[8, 16, 32, 64], start_level=1),
        'model.adapters.dadain.tap': 'mid',
    }
    model = narrow_model('swda-dadain', **options)
    assert model.parse_losses(all_losses(model, batch(2, 1, sizes=((64, 160), (50, 90)))))[0].isfinite()
    seen = model.last_step.maps[model.adapters['weak']]
    assert (seen['mixed'].values.shape, seen['mixed'].sizes) == ((2, 64, 2, 5), ((2, 5), (2, 3)))
    assert not torch.equal(seen['mixed'].values, seen['source'].values)


@pytest.mark.parametrize(
    ('detector', 'tap', 'shape'),
    [
        (None, 'neck1', (64, 4, 6)),
        (None, 'neck.lateral_convs.2', (64, 2, 3)),
        ('detr_r18_8xb2-500e_coco', 'encoder', (256, 2, 3)),
        ('deformable-detr_r50_16xb2-50e_coco', 'encoder1', (256, 4, 6)),
    ],
)
def test_taps_reach_neck_levels_and_a_detrs_tokens(detector, tap, shape):
    cfg = recipe.compose('tiny', 'source-only', CLASSES, detector and stock_config(detector), 1, 0)
    recipe.drop_pretraining(cfg.model)
    cfg.model.adapters = dict(own=dict(type='SpatialAttentionNeck', tap=tap, initial_gate=0.5))
    model = MODELS.build(cfg.model).train()
    model.init_weights()
    site = model.detector.get_submodule(Taps(model.detector)[tap].path)
    with recording(dict(before=site)) as stock:
        losses = all_losses(model, batch(1, 1, sizes=((64, 96),)))
    kept = model.last_step.maps[model.adapters['own']]
    assert kept['source'].values.shape[1:] == kept['target'].values.shape[1:] == shape
    before = stock['before'].output
    if 'encoder' in tap:
        first = 8 * 12 if tap == 'encoder1' else 0
        before = before[:, first : first + shape[1] * shape[2]].mT.reshape(1, *shape)
    torch.testing.assert_close(kept['source'].values, (before[1] if tap == 'neck1' else before) / 2)
    (reached,) = torch.autograd.grad(losses['loss_cls'], model.adapters['own'].gate.bias)
    assert reached.abs() > 0 or tap.startswith('neck')


@pytest.mark.parametrize('depth', [18, 50])
def test_tap_names_mean_the_same_stage_on_vgg_and_resnet(depth):
    vgg, resnet = taps_of(dict(type='VGG16')), taps_of(dict(type='ResNet', depth=depth))
    found = {
        name: (vgg[name].path[9:], resnet[name].path[9:], vgg[name].stride)
        for name in ('low', 'block3', 'mid', 'block4', 'block5')
    }
    assert found == {
        'low': ('features.13', 'layer1', 4),
        'block3': ('features.15', 'layer1', 4),
        'mid': ('features.20', 'layer2', 8),
        'block4': ('features.22', 'layer2', 8),
        'block5': ('features.29', 'layer3', 16),
    }
    assert (vgg['high'].path, resnet['high'].path) == ('backbone.features.29', 'backbone.layer4')
    assert resnet['backbone.layer3.0'].channels == {18: 256, 50: 1024}[depth]


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'model.adapters.style3.tap': 'blok3'}, r"Did you mean 'block3'\? Known: .*block5.*backbone.layer2"),
        ({'model.adapters.style3.tap': 'roi'}, 'cannot work at the tap'),
        ({'model.adapters.stlye3.gamma': 2}, "'stlye3' needs a type and a tap"),
        ({'model.adapters.style3.gama': 2}, "'style3'.*gama"),
    ],
)
def test_mistakes_in_an_adapter_are_named(options, message):
    with pytest.raises(InputError, match=message):
        narrow_model('ssa-da', **options)


def test_target_images_stop_at_the_last_tap():
    model = narrow_model('ssa-da')
    calls = []
    for name in ('backbone.layer3', 'backbone.layer4', 'neck'):
        model.detector.get_submodule(name).register_forward_hook(lambda *_, name=name: calls.append(name))
    all_losses(model, batch())
    assert calls == ['backbone.layer3', 'backbone.layer3', 'backbone.layer4', 'neck']


def test_attention_feeds_the_next_block_at_inference():
    model, images = narrow_model('ssa-da').eval(), torch.rand(1, 3, 64, 64)
    backbone = model.detector.backbone
    with recording({'next': backbone.layer3[0]}) as seen:
        model.extract_feat(images)
    torch.testing.assert_close(seen['next'].output, backbone.layer3[0](0.95 * backbone(images)[0]))


def test_a_stock_checkpoint_loads_and_a_foreign_one_is_refused():
    stock, model = MODELS.build(narrow_config('ssa-da').model.detector), narrow_model('ssa-da')
    torch.save(dict(state_dict=stock.state_dict()), 'stock.pth')
    load_checkpoint(model, 'stock.pth')
    torch.testing.assert_close(model.detector.state_dict(), stock.state_dict())
    torch.save({'other.weight': torch.ones(1)}, 'foreign.pth')
    for module in (model, VGG16()):
        with pytest.raises(InputError, match='matches no'):
            load_checkpoint(module, 'foreign.pth')
    with pytest.raises(InputError, match='26 of 26'):
        ImageNetWeights('foreign.pth')(VGG16())


def test_vgg16_computes_what_torchvision_does_from_its_weights():
    theirs = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs['D'])
    torch.save(theirs.state_dict(prefix='features.'), 'vgg.pth')
    ours, images = VGG16(init_cfg=dict(type='ImageNetWeights', weights='vgg.pth')), torch.rand(1, 3, 35, 50)
    ours.init_weights()
    torch.testing.assert_close(ours(images)[0], theirs[:-1](images))
    assert next(name for name, weight in ours.named_parameters() if weight.requires_grad) == 'features.10.weight'


def test_fc6_and_fc7_load_from_timms_convolutions():
    fc6, fc7 = torch.nn.Conv2d(4, 6, 7), torch.nn.Conv2d(6, 6, 1)
    safetensors.torch.save_file(
        fc6.state_dict(prefix='pre_logits.fc1.') | fc7.state_dict(prefix='pre_logits.fc2.'), 'v.safetensors'
    )
    head = VGG16BBoxHead(
        in_channels=4, fc_out_channels=6, init_cfg=dict(type='ImageNetWeights', weights='v.safetensors')
    )
    head.init_weights()
    pooled = torch.rand(3, 4, 7, 7)
    torch.testing.assert_close(head.eval()(pooled)[0], head.fc_cls(fc7(fc6(pooled).relu()).relu().flatten(1)))
    assert head.fc_reg.weight.std() < 0.002


def test_imagenet_weights_load_by_name():
    """Downloads 45 MB once."""
    cfg = narrow_config('source-only').model.detector.backbone
    backbone = MODELS.build(
        dict(cfg, base_channels=64, init_cfg=dict(type='ImageNetWeights', weights='resnet18.tv_in1k'))
    )
    backbone.init_weights()
    # The first weights of torchvision's ResNet-18.
    assert backbone.conv1.weight[0, 0, 0, :3].tolist() == pytest.approx([-0.0104, -0.0061, -0.0018], abs=1e-4)


def test_a_backbone_with_deformable_convolutions_and_plug_ins_takes_plain_weights():
    plain = MODELS.build(
        dict(
            type='ResNet', depth=50, base_channels=16, num_stages=2, strides=(1, 2), dilations=(1, 1), out_indices=(1,)
        )
    )
    torch.save(plain.state_dict(), 'plain.pth')
    plug_in = dict(cfg=dict(type='ContextBlock', ratio=0.25), position='after_conv3')
    added = dict(dcn=dict(type='DCNv2'), stage_with_dcn=(False, True), plugins=[plug_in])
    backbone = MODELS.build(
        dict(
            type='ResNet',
            depth=50,
            base_channels=16,
            num_stages=2,
            strides=(1, 2),
            dilations=(1, 1),
            out_indices=(1,),
            **added,
        )
    )
    ImageNetWeights('plain.pth')(backbone)
    assert torch.equal(backbone.layer2[0].conv2.weight, plain.layer2[0].conv2.weight)
    assert not backbone.layer2[0].conv2.conv_offset.weight.any()


def test_a_weights_file_that_is_cut_short_is_named():
    safetensors.torch.save_file(dict(weight=torch.ones(999)), 'half.safetensors')
    Path('half.safetensors').write_bytes(Path('half.safetensors').read_bytes()[:2000])
    with pytest.raises(InputError, match=r'half\.safetensors.*cut short'):
        ImageNetWeights('half.safetensors')(VGG16())
