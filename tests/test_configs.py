"""Every shipped config, on miniature trees in the official layouts."""

import json
import re
import shlex
from pathlib import Path

import pytest
import torch
import yaml
from mmdet.models.backbones import ResNet
from mmdet.registry import DATASETS, HOOKS, MODELS
from mmengine.runner import Runner
from support import NARROW_VIT, ROOT, write, write_benchmarks

from mmdet_da.apis import load_config
from mmdet_da.apis.configs import parse_options
from mmdet_da.apis.recipe import drop_pretraining
from mmdet_da.apis.runs import Run
from mmdet_da.apis.study_plan import benchmark_config, plan
from mmdet_da.apis.surveying import fit_to_target
from mmdet_da.apis.training import quietly
from mmdet_da.config_tree import nodes
from mmdet_da.studies.file import read

LEAVES = sorted(path for path in (ROOT / 'configs').glob('[!_]*/*.py'))
BENCHMARKS = [path for path in LEAVES if path.parent.name != 'demo']
BY_NAME = {path.stem: path for path in LEAVES}
ABLATIONS = [
    (config, shlex.split(overrides))
    for readme in sorted((ROOT / 'configs').glob('*/README.md'))
    for config in re.findall(r'^mim train mmdet_da (\S+)', readme.read_text(), re.M)[:1]
    for overrides in re.findall(r'\| `((?:model|custom_hooks)\.[^`]+)`', readme.read_text())
]


@pytest.fixture(scope='module')
def data(tmp_path_factory):
    return write_benchmarks(tmp_path_factory.mktemp('data'))


@pytest.fixture(autouse=True)
def shallow(monkeypatch):
    """The deep ResNets with one block per stage: the same taps and widths."""
    for depth in (50, 101):
        monkeypatch.setitem(ResNet.arch_settings, depth, (ResNet.arch_settings[depth][0], (1, 1, 1, 1)))


def miniature(path, data, overrides=()):
    return shrunk(load_config(path, parse_options([f'data_root={data}', *overrides, 'work_dir=run'])))


def shrunk(cfg):
    drop_pretraining(cfg.model)
    cfg.load_from = None
    cfg.optim_wrapper.pop('accumulative_counts', None)
    for node in nodes(cfg._cfg_dict):
        if node.get('type') == 'VGG16BBoxHead':
            node['fc_out_channels'] = 16
        if node.get('type') == 'GramStyleDiscriminatorNeck':
            node['max_channels'] = 16
        if node.get('type') == 'Resize':
            node['scale'] = (96, 64)
        if node.get('type') == 'RandomChoiceResize':
            node['scales'] = [(96, 48), (96, 64)]
        if 'num_workers' in node:
            node['num_workers'] = 0
    detector = cfg.model.detector
    cfg.merge_from_dict(NARROW_VIT if 'vit' in detector.backbone else {})
    detector.rpn_head.anchor_generator.scales = [1, 2]
    detector.train_cfg.rcnn.sampler.num = detector.test_cfg.rpn.max_per_img = 4
    cfg.merge_from_dict({'train_cfg.max_iters': 1, 'default_hooks.checkpoint.save_last': False, 'randomness.seed': 0})
    cfg.visualizer.name = cfg.experiment_name = str(Path.cwd().name)
    return cfg


def train_and_predict(cfg):
    fit_to_target(cfg, Run('run'), torch.device('cpu'), {})
    with quietly():
        Runner.from_cfg(cfg).train()
    return json.loads(Path('run/results.json').read_text())


def test_names_follow_the_scheme_and_the_index_lists_every_config():
    assert len(BY_NAME) == len(LEAVES)
    indexed = [
        model
        for metafile in yaml.safe_load((ROOT / 'model-index.yml').read_text())['Import']
        for model in yaml.safe_load((ROOT / metafile).read_text())['Models']
    ]
    assert {model['Name']: ROOT / model['Config'] for model in indexed} == BY_NAME
    for path in LEAVES:
        assert re.fullmatch(
            r'[a-z-]+_faster-rcnn_(vgg16|r101|r50-fpn|r50-fpn-aldi|r18|vit-small|vit-base)_(demo|[a-z0-9]+-to-[a-z]+)',
            path.stem,
        )
        assert (path.parent / 'README.md').is_file()


