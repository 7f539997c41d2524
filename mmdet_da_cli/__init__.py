"""The ``mmdet-da`` command: argument parsing and printing only.

It is a package of its own because importing ``mmdet_da`` imports torch and mmdet. ``--help`` should not wait for that,
and ``doctor`` must run when it fails.
"""

import argparse
import csv
import json
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

METHODS = (
    'auto (the default), teacher, da-faster, swda, htcn, ssa-da, swda-dadain, htcn-dadain; '
    'the baselines source-only and source-only-strong; the path of a method config; or several, as in ssa-da+teacher'
)
_AT_THRESHOLD = ('precision', 'recall', 'false_per_empty_image')
_OUT_OF_MEMORY = (
    'out of memory. Close other programs, or use a smaller preset, or fewer images at a time: --cfg-options '
    'train_dataloader.batch_size=2 optim_wrapper.accumulative_counts=2 takes half the memory of a batch of 4.'
)


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    command = options.pop('command')
    if command == 'doctor':
        from .doctor import check_installation

        return check_installation()
    with plain_errors():
        return _COMMANDS[command](**{key: value for key, value in options.items() if value is not None}) or 0


@contextmanager
def plain_errors() -> Iterator[None]:
    """Imports the package, and ends what users can put right with one message and no traceback."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            from mmdet_da.errors import Diverged, InputError
            from mmdet_da.upstream.operators import MissingOperator
            from mmdet_da.upstream.process_state import without_library_warnings
    except Exception as error:
        sys.exit(f'error: the installation is broken ({error}). Run `mmdet-da doctor` for the remedy.')
    try:
        with without_library_warnings():
            yield
    except (InputError, Diverged, MissingOperator, OSError) as error:
        # From a loader's worker, the message comes at the end of that worker's traceback.
        sys.exit(f'error: {str(error).rpartition("mmdet_da.errors.InputError: ")[2].strip()}')
    except (MemoryError, RuntimeError) as error:
        first_line = str(error).strip().partition('\n')[0]
        if isinstance(error, MemoryError) or re.search("out of memory|can't allocate memory", first_line):
            sys.exit(f'error: {_OUT_OF_MEMORY}')
        if not first_line.startswith(('CUDA error', 'cuDNN error')):
            raise
        sys.exit(f'error: {first_line}. Run `mmdet-da doctor`, or use --device cpu.')
    except KeyboardInterrupt as interruption:
        print(str(interruption) or 'Interrupted.', file=sys.stderr)
        sys.exit(getattr(interruption, 'exit_code', 130))


def _demo(**options: Any) -> None:
    from mmdet_da.apis import demo

    scores = demo(**options)
    print('\nAP50 in fog, of the same recipe without the foggy images and with them')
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
    print(f'Verdict: {results["verdict"]}. {results["reason"]} {results["advice"]}')
    print(f'Report: {Path(options["work_dir"], "report.html")}')


def _inspect(as_json: bool, **options: Any) -> int:
    from mmdet_da.apis.inspecting import STOPS_A_RUN, inspect

    if not as_json:
        options.setdefault('sheet', Path('work_dirs', 'inspect', f'{Path(options["path"]).resolve().stem}.jpg'))
    found = inspect(**options)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        print(f'{found["images"]} images, {sum(found["boxes"].values())} boxes ({found["format"]})')
        for name, count in found['boxes'].items():
            print(f'{count:>9}  {name}')
        print('\n'.join(f'Problem: {problem}' for problem in found['problems']) or 'No problems found.')
        if Path(options['sheet']).is_file():
            print(f'Samples: {options["sheet"]}')
    return int(any(problem.startswith(STOPS_A_RUN) for problem in found['problems']))


def _evaluate(as_json: bool, **options: Any) -> None:
    from mmdet_da.apis import evaluate

    if not as_json:
        options.setdefault('page', Path('work_dirs', 'evaluate', f'{Path(options["run"]).resolve().name}.html'))
    scores, paths = evaluate(**options), list(dict.fromkeys(options['labelled']))
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    for path in paths:
        own = scores[path] if len(paths) > 1 else scores
        print(f'{path}: {own["images"]} images\n    AP50     AP')
        for name, ap50 in own['per_class'].items():
            print(f'{_number(ap50):>8}{_number(own["per_class_ap"][name]):>7}  {name}')
        print(f'{_number(own["ap50"]):>8}{_number(own["ap"]):>7}  mean')
        sizes = ', '.join(f'{size} {_number(ap)}' for size, ap in own['per_size'].items())
        print(f'  AP75 {_number(own["ap75"])}; AP by size: {sizes}')
        rates = ', '.join(f'{key.replace("_", " ")} {_number(own[key], 2)}' for key in _AT_THRESHOLD)
        print(f'  At a score of {own["threshold"]}: {rates}')
    print(f'Page: {options["page"]}')


def _number(value: float | None, digits: int = 1) -> str:
    return '-' if value is None else f'{value:.{digits}f}'


def _predict(**options: Any) -> None:
    from mmdet_da.apis import predict

    print(f'{len(predict(**options))} image(s): {Path(options["out"], "predictions.json")}')


def _export(**options: Any) -> None:
    from mmdet_da.apis import export

    needs = export(**options)
    if options['format'] == 'onnx':
        print(f'Wrote {Path(options["out"], "model.onnx")}. It agrees with PyTorch, and runs in ONNX Runtime alone.')
        return
    runs_in = f'needs mmdet_da, for: {", ".join(needs)}' if needs else 'runs in stock MMDetection'
    print(f'Wrote config.py and weights.pth to {options["out"]}. This export {runs_in}.')


def _report(**options: Any) -> None:
    from mmdet_da.apis import report

    print(f'Report: {report(**options)}')


def _study(commands: bool, **options: Any) -> None:
    from mmdet_da.apis import studying

    if commands:
        print(*studying.commands(options['file'], options['work_dir'], options.get('device')), sep='\n')
    elif 'only' in options:
        studying.run_one(options['file'], options['work_dir'], options['only'], options.get('device'))
    else:
        studying.study(**options)
        print(Path(options['work_dir'], 'table.md').read_text(encoding='utf-8').partition('\n\n')[2])
        print(f'Report: {Path(options["work_dir"], "report.html")}')


def _figure(**options: Any) -> None:
    from mmdet_da.apis import figure

    print('Wrote {} and its data, {}.'.format(*figure(**options)))


_COMMANDS: dict[str, Any] = {
    own.__name__[1:]: own for own in (_demo, _adapt, _inspect, _evaluate, _predict, _export, _report, _study, _figure)
}


def _names(text: str) -> list[str]:
    """A name that has a comma stands in double quotes, as in a CSV file."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), []) if name.strip()]


