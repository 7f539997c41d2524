"""Times each command as a user calls it, start-up included, on a small input and a large one."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from PIL import Image

BOXES_PER_IMAGE = 10
CLASSES = ['car', 'bus', 'van']  # of one class an untrained detector is half sure, so every image would seem crowded
STOCK_PREDICT = """
import sys, mmdet_da
from mmdet.apis import DetInferencer
DetInferencer('export/config.py', 'export/weights.pth')(sys.argv[1], out_dir='stock', no_save_pred=False)
"""


def write_set(folder: Path, format: str, count: int, size: tuple[int, int] = (640, 480)) -> Path:
    """Images of noise with ten boxes each. The images are links to one file, so the disk is not what is timed."""
    for name in ('images', 'labels'):
        (folder / name).mkdir(parents=True)
    width, height = size
    corners = [(index % len(CLASSES), 50 * index + 1, 40 * index + 1) for index in range(BOXES_PER_IMAGE)]
    yolo = '\n'.join(f'{k} {(x + 20) / width} {(y + 20) / height} {40 / width} {40 / height}' for k, x, y in corners)
    sides = '<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>'
    voc = ''.join(
        f'<object><name>{CLASSES[k]}</name><bndbox>{sides.format(x, y, x + 40, y + 40)}</bndbox></object>'
        for k, x, y in corners
    )
    for number in range(count):
        image = folder / 'images' / f'{number}.jpg'
        if number % 10_000 == 0:  # a file can have only so many links
            Image.effect_noise(size, 20).convert('RGB').save(original := image)
        else:
            os.link(original, image)
        if format == 'yolo':
            (folder / 'labels' / f'{number}.txt').write_text(yolo)
        elif format == 'voc':
            (folder / 'labels' / f'{number}.xml').write_text(f'<annotation>{voc}</annotation>')
    if format == 'yolo':
        (folder / 'data.yaml').write_text(f'train: images\nnames: {CLASSES}\n')
    elif format == 'coco':
        boxes = ((number, corner) for number in range(count) for corner in corners)
        document = dict(
            images=[dict(id=n, file_name=f'images/{n}.jpg', width=width, height=height) for n in range(count)],
            annotations=[
                dict(id=index, image_id=n, category_id=k, bbox=[x + 0.5, y + 0.5, 40.0, 40.0], area=1600.0, iscrowd=0)
                for index, (n, (k, x, y)) in enumerate(boxes)
            ],
            categories=[dict(id=k, name=name) for k, name in enumerate(CLASSES)],
        )
        (folder / 'labels.json').write_text(json.dumps(document))
    return folder


def timed(title: str, *arguments: object, folder: Path, program: tuple[str, ...] = ('-m', 'mmdet_da_cli')) -> str:
    """Prints the command's line of the table, and returns its output."""
    started = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            [sys.executable, *program, *map(str, arguments)], cwd=folder, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(child.pid, 0)
        output.seek(0)
        text = output.read().decode()
    if status:
        sys.exit(text)
    peak = usage.ru_maxrss / (2**30 if sys.platform == 'darwin' else 2**20)
    print(f'| {title} | {time.perf_counter() - started:.2f} | {peak:.2f} |', flush=True)
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--images', type=int, default=100_000, help='in the large data sets')
    parser.add_argument('--photos', type=int, default=100, help='in the large folder to predict on')
    parser.add_argument('--scored', type=int, default=5000, help='in the large set to evaluate on')
    args = parser.parse_args()
    print('| Command | Seconds | Peak GiB |\n|---|---|---|')
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as writer:
        root = Path(name)

        def made(*arguments: Any) -> Path:
            """In another process, since a child's peak memory starts at its parent's."""
            return writer.submit(write_set, root / '-'.join(map(str, arguments[:2])), *arguments).result()

        timed('`--help`', '--help', folder=root)
        timed('`doctor`', 'doctor', folder=root)
        small = made('coco', 20)
        timed('`inspect`, 20 images', 'inspect', small, folder=root)
        step = ('--target', small / 'images', '--preset', 'tiny', '--iters', 1)
        timed(
            '`adapt`, one step and the report, 20 images',
            'adapt',
            '--source',
            small,
            *step,
            '--work-dir',
            'run',
            folder=root,
        )
        for format in ('coco', 'yolo', 'voc'):
            large, what = made(format, args.images), f'{args.images:,} images, {format.upper()}'
            timed(f'`inspect`, {what}', 'inspect', large, folder=root)
            timed(f'`adapt`, likewise, {what}', 'adapt', '--source', large, *step, '--work-dir', format, folder=root)
        timed('`report`, four runs', 'report', 'run', 'coco', 'yolo', 'voc', folder=root)
        timed('`export`', 'export', 'run', '--out', 'export', folder=root)
        for count in (20, args.scored):
            scored = small if count == 20 else made('coco', count)
            timed(f'`evaluate`, {count:,} images', 'evaluate', 'export', scored, '--dump', 'dump.json', folder=root)
        for count in (1, args.photos):
            photos, what = made('bare', count, (1920, 1080)) / 'images', f'{count} × 1920×1080'
            timed(f'`predict`, {what}', 'predict', 'export', photos, '--out', 'found', folder=root)
            timed(f"mmdet's `DetInferencer`, {what}", photos, folder=root, program=('-c', STOCK_PREDICT))


if __name__ == '__main__':
    main()
