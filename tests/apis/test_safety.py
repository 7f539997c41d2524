"""Users' files and finished work are safe, and a run's folder and checkpoint are what they claim."""

import json
import logging
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from jobs import Job
from mmengine.config import Config
from PIL import Image
from support import (
    CLASSES,
    NARROW,
    ROOT,
    assert_identical,
    fails,
    narrow_config,
    run,
    save,
    scenes,
    train,
    write,
    write_coco,
)

from mmdet_da import InputError
from mmdet_da.apis import Predictor, adapt, evaluate, export, inspect, predict, report
from mmdet_da.apis.backends import TorchBackend
from mmdet_da.apis.prediction_jobs import Work
from mmdet_da.apis.runs import Run

pytestmark = pytest.mark.xdist_group('safety')
MINE = 'my own work'


def brief(source, target, folder='run', options=(), **settings):
    return adapt(
        source, target, folder, **{'preset': 'tiny', 'iters': 2, **settings}, cfg_options=NARROW | dict(options)
    )


@pytest.fixture(scope='module')
def trained(tmp_path_factory, domains):
    """Two steps of ``auto``, for a dim target."""
    root = tmp_path_factory.mktemp('safety')
    for stem, picture, _ in scenes(seed=1):
        save(picture.point(lambda value: value // 4), root / 'dim' / f'{stem}.png')
    brief(domains['source'], root / 'dim', root / 'run')
    return root / 'run'


@pytest.fixture
def photos(domains):
    return shutil.copytree(domains['test'].parent / 'images', Path('photos'))


@pytest.mark.parametrize(
    ('command', 'name'),
    [
        ('predict', 'pictures/03.jpg'),
        ('predict', 'predictions.json'),
        ('export', 'config.py'),
        ('export', 'weights.pth'),
        ('report', 'report.html'),
        ('inspect', 'sheet.png'),
        ('evaluate', 'dump.json'),
        ('evaluate', 'page.html'),
        *(('adapt', name) for name in ('config.py', 'results.json', 'report.html', 'analysis.json')),
    ],
)
def test_no_command_replaces_a_file_that_it_did_not_write(command, name, trained, photos, domains):
    call = dict(
        predict=lambda out: predict(trained, photos, out),
        export=lambda out: export(trained, out),
        report=lambda out: report([trained], out / 'report.html'),
        inspect=lambda out: inspect(photos, sheet=out / 'sheet.png'),
        evaluate=lambda out: evaluate(trained, domains['test'], dump=out / 'dump.json', page=out / 'page.html'),
        adapt=lambda out: brief(domains['source'], photos, out),
    )[command]
    mine = write(Path('mine', name), MINE)
    with pytest.raises(InputError, match=f'{Path(name).name} would be overwritten'):
        call(Path('mine'))
    assert mine.read_text() == MINE
    for _ in range(0 if command == 'adapt' else 2):  # its own it does replace
        call(Path('its own'))


def test_drawings_never_become_input(trained, photos):
    for out in ('photos', 'photos/../photos', 'other'):
        assert len(predict(trained, photos, out)) == 6
    inspect(photos, sheet='photos/sheet.png')
    shutil.copy('other/pictures/00.jpg', 'photos/copied.jpg')
    found = inspect(photos)
    assert (found['images'], '8 picture(s) were drawn by mmdet-da' in found['problems'][0]) == (6, True)


def test_predict_goes_on_past_bad_images_and_resumes_after_an_interrupt(trained, photos, monkeypatch):
    expected, detected, detect = predict(trained, photos, 'whole'), [], TorchBackend.detect
    monkeypatch.setattr(TorchBackend, 'detect', lambda own, one: detected.extend(one['inputs']) or detect(own, one))
    whole, record = Path('photos/01.png').read_bytes(), Work._image_record
    Path('photos/01.png').write_bytes(whole[:2000])
    write(Path('photos/00-notes.jpg'), 'not an image')

    def interrupted(*job):
        if job[-1][0].path.name == '04.png':
            raise KeyboardInterrupt
        return record(*job)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Work, '_image_record', interrupted)
        predict(trained, photos, 'out')
    assert [own['picture'][-6:-4] for own in json.loads(Path('out/predictions.json').read_text())] == ['00', '02', '03']

    detected.clear()
    message = fails('predict', trained, photos, '--out', 'out')
    assert [part in message for part in ('00-notes.jpg', '01.png cannot be decoded', 'other 5 image')] == [True] * 3
    assert len(detected) == 2
    Path('photos/01.png').write_bytes(whole)
    Path('photos/00-notes.jpg').unlink()
    assert (predict(trained, photos, 'out'), len(detected)) == (expected, 3)
    predict(trained, photos, 'out', score=0.9)
    assert len(detected) == 9


def test_predict_ends_at_a_signal_with_what_it_has_finished(trained, photos, monkeypatch):
    record = Work._image_record
    monkeypatch.setattr(Work, '_image_record', lambda *job: os.kill(os.getpid(), signal.SIGTERM) or record(*job))
    with pytest.raises(KeyboardInterrupt, match='Stopped by SIGTERM and saved 1 of 6'):
        predict(trained, photos, 'out')
    assert len(json.loads(Path('out/predictions.json').read_text())) == 1


def test_a_folder_in_use_is_refused(trained, photos, domains):
    Path('run').mkdir()
    with FileLock('run/.mmdet-da.lock'):
        for attempt in (lambda: brief(domains['source'], photos), lambda: predict(trained, photos, 'run')):
            with pytest.raises(InputError, match='in use by another command'):
                attempt()
        ((code, errors),) = Job(narrow_config('source-only', 1, domains)).ended()
    assert (code, 'in use by another command' in errors) == (1, True)


def test_training_beside_a_config_leaves_it_alone(domains):
    Job(narrow_config('source-only', 1, dict(domains, test=None)), '.').weights()
    assert not Path('job.py').read_text().startswith('#')
    assert Run('.').config_file().name == 'config.py'


def test_resume_survives_a_move_and_a_lost_checkpoint_and_refuses_changed_data(tmp_path, capsys):
    def in_project(name, **settings):
        return brief(f'{name}/source', f'{name}/target/images', f'{name}/run', iters=3, **settings)

    for seed, name in enumerate(['source', 'target']):
        write_coco(tmp_path / 'a' / name, seed=seed)
    in_project('a')
    unbroken = torch.load('a/run/iter_3.pth')['state_dict']
    shutil.move('a', 'b')
    for damage in (Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:999])):
        damage(Path('b/run/iter_3.pth'))
        in_project('b', resume=True)
        assert 'iter_3.pth is missing or damaged, so iter_2.pth is used' in capsys.readouterr().err
        assert_identical(torch.load('b/run/iter_3.pth')['state_dict'], unbroken)

    stored = Path('b/run/config.py').read_text()
    save(Image.new('RGB', (80, 64)), Path('b/target/images/00.png'))
    with pytest.raises(InputError, match=r'the data\.target .6 images with the fingerprint'):
        in_project('b', resume=True)
    assert Path('b/run/config.py').read_text() == stored
    for path in Path('b/run').glob('*.pth'):
        path.unlink()
    with pytest.raises(InputError, match='no checkpoint that can be read'):
        in_project('b', resume=True)


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        ({'optim_wrapper.optimizer.lr': 1e-6}, 'the optim_wrapper.optimizer.lr 0.001, not 1e-06'),
        ({'param_scheduler.0.start_factor': 0.5}, 'the param_scheduler.0.start_factor 0.01, not 0.5'),
        ({'train_dataloader.batch_size': 4}, 'the batch_size 2, not 4'),
        ({'randomness.seed': 9}, 'the seed 3, not 9'),
        ({}, 'the ranks 1, not 2'),
    ],
)
def test_resume_refuses_what_it_could_not_follow(change, message, domains):
    train('run', narrow_config('source-only', 1, dict(domains, test=None)))
    cfg = narrow_config('source-only', 1, dict(domains, test=None), **change)
    for code, errors in Job(cfg, ranks=1 if change else 2, resume='auto').ended():
        assert (code, message in errors) == (1, True), errors


