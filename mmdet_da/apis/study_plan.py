"""The runs that a study file stands for, each with its fair baseline."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch
from mmengine.config import Config

from ..config_tree import plain
from ..errors import InputError, unknown
from ..studies.file import OPTIONS, Entry, Study, Sweep
from . import recipe
from .configs import CONFIGS, import_modules, load_config, stock_config
from .options import apply_options

_PATHS = ('source', 'target', 'test', 'oracle', 'translated_source', 'translated_target', 'checkpoint', 'detector')
_OF_THE_MACHINE = ('device', 'logger', 'baseline')
_WITH_A_BENCHMARK = {'benchmark', 'iters', 'cfg_options', 'device', 'baseline'}
_PARTS = re.compile(r'(model\.adapters|custom_hooks)\.(\w+)\.')


@dataclass(frozen=True)
class Job:
    """One run."""

    name: str
    """Its folder, below the study's."""
    method: str
    seed: int
    options: Mapping[str, Any]
    """With paths as the file has them."""
    is_baseline: bool = False
    """Whether it trains the method's fair baseline in the method's place."""


class Variant(NamedTuple):
    """A line of the tables, with its runs and their baselines by seed."""

    task: str
    method: str
    setting: dict[str, Any]
    jobs: dict[int, Job]
    baselines: dict[int, Job]


def plan(study: Study, default_preset: str) -> list[Variant]:
    """Composes every variant, so that a mistake stops the study before any run. Equal baselines are trained once."""
    variants, wanted, without_target = [], [], {}
    swept: set[str] = set()
    for task, method in product(study.tasks, study.methods):
        try:
            for setting, job in _variants(study, task, method, default_preset):
                cfg, seeds = _composed(study, job, default_preset), method.seeds or study.seeds
                jobs = {seed: replace(job, name=f'{job.name}/seed-{seed}', seed=seed) for seed in seeds}
                variants.append(Variant(task.name, method.name, setting, jobs, {}))
                swept.update(() if method.sweeps else setting)
                likeness = task.name, _likeness(job, recipe.fair_baseline(cfg))
                if recipe.uses_target(cfg):
                    wanted.append((variants[-1], likeness))
                else:
                    without_target.update({(likeness, seed): own for seed, own in jobs.items()})
        except InputError as error:
            raise InputError(f'{study.path}: {method.name} on {task.name}: {error}') from None
    for sweep in study.sweeps:
        if sweep.name not in swept:
            raise InputError(f'{study.path}: no method has {sweep.keys[0]}, so it cannot be varied.')
    for variant, likeness in wanted:
        for seed, job in variant.jobs.items():
            if job.options.get('baseline', True):
                own = replace(job, name=job.name.replace('/seed-', '/baseline-'), is_baseline=True)
                without_target.setdefault((likeness, seed), own)
            if (likeness, seed) in without_target:
                variant.baselines[seed] = without_target[likeness, seed]
    return variants


def _variants(study: Study, task: Entry, method: Entry, preset: str) -> Iterator[tuple[dict[str, Any], Job]]:
    """A study's sweep over a part of a method passes over the methods that lack the part."""
    job = Job(
        f'{slug(task.name)}/{slug(method.name)}', method.method, 0, _joined(study.options, task.options, method.options)
    )
    sweeps = method.sweeps
    if study.sweeps and not sweeps:
        cfg = _composed(study, job, preset)
        sweeps = tuple(own for own in study.sweeps if _has_parts(cfg, own))
    for values in product(*(own.values for own in sweeps)):
        setting = {own.name: value for own, value in zip(sweeps, values, strict=True)}
        changes = {key: setting[own.name] for own in sweeps for key in own.keys}
        options = {key: changes.pop(key) for key in OPTIONS if key in changes}
        name = ','.join(
            [job.name, *(slug(f'{key.removeprefix("model.adapters.")}={own}') for key, own in setting.items())]
        )
        yield setting, replace(job, name=name, options=_joined(job.options, options, dict(cfg_options=changes)))


def _has_parts(cfg: Config, sweep: Sweep) -> bool:
    present = {'model.adapters': {name for name, own in cfg.model.adapters.items() if own}}
    present['custom_hooks'] = set(map(str, range(len(cfg.get('custom_hooks', ())))))
    return all(part[2] in present[part[1]] for part in map(_PARTS.match, sweep.keys) if part)


def _joined(*layers: Mapping[str, Any]) -> dict[str, Any]:
    overrides = {key: value for layer in layers for key, value in layer.get('cfg_options', {}).items()}
    return {key: value for layer in layers for key, value in layer.items()} | dict(cfg_options=overrides)


