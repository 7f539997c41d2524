"""``tools/train.py`` in processes of its own, without their start-up time, and faults to put into them."""

import math
import multiprocessing
import os
import resource
import signal
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from support import free_port

from mmdet_da.apis.runs import Run
from mmdet_da_cli import scripts

_processes = multiprocessing.get_context('forkserver')
_processes.set_forkserver_preload(['mmdet_da.apis.scripts', 'yapf'])


@HOOKS.register_module()
class Fault(Hook):
    def __init__(self, kind, step, rank=0):
        self.kind, self.place = kind, (step, rank)

    def before_backward(self, runner, step, losses):
        if (runner.iter + 1, runner.rank) != self.place:
            return
        if self.kind == 'loss':
            losses['loss_bbox'] = losses['loss_bbox'] * math.nan
        elif self.kind == 'gradient':
            losses['loss_bbox'] = losses['loss_bbox'] + (losses['loss_cls'] * 0).sqrt()
        elif self.kind == 'weight':
            runner.model.detector.backbone.bn1.running_var[0] = math.inf
        elif self.kind == 'full disk':
            resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        else:  # to the loader's workers too, as from a terminal or from Slurm
            os.killpg(0, getattr(signal, self.kind))


def _train(folder, arguments, variables):
    os.setsid()
    os.chdir(folder)
    os.environ.update(variables)
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(f'errors-{variables["RANK"]}.txt', os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    scripts.run('train', arguments)


class Job:
    def __init__(self, cfg, folder='run', ranks=1, resume=None, fault=None):
        self.run = Run(folder)
        cfg = type(cfg)(cfg.to_dict())
        cfg.custom_hooks = [*cfg.get('custom_hooks', []), *([dict(type='Fault', **fault)] if fault else [])]
        cfg.dump('job.py')
        arguments = Namespace(config='job.py', work_dir=folder, cfg_options=[], resume=resume, local_rank='0')
        vars(arguments).update(
            launcher='pytorch' if ranks > 1 else 'none', device=None, seed=None, amp=False, auto_scale_lr=False
        )
        shared = dict(MASTER_ADDR='127.0.0.1', MASTER_PORT=str(free_port()), WORLD_SIZE=str(ranks))
        self.ranks = [
            _processes.Process(target=_train, args=(Path.cwd(), arguments, dict(shared, RANK=str(rank))))
            for rank in range(ranks)
        ]
        with patch.dict(os.environ, CUDA_VISIBLE_DEVICES=''):  # for the fork server, where mmengine picks its device
            for process in self.ranks:
                process.start()

    def kill(self):
        for process in self.ranks:
            if process.is_alive():
                with suppress(ProcessLookupError):  # it has just ended
                    os.killpg(process.pid, signal.SIGKILL)
            process.join()

    def ended(self):
        """Each rank's exit code and standard error. A rank that hangs fails the test."""
        for process in self.ranks:
            process.join(120)
        codes = [process.exitcode for process in self.ranks]
        self.kill()
        assert None not in codes
        return [(code, Path(f'errors-{rank}.txt').read_text().strip()) for rank, code in enumerate(codes)]

    def weights(self):
        assert self.ended() == [(0, '')] * len(self.ranks)
        return torch.load(self.run.checkpoint(), weights_only=True)['state_dict']
