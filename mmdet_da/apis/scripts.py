"""The work of ``tools/train.py`` and ``tools/test.py``, whose options are mmdet's."""

import inspect
import os
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from mmdet.engine.hooks.utils import trigger_visualization_hook
from mmdet.evaluation import DumpDetResults
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..checkpoints import check_same_detector, say_if_unfinished, weights_of
from ..datasets.readers import remembering
from ..devices import choose_device
from ..errors import InputError, unknown
from ..models import DomainAdaptiveDetector
from ..upstream.cpu_ranks import allow_cpu_ranks
from ..upstream.misspelt_settings import naming_misspelt_settings
from ..upstream.process_state import borrowed_process
from ..upstream.runner import build_runner
from . import recipe, surveying, training
from .configs import load_config, parse_options
from .configuring import configure
from .options import CustomKeysHook
from .ownership import claim, locked, start_of
from .runs import Run, is_stored_config

_RANK = ('RANK', 'SLURM_PROCID', 'OMPI_COMM_WORLD_RANK')


def train(args: Namespace) -> None:
    device, options = choose_device(args.device), parse_options(args.cfg_options)
    with borrowed_process(device), remembering():
        cfg = _config(args)
        resume = args.resume or (cfg.get('resume') and (cfg.get('load_from') or 'auto'))
        beside = Run(Path(args.config).parent)
        is_runs_own = resume and not args.work_dir and beside.started and beside.config_file().samefile(args.config)
        run = beside if is_runs_own else Run(cfg.work_dir)
        if 'adapt' in cfg:
            cfg = _expanded(cfg, run, _of_this_rank(device, args.launcher), options, args.seed)
        _apply_flags(cfg, args, bool(resume))

        is_first_rank = args.launcher == 'none' or _rank() == 0
        with locked(run.folder) if is_first_rank else nullcontext():
            name = _stored_name(run, Path(args.config))
            training.check_free(run, bool(resume), name)
            hooks: list[Hook] = [CustomKeysHook(options)]
            if resume == 'auto':
                resume = run.checkpoint(whole=True) if run.started else None
                if not resume and is_first_rank:
                    print(f'Nothing to resume in {run.folder}; starting from step 1.', flush=True)
            surveying.fit_to_target(cfg, run, _of_this_rank(device, args.launcher), options)
            allow_cpu_ranks(cfg)
            training.train(cfg, run, resume or None, name, hooks)


def _expanded(cfg: Config, run: Run, device: torch.device, options: dict[str, Any], seed: int | None) -> Config:
    """The config that ``adapt`` composes from a config's ``adapt``, with that config's other keys as overrides."""
    overrides = cfg.to_dict()
    given, launch = overrides.pop('adapt'), {key: overrides.pop(key) for key in ('work_dir', 'launcher')}
    parameters = inspect.signature(configure).parameters.values()
    known = {own.name for own in parameters if own.kind is own.KEYWORD_ONLY} - {'baseline', 'devices'}
    for name in given.keys() - known:
        raise unknown('option in adapt:', name, sorted(known))
    if not {'source', 'target'} <= given.keys():
        raise InputError(f'{cfg.filename}: adapt needs a source and a target.')
    overrides |= {key: value for key, value in options.items() if not key.startswith('adapt.')}
    given |= {} if seed is None else dict(seed=seed)
    expanded = configure(run, device, overrides, **given)[0][run]
    expanded.update(launch)
    return expanded


def _apply_flags(cfg: Config, args: Namespace, resumes: bool) -> None:
    if args.amp:
        cfg.optim_wrapper.update(constructor='TunedOptimWrapperConstructor', tuned=True)
    if args.auto_scale_lr:
        if 'base_batch_size' not in cfg.get('auto_scale_lr', {}):
            raise InputError('--auto-scale-lr needs auto_scale_lr.base_batch_size in the config.')
        cfg.auto_scale_lr.enable = True
    # A resumed run without one has its checkpoint's.
    if args.seed is not None or not (resumes or 'seed' in (cfg.get('randomness') or {})):
        recipe.set_seed(cfg, args.seed or 0)


