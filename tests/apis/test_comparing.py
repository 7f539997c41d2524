"""Comparisons are fair, settings are read, and scores are what other tools make of the same boxes."""

import contextlib
import io
import json
import shutil
from pathlib import Path

import pytest
from mmengine.runner import Runner
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import CLASSES, METHODS, NARROW, fails, narrow_config, options, train, write, write_coco, write_yolo

from mmdet_da import InputError
from mmdet_da.apis import Predictor, adapt, evaluate, export, load_config, recipe, report
from mmdet_da.apis.runs import Run
from mmdet_da.visualization import comparing, history
from mmdet_da_cli import main

pytestmark = pytest.mark.xdist_group('comparing')


@pytest.fixture(scope='module')
def trained(tmp_path_factory, domains):
    folder = tmp_path_factory.mktemp('comparing') / 'run'
    overrides = {'optim_wrapper.optimizer.lr': 0.002, 'train_dataloader.batch_size': 6, 'model.adapters.view.blur': 0}
    settings = dict(test=domains['test'], preset='tiny', iters=8, baseline=True)
    adapt(domains['source'], domains['target'], folder, **settings, cfg_options=NARROW | overrides)
    return folder


@pytest.fixture(scope='module')
def findable(trained, tmp_path_factory):
    """A COCO file with ids of its own and its classes in reverse, whose labels are some of the run's detections."""
    labels = write_coco(tmp_path_factory.mktemp('findable'), order=CLASSES[::-1], first_id=7, seed=5)
    document, predictor = json.loads(labels.read_text()), Predictor(trained)
    document.update(annotations=[], info={})
    for image in document['images']:
        image['id'] = 90 - 10 * image['id']
        for own in predictor(labels.parent / image['file_name'])[:: 3 if image['id'] > 40 else 999][
            image['id'] == 40 :
        ]:
            x, y, right, low = own.box
            box = dict(bbox=[x, y, (right - x) * 0.83, low - y], area=(right - x) * 0.83 * (low - y), iscrowd=0)
            ids = dict(id=len(document['annotations']) + 1, image_id=image['id'], category_id=8 - own.label)
            document['annotations'] += [dict(box, **ids)] if box['area'] > 4 else []
    return write(labels, json.dumps(document))


def test_the_baseline_is_the_same_recipe_without_the_target(trained):
    adapted, baseline = (Run(folder).config() for folder in (trained, trained / 'source-only'))
    average = dict(type='MovingAverage', tap='image')
    assert baseline.model.adapters == dict(teacher=average, view=adapted.model.adapters.view)
    assert (baseline.train_dataloader.batch_size, baseline.optim_wrapper.optimizer.lr) == (3, 0.002)
    for key in ('optim_wrapper', 'param_scheduler', 'train_cfg', 'randomness'):
        assert baseline[key] == adapted[key]
    assert baseline.model.detector == adapted.model.detector
    page = (trained / 'report.html').read_text()
    assert ('id="differences"' in page, page.count('<span class="up"') + page.count('<span class="down"')) == (False, 3)


@pytest.mark.parametrize('method', METHODS)
def test_every_methods_baseline_draws_no_target(method):
    cfg = recipe.fair_baseline(narrow_config(method))
    assert (cfg.train_dataloader.sampler.ratio, cfg.get('custom_hooks', [])) == ((1, 0), [])
    expected = {'MovingAverage', 'StrongView'} if 'teacher' in method or method == 'auto' else set()
    assert {adapter.type for adapter in cfg.model.adapters.values()} == expected


def test_gains_pair_runs_by_seed_and_by_recipe():
    def protocol(seed, target=None, steps=9):
        return dict(seed=seed, target=target, steps=steps)

    runs = [protocol(0), protocol(1, steps=5), protocol(1), *(protocol(seed, dict(path='fog')) for seed in (1, 0, 2))]
    assert comparing.baselines(runs) == [None, None, None, 2, 0, None]


def test_another_rate_is_flagged(trained):
    other = shutil.copytree(trained / 'source-only', Path('other'))
    write(other / 'results.json', (other / 'results.json').read_text().replace('at 0.002', 'at 0.01'))
    assert 'differ in:\n  optimiser.' in report([trained, other]).read_text()


def test_curves_show_what_was_logged_and_captions_agree():
    detection = {'loss_cls': 0.5, 's1.loss_bbox': 0.125}
    records = [dict(detection, step=1, loss=0.625), dict(detection, step=2, loss=0.7) | {'teacher.loss_cls': 0.3}]
    assert history.loss_curves(records) == dict(detection=([1, 2], [0.625] * 2), teacher=([2], [0.3]))
    caption = history.accuracy_caption(dict(a=89, b=51))
    assert 'not aligned: a (89%)' in caption
    assert 'never learnt: b (51%)' in caption
    caption = history.share_caption(dict(a=0.1, b=20, c=70))
    assert caption.endswith('next to nothing: a (0.1%). This outweighs the detector: c (70%).')