def slug(name: str) -> str:
    """A file name of its own for each name, also where case does not count."""
    safe = re.sub(r'[^a-z0-9_.+=-]+', '-', name.lower()).strip('-.')[:60]
    return safe if safe == name else f'{safe}-{sha256(name.encode()).hexdigest()[:6]}'.lstrip('-')


def _likeness(job: Job, baseline: Config) -> str:
    """What is the same for two jobs if their baselines are."""
    settings = plain(baseline.to_dict())
    settings['model']['adapters'] = sorted((sorted(own.items()) for own in baseline.model.adapters.values()), key=repr)
    for key in ('method', 'custom_imports', 'import_paths'):
        settings.pop(key, None)
    settings['custom_hooks'] = settings.get('custom_hooks') or None
    skipped = {'cfg_options', 'translated_source', 'translated_target', *_OF_THE_MACHINE}
    options = {key: own for key, own in job.options.items() if key not in skipped}
    return json.dumps([settings, options, job.method == 'oracle'], sort_keys=True, default=repr)


def identity(study: Study, job: Job) -> str:
    """A digest of what the file says of a run, with the text of the user's method files."""
    files = [Path(part).read_bytes().hex() for part in _method(study, job).split('+') if Path(part).is_file()]
    options = {key: own for key, own in job.options.items() if key not in _OF_THE_MACHINE}
    return sha256(json.dumps([job.method, files, options], sort_keys=True, default=repr).encode()).hexdigest()[:20]


def arguments(study: Study, job: Job) -> dict[str, Any]:
    """``adapt``'s, for a task that is no benchmark."""
    options: dict[str, Any] = {**job.options, 'method': _method(study, job), 'seed': job.seed}
    options['baseline'] = job.is_baseline and 'only'
    needed = 'source', 'target', 'test', *['oracle'] * (job.method == 'oracle')
    if missing := [key for key in needed if not options.get(key)]:
        raise InputError(f'it needs {" and ".join(missing)}.')
    for key in options.keys() & _PATHS:
        paths = [_located(study, own) for own in (options[key] if isinstance(options[key], list) else [options[key]])]
        if lost := [path for path in paths if key != 'detector' and not Path(path).exists()]:
            raise InputError(f'{lost[0]}: no such file or folder, beside the study file or here.')
        options[key] = paths if key in _PATHS[:4] else paths[0]
    oracle = options.pop('oracle', [])
    if job.method == 'oracle':
        options.update(method='source-only-strong', source=options['source'] + oracle)
    return options


def benchmark_config(study: Study, job: Job) -> Config:
    """The zoo's config of the method on that benchmark, or else the method on the benchmark's own setting."""
    if others := job.options.keys() - _WITH_A_BENCHMARK:
        raise InputError(f'a benchmark has its own {", ".join(sorted(others))}. Change it with cfg_options.')
    zoo, name = {path.stem: path for path in CONFIGS.glob('[!_]*/*.py')}, job.options['benchmark']
    if f'source-only_{name}' not in zoo:
        raise unknown(
            'benchmark', str(name), sorted(own.partition('_')[2] for own in zoo if own.startswith('source-only_'))
        )
    if f'{job.method}_{name}' in zoo:
        cfg = load_config(zoo[f'{job.method}_{name}'])
    else:
        cfg = load_config(zoo[f'source-only_{name}'])
        cfg.train_dataloader.update(batch_size=2 * cfg.train_dataloader.batch_size, sampler=dict(ratio=(1, 1)))
        recipe.add_method(cfg, _method(study, job))
    if 'iters' in job.options:
        recipe.set_length(cfg, job.options['iters'])
    recipe.set_seed(cfg, job.seed)
    apply_options(cfg, job.options['cfg_options'])
    import_modules(cfg, study.path.parent, Path.cwd())
    return recipe.fair_baseline(cfg) if job.is_baseline else cfg


def _composed(study: Study, job: Job, preset: str) -> Config:
    """Without what comes from the data."""
    if 'benchmark' in job.options:
        return benchmark_config(study, job)
    given = arguments(study, job)
    stock = stock_config(given['detector']) if given.get('detector') else None
    preset = given.get('preset') or (recipe.default_preset(torch.device('cpu'), 'other') if stock else preset)
    cfg = recipe.compose(preset, given['method'], ['any'], stock, given.get('iters'), 0)
    apply_options(cfg, given['cfg_options'])
    import_modules(cfg, study.path.parent, Path.cwd())
    return cfg


def _method(study: Study, job: Job) -> str:
    parts = [job.method] if Path(_located(study, job.method)).is_file() else job.method.split('+')
    return '+'.join(_located(study, part.strip()) if part.strip().endswith('.py') else part for part in parts)


def _located(study: Study, path: Any) -> str:
    """Beside the study file if it is there, and else as it is written."""
    given = Path(str(path)).expanduser()
    return str(study.path.parent / given if (study.path.parent / given).exists() else given)
