"""The ``mmdet-da`` command: argument parsing and printing only.

It is a package of its own because importing ``mmdet_da`` imports torch and mmdet. ``--help`` should not wait for that,
and ``doctor`` must run when it fails.
"""

import argparse
import json
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

METHODS = (
    'auto (the default), teacher, da-faster, swda, htcn, ssa-da, swda-dadain, htcn-dadain; '
    'and the baselines source-only and source-only-strong'
)


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    command = options.pop('command')
    if command == 'doctor':
        from .doctor import examine

        return examine()
    with plain_errors():
        _COMMANDS[command](**{key: value for key, value in options.items() if value is not None})
    return 0


@contextmanager
def plain_errors() -> Iterator[None]:
    """Imports the package, and ends what users can put right with one message and no traceback."""
    # The stack's warnings about itself are not the user's to act on.
    for category in (DeprecationWarning, FutureWarning, UserWarning):
        warnings.filterwarnings('ignore', category=category, module=r'(mmengine|mmcv|mmdet|torch|pkg_resources)(\.|$)')
    try:
        from mmdet_da.errors import Diverged, InputError
    except Exception as error:
        sys.exit(f'error: the installation is broken ({error}). Run `mmdet-da doctor` for the remedy.')
    try:
        yield
    except (InputError, Diverged, OSError) as error:
        # From a loader's worker, the message comes at the end of that worker's traceback.
        sys.exit(f'error: {str(error).rpartition("mmdet_da.errors.InputError: ")[2].strip()}')
    except KeyboardInterrupt as interruption:
        print(str(interruption) or 'Interrupted.', file=sys.stderr)
        sys.exit(getattr(interruption, 'exit_code', 130))


def _demo(**options: Any) -> None:
    from mmdet_da.apis import demo

    scores = demo(**options)
    print('\nAP50 in fog')
    for method, score in scores.items():
        print(f'  {method if method == "source-only" else f"adapted ({method})":<21}{score:5.1f}')
    print(f'Report: {Path(options["work_dir"], "report.html")}')


def _adapt(cfg_options: Sequence[str] = (), **options: Any) -> None:
    from mmdet_da.apis import adapt
    from mmdet_da.apis.configs import parse_options

    results = adapt(**options, cfg_options=parse_options(cfg_options))
    protocol = results['protocol']
    if results.get('collapsed_steps'):
        print(f'Warning: the teacher had collapsed, and taught nothing, for {results["collapsed_steps"]} steps.')
    if results['ap50'] is not None:
        print(f'AP50 of the {protocol["model"]} ({protocol["ap_rule"]} rule): {results["ap50"]:.1f}')
        for name, score in results['per_class'].items():
            print(f'  {name}: {"no objects" if score is None else f"{score:.1f}"}')
    print(f'Report: {Path(options["work_dir"], "report.html")}')


def _inspect(as_json: bool, **options: Any) -> None:
    from mmdet_da.apis import inspect

    if not as_json:
        options.setdefault('sheet', Path('work_dirs', 'inspect', f'{Path(options["path"]).resolve().stem}.jpg'))
    found = inspect(**options)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    print(f'{found["images"]} images, {sum(found["boxes"].values())} boxes ({found["format"]})')
    for name, count in found['boxes'].items():
        print(f'{count:>9}  {name}')
    print('\n'.join(f'Problem: {problem}' for problem in found['problems']) or 'No problems found.')
    print(f'Samples: {options["sheet"]}')


def _predict(**options: Any) -> None:
    from mmdet_da.apis import predict

    print(f'{len(predict(**options))} image(s): {Path(options["out"], "predictions.json")}')


def _export(**options: Any) -> None:
    from mmdet_da.apis import export

    needs = export(**options)
    runs_in = f'needs mmdet_da, for: {", ".join(needs)}' if needs else 'runs in stock MMDetection'
    print(f'Wrote config.py and weights.pth to {options["out"]}. This export {runs_in}.')