def _alias(text: str) -> tuple[str, str]:
    old, _, new = map(str.strip, text.partition('='))
    if not (old and new):
        raise argparse.ArgumentTypeError(f'{text!r} is not OLD=NEW')
    return old, new


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser('mmdet-da', description='Adapt an object detector to images that have no labels.')
    commands = parser.add_subparsers(dest='command', required=True, metavar='COMMAND')

    def command(name: str, summary: str, computes: bool = True) -> Any:
        add = commands.add_parser(name, help=summary, description=summary).add_argument
        if computes:
            add('--device', help='cpu, cuda or cuda:N; by default a GPU if there is one that works')
        return add

    alias: dict[str, Any] = dict(dest='aliases', type=_alias, action='append', metavar='OLD=NEW')
    precision: dict[str, Any] = dict(choices=['float32', 'bfloat16', 'float16'], help='by default the quickest here')
    tiles: dict[str, Any] = dict(
        choices=['auto', 'off'], help='whether a large image may be searched in tiles; default: auto'
    )
    devices: dict[str, Any] = dict(
        type=int, metavar='N', help='processes that share the work, on a GPU or some cores each'
    )

    add = command('demo', 'train source-only and adapted on drawn scenes, from clear weather to fog')
    add('--work-dir', default='work_dirs/demo', metavar='DIR', help='default: %(default)s')
    add('--seed', type=int, metavar='N')
    add('--iters', type=int, metavar='N', help='steps of each of the two runs')

    add = command('adapt', 'train a detector on a labelled source for an unlabelled target')
    several: dict[str, Any] = dict(nargs='+', action='extend', metavar='PATH')
    add('--source', required=True, **several, help='labelled sets: COCO, VOC, YOLO, KITTI, Cityscapes or BDD100K')
    add(
        '--target',
        required=True,
        **several,
        help='folders of images, videos, or labelled sets whose labels are ignored',
    )
    add('--work-dir', required=True, metavar='DIR', help='the run folder')
    add('--test', **several, help='labelled sets of the target domain, scored after the last step')
    add('--method', help=METHODS)
    add('--preset', help='vit-small (the default on a CPU), vit-base (on a GPU), tiny, vgg16 or standard')
    add('--image-size', type=int, metavar='N', help='the long side; the ViT presets choose it from the data')
    add(
        '--tile-size',
        type=int,
        metavar='N',
        help='cut larger images into such tiles, or with 0 none; default: from the data',
    )
    add('--detector', metavar='CONFIG', help="an mmdet config, by path or zoo name, in place of the preset's detector")
    add('--checkpoint', metavar='PATH', help='trained weights to start from: a file, a run folder or an export')
    add('--classes', type=_names, metavar='A,B', help='the classes to detect, as in car,"bus, parked"; by default all')
    add('--alias', **alias, help='rename a class; repeatable')
    add('--translated-source', metavar='DIR', help="the source images in the target's look (CycleGAN), as HTCN uses")
    add('--translated-target', metavar='DIR', help="the target images in the source's look")
    add('--iters', type=int, metavar='N', help="steps; by default the preset's")
    add('--seed', type=int, metavar='N', help='default: 0')
    add('--baseline', action='store_true', help='train the same recipe without the target too, for the report')
    add('--resume', action='store_true', help="continue from the run folder's last checkpoint")
    add('--devices', **devices)
    add('--logger', nargs='+', action='extend', choices=('tensorboard', 'mlflow', 'wandb'), help='also log there')
    add('--cfg-options', nargs='+', action='extend', metavar='KEY=VALUE', help='overrides of the composed config')

    add = command('inspect', 'show what a data set holds, and its problems', computes=False)
    add('path', metavar='PATH')
    add('--test', metavar='PATH', help='a test set to check for overlap with PATH')
    add('--sheet', metavar='FILE', help='where to draw samples; by default under work_dirs/inspect')
    add('--preset', help='the one for whose image size boxes may be too small; by default as for adapt')
    add('--json', dest='as_json', action='store_true', help='print JSON, and draw samples only with --sheet')

    add = command('evaluate', 'score a run or an export on labelled sets')
    add('run', metavar='RUN', help='a run folder or an export')
    add('labelled', nargs='+', metavar='LABELLED', help='each is scored on its own')
    add('--json', dest='as_json', action='store_true', help='print JSON, and write the page only with --page')
    add('--dump', metavar='FILE', help="gets the detections as COCO results, under the set's own ids")
    add(
        '--page',
        metavar='FILE',
        help='gets curves, confusions and the worst images; by default under work_dirs/evaluate',
    )
    add('--threshold', type=float, help="the lowest score that counts in precision and recall; default: the run's")
    add('--alias', **alias, help='rename a class of the sets; repeatable')
    add('--tiles', **tiles)
    add('--precision', **precision)

    add = command('predict', 'detect objects in an image, a video or a folder')
    add('run', metavar='RUN', help='a run folder or an export')
    add('images', metavar='INPUT')
    add('--out', required=True, metavar='DIR', help='gets predictions.json and pictures/')
    add('--score', type=float, help="the lowest score that is drawn or labelled; by default the run's threshold")
    add('--format', choices=('coco', 'yolo', 'voc'), help='also make DIR a data set, for a labelling tool to import')
    add('--no-pictures', dest='pictures', action='store_false', help='skip the drawing')
    add('--tiles', **tiles)
    add('--devices', **devices)
    add('--precision', **precision)

    add = command('export', 'write the detector without the training-only parts', computes=False)
    add('run', metavar='RUN')
    add('--out', required=True, metavar='DIR')
    add(
        '--format',
        choices=('mmdet', 'onnx'),
        default='mmdet',
        help='config.py and weights.pth (the default), or model.onnx',
    )

    add = command('report', 'write the HTML report of runs side by side')
    add('runs', nargs='+', metavar='RUN')
    add('--out', metavar='FILE', help='default: report.html')

    add = command(
        'study', 'train every combination of tasks, methods, seeds and values in a YAML file, and write tables'
    )
    add('file', metavar='FILE', help='or the name of a shipped one, such as ssa-da-tables')
    add('--work-dir', required=True, metavar='DIR', help='gets the runs, the tables, the plots and report.html')
    add('--jobs', type=int, metavar='N', help='runs at a time, each on a GPU or some cores; default: 1')
    add('--commands', action='store_true', help='only print a command for each unfinished run, for a cluster')
    add('--only', metavar='RUN', help='train this one run, as those commands do')

    add = command('figure', 'draw a figure of runs side by side, and write its data beside it')
    add('kind', choices=('tsne', 'statistics', 'detections'))
    add('runs', nargs='+', metavar='RUN')
    add('--out', required=True, metavar='FILE', help='a .pdf or .svg; the data goes to the same name with .json')
    add('--tap', help='whose features are shown; by default high for tsne, and mid for statistics')
    add('--objects', action='store_true', help='tsne: a point per object, coloured by class, and not per image')
    add('--count', type=int, metavar='N', help='images of each domain; default: 100')
    add('--images', **several, help='detections: the files to show')

    command('doctor', 'check the installation', computes=False)
    return parser
