"""Randomness that depends on a position in the run and on nothing that came before it."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch

_CPU = torch.device('cpu')


def derive_seed(*position: int) -> int:
    return int(np.random.SeedSequence(position).generate_state(1)[0])


@contextmanager
def restoring_generators(device: torch.device = _CPU) -> Iterator[None]:
    """Puts the global generators back as they were: Python's, NumPy's, the CPU's and this device's."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        if device.type == 'cuda':
            stack.callback(torch.cuda.set_rng_state, torch.cuda.get_rng_state(device), device)
        yield


@contextmanager
def seeded(seed: int, device: torch.device = _CPU) -> Iterator[None]:
    """Seeds those generators, which mmdet's transforms and samplers draw from, and restores them after."""
    with restoring_generators(device):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if device.type == 'cuda':
            torch.cuda.manual_seed(seed)
        yield
