from copy import deepcopy

import pytest
import timm
import torch
from safetensors.torch import save_file
from support import all_losses, assert_identical, batch, narrow_model

from mmdet_da.errors import InputError
from mmdet_da.models.backbones.frozen_vit import FrozenViT

NAME, SMALL = 'vit_small_patch14_dinov2', dict(embed_dim=24, depth=3, img_size=70)


def counting(vit):
    passes = []
    vit.vit.blocks[0].register_forward_hook(lambda *_: passes.append(1))
    return passes


def test_the_tokens_are_timms_own_and_cover_16_pixels_each():
    theirs = timm.create_model(NAME, dynamic_img_size=True, **SMALL).eval()
    save_file(theirs.state_dict(), 'vit.safetensors')
    images = torch.randn(2, 3, 32, 48)
    expected = theirs.forward_features(torch.nn.functional.interpolate(images, (28, 42), mode='bilinear'))
    tokens = FrozenViT(NAME, 'vit.safetensors', [0, 2], **SMALL)(images)
    assert tokens.shape == (2, 48, 2, 3)
    torch.testing.assert_close(tokens[:, 24:].flatten(2).mT, expected[:, 1:], atol=3e-3, rtol=1e-3)


def test_the_cache_changes_no_result_and_is_bounded():
    images, two_maps = torch.randn(3, 3, 32, 32), 2 * 24 * 4 * 2 / 2**30
    plain, cached = (FrozenViT(NAME, None, [2], gib, **SMALL) for gib in (0, two_maps))
    passes = counting(cached)
    for _ in range(2):
        for image in images:
            assert_identical(cached(image[None], keep=True), plain(image[None], keep=True))
    assert (len(passes), len(cached.cache), len(plain.cache)) == (4, 2, 0)
    images[0, 0, 5, 5] += 50
    assert_identical(cached(images), plain(images))
    with torch.autocast('cpu'):
        assert_identical(cached(images[1:2]), FrozenViT(NAME, None, [2], **SMALL)(images[1:2]))


def test_the_vit_is_neither_trained_nor_stored_nor_copied():
    model = narrow_model('teacher@vit-small')
    vit = model.detector.backbone.vit
    model.parse_losses(all_losses(model, batch(2, 2)))[0].backward()
    assert all(parameter.grad is None for parameter in vit.vit.parameters())
    assert not any('.vit.' in key for key in model.state_dict())
    assert deepcopy(model).detector.backbone.vit is model.adapters.teacher.model.detector.backbone.vit is vit


def test_weights_that_are_missing_or_do_not_fit_are_named():
    save_file(timm.create_model(NAME, **SMALL | dict(depth=1)).state_dict(), 'shallow.safetensors')
    for name, message in (('shallow.safetensors', 'does not fit'), ('lost.safetensors', 'no such weights file')):
        with pytest.raises(InputError, match=message):
            FrozenViT(NAME, name, [2], **SMALL)(torch.ones(1, 3, 32, 32))
    with pytest.raises(InputError, match='timm has no model'):
        FrozenViT('dino', None, [0])