def test_resuming_a_runs_own_config_goes_on_beside_it_and_a_fresh_start_is_said(domains):
    train('a', narrow_config('source-only', 2, dict(domains, test=None), **{'default_hooks.checkpoint.interval': 1}))
    shutil.move('a', 'b')
    Path('b/iter_2.pth').unlink()
    for folder, said in (([], 'resumed epoch: 0, iter: 1'), (['--work-dir', 'c'], 'Nothing to resume in')):
        done = run(sys.executable, ROOT / 'tools/train.py', 'b/config.py', '--resume', *folder)
        assert said in done.stdout
        assert 'Warning' not in done.stderr
    assert Path('b/iter_2.pth').is_file()


def test_a_folders_weights_are_its_own_and_an_unfinished_run_says_so(trained, photos, capsys):
    shutil.copytree(trained, 'copy')
    Path('copy/iter_2.pth').unlink()
    for use in (lambda: export('copy', 'export'), lambda: predict('export', photos, 'out'), lambda: Predictor('copy')):
        use()
        assert 'step 1 of 2' in capsys.readouterr().err
    Path('copy/iter_1.pth').unlink()
    assert 'no checkpoint' in fails('export', 'copy', '--out', 'other')
    Predictor(trained)
    assert capsys.readouterr().err == ''


