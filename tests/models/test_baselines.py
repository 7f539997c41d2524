"""DA-Faster, SWDA and HTCN against their published layers and losses."""

import numpy as np
import pytest
import torch
from support import all_losses, batch, narrow_model, padded, step_with

from mmdet_da.models import RoIFeatures, Step
from mmdet_da.models.necks import (
    ContextInstanceDiscriminatorNeck,
    DomainConsistency,
    GlobalDiscriminatorNeck,
    ImageDiscriminatorNeck,
    InstanceDiscriminatorNeck,
    LocalDiscriminatorNeck,
)
from models import by_hand


@pytest.fixture
def images():
    return dict(source=torch.rand(4, 17, 20).double(), target=torch.rand(4, 22, 13).double())


def scrambled(neck):
    for parameter in neck.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return neck.double().eval()


def visit(neck, images, step):
    return neck.visit({domain: padded(image) for domain, image in images.items()}, step)


def rois(count, channels):
    return RoIFeatures(torch.rand(count, channels).double().requires_grad_(), torch.zeros(count, 5))


def test_local_discriminator_its_context_and_mask(images):
    neck, step = scrambled(LocalDiscriminatorNeck(tap='low', in_channels=4, reweigh=True)), Step()
    flowing, d = visit(neck, images, step), {}
    for domain, image in images.items():
        first, second, last = by_hand.weights(neck)
        hidden = by_hand.relu(by_hand.conv(by_hand.relu(by_hand.conv(image.numpy(), first)), second))
        d[domain] = 1 - by_hand.sigmoid(by_hand.conv(hidden, last))  # SWDA's d is the probability of target
        np.testing.assert_allclose(
            neck.read_detached(step.maps[neck][domain], step)[1][0].detach(), hidden.mean((1, 2))
        )
        np.testing.assert_allclose(
            flowing[domain].values[0, :, :-1, :-1], (2 - by_hand.entropy(d[domain])) * image.numpy()
        )
    expected = 0.5 * np.mean(d['source'] ** 2) + 0.5 * np.mean((1 - d['target']) ** 2)
    assert neck.loss(step)['loss'].item() == pytest.approx(expected)


def test_global_discriminator_its_context_and_image_weight(images):
    neck = scrambled(GlobalDiscriminatorNeck(tap='mid', in_channels=4, hidden=(6, 5, 3), gamma=3, reweigh=True))
    step, d = Step(), {}
    flowing = visit(neck, images, step)
    for domain, image in images.items():
        hidden = image.numpy()
        for block in neck.blocks:
            scale, shift, kernel = by_hand.weights(block)
            hidden = by_hand.relu(by_hand.normalise(by_hand.conv(hidden, kernel, stride=2), (1, 2)) * scale + shift)
        matrix, bias = by_hand.weights(neck.classifier)
        d[domain] = by_hand.sigmoid(matrix @ hidden.mean((1, 2)) + bias)[0]
        np.testing.assert_allclose(
            neck.read_detached(step.maps[neck][domain], step)[1][0].detach(), hidden.mean((1, 2))
        )
        np.testing.assert_allclose(
            flowing[domain].values[0, :, :-1, :-1], (1 + by_hand.entropy(d[domain])) * image.numpy()
        )
    assert neck.loss(step)['loss'].item() == pytest.approx(-by_hand.focal_game([d['source']], [d['target']], 3))


