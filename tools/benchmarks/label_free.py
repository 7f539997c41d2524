"""How well the label-free score ranks the runs that ``accuracy.py`` has made, and their checkpoints.

Runs with ``--cfg-options default_hooks.checkpoint.max_keep_ckpts=-1`` have all ten checkpoints to choose from.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

from harness import heading, row
from mmengine.runner import Runner
from scipy.stats import spearmanr

from mmdet_da.apis import Predictor
from mmdet_da.apis.analysing import stability_of
from mmdet_da.apis.recipe import drop_pretraining
from mmdet_da.apis.runs import Run
from mmdet_da.apis.training import quietly


def scores(run: Run, checkpoint: Path) -> tuple[float, float]:
    """The label-free score and the true AP50. They are kept beside the checkpoint."""
    kept, analysis = checkpoint.with_suffix('.json'), json.loads((run.folder / 'analysis.json').read_bytes())
    if checkpoint == run.checkpoint() and 'stability' in analysis:
        return analysis['stability'], run.results()['ap50']
    if not kept.is_file():
        true = run.results()['ap50']
        if checkpoint != run.checkpoint():
            cfg = run.config()
            drop_pretraining(cfg.model)
            cfg.update(load_from=str(checkpoint), work_dir=str(run.folder / 'test'))
            true = next(value for key, value in Runner.from_cfg(cfg).test().items() if key.endswith('/ap50'))
        kept.write_text(json.dumps([stability_of(Predictor(run.folder, checkpoint)), true]))
    return tuple(json.loads(kept.read_bytes()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('tasks', nargs='+', type=Path, help='folders of runs, one per task')
    heading('Task', 'Runs', 'Spearman', 'With all checkpoints', 'Spearman', 'AP50 of the last', 'Of the most stable')
    for task in parser.parse_args().tasks:
        runs = [Run(path.parent) for path in sorted(task.glob('*/results.json')) if 'oracle' not in path.parent.name]
        last = [scores(run, run.checkpoint()) for run in runs]
        each = [[scores(run, path) for path in run.folder.glob('iter_*.pth')] for run in runs]
        every = [pair for own in each for pair in own]
        correlations = [f'{spearmanr(*zip(*pairs, strict=True))[0]:.2f}' for pairs in (last, every)]
        choices = [(own_last[1], max(own)[1]) for own_last, own in zip(last, each, strict=True) if len(own) > 2]
        means = [f'{fmean(column):.1f}' for column in zip(*choices, strict=True)] or ['–', '–']
        row(task.name, len(last), correlations[0], len(every), correlations[1], *means)


if __name__ == '__main__':
    with quietly():
        main()
