"""The manual's commands and snippets, run in order as a reader would, on small data and for two steps."""

import importlib
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml
from support import NARROW, NARROW_VIT, ROOT, free_port, options, run, write, write_coco, write_yolo

from mmdet_da.apis import Predictor, load_config, recipe
from mmdet_da.apis.runs import Run
from mmdet_da_cli import main

PAGES = [ROOT / 'README.md', *sorted((ROOT / 'docs').glob('*.md')), *sorted((ROOT / 'configs').glob('*/README.md'))]


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """Follows pages, in a folder with the data that they speak of."""
    write_yolo(tmp_path / 'labelled')
    shutil.copytree(write_coco(tmp_path / 'other', seed=1).parent / 'images', 'unlabelled')
    write_coco(tmp_path / 'held-out', seed=2)
    for name in ('configs', 'tools'):
        Path(name).symlink_to(ROOT / name)
    compose = recipe.compose

    def brief(preset, method, classes, stock, iters, seed):
        cfg = compose('vit-small' if 'vit' in preset else 'tiny', method, classes, stock, 2, seed)
        recipe.drop_pretraining(cfg.model)
        cfg.merge_from_dict({} if stock else NARROW_VIT if 'vit' in preset else NARROW)
        return cfg

    monkeypatch.setattr(recipe, 'compose', brief)
    quick = shlex.join(
        options(
            {
                **NARROW,
                'train_cfg.max_iters': 2,
                'default_hooks.logger.interval': 1,
                'model.detector.test_cfg.rpn.max_per_img': 2,
            }
        )
    )

    def follow(*pages):
        blocks = [
            block
            for page in pages
            for block in re.findall(r'```(bash|python|yaml)\n(.*?)```', (ROOT / page).read_text(), re.S)
        ]
        assert blocks
        for language, code in blocks:
            if name := re.match(r'# (\w+\.(?:py|yaml))\n', code):
                write(tmp_path / name[1], code)
                if language == 'yaml':  # its runs have processes of their own
                    brevity = yaml.safe_dump(dict(iters=1, image_size=64, cfg_options=NARROW))
                    write(tmp_path / name[1], code + brevity)
            elif language == 'python':
                exec(code, {})
            for line in code.splitlines() if language == 'bash' else ():
                if line.startswith('mmdet-da'):
                    assert main(shlex.split(line, comments=True)[1:]) == 0
                elif not line.startswith(('make', 'pip')):  # CI runs those
                    run('bash', '-c', f'{line} {quick}', PORT=free_port(), CUDA_VISIBLE_DEVICES='')

    return follow


def test_readme(reader):
    reader('README.md')
    assert Path('exported/weights.pth').is_file()


def test_own_data_and_deployment(reader):
    pytest.importorskip('onnx')
    reader('docs/own-data.md', 'docs/deployment.md')
    Path('bare').mkdir()
    for name in ('onnxruntime', 'numpy', 'PIL'):
        home = Path(importlib.import_module(name).__file__).parent
        for folder in filter(Path.is_dir, [home, home.with_name(f'{name.replace("PIL", "pillow")}.libs')]):
            Path('bare', folder.name).symlink_to(folder)
    predictor = Predictor('runs/camera', precision='float32')
    write(Path('all.py'), Path('detect.py').read_text().replace('>= threshold', '>= threshold * 0'))
    printed = run(sys.executable, '-S', 'all.py', 'unlabelled/00.png', PYTHONPATH='bare').stdout.splitlines()
    expected = predictor('unlabelled/00.png')
    assert (len(printed), printed[0].split()[:2]) == (len(expected), [expected[0].name, f'{expected[0].score:.2f}'])
    assert run(sys.executable, '-S', '-c', 'import torch', check=False, PYTHONPATH='bare').returncode
    assert Path('comparison.html').is_file()
    assert Path('exported/config.py').read_text().startswith('# Needs the package mmdet_da')


def test_configs(reader, monkeypatch):
    pytest.importorskip('tensorboard')
    reader('docs/configs.md')
    assert list(Path('work_dirs/mine').glob('*/vis_data/events.*'))
    assert set(load_config('swda_demo.py').model.adapters) == {'strong', 'weak', 'context'}
    assert load_config('both.py').method == 'ssa-da+teacher'
    combined = Run('work_dirs/combined').config()
    assert (combined.method, combined.model.adapters.style3, combined.randomness.seed) == ('ssa-da+teacher', None, 1)
    assert combined.model.detector.roi_head.bbox_head.num_classes == 2
    monkeypatch.setenv('LOCAL_RANK', '0')
    monkeypatch.setattr(sys, 'argv', ['train.py', 'retinanet.py', *options({'adapt.image_size': 64})])
    runpy.run_path('tools/train.py', run_name='__main__')
    detector = Run('work_dirs/retinanet').config().model.detector
    assert (detector.type, detector.bbox_head.num_classes) == ('RetinaNet', 2)


def test_an_adapter_of_ten_lines_gets_to_a_latex_table_and_a_sweep_plot(reader):
    reader('docs/studies.md')
    assert len(Path('mean_match.py').read_text().splitlines()[1:]) <= 10
    lines = [line for line in Path('ablation/table.tex').read_text().splitlines() if line.endswith(r'& 3 \\')]
    assert [(line.split(' & ')[0][-4:], line.count(r'\pm')) for line in lines] == [
        ('only', 1),
        ('=0.1', 2),
        ('t=10', 2),
    ]
    assert b'>matching.py<' in Path('ablation/sweep-model.adapters.match.loss_weight.svg').read_bytes()
    assert len(list(Path('ablation').rglob('results.json'))) == 9
    assert len(list(Path('figures').iterdir())) == 6


def test_a_new_adapter_in_under_40_lines_a_labeller_and_a_view(reader):
    reader('docs/extending.md')
    assert sum(len(Path(name).read_text().splitlines()) for name in ('coral.py', 'coral_demo.py')) < 40
    assert '"coral.loss"' in next(Path('work_dirs/coral_demo').glob('*/vis_data/scalars.json')).read_text()
    assert 'middle.loss_cls' in Run('runs/mine').history()[-1]
    assert list(Run('runs/mine/source-only').config().model.adapters) == ['flip']


def test_distributed(reader):
    reader('docs/distributed.md')
    assert list(Path('work_dirs').glob('*/*/results.json'))


def test_demo_prints_both_scores(reader, capsys):
    assert main(['demo']) == 0
    runs = [Run(Path('work_dirs/demo', name)) for name in ('source-only', '')]
    printed = re.search(r'source-only +(\S+)\n  adapted \(auto\) +(\S+)\n', capsys.readouterr().out)
    assert list(printed.groups()) == [f'{own.results()["ap50"]:.1f}' for own in runs]
    # The fog has been seen: its contrast is raised, and the teacher's labels have moved the weights.
    baseline, adapted = (torch.load(own.checkpoint())['state_dict'] for own in runs)
    assert (adapted['adapters.colours.gain'] > 1.5).all()
    assert runs[1].history()[-1]['teacher.gradient_share'] > 0
    assert not torch.equal(*(own['detector.rpn_head.rpn_cls.weight'] for own in (baseline, adapted)))


@pytest.mark.parametrize('page', PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target in re.findall(r'\]\((?!http)([^)#]+)', page.read_text()):
        assert (page.parent / target).exists(), target
