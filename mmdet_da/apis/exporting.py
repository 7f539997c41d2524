"""A trained detector without its training-only parts."""

from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS, TASK_UTILS, TRANSFORMS
from mmengine.config import Config, ConfigDict
from mmengine.registry import DefaultScope
from torch import Tensor, nn

from ..checkpoints import classes_of, progress_of
from ..config_tree import first, nodes
from ..deployment import graph, onnx_model
from ..errors import InputError, unknown
from ..extras import require
from ..files import replacing, write_text
from ..formats import CHECKPOINT, ONNX
from ..models import DomainAdaptiveDetector
from ..seeding import restoring_generators
from ..upstream.config_text import LiteralConfig
from ..upstream.process_state import without_library_warnings
from ..visualization.pictures import colour
from .backends import TorchBackend, inference_pipeline, load_model
from .configs import imports_of
from .ownership import claim, start_of
from .runs import Run

_STOCK, _NEEDS = '# Runs in stock MMDetection.', '# Needs the package mmdet_da, for:'


@without_library_warnings()
def export(run: str | Path, out: str | Path, format: str = 'mmdet') -> list[str]:
    """Returns the parts of the export that need ``mmdet_da``, if any do.

    Args:
        format: ``mmdet`` writes ``config.py`` and ``weights.pth``. ``onnx`` writes ``model.onnx``, of an export too.
    """
    writers = dict(mmdet=_write_mmdet, onnx=_write_onnx)
    if format not in writers:
        raise unknown('format', format, writers)
    return writers[format](run, Path(out).expanduser())


def _write_onnx(run: str | Path, folder: Path) -> list[str]:
    require('onnx', 'onnx')
    path = claim(folder / 'model.onnx', lambda path: onnx_model.PRODUCER in start_of(path)[:32])
    backend = TorchBackend(run, device='cpu', tuned=False)
    pipeline = inference_pipeline(backend.cfg)
    if reason := graph.obstacle(backend.model.detector, pipeline):
        raise InputError(f'This model cannot be written as ONNX: {reason}. Export it with --format mmdet.')
    metadata = dict(format_version=ONNX, classes=backend.classes, threshold=backend.threshold, aliases=backend.aliases)
    metadata['tiling'] = backend.tiling and backend.tiling._asdict()
    content = onnx_model.convert(
        backend.model, pipeline[1], lambda image: backend.detect(backend.load(image))[0], metadata
    )
    with replacing(path) as partial:
        partial.write_bytes(content)
    return []


def _write_mmdet(run: str | Path, folder: Path) -> list[str]:
    if Run(folder).started:
        raise InputError(f'{folder} holds a run that the export would overwrite. Choose another folder.')
    config_file = claim(folder / 'config.py', lambda path: start_of(path).startswith((_STOCK, _NEEDS)))
    weights_file = claim(
        folder / 'weights.pth', lambda path: config_file.exists() and 'format_version' in start_of(path)
    )
    cfg = Run(run).config()
    if not Run(run).started:
        raise InputError(f'{run} is an export already.')
    trained, stored = load_model(cfg, Run(run).checkpoint())
    model, classes = trained.deploy()[0], classes_of(stored)
    config, weights, kept = _deployed(model, cfg.to_dict()['model'])
    ours = {type(module).__name__ for module in model.detector.modules() if module.__module__.startswith('mmdet_da.')}
    needs = [*kept, *sorted(ours)]

    metainfo = dict(classes=tuple(classes), palette=[colour(label) for label in range(len(classes))])
    meta = dict(format_version=CHECKPOINT, dataset_meta=metainfo, source_statistics=_source_statistics(trained))
    meta.update(threshold=Run(run).threshold(), seed=(stored.get('meta') or {}).get('seed'))
    if progress := progress_of(stored):
        meta['iter'], meta['max_iters'] = progress
    text = LiteralConfig(_settings(cfg, config, metainfo, bool(needs))).pretty_text
    heading = f'{_NEEDS} {", ".join(needs)}.' if needs else _STOCK
    # The config is in place before the weights are, and only if they could be written.
    with replacing(weights_file) as partial, partial.open('wb') as file:
        torch.save(dict(meta=meta, state_dict={key: own.cpu().contiguous() for key, own in weights.items()}), file)
        write_text(config_file, f'{heading}\n{text}')
    return needs


