"""Trains tasks × methods × seeds with ``mmdet-da adapt``, and writes a table and a chart of all finished runs.

A domain is a folder with ``train/``, ``train.json`` and ``test.json``. Finished runs are kept and unfinished ones are
continued, so it can be stopped and started again.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

SEEDS = {
    'source-only': 3,
    'source-only-strong': 3,
    **dict.fromkeys(['da-faster', 'ssa-da', 'swda', 'swda-dadain', 'htcn', 'htcn-dadain', 'teacher'], 2),
    'auto': 3,
    'oracle': 2,
}
Results = dict[str, dict[str, list[dict[str, Any]]]]
"""Each seed's ``results.json``, by task and method."""


def task_folder(work_dir: Path, source: Path, target: Path) -> Path:
    return work_dir / f'{source.name}-to-{target.name}'


def train(source: Path, target: Path, method: str, seed: int, args: argparse.Namespace, passed_on: list[str]) -> None:
    folder = task_folder(args.work_dir, source, target) / f'{method}-{seed}'
    if (folder / 'results.json').is_file():
        return
    labelled = [source / 'train.json', *([target / 'train.json'] if method == 'oracle' else [])]
    command: list[Any] = [sys.executable, '-m', 'mmdet_da_cli', 'adapt', '--source', *labelled]
    command += ['--target', target / 'train', '--test', target / 'test.json', '--seed', str(seed), *passed_on]
    command += ['--method', 'source-only-strong' if method == 'oracle' else method, '--work-dir', folder, '--resume']
    subprocess.run(command, check=True, env=os.environ | {'OMP_NUM_THREADS': str(args.threads)})


def table(runs: dict[str, list[dict[str, Any]]]) -> str:
    """The gap is from source-only to the oracle. The time is the quickest seed's, which other work disturbed least."""
    means = {method: fmean(run['ap50'] for run in seeds) for method, seeds in runs.items() if seeds}
    gap = means['oracle'] - means['source-only'] if {'oracle', 'source-only'} <= means.keys() else 0
    lines = ['| Method | AP50 | By seed | Gap closed | Minutes |', '|---|---|---|---|---|']
    for method, mean in means.items():
        scores, minutes = [run['ap50'] for run in runs[method]], min(r['train_seconds'] for r in runs[method]) / 60
        closed = f'{(mean - means["source-only"]) / gap:.0%}' if gap > 0 else '–'
        by_seed = ', '.join(f'{score:.1f}' for score in scores)
        spread = f' ± {(max(scores) - min(scores)) / 2:.1f}' if len(scores) > 1 else ''
        lines.append(f'| `{method}` | **{mean:.1f}**{spread} | {by_seed} | {closed} | {minutes:.1f} |')
    return '\n'.join(lines)


def chart(results: Results, path: Path) -> None:
    """A bar for the mean and a dot per seed."""
    with rc_context({'font.size': 9, 'svg.fonttype': 'none', 'text.parse_math': False}):
        figure = Figure((1.4 + 2.8 * len(results), 3.4), layout='constrained')
        panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
        for axes, (task, runs) in zip(panels, results.items(), strict=True):
            for index, (method, seeds) in enumerate(runs.items()):
                if scores := [run['ap50'] for run in seeds]:
                    baseline = method.startswith(('source-only', 'oracle'))
                    axes.barh(
                        index, fmean(scores), color='#f28e2b' if method == 'auto' else '#ccc' if baseline else '#9ecae9'
                    )
                    axes.plot(scores, [index] * len(scores), 'k.', markersize=4)
            axes.set(title=task.replace('-to-', ' → '), xlabel='AP50', xlim=(0, 100), ylim=(len(runs) - 0.4, -0.6))
            axes.set_yticks(range(len(runs)), list(runs))
            axes.spines[['top', 'right']].set_visible(False)
        figure.savefig(path, metadata={'Date': None, 'Creator': None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog='Other options go to adapt.', allow_abbrev=False)
    parser.add_argument('--task', nargs=2, type=Path, action='append', required=True, metavar=('SOURCE', 'TARGET'))
    parser.add_argument('--methods', nargs='*', default=list(SEEDS), choices=SEEDS, help='to train; by default all')
    parser.add_argument('--seeds', nargs='+', type=int, help='by default three for auto and its baselines, else two')
    parser.add_argument('--work-dir', type=Path, required=True, help='gets the runs, table.md and chart.svg')
    parser.add_argument('--jobs', type=int, default=1, help='runs at a time')
    parser.add_argument('--threads', type=int, default=1, help='per run')
    args, passed_on = parser.parse_known_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        jobs = [
            pool.submit(train, source, target, method, seed, args, passed_on)
            for method in args.methods
            for source, target in args.task
            for seed in args.seeds or range(SEEDS[method])
        ]
    for job in jobs:
        job.result()

    results: Results = {
        folder.name: {
            method: [json.loads(path.read_bytes()) for path in sorted(folder.glob(f'{method}-[0-9]*/results.json'))]
            for method in SEEDS
        }
        for folder in (task_folder(args.work_dir, *task) for task in args.task)
    }
    text = '\n'.join(f'### {task.replace("-to-", " → ")}\n\n{table(runs)}\n' for task, runs in results.items())
    (args.work_dir / 'table.md').write_text(text, encoding='utf-8')
    chart(results, args.work_dir / 'chart.svg')
    print(text)


if __name__ == '__main__':
    main()