@pytest.mark.parametrize('path', LEAVES, ids=lambda path: path.stem)
def test_each_config_builds_and_differs_from_its_baseline_only_in_the_adaptation(path, data):
    cfg, (method, _, setting) = load_config(path, dict(data_root=str(data))), path.stem.partition('_')
    assert cfg.method == method
    with torch.device('meta'):
        model = MODELS.build(cfg.model)
    assert bool(model.adapters) == (method not in ('source-only', 'oracle'))
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        dataset = DATASETS.build(loader.dataset)
        assert len(dataset.metainfo['classes']) == model.detector.roi_head.bbox_head.num_classes

    baseline = load_config(BY_NAME[f'source-only_{setting}'], dict(data_root=str(data)))
    for own in (cfg, baseline):
        sampler = own.train_dataloader.pop('sampler')
        own.train_dataloader.batch_size //= sum(sampler.ratio)
        for key in (
            'method',
            'custom_hooks',
            'survey',
            *(['train_dataloader', 'val_dataloader', 'test_dataloader'] * (method == 'oracle')),
        ):
            own.pop(key, None)
        del own.model.adapters
    assert cfg.to_dict() == baseline.to_dict()


def distinct_models():
    """One config of each method on each backbone; Clipart's SWDA has fewer parts, and the oracle has other data."""
    kinds = {}
    for path in BENCHMARKS:
        method, _, backbone, benchmark = path.stem.split('_')
        kinds.setdefault((method, backbone, method.startswith('swda') and 'clipart' in benchmark), path)
    return [*kinds.values(), *(path for path in BENCHMARKS if re.match('source-only.*(sim10k|kitti|comic)', path.stem))]


@pytest.mark.parametrize('path', dict.fromkeys(distinct_models()), ids=lambda path: path.stem)
def test_each_distinct_model_takes_a_step_and_predicts(path, data):
    results = train_and_predict(miniature(path, data))
    protocol = results['protocol']
    assert 0 <= results['ap50'] <= 100
    expected = ('coco', 'all') if 'aldi' in path.stem else ('voc07', 0.02 if 'foggy' in path.stem else None)
    assert (protocol['ap_rule'], protocol['fog_level']) == expected
    if 'cityscapes' in path.stem:
        assert protocol['splits']['test']['group_regions'] == 'ignore'
    if protocol['splits']['target']:
        assert protocol['splits']['target']['translated_images'] == 0
        assert protocol['test_images_trained_on']['target'] == (4 if 'clipart' in path.stem else 0)


@pytest.mark.parametrize(
    ('config', 'overrides'), ABLATIONS, ids=lambda value: ' '.join(value)[-50:] if isinstance(value, list) else ''
)
def test_each_documented_override_changes_the_config_and_builds(config, overrides, data):
    cfg = miniature(ROOT / config, data, overrides)
    assert cfg.to_dict() != miniature(ROOT / config, data).to_dict()
    with torch.device('meta'):
        model = MODELS.build(cfg.model)
        for hook in cfg.get('custom_hooks', []):
            HOOKS.build(hook).attach(model)
    assert model.adapters


@pytest.mark.parametrize(
    'name',
    ['ssa-da-tables', 'ssa-da-blocks', 'ssa-da-sweeps', 'dadain-tables', 'dadain-ablations', 'dadain-sweeps', 'aldi'],
)
def test_a_papers_study_has_distinct_variants_that_build_and_share_a_baseline(name, data):
    study = read(ROOT / f'configs/studies/{name}.yaml')
    study.options['cfg_options'] = dict(data_root=str(data))
    variants, seen = plan(study, 'tiny'), {}
    for variant in variants:
        cfg = shrunk(benchmark_config(study, variant.jobs[0]))
        seen.setdefault(cfg.pretty_text, []).append(variant)
        with torch.device('meta'):
            model = MODELS.build(cfg.model)
            for hook in cfg.get('custom_hooks', []):
                HOOKS.build(hook).attach(model)
        assert bool(variant.baselines) == (variant.method not in ('source-only', 'oracle'))
    # Only two sweeps may meet, at the paper's own values.
    assert all(len(own) == 1 or len({each.method for each in own if each.setting}) == len(own) for own in seen.values())
    assert len({job.name for own in variants for job in own.baselines.values()}) == len(study.tasks)
    cfg.work_dir = 'run'
    assert 0 <= train_and_predict(cfg)['ap50'] <= 100


def test_a_child_config_inherits_by_package_name_and_moves_the_data(data, tmp_path):
    base = 'mmdet_da::ssa_da/ssa-da_faster-rcnn_vgg16_cityscapes-to-foggy.py'
    child = write(
        tmp_path / 'child.py', f"_base_ = {base!r}\nfog_level = 'all'\nmodel = dict(adapters=dict(style3=None))\n"
    )
    protocol = train_and_predict(miniature(child, data))['protocol']
    assert (protocol['fog_level'], protocol['splits']['target']['images']) == ('all', 9)
    assert protocol['splits']['source']['path'][0].startswith(str(data))
