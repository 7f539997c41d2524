"""A Runner changes the whole process: its start method, its threads, its generators and mmengine's current objects."""

import multiprocessing
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import cv2
import mmengine.device.utils
import torch
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import DefaultScope
from mmengine.visualization import Visualizer
from PIL import Image

from ..seeding import restoring_generators

_LIBRARIES = r'(mmengine|mmcv|mmdet|torch|torchvision|pkg_resources|importlib|sklearn|PIL)(\.|$)'


@contextmanager
def without_library_warnings() -> Iterator[None]:
    """What the stack says of itself is not the user's to act on, and the readers have their own limit of pixels."""
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', module=_LIBRARIES)
        warnings.filterwarnings('ignore', message='pkg_resources is deprecated')
        warnings.filterwarnings('ignore', category=Image.DecompressionBombWarning)
        yield


@contextmanager
def borrowed_process(device: torch.device) -> Iterator[None]:
    """Within this, mmengine computes on ``device``. After it, the process is as it was."""
    with ExitStack() as stack:
        stack.enter_context(without_library_warnings())
        stack.enter_context(restoring_generators(device))
        stack.callback(multiprocessing.set_start_method, multiprocessing.get_start_method(allow_none=True), force=True)
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        stack.callback(setattr, torch.backends.cudnn, 'benchmark', torch.backends.cudnn.benchmark)
        for manager in (DefaultScope, MessageHub, MMLogger, Visualizer):
            stack.callback(_forget_new_instances, manager, set(manager._instance_dict))
        stack.callback(setattr, mmengine.device.utils, 'DEVICE', mmengine.device.utils.DEVICE)
        mmengine.device.utils.DEVICE = device.type
        if device.index is not None and device.type == 'cuda' and 'WORLD_SIZE' not in os.environ:
            stack.callback(torch.cuda.set_device, torch.cuda.current_device())
            torch.cuda.set_device(device)
        yield


def _forget_new_instances(manager: type, before: set[str]) -> None:
    instances = manager._instance_dict  # type: ignore[attr-defined]
    for name in instances.keys() - before:
        instance = instances.pop(name)
        for handler in getattr(instance, 'handlers', ()):
            with suppress(OSError):  # a full disk has been reported already
                handler.close()