@pytest.mark.parametrize(
    ('option', 'message'),
    [
        ('max_iters=5', 'Did you mean train_cfg.max_iters'),
        ('classes=[car]', "Nothing reads the setting 'classes'"),
        ('data_root=elsewhere', 'Nothing reads data_root'),
        ('val_evaluator.rule=voc07', 'this run has no val_evaluator'),
        ('model.detector.test_cfg.rcnn.max_per_image=5', "Did you mean 'max_per_img'"),
        ('model.detector.test_cfg.max_per_img=5', 'under rcnn and rpn'),
        ('optim_wrapper.paramwise_cfg.custom_keys.bakbone.lr_mult=1', "Did you mean 'backbone'"),
        ('optim_wrapper.paramwise_cfg.custom_keys.backbone.lr_mul=1', "Did you mean 'lr_mult'"),
        ('default_hooks.checkpoint.intervall=1', "Did you mean 'interval'"),
        ('optim_wrapper.optimizer.lr=fast', 'optim_wrapper cannot be built'),
        ('model.detector.backbone.depth=19', 'ResNet cannot be built'),
        ('default_hooks.checkpoint.save_best=auto', 'needs a validation set'),
        ('custom_imports.imports=[absent]', "No module named 'absent'"),
    ],
)
def test_a_setting_that_nothing_reads_or_can_use_is_an_error(option, message, domains):
    arguments = ['--source', domains['source'], '--target', domains['target'], '--work-dir', 'run', '--iters', 1]
    assert message in fails('adapt', *arguments, '--preset', 'tiny', *options(NARROW), option)


def test_a_broken_config_and_a_filter_that_leaves_nothing_are_named(domains):
    with pytest.raises(InputError, match=r'broken\.py cannot be read: NameError'):
        load_config(write(Path('broken.py'), 'a = b'))
    cfg = narrow_config('source-only', 1, domains)
    files = dict(data_root=str(domains['source'].parent), ann_file='labels.json', data_prefix=dict(img=''))
    cfg.train_dataloader.dataset.source = dict(type='CocoDataset', **files, filter_cfg=dict(min_size=999))
    with pytest.raises(InputError, match=r"'min_size': 999.* leaves none of its 6 images"):
        train('run', cfg)


@pytest.mark.parametrize('best', ['auto', 'coco/ap50', 'coco/bbox_mAP'])
def test_save_best_on_several_validation_sets(best, domains, tmp_path):
    cfg = narrow_config('teacher', 2, domains, **{'default_hooks.checkpoint.save_best': best})
    second = dict(cfg.val_dataloader.dataset, path=str(write_coco(tmp_path / 'second', count=2)))
    cfg.val_dataloader = [cfg.val_dataloader, dict(cfg.val_dataloader, dataset=second)]
    if 'mAP' in best:
        with pytest.raises(InputError, match='has no score'):
            train('run', cfg)
        return
    train('run', cfg)
    results = Run('run').results()
    assert (list(results['other_sets']), results['protocol']['splits']['test']['images']) == (['set2'], 6)
    assert len(list(Path('run').glob('best_*coco_ap50_iter_2.pth'))) == 1


def test_evaluate_agrees_with_pycocotools_on_its_dump_and_with_mmdets_metrics(trained, findable, capsys):
    main(['evaluate', str(trained), str(findable), '--json', '--dump', 'dump.json'])
    scores = json.loads(capsys.readouterr().out)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(findable)
        evaluation = COCOeval(truth, truth.loadRes('dump.json'), 'bbox')
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    assert 5 < scores['ap'] < scores['ap50'] < 100
    assert [scores[key] for key in ('ap', 'ap50', 'ap75')] == pytest.approx(
        (100 * evaluation.stats[:3]).tolist(), abs=0.01
    )
    assert scores['false_per_empty_image'] is not None

    cfg = Run(trained).config()
    cfg.update(work_dir='tested', load_from=str(Run(trained).checkpoint()))
    cfg.test_dataloader.dataset.path = str(findable)
    cfg.test_evaluator = [cfg.test_evaluator, dict(type='CocoMetric', ann_file=str(findable))]
    cfg.visualizer.name = Path.cwd().name  # mmengine would reuse a namesake, with its folder
    theirs = Runner.from_cfg(cfg).test()
    assert [theirs['teacher/coco/ap50'], 100 * theirs['coco/bbox_mAP_50']] == pytest.approx(
        [scores['ap50']] * 2, abs=0.06
    )


def test_evaluate_takes_an_export_and_several_sets_and_writes_a_page(trained, findable, tmp_path, capsys):
    export(trained, 'export')
    sets = [str(findable), str(write_yolo(tmp_path / '<b>'))]
    scores = evaluate('export', sets, dump='dump.json', precision='float32')
    assert scores[sets[0]]['ap50'] == pytest.approx(evaluate(trained, findable, precision='float32')['ap50'], abs=0.5)
    assert {own['category_id'] for own in json.loads(Path('dump-2.json').read_text())} <= {1, 2}
    main(['evaluate', 'export', *sets])
    assert capsys.readouterr().out.count('AP by size') == 2
    page = Path('work_dirs/evaluate/export.html').read_text()
    assert (page.count('class="confusion"'), page.count('Precision–recall'), '<b>' in page) == (2, 2, False)
    assert page.count('class="grid worst"') > 6