@pytest.mark.parametrize(('scored', 'expected'), [('teacher', -1), ('student', 1)])
def test_a_new_run_starts_from_the_model_that_was_scored(scored, expected, trained, domains):
    stored, key = torch.load(trained / 'iter_2.pth'), 'detector.rpn_head.rpn_cls.bias'
    stored['state_dict'][key].fill_(1)
    stored['state_dict'][f'adapters.teacher.model.{key}'].fill_(-1)
    stored['meta']['scored'] = scored
    torch.save(stored, 'marked.pth')
    brief(domains['source'], domains['target'], checkpoint='marked.pth', method='source-only', iters=1)
    assert torch.load('run/iter_1.pth')['state_dict'][key].mean().item() == pytest.approx(expected, abs=0.01)


def test_a_checkpoint_of_another_detector_is_refused_and_one_for_other_classes_is_not(trained, domains, capsys):
    for options in ({'model.detector.backbone.depth': 34}, {'model.detector.roi_head.bbox_head.fc_out_channels': 8}):
        with pytest.raises(InputError, match='a checkpoint of another detector'):
            brief(domains['source'], domains['target'], options=options, checkpoint=trained)
    brief(domains['source'], domains['target'], checkpoint=trained, classes=['car'], iters=1)
    assert 'the 4 weights that have an output per class start anew' in capsys.readouterr().err


def test_an_mmdet_2_checkpoint_keeps_its_class_order(trained, domains):
    export(trained, 'export')
    torch.save(dict(torch.load('export/weights.pth'), meta=dict(CLASSES=CLASSES[::-1])), 'old.pth')
    assert brief(domains['source'], domains['target'], checkpoint='old.pth')['protocol']['classes'] == CLASSES[::-1]


@pytest.mark.parametrize('records_it', [True, False])
def test_adapting_from_an_export_matches_the_colours_once(records_it, trained, domains):
    export(trained, 'first')
    first = Config.fromfile('first/config.py')
    if not records_it:  # as in format 1
        first.pop('source_normalisation')
        write(Path('first/config.py'), f'# Runs in stock MMDetection.\n{first.pretty_text}')
    brief(domains['source'], trained.parent / 'dim', detector='first/config.py', checkpoint='first')
    export('run', 'second')
    assert max(first.model.data_preprocessor.std) < 20
    assert Config.fromfile('second/config.py').model.data_preprocessor.std == pytest.approx(
        first.model.data_preprocessor.std
    )


def test_a_log_that_cannot_grow_is_named_without_a_traceback(domains, monkeypatch, capsys):
    def flush(handler):
        if isinstance(handler, logging.FileHandler) and Path('run/last_checkpoint').exists():
            raise OSError(28, 'No space left on device')

    monkeypatch.setattr(logging.StreamHandler, 'flush', flush)
    with pytest.raises(OSError, match=r'No space left.*\.log'):
        brief(domains['source'], domains['target'])
    assert 'Traceback' not in capsys.readouterr().err
