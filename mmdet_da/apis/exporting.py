"""A trained detector without its training-only parts."""

from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope

from ..config_tree import nodes
from ..errors import InputError
from ..upstream.config_text import LiteralConfig
from ..visualization.pictures import colour
from .predicting import Predictor, inference_pipeline
from .runs import Run

FORMAT_VERSION = 1


def export(run: str | Path, out: str | Path) -> list[str]:
    """Writes ``config.py`` and ``weights.pth``. Returns the parts that need ``mmdet_da``, if any do."""
    folder = Path(out).expanduser()
    if Run(folder).started or ((folder / 'config.py').exists() and not (folder / 'weights.pth').exists()):
        raise InputError(f'{folder} holds a run or a config that the export would overwrite. Choose another folder.')
    predictor = Predictor(run)
    if not Run(run).started:
        raise InputError(f'{run} is an export already.')
    model, config = predictor.model, predictor.cfg.to_dict()['model']
    kept = {name: adapter for name, adapter in model.adapters.items() if adapter.at_inference}
    if kept:
        config['adapters'] = {name: {**config['adapters'][name], **kept[name].when_exported} for name in kept}
        config['backbone'] = config['detector'].pop('backbone')  # where mmdet's init_detector looks for it
        with DefaultScope.overwrite_default_scope('mmdet'):
            needed, trained = MODELS.build(ConfigDict(config)).state_dict(), model.state_dict()
        weights = {key: trained[key] for key in needed}
    else:
        config, weights = config['detector'], model.detector.state_dict()
    ours = {type(module).__name__ for module in model.detector.modules() if module.__module__.startswith('mmdet_da.')}
    needs = [*kept, *sorted(ours)]

    metainfo = dict(
        classes=tuple(predictor.classes), palette=[colour(label) for label in range(len(predictor.classes))]
    )
    dataset = dict(type='CocoDataset', metainfo=metainfo, test_mode=True, pipeline=inference_pipeline(predictor.cfg))
    settings: dict[str, Any] = dict(
        default_scope='mmdet',
        model=config,
        test_dataloader=dict(batch_size=1, dataset=dataset),
        visualizer=dict(type='DetLocalVisualizer', name='visualizer'),
    )
    imports = [name for name in predictor.cfg.get('custom_imports', {}).get('imports', ()) if name != 'mmdet_da']
    if imports := ['mmdet_da'] * bool(needs) + imports:
        settings['custom_imports'] = dict(imports=imports)
    for node in nodes(settings):
        node.pop('_scope_', None)
    heading = f'Needs the package mmdet_da, for: {", ".join(needs)}.' if needs else 'Runs in stock MMDetection.'

    folder.mkdir(parents=True, exist_ok=True)
    weights = {key: value.cpu().contiguous() for key, value in weights.items()}
    torch.save(
        dict(meta=dict(format_version=FORMAT_VERSION, dataset_meta=metainfo), state_dict=weights),
        folder / 'weights.pth',
    )
    (folder / 'config.py').write_text(f'# {heading}\n{LiteralConfig(settings).pretty_text}', encoding='utf-8')
    return needs
