"""The options that ``tools/train.py`` and ``tools/test.py`` share with each other, and with mmdet's."""

import argparse
import os

from . import plain_errors


def parser(description: str) -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(description=description)
    common.add_argument('config', help='the config file')
    common.add_argument('--work-dir', help='for logs and checkpoints; by default work_dirs/<config name>')
    common.add_argument('--cfg-options', nargs='+', action='extend', default=[], metavar='KEY=VALUE', help='overrides')
    common.add_argument('--device', help='cpu, cuda or cuda:N; by default a GPU if there is one that works')
    common.add_argument('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none')
    common.add_argument('--local-rank', '--local_rank', default='0', help='set by torch.distributed.launch')
    return common


def run(script: str, args: argparse.Namespace) -> None:
    os.environ.setdefault('LOCAL_RANK', args.local_rank)
    with plain_errors():
        from mmdet_da.apis import scripts

        getattr(scripts, script)(args)