def _deployed(
    model: DomainAdaptiveDetector, config: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Tensor], list[str]]:
    """Returns the config and the weights of what predictions need, and the names of the adapters among that."""
    detector = config.get('detector', config)
    kept = {name: own for name, own in model.adapters.items() if own.at_inference and not own.fold_into(detector)}
    if not kept:
        return detector, model.detector.state_dict() | _frozen_weights(model.detector), []
    config['adapters'] = {name: {**config['adapters'][name], **kept[name].when_exported} for name in kept}
    config['backbone'] = detector.pop('backbone')  # where mmdet's init_detector looks for it
    with DefaultScope.overwrite_default_scope('mmdet'), restoring_generators():
        needed, trained = MODELS.build(ConfigDict(config)).state_dict(), model.state_dict()
    return config, {key: trained[key] for key in needed} | _frozen_weights(model), list(kept)


def _frozen_weights(model: nn.Module) -> dict[str, Tensor]:
    """Those that checkpoints only name."""
    holders = {path: own for path, own in model.named_modules() if hasattr(own, 'frozen_weights')}
    return {f'{path}.{key}': value for path, own in holders.items() for key, value in own.frozen_weights().items()}


def _source_statistics(model: DomainAdaptiveDetector) -> dict[str, Tensor]:
    return {
        f'adapters.{name}.{key}': adapter.get_buffer(key)
        for name, adapter in model.adapters.items()
        for key in adapter.source_statistics
    }


def _settings(cfg: Config, model: dict[str, Any], metainfo: dict[str, Any], needs_package: bool) -> dict[str, Any]:
    dataset = dict(type='CocoDataset', metainfo=metainfo, test_mode=True, pipeline=inference_pipeline(cfg))
    if aliases := first(cfg.get('train_dataloader'), 'aliases'):
        dataset['metainfo'] = dict(metainfo, aliases=aliases)  # for evaluate
    trained_with = cfg.model.get('detector', cfg.model).get('data_preprocessor') or {}
    settings: dict[str, Any] = dict(
        default_scope='mmdet',
        model=model,
        test_dataloader=dict(batch_size=1, dataset=dataset),
        visualizer=dict(type='DetLocalVisualizer', name='visualizer'),
        source_normalisation={key: trained_with.get(key) for key in ('mean', 'std')},
    )
    if cfg.get('tiling'):
        settings['tiling'] = cfg.tiling
    # A method's own module is not needed where none of its parts is left.
    kinds = [node['type'] for node in nodes(settings) if isinstance(node.get('type'), str)]
    has_foreign_parts = not all(map(_is_of_the_stack, kinds))
    imports = [name for name in imports_of(cfg) if name != 'mmdet_da' and has_foreign_parts]
    if imports := ['mmdet_da'] * needs_package + imports:
        settings['custom_imports'] = dict(imports=imports)
    if has_foreign_parts and 'import_paths' in cfg:
        settings['import_paths'] = cfg.import_paths
    for node in nodes(settings):
        node.pop('_scope_', None)
    return settings


def _is_of_the_stack(kind: str) -> bool:
    """Whether a type's name stands for nothing of the user's own. Some, such as ``nms``, are in no registry."""
    found = (registry.get(kind) for registry in (MODELS, TASK_UTILS, TRANSFORMS))
    return all(
        own.__module__.startswith(('mmdet.', 'mmdet_da.', 'mmcv.', 'mmengine.', 'torch.')) for own in found if own
    )
