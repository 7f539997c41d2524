"""``adapt`` with no preset: the frozen ViT, the survey, the threshold and the verdict."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import timm
import torch
from mmdet.apis import DetInferencer
from safetensors.torch import save_file
from support import NARROW, NARROW_VIT, ROOT, assert_identical, narrow_config, narrow_detector_file, run, write

from mmdet_da.apis import Predictor, adapt, evaluate, export, surveying
from mmdet_da.apis.runs import Run
from mmdet_da.errors import InputError
from mmdet_da.evaluation.likeness import Likeness

pytestmark = pytest.mark.xdist_group('default')
VIEWS = 'train_dataloader.dataset.views.source.'


def brief(domains, folder='run', options=(), **settings):
    settings = {'source': domains['source'], 'target': domains['target'], 'iters': 4, 'device': 'cpu', **settings}
    return adapt(work_dir=folder, cfg_options=NARROW_VIT | dict(options), **settings)


def weights(folder):
    return torch.load(Run(folder).checkpoint(), weights_only=True)['state_dict']


def views(folder):
    return Run(folder).config().train_dataloader.dataset.views.source


@pytest.fixture(scope='module')
def default(domains, tmp_path_factory):
    folder = tmp_path_factory.mktemp('default') / 'run'
    brief(domains, folder, test=domains['test'], baseline=True)
    return folder


@pytest.fixture
def measured(monkeypatch):
    """Sets what the survey measures: a grey target of turned objects, of this size against the source's."""

    def set_ratio(ratio):
        looks = dict.fromkeys(surveying.LOOKS, 0.1) | dict(grey=3.0)
        monkeypatch.setattr(surveying, '_measure', lambda *_: (Likeness(20, 1.2, looks), ratio))

    return set_ratio


def test_the_run_says_what_it_chose_and_how_it_went(default):
    results, page = Run(default).results(), (default / 'report.html').read_text(encoding='utf-8')
    assert results['protocol']['chosen_from_the_target'] == Run(default).config().survey.reasons
    assert results['verdict'] == 'failed'  # four steps on a random ViT
    assert page.index('run: failed.') < page.index('<table')
    assert 'not directly comparable' not in page
    assert -100 < json.loads((default / 'analysis.json').read_bytes())['resemblance'] < 100


def test_the_baseline_has_the_usual_views_and_nothing_of_the_target(default, domains):
    brief(domains, method='source-only-strong', target=domains['test'])
    assert_identical(weights(default / 'source-only'), weights('run'))
    assert views(default).looks != views('run').looks
    assert Run(default / 'source-only').results()['protocol']['splits']['target'] is None


def test_the_targets_labels_and_the_test_set_change_nothing(default, domains):
    bare = brief(domains, target=shutil.copytree(domains['target'].parent / 'images', 'bare'))
    assert_identical(weights('run'), weights(default))
    labelled = Run(default).results()
    assert (bare['threshold'], bare['verdict']) == (labelled['threshold'], labelled['verdict'])
    assert Run('run').config().survey == Run(default).config().survey


def test_a_resumed_run_keeps_its_survey_and_ends_on_the_same_weights(default, domains, measured):
    shutil.copytree(default, 'run')
    for name in ('iter_4.pth', 'results.json'):
        Path('run', name).unlink()
    measured(0.2)
    brief(domains, test=domains['test'], resume=True)
    assert_identical(weights('run'), weights(default))


def test_the_runs_threshold_is_what_counts(default, domains):
    shutil.copytree(default, 'run')
    write(Path('run/results.json'), json.dumps(Run('run').results() | dict(threshold=0.65)))
    export('run', 'export')
    assert Predictor('export').threshold == evaluate('run', domains['test'])['threshold'] == 0.65
    assert evaluate('run', domains['test'], threshold=0)['threshold'] == 0


def test_an_export_holds_the_vit_and_can_be_adapted_again(domains):
    vit = timm.create_model('vit_small_patch14_dinov2', embed_dim=24, depth=2, img_size=70, init_values=1)
    save_file(vit.state_dict(), 'vit.safetensors')
    named = {'model.detector.backbone.vit.weights': str(Path('vit.safetensors').absolute())}
    brief(domains, options=named, method='source-only-strong')
    image, settings = domains['test'].parent / 'images/00.png', dict(precision='float32', device='cpu')
    found = Predictor('run', **settings)(image)
    assert export('run', 'export')
    brief(domains, 'again', named, checkpoint='export', iters=1)
    Path('vit.safetensors').unlink()
    assert found == Predictor('export', **settings)(image) != []
    theirs = DetInferencer('export/config.py', 'export/weights.pth', device='cpu', show_progress=False)(str(image))
    assert theirs['predictions'][0]['scores'][0] == pytest.approx(found[0].score, abs=1e-4)


def test_small_turned_grey_objects_get_such_views_and_larger_images(domains, measured, capsys):
    for name, ratio in (('same', 1), ('small', 0.1)):
        measured(ratio)
        brief(domains, name, iters=1)
    assert "objects seem 0.10 times the source's" in capsys.readouterr().err
    # Small objects are 26 of 96 pixels: 384 × sqrt(0.14 / 0.27) is 276, and a tenth of that size gets the most.
    assert [Run(name).results()['protocol']['image_scale'] for name in ('same', 'small')] == [[288, 288], [768, 768]]
    assert views('small').zoom[0] < 0.1 < 0.4 < views('same').zoom[0]
    assert (views('same').rotation, views('same').looks.grey, views('same').looks.haze) == (0.7, 0.5, 0.02)


def test_what_the_user_sets_outranks_the_survey(domains, measured):
    measured(0.1)
    results = brief(domains, options={f'{VIEWS}rotation': 0}, image_size=128, iters=1)
    assert (results['protocol']['image_scale'], views('run').rotation) == ([128, 128], 0)
    with pytest.raises(InputError, match='between 64 and 4096'):
        brief(domains, 'huge', image_size=10**5)


def test_another_detector_or_its_checkpoint_keeps_the_convolutional_preset(domains, capsys):
    settings = dict(method='source-only', iters=1, device='cpu')
    adapt(domains['source'], domains['target'], 'first', detector=narrow_detector_file('.'), **settings)
    for resume in (False, True):
        adapt(
            domains['source'],
            domains['target'],
            'second',
            checkpoint='first',
            cfg_options=NARROW,
            resume=resume,
            **settings,
        )
    assert capsys.readouterr().err.count('preset tiny') == 3


def test_a_config_is_surveyed_by_the_training_script_too(domains):
    narrow_config('auto@vit-small', 1, domains).dump('mine.py')
    done = run(sys.executable, ROOT / 'tools/train.py', 'mine.py', '--work-dir', 'run', '--device', 'cpu')
    assert Run('run').results()['protocol']['chosen_from_the_target'][0] in done.stderr


def test_a_teacher_that_joins_auto_takes_the_place_of_its_average():
    cfg = narrow_config('auto+teacher@vit-small')
    assert (list(cfg.model.adapters), cfg.survey) == (['teacher'], True)