def test(args: Namespace) -> None:
    with borrowed_process(choose_device(args.device)):
        cfg = _config(args)
        if 'adapt' in cfg:
            raise InputError(
                f'{args.config} leaves choices to the data. Test with the config that its run folder holds.'
            )
        cfg.update(load_from=args.checkpoint, resume=False)
        if args.show or args.show_dir:
            trigger_visualization_hook(cfg, args)
        if args.tta:
            _add_flips(cfg)
        if args.out and not args.out.endswith(('.pkl', '.pickle')):
            raise InputError(f'--out must be a .pkl file, not {args.out}.')
        if args.out:
            claim(Path(args.out), lambda path: 'pred_instances' in start_of(path))
        if Run(cfg.work_dir).started:
            cfg.work_dir = str(Path(cfg.work_dir, 'test'))
        allow_cpu_ranks(cfg)
        with naming_misspelt_settings(args.config):
            runner = build_runner(cfg)
            runner.register_hook(_TestedWeightsHook())
            if args.out:
                runner.test_evaluator.metrics.append(DumpDetResults(args.out))
            runner.test()


class _TestedWeightsHook(Hook):
    """mmengine only logs the weights that do not fit, and scores a model that is partly random."""

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        say_if_unfinished(checkpoint, runner.cfg.load_from)
        runner.message_hub.update_info('seed_of_weights', (checkpoint.get('meta') or {}).get('seed'))
        for model in runner.model.modules():
            if isinstance(model, DomainAdaptiveDetector):
                check_same_detector(weights_of(checkpoint, runner.cfg.load_from), model, runner.cfg.load_from)
                return


def _of_this_rank(device: torch.device, launcher: str) -> torch.device:
    """For work ahead of the runner, which is what gives each rank its GPU."""
    if device.type != 'cuda' or launcher == 'none':
        return device
    return torch.device('cuda', _rank() % torch.cuda.device_count())


def _rank() -> int:
    return int(next(filter(None, map(os.environ.get, _RANK)), 0))


def _config(args: Namespace) -> Config:
    options, cfg = parse_options(args.cfg_options), load_config(args.config)
    if 'adapt' in cfg:  # the others are for the config that this one stands for
        options = {key: value for key, value in options.items() if key.startswith('adapt.') or key == 'work_dir'}
    cfg = load_config(args.config, options) if options else cfg
    cfg.launcher = args.launcher
    cfg.work_dir = args.work_dir or cfg.get('work_dir') or str(Path('work_dirs', Path(args.config).stem))
    return cfg


def _stored_name(run: Run, given: Path) -> str:
    """The given config's name, as in mmdet, unless a file of the user's has it or the run has a config already."""
    if run.started and run.config_file().is_file():
        return run.config_file().name
    namesake = run.folder / f'{given.stem}.py'
    return 'config.py' if namesake.exists() and not is_stored_config(namesake) else namesake.name


def _add_flips(cfg: Config) -> None:
    """Test-time augmentation: the config's own, or else each image and its mirror image."""
    flips: list[dict[str, Any]] = [dict(type='RandomFlip', prob=chance) for chance in (1.0, 0.0)]
    *steps, pack = cfg.test_dataloader.dataset.pipeline
    # Labels are loaded after the flip, since scores need them where they were.
    labels = [[step] for step in steps if step['type'] == 'LoadAnnotations']
    steps = [step for step in steps if step['type'] != 'LoadAnnotations']
    mirrored = [*steps, dict(type='TestTimeAug', transforms=[flips, *labels, [pack]])]
    cfg.test_dataloader.dataset.pipeline = cfg.get('tta_pipeline', mirrored)
    merging = dict(type='DetTTAModel', tta_cfg=dict(nms=dict(type='nms', iou_threshold=0.5), max_per_img=None))
    cfg.model = dict(cfg.get('tta_model', merging), module=cfg.model)
