"""The work of ``tools/train.py`` and ``tools/test.py``, whose options are mmdet's."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from mmdet.engine.hooks.utils import trigger_visualization_hook
from mmdet.evaluation import DumpDetResults
from mmdet.registry import RUNNERS
from mmengine.config import Config
from mmengine.runner import Runner

from ..engine.identity import check_resumable
from ..errors import InputError
from ..upstream.cpu_ranks import allow_cpu_ranks
from ..upstream.misspelt_settings import naming_misspelt_settings
from .configs import load_config, parse_options
from .runs import Run


def train(args: Namespace) -> None:
    cfg = _config(args)
    if args.amp:
        cfg.optim_wrapper.update(constructor='TunedOptimWrapperConstructor', tuned=True)
    if args.auto_scale_lr:
        if 'base_batch_size' not in cfg.get('auto_scale_lr', {}):
            raise InputError('--auto-scale-lr needs auto_scale_lr.base_batch_size in the config.')
        cfg.auto_scale_lr.enable = True
    run = Run(cfg.work_dir)
    resume = args.resume or (cfg.get('resume') and (cfg.get('load_from') or 'auto'))
    if resume == 'auto':  # with nothing to continue it starts, from load_from if there is one
        resume = run.started and str(run.checkpoint())
    cfg.resume = bool(resume)
    if resume:
        cfg.load_from = resume
        if '://' not in resume:
            check_resumable(resume, cfg)
    else:
        run.check_unused()
    with naming_misspelt_settings(args.config):
        _runner(cfg).train()


def test(args: Namespace) -> None:
    cfg = _config(args)
    cfg.update(load_from=args.checkpoint, resume=False)
    if args.show or args.show_dir:
        trigger_visualization_hook(cfg, args)
    if args.tta:
        _add_flips(cfg)
    if args.out and not args.out.endswith(('.pkl', '.pickle')):
        raise InputError(f'--out must be a .pkl file, not {args.out}.')
    if Run(cfg.work_dir).started:  # mmengine would write this config over the run's own
        cfg.work_dir = str(Path(cfg.work_dir, 'test'))
    with naming_misspelt_settings(args.config):
        runner = _runner(cfg)
        if args.out:
            runner.test_evaluator.metrics.append(DumpDetResults(args.out))
        runner.test()


def _config(args: Namespace) -> Config:
    cfg = load_config(args.config, parse_options(args.cfg_options))
    cfg.launcher = args.launcher
    cfg.work_dir = args.work_dir or cfg.get('work_dir') or str(Path('work_dirs', Path(args.config).stem))
    return cfg


def _runner(cfg: Config) -> Runner:
    allow_cpu_ranks(cfg)
    return RUNNERS.build(cfg) if 'runner_type' in cfg else Runner.from_cfg(cfg)


def _add_flips(cfg: Config) -> None:
    """Test-time augmentation: the config's own, or else each image and its mirror image."""
    flips: list[dict[str, Any]] = [dict(type='RandomFlip', prob=chance) for chance in (1.0, 0.0)]
    *steps, pack = cfg.test_dataloader.dataset.pipeline
    # Labels are loaded after the flip, since scores need them where they were.
    labels = [[step] for step in steps if step['type'] == 'LoadAnnotations']
    steps = [step for step in steps if step['type'] != 'LoadAnnotations']
    mirrored = [*steps, dict(type='TestTimeAug', transforms=[flips, *labels, [pack]])]
    cfg.test_dataloader.dataset.pipeline = cfg.get('tta_pipeline', mirrored)
    merging = dict(type='DetTTAModel', tta_cfg=dict(nms=dict(type='nms', iou_threshold=0.5), max_per_img=100))
    cfg.model = dict(cfg.get('tta_model', merging), module=cfg.model)
