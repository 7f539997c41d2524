"""``--logger``, on local files."""

import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from support import NARROW

from mmdet_da.apis import adapt
from mmdet_da.apis.runs import Run

SETTINGS = dict(preset='tiny', iters=3, image_size=64, cfg_options=NARROW)


def test_tensorboard_and_mlflow_have_the_runs_figures(domains, monkeypatch):
    monkeypatch.setenv('MLFLOW_DISABLE_TELEMETRY', 'true')
    monkeypatch.delenv('MLFLOW_TRACKING_URI', raising=False)
    mlflow = pytest.importorskip('mlflow')
    events = pytest.importorskip('tensorboard.backend.event_processing.event_accumulator')
    folder, data = Path('my run 100%').absolute(), (domains['source'], domains['target'])
    settings = dict(SETTINGS, test=domains['test'], aliases={'car': 'car (<1 t)'}, baseline=True)
    results = adapt(*data, folder, logger=['tensorboard', 'mlflow'], **settings)
    losses = [own['loss'] for own in Run(folder).history()]

    board = events.EventAccumulator(str(next(folder.glob('2*/vis_data')))).Reload()
    assert [own.value for own in board.Scalars('loss')] == pytest.approx(losses)
    assert (folder / 'mlflow.db').is_file()
    runs = {own.info.run_name: own for own in mlflow.search_runs(experiment_names=['mmdet_da'], output_format='list')}
    assert {name: own.info.status for name, own in runs.items()} == dict.fromkeys(
        [folder.name, f'{folder.name}/source-only'], 'FINISHED'
    )
    logged = runs[folder.name]
    assert [own.value for own in mlflow.MlflowClient().get_metric_history(logged.info.run_id, 'loss')] == pytest.approx(
        losses
    )
    (ap50,) = (value for key, value in logged.data.metrics.items() if key.endswith('/ap50'))
    assert (ap50, logged.data.params['method']) == (pytest.approx(results['ap50']), 'auto')
    assert [path.name for path in Path().iterdir()] == [folder.name]
    adapt(*data, folder, resume=True, **settings)  # a logger is no setting of the run


def test_wandb_gets_the_figures_and_none_of_the_users_code(domains, monkeypatch):
    monkeypatch.setitem(sys.modules, 'wandb', wandb := MagicMock())
    adapt(domains['source'], domains['target'], 'run', logger='wandb', **SETTINGS)
    assert [call.args[0]['loss'] for call in wandb.log.call_args_list] == [own['loss'] for own in Run('run').history()]
    assert (wandb.run.log_code.called, wandb.finish.call_count) == (False, 1)
