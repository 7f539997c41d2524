"""What a run cannot change and still be the same run."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.runner import Runner

from ..checkpoints import progress_of
from ..config_tree import first, plain
from ..datasets import DomainDataset
from ..errors import InputError
from ..upstream.private import batches_per_step

_NAMED = 4


def identity(runner: Runner) -> dict[str, Any]:
    """The settings that a checkpoint would override unseen, or under which its steps would be other steps."""
    cfg, loader = runner.cfg, runner.train_dataloader
    wrapper, adapters = cfg.get('optim_wrapper') or {}, first(cfg.get('model'), 'adapters') or {}
    drawn = {name: loader.dataset.datasets[name] for name in loader.sampler.shares}
    return plain(
        dict(
            method=cfg.get('method'),
            adapters=sorted(name for name, adapter in adapters.items() if adapter),
            classes=list(loader.dataset.metainfo['classes']),
            ranks=runner.world_size,
            batch_size=loader.batch_size * batches_per_step(runner.optim_wrapper),
            ratio=loader.sampler.shares,
            data={name: _summary(dataset) for name, dataset in drawn.items()},
            optim_wrapper={key: wrapper.get(key) for key in ('optimizer', 'paramwise_cfg')},
            auto_scale_lr=bool((cfg.get('auto_scale_lr') or {}).get('enable')),
            param_scheduler=cfg.get('param_scheduler'),
        )
    )


def _summary(dataset: Any) -> str:
    content = f' with the fingerprint {dataset.fingerprint}' if isinstance(dataset, DomainDataset) else ''
    return f'{len(dataset)} images{content}'


def differences(before: Any, now: Any, key: str = '') -> Iterator[str]:
    """Names each setting that differs by its dotted key, with both values."""
    if isinstance(before, list | tuple) and isinstance(now, list | tuple):
        before, now = list(before), list(now)
        if len(before) == len(now) and all(isinstance(item, Mapping) for item in (*before, *now)):
            before, now = dict(enumerate(before)), dict(enumerate(now))
    if isinstance(before, Mapping) and isinstance(now, Mapping):
        for own in {**before, **now}:
            yield from differences(before.get(own), now.get(own), f'{key}.{own}' if key else own)
    elif before != now:
        yield f'the {key} {_brief(before)}, not {_brief(now)}'


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) < 120 else f'{text[:100]}…'


def refuse_changes(run: str | Path, changed: list[str]) -> None:
    if changed:
        more = f'; and {len(changed) - _NAMED} more' if len(changed) > _NAMED else ''
        raise InputError(
            f'{run} cannot be resumed with other settings or data: it has {"; ".join(changed[:_NAMED])}{more}. '
            'Give the same ones, or start a new run from its weights.'
        )


def prepare_resume(runner: Runner, stored: dict[str, Any], path: str) -> None:
    """Refuses a checkpoint of another run. If only the length is new, moves the learning rate to its schedule."""
    if 'message_hub' not in stored or 'optimizer' not in stored:
        raise InputError(f'{path} holds weights and no run to resume. Start from it with load_from.')
    before, now = dict(stored['meta'].get('run', {})), identity(runner)
    if not before.get('classes'):  # format 1 records none for a data set of mmdet's
        before.pop('classes', None)
    if (seed := (runner.cfg.get('randomness') or {}).get('seed')) is not None:
        before['seed'], now['seed'] = stored['meta']['seed'], seed
    refuse_changes(path, list(differences(before, {key: now[key] for key in before})))

    step, steps = progress_of(stored) or (0, runner.max_iters)
    if step > runner.max_iters:
        raise InputError(f'{path} is at step {step}, past the end of a run of {runner.max_iters}.')
    if steps != runner.max_iters:
        _replay_schedule(runner, stored, step)


def _replay_schedule(runner: Runner, stored: dict[str, Any], steps: int) -> None:
    """A stored scheduler would keep to the old length, and a cosine stay at a rate of zero."""
    schedulers = runner.param_schedulers or []
    for _ in range(steps):
        for scheduler in schedulers:
            scheduler.step()
    stored['param_schedulers'] = [scheduler.state_dict() for scheduler in schedulers]
    optimiser = stored['optimizer']
    groups = [*optimiser['param_groups'], *filter(None, [optimiser.get('base_param_settings')])]
    for group, replayed in zip(groups, runner.optim_wrapper.param_groups, strict=True):
        group['lr'] = replayed['lr']
