import pytest
import safetensors.torch
import torch
import torchvision
from mmdet.registry import MODELS
from mmengine.runner import load_checkpoint
from support import all_losses, batch, narrow_config, narrow_model

from mmdet_da import InputError
from mmdet_da.models.backbones import VGG16, VGG16BBoxHead
from mmdet_da.models.recording import recording
from mmdet_da.models.taps import Taps
from mmdet_da.models.weights import ImageNetWeights


@pytest.mark.parametrize('depth', [18, 50])
def test_tap_names_mean_the_same_stage_on_vgg_and_resnet(depth):
    vgg, resnet = Taps(VGG16()), Taps(MODELS.build(dict(type='ResNet', depth=depth)))
    found = {
        name: (vgg[name].path, resnet[name].path, vgg[name].stride)
        for name in ('low', 'block3', 'mid', 'block4', 'block5')
    }
    assert found == {
        'low': ('features.13', 'layer1', 4),
        'block3': ('features.15', 'layer1', 4),
        'mid': ('features.20', 'layer2', 8),
        'block4': ('features.22', 'layer2', 8),
        'block5': ('features.29', 'layer3', 16),
    }
    assert (vgg['high'].path, resnet['high'].path) == ('features.29', 'layer4')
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
