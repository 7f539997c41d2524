import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from support import DEMO, METHODS, NARROW, ROOT, free_port, options, run, write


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


def test_two_nodes_train_and_score_as_one_rank_does():
    settings = options({**NARROW, 'train_cfg.max_iters': 20, 'model.detector.test_cfg.rcnn.score_thr': 0})
    variables = dict(PORT=free_port(), CUDA_VISIBLE_DEVICES='', NNODES=2)
    with ThreadPoolExecutor(2) as launchers:
        command = (ROOT / 'tools/dist_train.sh', DEMO, 1, '--work-dir', 'run', *settings)
        for node in [launchers.submit(run, *command, NODE_RANK=node, **variables) for node in range(2)]:
            node.result()
    trained = json.loads(Path('run/results.json').read_text())
    run(
        sys.executable,
        ROOT / 'tools/test.py',
        DEMO,
        trained['checkpoint'],
        '--work-dir',
        'run',
        *settings,
        CUDA_VISIBLE_DEVICES='',
    )
    tested = json.loads(next(Path('run/test').glob('*/results.json')).read_text())
    assert trained['protocol']['batch_size'] == 16
    assert tested['per_class'] == trained['per_class']
    assert tested['ap50'] > 0


def test_slurm_train_hands_its_arguments_to_srun(tmp_path):
    write(tmp_path / 'bin/srun', '#!/bin/sh\nprintf "%s\\n" "$@"\n').chmod(0o755)
    script = ROOT / 'tools/slurm_train.sh'
    done = run(script, 'gpu', 'a job', 'c.py', 'a dir', '--resume', PATH=f'{tmp_path}/bin:/usr/bin:/bin', GPUS=16)
    arguments = done.stdout.splitlines()
    assert {'--partition=gpu', '--job-name=a job', '--ntasks=16', '--gres=gpu:8'} <= set(arguments)
    assert arguments[-5:] == [str(ROOT / 'tools/train.py'), 'c.py', '--work-dir=a dir', '--launcher=slurm', '--resume']
