import numpy as np
import pytest
import torch
from support import all_losses, batch, method_adapters, narrow_model, padded, whole

from mmdet_da.models import Phase, Step
from mmdet_da.models.losses import entropy, focal_domain_loss, least_squares_domain_loss
from mmdet_da.models.necks import GramStyleDiscriminatorNeck, SpatialAttentionNeck
from models import by_hand


def style_by_hand(neck, f):
    rows = f.reshape(len(f), -1)
    gram = rows @ rows.T / rows.shape[1]  # Eq. 1
    return by_hand.classifier(gram[np.triu_indices(len(f))], neck.classifier)


def attend_by_hand(neck, f):
    kernel, bias = by_hand.weights(neck.gate)
    return f * by_hand.sigmoid(by_hand.conv(np.stack([f.mean(0), f.max(0)]), kernel) + bias)


def attention_by_hand(neck, f):
    kernel, bias = by_hand.weights(neck.conv)
    hidden = by_hand.relu(by_hand.conv(attend_by_hand(neck, f), kernel, stride=2) + bias[:, None, None], 0.2)
    return by_hand.classifier(hidden.mean((1, 2)), neck.classifier)


@pytest.mark.parametrize(
    ('kind', 'discriminate', 'gamma'),
    [(GramStyleDiscriminatorNeck, style_by_hand, 5), (SpatialAttentionNeck, attention_by_hand, 4)],
)
def test_loss_and_gradient_signs_are_those_of_the_min_max_game(kind, discriminate, gamma):
    neck = kind(tap='block4', in_channels=4, gamma=gamma).double()
    for parameter in neck.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    source, target = ([torch.rand(4, *size).double() for size in sizes] for sizes in ([(5, 7), (6, 4)], [(3, 8)]))
    features = dict(source=padded(*source), target=padded(*target))
    for feature in features.values():
        feature.values.requires_grad_()
    step = Step(phases={neck: Phase(reversal=0.5)})
    neck.visit(features, step)
    loss = neck.loss(step)['loss']
    loss.backward()

    def game():
        return by_hand.focal_game(*([discriminate(neck, f.numpy()) for f in own] for own in (source, target)), gamma)

    # An optimiser descends: the discriminator must climb the game, and the features and the gate go down it.
    assert loss.item() == pytest.approx(-game())
    last = neck.classifier[-2].weight
    assert last.grad[0, 1] == pytest.approx(-by_hand.slope(game, last.detach().numpy(), (0, 1)), rel=1e-4)
    for name, images in dict(source=source, target=target).items():
        expected = 0.5 * by_hand.slope(game, images[0].numpy(), (1, 2, 3))
        assert features[name].values.grad[0, 1, 2, 3] == pytest.approx(expected, rel=1e-4)
        assert not features[name].values.grad[:, :, -1].any()
    if kind is SpatialAttentionNeck:
        expected = 0.5 * by_hand.slope(game, neck.gate.weight.detach().numpy(), (0, 0, 3, 3))
        assert neck.gate.weight.grad[0, 0, 3, 3] == pytest.approx(expected, rel=1e-4)


def test_attended_feature_is_the_gate_times_the_feature_and_starts_near_it():
    neck, f = SpatialAttentionNeck(tap='block4', in_channels=3).double(), torch.rand(3, 9, 8).double()
    np.testing.assert_allclose(neck(whole(f[None])).values[0].detach(), 0.95 * f, rtol=1e-6)
    torch.nn.init.normal_(neck.gate.weight)
    np.testing.assert_allclose(neck(padded(f)).values[0, :, :9, :8].detach(), attend_by_hand(neck, f.numpy()))


def test_gram_is_taken_before_attention_whatever_the_order_in_the_config():
    adapters = dict(reversed(method_adapters('ssa-da').items()), _delete_=True)
    model = narrow_model('ssa-da', **{'model.adapters': adapters})
    all_losses(model, batch())
    before, after = (model.last_step.maps[model.adapters[name]]['source'].values for name in ('style4', 'attention4'))
    torch.testing.assert_close(after, 0.95 * before)


def test_wide_taps_are_reduced_before_the_gram_matrix():
    neck = GramStyleDiscriminatorNeck(tap='block6', in_channels=2048, max_channels=16)
    assert neck.style(whole(torch.rand(2, 2048, 3, 3))).shape == (2, 16 * 17 // 2)


def test_shipped_settings_are_the_papers():
    settings = {name: (a.tap, a.gamma, a.loss_weight) for name, a in method_adapters('ssa-da').items()}
    styles = {f'style{block}': (f'block{block}', 5, 1.0) for block in (3, 4, 5)}
    assert settings == dict(styles, attention4=('block4', 4, 0.5), attention5=('block5', 5, 0.5))


@pytest.mark.parametrize(
    'function',
    [lambda x: focal_domain_loss(x, 0), lambda x: focal_domain_loss(x, 0.5), least_squares_domain_loss, entropy],
)
def test_domain_losses_stay_finite_at_extreme_logits(function):
    margins = torch.tensor([-100.0, 0.0, 100.0], requires_grad=True)
    values = function(margins)
    values.sum().backward()
    assert values.isfinite().all()
    assert margins.grad.isfinite().all()


def test_inflating_the_features_gains_nothing_against_a_discriminator():
    neck, values = GramStyleDiscriminatorNeck(tap='block3', in_channels=4), torch.rand(1, 4, 5, 5) * 10
    torch.testing.assert_close(*(neck.logits(whole(values * scale)) for scale in (1, 1000)))