def _report(**options: Any) -> None:
    from mmdet_da.apis import report

    print(f'Report: {report(**options)}')


_COMMANDS: dict[str, Any] = dict(
    demo=_demo, adapt=_adapt, inspect=_inspect, predict=_predict, export=_export, report=_report
)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(',') if name.strip()]


def _alias(text: str) -> tuple[str, str]:
    old, _, new = map(str.strip, text.partition('='))
    if not (old and new):
        raise argparse.ArgumentTypeError(f'{text!r} is not OLD=NEW')
    return old, new


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser('mmdet-da', description='Adapt an object detector to images that have no labels.')
    commands = parser.add_subparsers(dest='command', required=True, metavar='COMMAND')

    def command(name: str, summary: str) -> Any:
        return commands.add_parser(name, help=summary, description=summary).add_argument

    add = command('demo', 'train source-only and adapted on drawn scenes, from clear weather to fog')
    add('--work-dir', default='work_dirs/demo', metavar='DIR', help='default: %(default)s')
    add('--seed', type=int, metavar='N')
    add('--iters', type=int, metavar='N', help='steps of each of the two runs')

    add = command('adapt', 'train a detector on a labelled source for an unlabelled target')
    several: dict[str, Any] = dict(nargs='+', action='extend', metavar='PATH')
    add('--source', required=True, **several, help='labelled sets: COCO, VOC, YOLO, KITTI, Cityscapes or BDD100K')
    add('--target', required=True, **several, help='folders of images, or labelled sets whose labels are ignored')
    add('--work-dir', required=True, metavar='DIR', help='the run folder')
    add('--test', **several, help='labelled sets of the target domain, scored after the last step')
    add('--method', help=METHODS)
    add('--preset', help='tiny, vgg16 or standard; by default standard on a GPU and tiny without')
    add('--detector', metavar='CONFIG', help="an mmdet config, by path or zoo name, in place of the preset's detector")
    add('--checkpoint', metavar='FILE', help='trained weights of the detector to start from')
    add('--classes', type=_names, metavar='A,B', help="the classes to detect; by default all of the source's")
    add('--alias', dest='aliases', type=_alias, action='append', metavar='OLD=NEW', help='rename a class; repeatable')
    add('--translated-source', metavar='DIR', help="the source images in the target's look (CycleGAN), as HTCN uses")
    add('--translated-target', metavar='DIR', help="the target images in the source's look")
    add('--iters', type=int, metavar='N', help="steps; by default the preset's")
    add('--seed', type=int, metavar='N', help='default: 0')
    add('--baseline', action='store_true', help='train source-only too, for the report to compare with')
    add('--resume', action='store_true', help="continue from the run folder's last checkpoint")
    add('--cfg-options', nargs='+', action='extend', metavar='KEY=VALUE', help='overrides of the composed config')

    add = command('inspect', 'show what a data set holds, and its problems')
    add('path', metavar='PATH')
    add('--test', metavar='PATH', help='a test set to check for overlap with PATH')
    add('--sheet', metavar='FILE', help='where to draw samples; by default under work_dirs/inspect')
    add('--json', dest='as_json', action='store_true', help='print JSON, and draw samples only with --sheet')

    add = command('predict', 'detect objects in an image or a folder')
    add('run', metavar='RUN', help='a run folder or an export')
    add('images', metavar='IMAGES')
    add('--out', required=True, metavar='DIR', help='gets predictions.json and pictures/')
    add('--score', type=float, help='the lowest score that is drawn; default: 0.3')
    add('--precision', choices=['float32', 'bfloat16', 'float16'], help='by default the quickest on this hardware')

    add = command('export', 'write config.py and weights.pth without the training-only parts')
    add('run', metavar='RUN')
    add('--out', required=True, metavar='DIR')

    add = command('report', 'write the HTML report of runs side by side')
    add('runs', nargs='+', metavar='RUN')
    add('--out', metavar='FILE', help='default: report.html')

    command('doctor', 'check the installation')
    return parser
