"""Where to compute."""

import re
import warnings

import torch

from .errors import InputError, say


def choose_device(name: str | None = None) -> torch.device:
    """Returns the device of this name. By default that is a CUDA GPU if torch can use it, and else the CPU."""
    if name is None:
        if not torch.cuda.is_available():
            return torch.device('cpu')
        if fault := gpu_fault(torch.device('cuda')):
            say(f'{fault} Computing on the CPU.')
        return torch.device('cpu' if fault else 'cuda')
    if not re.fullmatch(r'cpu|cuda(:\d+)?', str(name)):
        apple = " MMDetection does not work on Apple's GPUs." if str(name).startswith('mps') else ''
        raise InputError(f'The device is cpu, cuda or cuda:N, not {name!r}.{apple}')
    device = torch.device(name)
    if device.type == 'cuda' and (fault := gpu_fault(device)):
        raise InputError(f'{fault} Use --device cpu.')
    return device


def gpu_fault(device: torch.device) -> str | None:
    """Runs a convolution on a GPU. Returns why that cannot be done, or None."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (device.index or 0) >= count:
        return f'There is no {device}: torch {torch.__version__} finds {count} GPU(s).'
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            name, capability = torch.cuda.get_device_name(device), torch.cuda.get_device_capability(device)
            if not _has_kernels(capability):
                return (
                    f'torch {torch.__version__} has no kernels for {name} (compute capability '
                    f'{capability[0]}.{capability[1]}). Install a build of torch that has.'
                )
            ones = torch.ones(1, 1, 2, 2, device=device)
            total = torch.nn.functional.conv2d(ones, ones).item()
    except RuntimeError as error:
        return f'torch cannot compute on {device}: {str(error).splitlines()[0].rstrip(".")}.'
    return None if total == 4 else f'{name} computes wrongly.'


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == 'cuda' else 'the CPU'


def _has_kernels(capability: tuple[int, int]) -> bool:
    """Machine code runs on later GPUs of its generation, and PTX on all later ones. AMD's names are not checked."""
    builds = [re.match(r'(sm|compute)_(\d+)(\d)', name) for name in torch.cuda.get_arch_list()]
    known = [(build[1], (int(build[2]), int(build[3]))) for build in builds if build]
    return not known or any(own <= capability and (kind != 'sm' or own[0] == capability[0]) for kind, own in known)
