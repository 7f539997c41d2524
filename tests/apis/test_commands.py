"""The commands, called in this process, on one small run that they share."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmdet.apis import DetInferencer, inference_detector, init_detector
from PIL import Image
from support import CLASSES, fails, narrow_detector_file, run, save, scenes, write, write_coco, write_voc, write_yolo

from mmdet_da.apis import Predictor, adapt, evaluate, export, inspect, predict
from mmdet_da.apis.runs import Run
from mmdet_da.upstream.operators import is_compiled
from mmdet_da_cli import main

pytestmark = pytest.mark.xdist_group('commands')
AWKWARD = '<b>{{ fileDirname }}</b> $x$ \'"'


@pytest.fixture(scope='module')
def trained(tmp_path_factory, domains):
    """A YOLO source and a bare target; SSA-DA with its baseline; a class with an awkward name."""
    root = tmp_path_factory.mktemp('commands')
    arguments = ['adapt', '--source', write_yolo(root / 'yolo'), '--target', domains['target'].parent / 'images']
    arguments += ['--test', domains['test'], '--detector', narrow_detector_file(root), '--preset', 'tiny', '--iters', 8]
    arguments = list(
        map(
            str,
            [
                *arguments,
                '--alias',
                f'person={AWKWARD}',
                '--baseline',
                '--method',
                'ssa-da',
                '--work-dir',
                root / 'run',
            ],
        )
    )
    assert main(arguments) == 0
    return root / 'run', arguments


def test_the_run_folder(trained):
    folder, _ = trained
    results = json.loads((folder / 'results.json').read_text())
    assert results['ap50'] == pytest.approx(evaluate(folder, results['protocol']['splits']['test']['path'])['ap50'])
    assert Run(folder).history()[-1]['style4.gradient_share'] > 0
    assert list(results['per_class']) == [AWKWARD, 'car']
    assert results['train_seconds'] > 0
    assert results['checkpoint'] == (folder / 'last_checkpoint').read_text() == str(folder / 'iter_8.pth')
    expected = dict(ap_rule='coco', fog_level=None, image_scale=[256, 256], seed=0, checkpoint_choice='the last step')
    assert results['protocol'].items() >= expected.items()
    assert [split['images'] for split in results['protocol']['splits'].values()] == [6, 6, 6]
    assert len(list(folder.glob('*.pth'))) == 2


def test_its_config_trains_again_to_the_same_weights_with_mim_and_is_scored_the_same(trained):
    pytest.importorskip('mim')
    folder, _ = trained
    run('mim', 'train', 'mmdet_da', folder / 'config.py')
    again, first = (torch.load(path / 'iter_8.pth', weights_only=True) for path in (Path('work_dirs/config'), folder))
    torch.testing.assert_close(again['state_dict'], first['state_dict'], atol=0, rtol=0)
    # So young a detector may well score 0, so its best detections become the labels.
    labels, predictor = write_coco(Path('own').absolute(), seed=7), Predictor(folder)
    document = json.loads(labels.read_text())
    document['annotations'] = [
        dict(
            image_id=image['id'], category_id=2 - own.label, bbox=[*own.box[:2], *np.subtract(own.box[2:], own.box[:2])]
        )
        for image in document['images']
        for own in predictor(labels.parent / image['file_name'])[:4:2]
    ]
    labels.write_text(json.dumps(document))
    elsewhere = ['--work-dir', 'scored', '--cfg-options', f'test_dataloader.dataset.path={labels}']
    run('mim', 'test', 'mmdet_da', folder / 'config.py', '--checkpoint', 'work_dirs/config/iter_8.pth', *elsewhere)
    scored = json.loads(next(Path('scored').glob('*/results.json')).read_text())
    assert 5 < scored['ap50'] == pytest.approx(evaluate(folder, labels)['ap50'], abs=0.01)

    more = ['--work-dir', 'tested', '--out', 'found.pkl', '--show-dir', 'shown', '--tta']
    run('mim', 'test', 'mmdet_da', folder / 'config.py', '--checkpoint', folder / 'iter_8.pth', *more)
    assert Path('found.pkl').is_file()
    assert len(list(Path('tested').glob('*/shown/*.png'))) == 6


def test_a_run_is_never_overwritten_and_resumes_only_as_it_began(trained, tmp_path):
    folder, arguments = trained
    assert 'holds a run already' in fails(*arguments)
    moved = [*arguments[:-1], shutil.copytree(folder, tmp_path / 'moved')]
    assert "it has the method 'ssa-da', not 'swda'; the model" in fails(
        *(a for a in moved if a != '--baseline'), '--resume', '--method', 'swda'
    )
    assert main([*map(str, moved), '--resume']) == 0
    before, after = (json.loads((path / 'results.json').read_text()) for path in (folder, moved[-1]))
    assert after == dict(before, checkpoint=str(moved[-1] / 'iter_8.pth'))
    write(tmp_path / 'project/config.py', 'mine = 1')
    assert 'would be overwritten' in fails(*arguments[:-1], tmp_path / 'project')


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        (['--method', 'ssada'], "Did you mean 'ssa-da'"),
        (['--preset', 'huge'], 'Known: standard, tiny, vgg16'),
        (['--classes', 'car,persn'], "Is 'person' the same as 'persn'"),
        (['--target', 'absent'], 'absent: no such file or folder'),
        (['--iters', '0'], 'at least one step'),
        (['--detector', 'retinanet_r50_fpn_1x_cocoa'], "Did you mean 'retinanet_r50_fpn_1x_coco'"),
        (
            ['--detector', 'retinanet_r18_fpn_1x_coco', '--method', 'htcn'],
            'needs regions of interest, and RetinaNet has none',
        ),
    ],
)
def test_mistakes_end_with_one_message(change, message, domains):
    assert message in fails(
        'adapt', '--source', domains['source'], '--target', domains['target'], '--work-dir', 'run', *change
    )
    assert not Path('run/last_checkpoint').exists()


def test_one_set_in_three_formats_trains_the_same_detector(domains, tmp_path):
    outcomes = []
    for name, make in dict(coco=write_coco, voc=write_voc, yolo=write_yolo).items():
        order = {} if name == 'voc' else dict(order=CLASSES[:: 1 if name == 'coco' else -1])
        source, test = (make(tmp_path / f'{name}{seed}', seed=seed, **order) for seed in (0, 2))
        results = adapt(
            source, domains['target'], name, test=test, preset='tiny', detector=narrow_detector_file('.'), iters=2
        )
        outcomes.append((results['per_class'], Predictor(name)(domains['test'].parent / 'images/00.png')))
    assert outcomes[0][1]
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_a_users_checkpoint_is_the_start_and_keeps_its_class_order(trained, domains):
    export(trained[0] / 'source-only', 'mine')
    stored = torch.load('mine/weights.pth', weights_only=True)
    stored['meta']['dataset_meta']['classes'] = ('person', 'car')
    torch.save(stored, 'mine/weights.pth')
    results = adapt(
        domains['source'],
        domains['target'],
        'run',
        preset='tiny',
        detector='mine/config.py',
        checkpoint='mine/weights.pth',
        iters=1,
    )
    assert results['ap50'] is None
    assert (results['protocol']['classes'], results['protocol']['weights']) == (
        ['person', 'car'],
        str(Path('mine/weights.pth').absolute()),
    )
    torch.testing.assert_close(
        Predictor('run', precision='float32').backend.model.detector.state_dict(),
        stored['state_dict'],
        atol=1e-3,
        rtol=0,
    )
    assert 'AP cannot be computed' in Path('run/report.html').read_text()


def test_predict_writes_inside_its_folder_and_keeps_namesakes_apart(trained, tmp_path):
    (_, picture, _), *_ = scenes()
    for name in ('a.png', 'a.JPG', 'deep/a.png'):
        save(picture, tmp_path / 'photos' / name)
    for _ in range(2):
        assert main(['predict', str(trained[0]), 'photos', '--out', 'photos/out']) == 0
    records = json.loads(Path('photos/out/predictions.json').read_text())
    assert [record['picture'] for record in records] == ['pictures/a.jpg', 'pictures/a-2.jpg', 'pictures/deep/a.jpg']
    assert all(Image.open(Path('photos/out', record['picture'])).size == (80, 64) for record in records)
    assert records[1]['detections'] == predict(trained[0], 'photos/a.png', 'one')[0]['detections'] != []
    assert 'were drawn by mmdet-da' in fails('predict', trained[0], 'photos/out/pictures', '--out', 'photos/out')

    labels = dict(images=[dict(id=0, file_name='../photos/a.png')])
    assert (
        predict(trained[0], write(tmp_path / 'set/a.json', json.dumps(labels)), 'two')[0]['picture'] == 'pictures/a.jpg'
    )


@pytest.mark.parametrize(
    ('method', 'needs'),
    [
        ('auto', []),
        ('da-faster', []),
        ('ssa-da', ['attention4', 'attention5']),
        ('htcn-dadain', ['context', 'middle', 'strong', 'weak']),
    ],
)
def test_exports_give_the_runs_boxes_in_mmdets_own_interfaces(method, needs, domains):
    adapt(
        domains['source'],
        domains['target'],
        'run',
        method=method,
        preset='tiny',
        detector=narrow_detector_file('.'),
        iters=1,
    )
    assert export('run', 'export') == needs
    assert ('mmdet_da' in Path('export/config.py').read_text()) == bool(needs)
    stored = torch.load('export/weights.pth', weights_only=True)
    assert {key.split('.')[1] for key in stored['state_dict'] if key.startswith('adapters.')} == set(needs)

    assert all('.gate.' in key for key in stored['state_dict'] if 'attention' in key)

    image = str(domains['test'].parent / 'images/01.png')
    expected = torch.tensor([found.box for found in Predictor('run', precision='float32')(image)])
    assert len(expected)
    files = 'export/config.py', 'export/weights.pth'
    torch.testing.assert_close(
        torch.tensor([found.box for found in Predictor('export', precision='float32')(image)]), expected
    )
    torch.testing.assert_close(
        inference_detector(init_detector(*files, device='cpu'), image).pred_instances.bboxes, expected
    )
    torch.testing.assert_close(
        torch.tensor(DetInferencer(*files, device='cpu')(image)['predictions'][0]['bboxes']), expected
    )


@pytest.mark.skipif(not is_compiled(), reason='stock mmdet needs compiled mmcv')
def test_an_export_runs_in_stock_mmdet_with_this_package_absent(trained, domains):
    export(trained[0] / 'source-only', 'export')
    image = domains['test'].parent / 'images/01.png'
    program = """
