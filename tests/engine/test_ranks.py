import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from support import DEMO, METHODS, NARROW, ROOT, free_port, narrow_config, options, run, write, write_coco

from mmdet_da.apis import Predictor


def test_ranks_add_up_and_no_method_leaves_a_parameter_unused():
    launcher = [sys.executable, '-m', 'torch.distributed.run', '--nproc_per_node=2', f'--master_port={free_port()}']
    run(*launcher, Path(__file__).with_name('on_ranks.py'), PYTHONPATH=ROOT / 'tests', CUDA_VISIBLE_DEVICES='')
    assert len(list(Path().glob('* agreed on rank *'))) == 2 * len(METHODS)


@pytest.mark.parametrize(
    'gpus', ['', pytest.param('0,1', marks=pytest.mark.skipif(torch.cuda.device_count() < 2, reason='needs two GPUs'))]
)
def test_dist_train_and_dist_test_on_two_ranks(gpus):
    settings = options({**NARROW, 'train_cfg.max_iters': 3, 'model.detector.test_cfg.rcnn.score_thr': 0})
    variables = dict(PORT=free_port(), CUDA_VISIBLE_DEVICES=gpus)
    run(ROOT / 'tools/dist_train.sh', DEMO, 2, '--work-dir', 'a run', *settings, **variables)
    trained = json.loads(Path('a run/results.json').read_text())
    assert (trained['protocol']['batch_size'], trained['protocol']['splits']['test']['images']) == (16, 150)

    run(ROOT / 'tools/dist_test.sh', DEMO, trained['checkpoint'], 2, '--work-dir', 'tested', *settings, **variables)
    tested = json.loads(next(Path('tested').glob('*/results.json')).read_text())
    assert tested['ap50'] == pytest.approx(trained['ap50'], abs=0.05)


def on_two_nodes(script, *arguments):
    variables = dict(PORT=free_port(), CUDA_VISIBLE_DEVICES='', NNODES=2)
    with ThreadPoolExecutor(2) as launchers:
        command = (ROOT / 'tools' / script, *arguments)
        for node in [launchers.submit(run, *command, NODE_RANK=node, **variables) for node in range(2)]:
            node.result()


def test_two_nodes_train_and_score_as_one_rank_does(tmp_path):
    labels = write_coco(tmp_path / 'data', count=7)  # an odd number, so that one rank gets an image twice
    domains = dict(source=labels, target=labels.parent / 'images', test=labels)
    narrow_config('ssa-da', 3, domains, **{'model.detector.test_cfg.rcnn.score_thr': 0}).dump('c.py')
    on_two_nodes('dist_train.sh', 'c.py', 1, '--work-dir', 'run')
    trained = json.loads(Path('run/results.json').read_text())
    assert trained['protocol']['batch_size'] == 8
    assert trained['ap50'] is not None

    # So young a detector may well score 0 on any number of ranks. Some of its own detections become the labels.
    document, predictor = json.loads(labels.read_text()), Predictor('run')
    document['annotations'] = [
        dict(id=100 * image['id'] + n, image_id=image['id'], category_id=d.label + 1, bbox=[x, y, right - x, low - y])
        for image in document['images']
        for n, d in enumerate(predictor(labels.parent / image['file_name'])[image['id'] :: 3])
        for x, y, right, low in [d.box]
    ]
    labels.write_text(json.dumps(document))
    scoring = ('c.py', trained['checkpoint'])
    on_two_nodes('dist_test.sh', *scoring, 1, '--work-dir', 'two')
    run(sys.executable, ROOT / 'tools/test.py', *scoring, '--work-dir', 'run', CUDA_VISIBLE_DEVICES='')
    one, two = (json.loads(next(Path(folder).glob('*/results.json')).read_text()) for folder in ('run/test', 'two'))
    assert one['per_class'] == two['per_class']
    assert 0 < one['ap50'] < 100


def test_slurm_train_hands_its_arguments_to_srun(tmp_path):
    write(tmp_path / 'bin/srun', '#!/bin/sh\nprintf "%s\\n" "$@"\n').chmod(0o755)
    script = ROOT / 'tools/slurm_train.sh'
    done = run(script, 'gpu', 'a job', 'c.py', 'a dir', '--resume', PATH=f'{tmp_path}/bin:/usr/bin:/bin', GPUS=16)
    arguments = done.stdout.splitlines()
    assert {'--partition=gpu', '--job-name=a job', '--ntasks=16', '--gres=gpu:8'} <= set(arguments)
    assert arguments[-5:] == [str(ROOT / 'tools/train.py'), 'c.py', '--work-dir=a dir', '--launcher=slurm', '--resume']
