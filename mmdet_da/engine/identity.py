"""What a run cannot change and still be the same run."""

from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..config_tree import first
from ..errors import InputError
from ..upstream.pickled_checkpoints import load_file


def identity(cfg: Config) -> dict[str, Any]:
    adapters = first(cfg.get('model'), 'adapters') or {}
    return dict(
        method=cfg.get('method'),
        adapters=sorted(name for name, adapter in adapters.items() if adapter),
        classes=list(first(cfg.get('train_dataloader'), 'classes') or ()),
    )


def check_resumable(checkpoint: str | Path, cfg: Config) -> None:
    stored = load_file(checkpoint)
    if 'message_hub' not in stored:
        raise InputError(f'{checkpoint} holds weights and no run to resume. Start from it with load_from.')
    before, now = stored['meta'].get('run', {}), identity(cfg)
    if changed := [f'{key} {value!r}, not {now[key]!r}' for key, value in before.items() if value != now[key]]:
        raise InputError(f'{checkpoint} cannot be resumed with this config: it has the {"; the ".join(changed)}.')
