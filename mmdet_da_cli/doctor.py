"""``mmdet-da doctor``: tries each layer of the stack in turn, and names the first fault and its remedy."""

import importlib
import platform
import sys
import warnings
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path

_REINSTALL = 'pip install --force-reinstall'
_NO_MMCV = f'pip uninstall -y mmcv mmcv-full mmcv-lite && {_REINSTALL} --no-deps mmcv-lite==2.1.0'


def _version(module: str) -> str:
    return str(importlib.import_module(module).__version__)


def _torchvision() -> str:
    import torch
    import torchvision

    torchvision.ops.nms(torch.zeros(1, 4), torch.zeros(1), 0.5)
    return torchvision.__version__


def _pkg_resources() -> str:
    importlib.import_module('pkg_resources')
    return metadata.version('setuptools')


def _mmcv() -> str:
    version = _version('mmcv')
    if not version.startswith(('2.0.', '2.1.')):
        raise ImportError(f'mmdet 3.3 works with mmcv 2.0 and 2.1, and this is {version}')
    try:
        importlib.import_module('mmcv._ext')
    except ModuleNotFoundError:
        return f'{version}, operators from torchvision'
    importlib.import_module('mmcv.ops')  # fails if the operators are of another version than the Python files
    return f'{version}, compiled operators'


def _package() -> str:
    import mmdet_da

    return str(Path(mmdet_da.__file__).parent)


def _shipped_files() -> str:
    from mmengine.utils import get_installed_path

    return str(Path(get_installed_path('mmdet_da'), '.mim', 'tools', 'train.py').resolve(strict=True).parents[1])


def _hardware() -> str:
    import torch

    from mmdet_da.devices import gpu_fault
    from mmdet_da.engine.acceleration import best_precision

    device = torch.device('cuda' if torch.cuda.is_available() else 'cpu')
    if device.type == 'cuda' and (fault := gpu_fault(device)):
        raise RuntimeError(fault)
    name = torch.cuda.get_device_name() if device.type == 'cuda' else f'CPU, {torch.get_num_threads()} thread(s)'
    return f'{name}; trains in {best_precision(device)}'


_CHECKS: tuple[tuple[str, Callable[[], str], str], ...] = (
    ('torch', partial(_version, 'torch'), f'{_REINSTALL} torch torchvision'),
    ('torchvision', _torchvision, f'{_REINSTALL} torch torchvision  # they must be built for each other'),
    ('setuptools', _pkg_resources, "pip install 'setuptools>=70,<81'  # mim and mmengine need its pkg_resources"),
    (
        'OpenCV',
        partial(_version, 'cv2'),
        f'pip uninstall -y opencv-python && {_REINSTALL} --no-deps opencv-python-headless  # needs no libGL',
    ),
    ('mmengine', partial(_version, 'mmengine'), f"{_REINSTALL} --no-deps 'mmengine>=0.10.7,<0.11'"),
    ('mmcv', _mmcv, f'{_NO_MMCV}  # or an mmcv 2.1.0 built for this torch'),
    ('mmdet', partial(_version, 'mmdet'), f'{_REINSTALL} --no-deps mmdet==3.3.0'),
    ('mmdet_da', _package, 'install mmdet_da again with pip, with its dependencies'),
    ('configs', _shipped_files, 'pip install .  # not -e where git makes no links, as on Windows: mim needs the files'),
    ('hardware', _hardware, "install a torch that suits this machine's GPU and driver, or use --device cpu"),
)


def check_installation() -> int:
    """Prints a line per check, and returns the exit status."""
    warnings.simplefilter('ignore')
    print(f'ok    {"Python":<12}{platform.python_version()}, {sys.executable}')
    for name, check, remedy in _CHECKS:
        try:
            print(f'ok    {name:<12}{check()}')
        except Exception as error:
            print(f'FAULT {name:<12}{type(error).__name__}: {error}\nRemedy: {remedy}')
            return 1
    print('The installation works.')
    return 0