import json, sys
sys.modules['mmdet_da'] = None
from mmdet.apis import DetInferencer
inferencer = DetInferencer('export/config.py', 'export/weights.pth', device='cpu')
json.dump(inferencer(sys.argv[1])['predictions'], open('found.json', 'w'))
"""
    run(sys.executable, '-c', program, image)
    expected = [found.box for found in Predictor(trained[0] / 'source-only', precision='float32')(image)]
    torch.testing.assert_close(json.loads(Path('found.json').read_text())[0]['bboxes'], expected)


def test_inspect(tmp_path, capsys):
    folder = write_voc(tmp_path / 'set', dict(train=slice(4), test=slice(4, 6)))
    main(['inspect', str(folder), '--json'])
    assert json.loads(capsys.readouterr().out) == dict(format='voc', images=6, boxes=dict(car=6, person=6), problems=[])
    shutil.copy(folder / 'JPEGImages/01.png', folder / 'JPEGImages/04.png')
    main(['inspect', str(folder)])
    assert '1 test image(s) overlap with the training images' in capsys.readouterr().out
    assert Image.open('work_dirs/inspect/set.jpg').width == 1600
    assert inspect(folder / 'JPEGImages') == dict(format='images', images=6, boxes={}, problems=[])


def test_the_report_flags_protocols_that_differ(trained, tmp_path):
    folder, _ = trained
    assert 'id="differences"' not in (folder / 'report.html').read_text()
    other = shutil.copytree(folder / 'source-only', tmp_path / 'other')
    write(other / 'results.json', (other / 'results.json').read_text().replace('"coco"', '"voc07"'))
    main(['report', str(folder), str(other)])
    assert 'differ in:\n  ap rule.' in Path('report.html').read_text()


@pytest.mark.skipif(not shutil.which('chromium'), reason='needs chromium on the path')
def test_the_report_in_a_browser(trained):
    api = pytest.importorskip('playwright.sync_api')
    with api.sync_playwright() as playwright:
        quiet = ['--disable-background-networking', '--disable-component-update']
        page = playwright.chromium.launch(executable_path=shutil.which('chromium'), args=quiet).new_page()
        requests = []
        page.on('request', lambda request: requests.append(request.url))
        page.goto((trained[0] / 'report.html').as_uri())
        assert [url for url in requests if not url.startswith('data:')] == [page.url]
        assert page.locator('#scores th[scope=row]').all_inner_texts() == ['mean', AWKWARD, 'car']
        assert page.locator('#scores .up, #scores .down').count() == 3
        counts = {
            part: page.locator(f'{part} img').count() for part in ('#pictures', '#domains', '#training', '.attention')
        }
        assert counts == {'#pictures': 8, '#domains': 2, '#training': 4, '.attention': 8}
        assert page.evaluate('[...document.images].every(image => image.naturalWidth > 0)')
        page.set_viewport_size(dict(width=400, height=800))
        assert page.evaluate('document.documentElement.scrollWidth <= innerWidth')


def test_help_and_doctor_need_no_working_mmdet(tmp_path):
    write(tmp_path / 'broken/mmdet/__init__.py', 'raise AssertionError("half installed")')
    broken = dict(PYTHONPATH=f'{tmp_path}/broken{os.pathsep}{os.environ.get("PYTHONPATH", "")}', check=False)
    imports = run(sys.executable, '-X', 'importtime', '-m', 'mmdet_da_cli', '--help').stderr
    assert 'torch' not in imports
    doctor = run('mmdet-da', 'doctor', **broken)
    assert doctor.returncode == 1
    assert 'FAULT mmdet       AssertionError: half installed\nRemedy: pip install' in doctor.stdout
    assert main(['doctor']) == 0
