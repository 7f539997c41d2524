"""mmengine's process-group start and DDP wrapper assume CUDA."""

import torch.distributed
from mmengine.config import Config
from mmengine.device import get_device


def allow_cpu_ranks(cfg: Config) -> None:
    """Under torchrun with no accelerator, starts Gloo and has DDP wrap the model where it is."""
    if cfg.get('launcher') != 'pytorch' or get_device() != 'cpu':
        return
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group('gloo')
    cfg.setdefault(
        'model_wrapper_cfg',
        dict(
            type='MMDistributedDataParallel',
            device_ids=None,
            broadcast_buffers=False,
            find_unused_parameters=cfg.get('find_unused_parameters', False),
        ),
    )
