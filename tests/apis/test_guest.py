"""The package changes nothing for the code around it, and says what it cannot learn."""

import json
import sys
from pathlib import Path

import pytest
from PIL import Image
from support import NARROW, run, save, write, write_coco, write_yolo

from mmdet_da.apis import adapt, inspect
from mmdet_da.structures import Detection
from mmdet_da.visualization.pictures import draw
from mmdet_da_cli import main

HOST = """
import json, multiprocessing, random, sys, warnings
import cv2, numpy, torch
from mmengine.registry import DefaultScope
from mmdet_da.apis import Predictor, adapt

def resident():
    return int(open('/proc/self/statm').read().split()[1]) * 4096

def state():
    generators = random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    scope = DefaultScope.get_current_instance().scope_name
    paths = [path for path in sys.path if 'setuptools' not in path]  # which adds its own when it is imported
    return generators, scope, multiprocessing.get_start_method(), cv2.getNumThreads(), paths

multiprocessing.set_start_method('spawn')
cv2.setNumThreads(3)
DefaultScope.get_instance('host', scope_name='host')
before = state()
adapt(sys.argv[1], sys.argv[2], 'run', preset='tiny', iters=1, cfg_options=json.loads(sys.argv[3]))
Predictor('run')(sys.argv[4])
for now, earlier in zip(state(), before):
    assert now == earlier, str(now)[-300:]
held = resident()
numpy.ones(2**26)
assert resident() - held < 2**27
"""


@pytest.mark.skipif(sys.platform != 'linux', reason="reads the process's memory as Linux shows it")
def test_a_run_and_a_predictor_leave_the_process_as_it_was_and_print_no_warning(domains):
    image = domains['test'].parent / 'images/00.png'
    assert (
        'Warning'
        not in run(sys.executable, '-c', HOST, domains['source'], domains['target'], json.dumps(NARROW), image).stderr
    )


def test_inspect_lists_every_file_that_would_stop_a_run(tmp_path, capsys):
    folder = write_yolo(tmp_path / 'set', count=40)
    for name in ('17', '38'):
        (folder / f'images/train/{name}.png').write_bytes((folder / f'images/train/{name}.png').read_bytes()[:900])
    write(folder / 'images/train/05.png', 'text')
    for name in ('02', '30'):
        write(folder / f'labels/train/{name}.txt', 'car')
    assert main(['inspect', str(folder)]) == 1
    stops = [line for line in capsys.readouterr().out.splitlines() if line.startswith('Problem: Stops a run')]
    assert [line.split(str(folder))[1][14:20] for line in stops] == ['02.txt', '05.png', '30.txt', '17.png', '38.png']


def test_boxes_too_small_to_learn_and_a_blank_target_are_said(tmp_path, capsys):
    labels = write_coco(tmp_path / 'set', count=2)
    document = json.loads(labels.read_text())
    document['annotations'][0]['bbox'][2:] = [3, 3]  # under 10 pixels at the training size
    write(labels, json.dumps(document))
    save(Image.new('RGB', (80, 64)), Path('blank/0.png'))
    assert '1 of 4 boxes are too small to learn (50% of car)' in inspect(labels, preset='tiny')['problems'][0]
    assert inspect(labels, preset='standard')['problems'] == []
    assert '1 of 1 images are blank' in inspect('blank')['problems'][0]
    adapt(labels, 'blank', 'run', preset='tiny', iters=1, cfg_options=NARROW)
    said = capsys.readouterr().err
    assert ('too small to learn' in said, 'images are blank' in said) == (True, True)


def test_any_class_name_can_be_chosen_and_is_drawn_legibly(tmp_path, monkeypatch):
    monkeypatch.setattr('mmdet_da.apis.adapt', lambda classes, **_: sys.exit(repr(classes)))
    with pytest.raises(SystemExit, match=r"\['bus', 'car, parked'\]"):
        main(['adapt', '--source', 'a', '--target', 'b', '--work-dir', 'c', '--classes', 'bus, "car, parked"'])
    blank = Image.new('RGB', (99, 50))
    drawn = {draw(blank, [Detection(name, 0, 1, (5, 20, 90, 45))]).tobytes() for name in 'üéжю猫犬'}
    assert len(drawn) == 6
