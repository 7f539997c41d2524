"""Trains methods × seeds on one task with ``mmdet-da adapt``, and prints the table of AP50.

Finished runs are kept, and unfinished ones are continued, so it can be stopped and started again.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any


def result(method: str, seed: int, args: argparse.Namespace, passed_on: list[str]) -> dict[str, Any]:
    folder = args.work_dir / f'{method}-{seed}'
    if not (folder / 'results.json').is_file():
        command = [sys.executable, '-m', 'mmdet_da_cli', 'adapt', '--method', method, '--seed', str(seed), *passed_on]
        threads = {'OMP_NUM_THREADS': str(args.threads)}
        subprocess.run([*command, '--work-dir', folder, '--resume'], check=True, env=os.environ | threads)
    return json.loads((folder / 'results.json').read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog='Other options go to adapt.', allow_abbrev=False)
    parser.add_argument('--methods', nargs='+', required=True)
    parser.add_argument('--seeds', nargs='+', type=int, default=[0, 1, 2])
    parser.add_argument('--work-dir', type=Path, required=True)
    parser.add_argument('--jobs', type=int, default=1, help='runs at a time')
    parser.add_argument('--threads', type=int, default=1, help='per run')
    args, passed_on = parser.parse_known_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        jobs = {key: pool.submit(result, *key, args, passed_on) for key in product(args.methods, args.seeds)}
    print('| Method | AP50 by seed | Mean |\n|---|---|---|')
    for method in args.methods:
        scores = [jobs[method, seed].result()['ap50'] for seed in args.seeds]
        print(f'| {method} | {", ".join(f"{score:.1f}" for score in scores)} | {statistics.fmean(scores):.1f} |')


if __name__ == '__main__':
    main()
