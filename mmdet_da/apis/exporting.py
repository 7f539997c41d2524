"""A trained detector without its training-only parts."""

from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope

from ..config_tree import nodes
from ..errors import InputError
from ..files import replacing, write_text
from ..formats import CHECKPOINT
from ..models.images import ColourMatch
from ..upstream.config_text import LiteralConfig
from ..visualization.pictures import colour
from .predicting import inference_pipeline, load_model
from .runs import Run


def export(run: str | Path, out: str | Path) -> list[str]:
    """Writes ``config.py`` and ``weights.pth``. Returns the parts that need ``mmdet_da``, if any do."""
    folder = Path(out).expanduser()
    if Run(folder).started or ((folder / 'config.py').exists() and not (folder / 'weights.pth').exists()):
        raise InputError(f'{folder} holds a run or a config that the export would overwrite. Choose another folder.')
    cfg = Run(run).config()
    if not Run(run).started:
        raise InputError(f'{run} is an export already.')
    trained_model, classes = load_model(cfg, Run(run).checkpoint())
    model, config = trained_model.final, cfg.to_dict()['model']
    kept = {name: adapter for name, adapter in model.adapters.items() if adapter.at_inference}
    for name, adapter in list(kept.items()):
        if isinstance(adapter, ColourMatch):
            config['detector']['data_preprocessor'] = kept.pop(name).folded_into(
                config['detector']['data_preprocessor']
            )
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

    metainfo = dict(classes=tuple(classes), palette=[colour(label) for label in range(len(classes))])
    dataset = dict(type='CocoDataset', metainfo=metainfo, test_mode=True, pipeline=inference_pipeline(cfg))
    settings: dict[str, Any] = dict(
        default_scope='mmdet',
        model=config,
        test_dataloader=dict(batch_size=1, dataset=dataset),
        visualizer=dict(type='DetLocalVisualizer', name='visualizer'),
    )
    imports = [name for name in cfg.get('custom_imports', {}).get('imports', ()) if name != 'mmdet_da']
    if imports := ['mmdet_da'] * bool(needs) + imports:
        settings['custom_imports'] = dict(imports=imports)
    for node in nodes(settings):
        node.pop('_scope_', None)
    heading = f'Needs the package mmdet_da, for: {", ".join(needs)}.' if needs else 'Runs in stock MMDetection.'

    folder.mkdir(parents=True, exist_ok=True)
    weights = {key: value.cpu().contiguous() for key, value in weights.items()}
    with replacing(folder / 'weights.pth') as partial, partial.open('wb') as file:
        torch.save(dict(meta=dict(format_version=CHECKPOINT, dataset_meta=metainfo), state_dict=weights), file)
    write_text(folder / 'config.py', f'# {heading}\n{LiteralConfig(settings).pretty_text}')
    return needs
