"""The test of the design: each of these takes one small module or config, and no change to the core."""

import json
import sys
from pathlib import Path

import pytest
import torch
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.structures import InstanceData
from support import CLASSES, METHODS, NARROW, all_losses, batch, narrow_config, narrow_model, run, train, write

from mmdet_da import InputError
from mmdet_da.apis import adapt, export, load_config, report
from mmdet_da.apis.runs import Run
from mmdet_da.engine.gradient_shares import gradient_shares
from mmdet_da.models import Batch, Labeller
from mmdet_da.structures import Stream


@MODELS.register_module()
class BoxesFromFile(Labeller):
    def __init__(self, *, path, **labeller):
        super().__init__(**labeller)
        self.rows = torch.tensor(json.loads(Path(path).read_text()))

    def pseudo_labels(self, batch, step):
        return [InstanceData(bboxes=self.rows[:, 1:].float(), labels=self.rows[:, 0]) for _ in batch.samples]


def from_file(**options):
    return dict(
        type='BoxesFromFile', tap='image', path=str(write(Path('boxes.json'), '[[1, 4, 6, 30, 40]]')), **options
    )


def test_a_labeller_teaches_as_true_labels_would():
    model, data = narrow_model('source-only', **{'model.adapters.fixed': from_file(loss_weight=0.5)}), batch(1, 1)
    as_true = batch(1, 1)
    as_true['data_samples'][1].set_metainfo(dict(stream=Stream('few', 'target', True)))
    as_true['data_samples'][1].gt_instances = model.adapters.fixed.pseudo_labels(Batch(None, [None]), None)[0]
    outcomes = []
    for own in (data, as_true):
        torch.manual_seed(1)
        outcomes.append(model.parse_losses(all_losses(model, own))[1])
    for term in ('loss_cls', 'loss_bbox', 'loss_rpn_cls', 'loss_rpn_bbox'):
        assert 0 < outcomes[0][f'fixed.{term}'] == outcomes[1][f'few.{term}'] / 2


def test_two_labellers_cannot_share_a_stream():
    with pytest.raises(InputError, match='takes one labeller'):
        all_losses(narrow_model('teacher', **{'model.adapters.fixed': from_file()}), batch())


@pytest.mark.parametrize('method', METHODS)
def test_every_method_pools_the_streams_of_a_domain(method):
    model, data = narrow_model(method), batch(2, 3)
    for index, stream in (
        (1, Stream('more', 'source', True)),
        (2, Stream('few', 'target', True)),
        (3, Stream('night', 'target', False)),
    ):
        data['data_samples'][index].set_metainfo(dict(stream=stream))
    total, terms = model.parse_losses(all_losses(model, data))
    total.backward()
    assert total.isfinite()
    assert {'loss_cls', 'more.loss_cls', 'few.loss_cls'} <= terms.keys()
    step = model.last_step
    for seen in step.maps.values():
        assert [len(seen[domain].values) for domain in seen] == [3 if domain == 'target' else 2 for domain in seen]
    for domain, rois in step.rois.items() if 'instance' in model.adapters else ():
        assert rois.images.unique().tolist() == list(range(3 if domain == 'target' else 2))


def test_splitting_a_domain_into_streams_changes_no_domain_loss():
    model, outcomes = narrow_model('ssa-da'), []
    for name in ('target', 'night'):
        data = batch(1, 2, sizes=((64, 96),))
        data['data_samples'][1].set_metainfo(dict(stream=Stream(name, 'target', False)))
        outcomes.append({term: value for term, value in all_losses(model, data).items() if '.' in term})
    torch.testing.assert_close(*outcomes)


def test_a_run_with_a_third_stream(domains):
    cfg = narrow_config('auto', 4, domains)
    data = cfg.train_dataloader.dataset
    data.streams = dict(few=dict(dataset=dict(data.source, path=str(domains['test'])), domain='target', labelled=True))
    with pytest.raises(InputError, match="'few' has no share"):
        train('run', cfg)
    cfg.train_dataloader.sampler.ratio = dict(source=2, target=1, few=1)
    train('run', cfg)
    assert {'loss_cls', 'few.loss_cls', 'teacher.loss_cls'} <= Run('run').history()[-1].keys()
    assert Run('run').results()['protocol']['test_images_trained_on'] == dict(source=0, target=0, few=6)