def test_context_aware_instance_discriminator(images):
    local = scrambled(LocalDiscriminatorNeck(tap='low', in_channels=4))
    neck = ContextInstanceDiscriminatorNeck(tap='roi', in_channels=8, discriminators=['local'], hidden=5, gamma=3)
    neck.link(dict(local=local), None)
    step = step_with(source=rois(6, 8), target=rois(4, 8))
    visit(local, images, step)
    scrambled(neck)
    d = {}
    for domain, own in step.rois.items():
        context = local.read_detached(step.maps[local][domain], step)[1].detach().numpy()
        z = (
            (own.values.detach().numpy() @ neck.feature_matrix.numpy())
            * (context @ neck.context_matrix.numpy())
            / np.sqrt(4)
        )
        for block in neck.blocks:
            scale, shift, matrix = by_hand.weights(block)
            z = by_hand.relu(by_hand.normalise(z @ matrix.T, 0) * scale + shift)
        matrix, bias = by_hand.weights(neck.classifier)
        d[domain] = by_hand.sigmoid(z @ matrix[0] + bias)
    assert neck.loss(step)['loss'].item() == pytest.approx(-by_hand.focal_game(d['source'], d['target'], 3))
    assert {'feature_matrix', 'context_matrix'} <= set(neck.state_dict())


def test_da_faster_terms_and_the_signs_of_their_gradients(images):
    image = scrambled(ImageDiscriminatorNeck(tap='block5', in_channels=4, hidden=5, reversal=0.1))
    instance = scrambled(InstanceDiscriminatorNeck(tap='roi', in_channels=8, hidden=16, reversal=0.1))
    consistency = DomainConsistency(tap='roi', in_channels=8, image='image', instance='instance')
    consistency.link(dict(image=image, instance=instance), None)
    step = step_with(source=rois(3, 8), target=rois(5, 8))
    visit(image, images, step)

    def of_positions(domain):
        first, first_bias, last, bias = by_hand.weights(image)
        hidden = by_hand.relu(by_hand.conv(images[domain].numpy(), first) + first_bias[:, None, None])
        return by_hand.sigmoid(by_hand.conv(hidden, last) + bias).ravel()

    def of_rois(domain):
        w1, b1, w2, b2, w3, b3 = by_hand.weights(instance)
        x = step.rois[domain].values.detach().numpy()
        return by_hand.sigmoid(by_hand.relu(by_hand.relu(x @ w1.T + b1) @ w2.T + b2) @ w3[0] + b3)

    def instance_loss():
        return -by_hand.focal_game(of_rois('source'), of_rois('target'), 0)

    def disagreement():
        return np.concatenate([abs(of_positions(domain).mean() - of_rois(domain)) for domain in images]).mean()

    expected = -by_hand.focal_game(of_positions('source'), of_positions('target'), 0)
    assert image.loss(step)['loss'].item() == pytest.approx(expected)
    values = step.rois['target'].values
    for adapter, function, factor in ((instance, instance_loss, -0.1), (consistency, disagreement, 0.1)):
        loss = adapter.loss(step)['loss']
        assert loss.item() == pytest.approx(function())
        slope = by_hand.slope(function, values.detach().numpy(), (1, 2))
        assert slope != 0
        assert torch.autograd.grad(loss, values)[0][1, 2] == pytest.approx(factor * slope, rel=1e-4)


def test_context_vectors_equal_a_head_on_the_concatenation_and_spare_the_backbone():
    model = narrow_model('swda')
    all_losses(model, batch(2, 1))
    step, adapter, head = model.last_step, model.adapters['context'], model.detector.roi_head.bbox_head
    own = step.rois['source']
    context = torch.cat(
        [own.read_detached(step.maps[own]['source'], step)[1] for own in (model.adapters.weak, model.adapters.strong)],
        1,
    )
    joined = torch.cat([context[own.images], own.values], 1)
    step.passing.stream = 'source'
    adjusted = adapter.adjust(head.fc_cls(own.values), head.fc_reg(own.values), 'source', step)
    for result, ours, stock in zip(adjusted, (adapter.scores, adapter.deltas), (head.fc_cls, head.fc_reg), strict=True):
        torch.testing.assert_close(result, joined @ torch.cat([ours.weight, stock.weight], 1).T + stock.bias)

    context.sum().backward()
    assert model.adapters['strong'].hidden[0].weight.grad.any()
    assert all(parameter.grad is None for parameter in model.detector.parameters())
    assert 'target' not in step.rois
