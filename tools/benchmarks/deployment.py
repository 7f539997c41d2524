"""Scores a trained run on a mosaic of a set's images and on enlarged ones, and times what leads to production."""

import argparse
import json
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from commands import timed
from PIL import Image

FRAMES = 100
Scene = tuple[Image.Image, list[dict[str, Any]]]


def write_set(folder: Path, scenes: list[Scene], categories: Any) -> None:
    (folder / 'images').mkdir(parents=True)
    images, annotations = [], []
    for number, (picture, objects) in enumerate(scenes):
        picture.save(folder / f'images/{number:03}.png', compress_level=1)
        images.append(dict(id=number, file_name=f'images/{number:03}.png'))
        annotations += [dict(own, image_id=number) for own in objects]
    document = dict(
        images=images, annotations=[dict(own, id=n + 1) for n, own in enumerate(annotations)], categories=categories
    )
    (folder / 'labels.json').write_text(json.dumps(document))


def mosaic(scenes: list[Scene], across: int, down: int) -> Scene:
    width, height = (max(picture.size[axis] for picture, _ in scenes) for axis in (0, 1))
    whole, moved = Image.new('RGB', (width * across, height * down)), []
    for number in range(across * down):
        (picture, objects), x, y = scenes[number % len(scenes)], number % across * width, number // across * height
        whole.paste(picture, (x, y))
        moved += [dict(own, bbox=[own['bbox'][0] + x, own['bbox'][1] + y, *own['bbox'][2:]]) for own in objects]
    return whole, moved


def write_inputs(root: Path, labels: Path) -> None:
    from mmdet_da.datasets import read_labelled
    from mmdet_da.datasets.decoding import decode

    read, scenes = read_labelled(labels), []
    for index in read.spread(FRAMES):
        rows = zip(
            *(own[read.boxes_of(index)].tolist() for own in (read.boxes, read.labels, read.ignored)), strict=True
        )
        objects = [
            dict(bbox=[a, b, c - a, d - b], category_id=label, iscrowd=int(flag)) for (a, b, c, d), label, flag in rows
        ]
        scenes.append((decode(read.path(index)), objects))
    enlarged = [
        (
            picture.resize((8 * picture.width, 8 * picture.height)),
            [dict(own, bbox=[8 * x for x in own['bbox']]) for own in objects],
        )
        for picture, objects in scenes
    ]
    across = 12_000 // scenes[0][0].width
    sets = dict(
        one=scenes[:1],
        frames=scenes,
        mosaic=[mosaic(scenes, 10, 10)],
        enlarged=enlarged,
        wide=[mosaic(scenes, across, 10)],
    )
    for name, own in sets.items():
        write_set(root / name, own, [dict(id=label, name=name) for label, name in enumerate(read.classes)])
    for count in (10, FRAMES):
        write_video(root / f'{count}.mp4', [picture for picture, _ in scenes[:count]])


def write_video(path: Path, pictures: list[Image.Image]) -> None:
    import av

    with av.open(str(path), 'w') as file:
        stream = file.add_stream('libx264', 25)
        stream.codec_context.width, stream.codec_context.height = pictures[0].size
        for picture in pictures:
            file.mux(stream.encode(av.VideoFrame.from_image(picture)))
        file.mux(stream.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('run', type=lambda path: Path(path).absolute())
    parser.add_argument('labelled', type=lambda path: Path(path).absolute(), help="a set of the run's target")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as writer:
        root, scores = Path(name), {}
        writer.submit(write_inputs, root, args.labelled).result()  # a child's peak memory starts at its parent's

        def predict(title: str, model: object, given: str, *options: object) -> None:
            timed(f'`predict`, {title}', 'predict', model, given, '--out', 'out', *options, folder=root)
            shutil.rmtree(root / 'out')

        print('| Command | Seconds | Peak GiB |\n|---|---|---|')
        timed('`export --format onnx`', 'export', args.run, '--out', 'onnx', '--format', 'onnx', folder=root)
        for given in ('one', 'frames'):
            predict(given, args.run, f'{given}/images')
            predict(f'{given}, ONNX', 'onnx', f'{given}/images')
            predict(f'{given}, `--devices 2`', args.run, f'{given}/images', '--devices', 2)
            predict(
                f'{given}, `--format yolo --no-pictures`',
                args.run,
                f'{given}/images',
                '--format',
                'yolo',
                '--no-pictures',
            )
        for count in (10, FRAMES):
            predict(f'a video of {count} frames', args.run, f'{count}.mp4')
        scored = [(own, args.run, own) for own in ('frames', 'mosaic', 'enlarged', 'wide')] + [
            ('ONNX', 'onnx', 'frames')
        ]
        for title, model, given in scored:
            output = timed(f'`evaluate`, {title}', 'evaluate', model, f'{given}/labels.json', '--json', folder=root)
            scores[title] = round(json.loads(output[output.index('{') :])['ap50'], 1)
        for steps in (1, 100):
            data = '--source', 'frames/labels.json', '--preset', 'tiny', '--iters', steps, '--method', 'source-only'
            variants = ['frames/images'], [f'{FRAMES}.mp4'], ['frames/images', '--devices', '2']
            for number, options in enumerate([*variants, ['frames/images', '--logger', 'tensorboard', 'mlflow']]):
                title = f'`adapt`, {steps} step(s), `--target {" ".join(options)}`'
                timed(title, 'adapt', *data, '--work-dir', f'run-{steps}-{number}', '--target', *options, folder=root)
        for count in (10, FRAMES):
            timed(
                f'`figure tsne`, {count}',
                'figure',
                'tsne',
                args.run,
                '--count',
                count,
                '--out',
                'tsne.pdf',
                folder=root,
            )
    print(f'\nAP50: {scores}')


if __name__ == '__main__':
    main()