def test_a_run_with_no_source_takes_its_statistics_from_an_export(domains):
    first = train('first', narrow_config('auto', 2, domains))
    export('first', 'export')
    cfg = narrow_config('auto', 2, domains, load_from='export/weights.pth', **{'model.adapters.teacher.burn_in': 0})
    cfg.train_dataloader.dataset.update(source=None, classes=CLASSES)
    cfg.train_dataloader.sampler.ratio = (0, 1)
    weights = train('run', cfg)
    for key in ('adapters.colours.gain', 'adapters.teacher.thresholds.labelled'):
        assert first[key].all()
        torch.testing.assert_close(weights[key], first[key])
    assert ('teacher.loss_cls' in Run('run').history()[0], 'loss_cls' in Run('run').history()[0]) == (True, False)
    assert 'no true labels' in report(['run']).read_text()
    cfg.model.adapters.teacher.burn_in = 1
    with pytest.raises(InputError, match='No stream has labels'):
        train('other', cfg)


def test_an_adapter_reads_the_view_that_it_names():
    def style_loss(method, **options):
        torch.manual_seed(0)
        return all_losses(narrow_model(method, **options), batch(2, 2))['style3.loss']

    plain = style_loss('ssa-da+teacher', **{'model.adapters.style3.view': 'plain'})
    assert plain == style_loss('ssa-da') != style_loss('ssa-da+teacher')


def test_methods_combine_as_bases_as_they_do_by_name():
    bases = [f'mmdet_da::_base_/{name}.py' for name in ('benchmarks/demo', 'methods/swda-dadain', 'methods/teacher')]
    popped = Config.fromfile(write(Path('a.py'), f"_base_ = {bases}\nmodel = dict(adapters=_base_.pop('adapters'))"))
    leaf = ['mmdet_da::demo/ssa-da_faster-rcnn_r18_demo.py', bases[2]]
    on_leaf = load_config(write(Path('b.py'), f'_base_ = {leaf}'))
    for cfg, method in ((popped, 'swda-dadain+teacher'), (on_leaf, 'ssa-da+teacher')):
        expected = narrow_config(method)
        assert (cfg.method, set(cfg.model.adapters)) == (method, set(expected.model.adapters))
        assert len(cfg.get('custom_hooks', [])) == len(expected.get('custom_hooks', []))
    with pytest.raises(InputError, match="adapter named 'view', with different settings"):
        narrow_config('auto+teacher')


def test_a_users_method_file_combines_and_its_run_opens_elsewhere(domains):
    module = """
from mmdet.registry import MODELS
from mmdet_da.models import Adapter

@MODELS.register_module()
class MeanMatch(Adapter):
    def loss(self, step):
        source, target = (step.maps[self][domain].mean().mean(0) for domain in ('source', 'target'))
        return {'loss': (source - target).square().sum()}
"""
    write(Path('own/mean_match.py'), module)
    write(
        Path('own/mine.py'),
        "custom_imports = dict(imports=['mean_match'])\nadapters = dict(means=dict(type='MeanMatch', tap='neck0'))",
    )
    results = adapt(
        domains['source'],
        domains['target'],
        'run',
        method='own/mine.py+teacher',
        preset='tiny',
        iters=4,
        cfg_options=NARROW,
    )
    assert (results['method'], 'means.loss' in Run('run').history()[0]) == ('mine+teacher', True)
    run(sys.executable, '-m', 'mmdet_da_cli', 'export', 'run', '--out', 'export')
    assert 'mean_match' not in Path('export/config.py').read_text()


def test_gradient_shares_are_the_norms_of_each_parts_own_gradient(domains):
    model = narrow_model('da-faster').double()
    weight = model.detector.backbone.layer1[0].conv1.weight
    terms = {
        'loss_cls': weight.sum() * 3,
        'image.loss': weight.sum() * -1,
        'instance.loss': model.adapters.instance.classifier[0].bias.sum(),
    }
    shares = {term: share.item() for term, share in gradient_shares(model, terms).items()}
    assert shares == pytest.approx({'image.gradient_share': 0.25, 'instance.gradient_share': 0})
    train('run', narrow_config('swda-dadain', 2, domains))
    logged = {term: share for term, share in Run('run').history()[-1].items() if term.endswith('.gradient_share')}
    assert (len(logged), 0 < sum(logged.values()) < 1) == (5, True)
