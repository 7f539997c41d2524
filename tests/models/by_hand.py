"""The papers' layers in numpy and float64, one image at a time, sharing no code with the package."""

import numpy as np


def weights(module):
    return [parameter.detach().numpy() for parameter in module.parameters()]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x, slope=0.0):
    return np.where(x > 0, x, slope * x)


def normalise(x, axis=None):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def conv(x, kernel, stride=1):
    size = kernel.shape[-1]
    x = np.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2))
    windows = np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))[:, ::stride, ::stride]
    return np.einsum('chwij,ocij->ohw', windows, kernel)


def classifier(x, module):
    """The probability of source from fully connected layers with normalisation between them."""
    *hidden, last, last_bias = weights(module)
    x = normalise(x)
    for matrix, bias in zip(hidden[::2], hidden[1::2], strict=True):
        x = relu(normalise(matrix @ x + bias), 0.2)
    return sigmoid(last @ x + last_bias)[0]


def focal_game(on_source, on_target, gamma):
    """SSA-DA, Eq. 2–4: what the discriminator maximises and the features minimise."""
    source = np.mean([(1 - d) ** gamma * np.log(d) for d in on_source])
    target = np.mean([d**gamma * np.log(1 - d) for d in on_target])
    return (source + target) / 2


def moments(f):
    return f.mean((1, 2), keepdims=True), np.sqrt(f.var((1, 2), keepdims=True) + 1e-5)


def smooth_l1(x):
    return np.where(abs(x) < 1, x * x / 2, abs(x) - 0.5)


def entropy(p):
    return -p * np.log(p) - (1 - p) * np.log(1 - p)


def slope(function, array, index, step=1e-6):
    """A central difference in one entry of an array that the function reads."""
    array[index] += step
    above = function()
    array[index] -= 2 * step
    below = function()
    array[index] += step
    return (above - below) / (2 * step)
