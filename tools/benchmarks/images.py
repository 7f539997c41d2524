"""Times loading, validation and prediction per image beside mmdet's own, start-up left out."""

import argparse
import gc
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from harness import SIZES, apart, demo_config, hardware, heading, peak_gib, row, train
from mmdet.apis import DetInferencer
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmdet_da.apis import Predictor, export
from mmdet_da.apis.training import quietly
from mmdet_da.datasets import DomainDataset
from mmdet_da.datasets.demo import CLASSES, write_split

IMAGES = dict(tiny=100, standard=6, vgg16=6)


def write_photos(folder: Path, name: str, count: int, size: tuple[int, int], suffix: str) -> Path:
    """The demo's scenes enlarged, with a sensor's noise, and their COCO file."""
    scenes, photos = write_split(folder, 'fog-test'), folder / name
    document = json.loads(scenes.read_bytes())
    photos.mkdir()
    document['images'] = document['images'][:count]
    document['annotations'] = [box for box in document['annotations'] if box['image_id'] < count]
    noise = np.random.default_rng(0).integers(0, 6, (size[1], size[0], 3), np.uint8)
    for image in document['images']:
        picture: Any = cv2.imread(str(scenes.with_name(image['file_name'])))
        image.update(file_name=f'{image["id"]}{suffix}', width=size[0], height=size[1])
        cv2.imwrite(str(photos / image['file_name']), cv2.add(cv2.resize(picture, size), noise))
    (folder / f'{name}.json').write_text(json.dumps(document).replace('"file_name": "', f'"file_name": "{name}/'))
    return folder / f'{name}.json'


def per_image(work: Callable[[], Any], images: int) -> tuple[float, float]:
    """The second pass's milliseconds, and the peak memory."""
    work()
    gc.collect()  # or a collection of all that start-up made, which takes 0.3 s, falls on one side by chance
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) / images * 1000, peak_gib()


def loading(ours: bool, labels: Path, folder: Path) -> tuple[float, float]:
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    pipeline = demo_config('vgg16', 'source-only', folder).train_dataloader.dataset.source.pipeline
    with quietly():
        scoped = [dict(step, type=f'mmdet.{step.type}') for step in pipeline]
        data = DomainDataset(str(labels), scoped, CLASSES, **({} if ours else dict[str, Any](cache_gib=0)))
    return per_image(lambda: [data[index]['inputs'].shape for index in range(len(data))], len(data))


def make_export(preset: str, folder: Path) -> None:
    cfg = demo_config(preset, 'source-only', folder)
    cfg.work_dir = str(folder / f'{preset}-run')
    cfg.train_dataloader.dataset.source.pipeline[2].scale = (256, 256)
    runner = train(cfg, 1, Hook())
    runner.save_checkpoint(cfg.work_dir, 'weights.pth', save_optimizer=False, save_param_scheduler=False)
    Path(cfg.work_dir, 'last_checkpoint').write_text('weights.pth')
    export(cfg.work_dir, folder / preset)


def validation(ours: bool, labels: Path, exported: Path, their_batch: int) -> tuple[float, float]:
    shipped = demo_config(exported.name, 'source-only', exported.parent)
    cfg = Config.fromfile(exported / 'config.py')
    for key in ('test_dataloader', 'test_evaluator', 'test_cfg', 'work_dir'):
        cfg[key] = shipped[key]
    cfg.test_dataloader.dataset.update(path=str(labels), classes=CLASSES)
    cfg.load_from = str(exported / 'weights.pth')
    if not ours:
        cfg.test_cfg = dict(type='TestLoop')
        cfg.test_dataloader.batch_size = their_batch
    with quietly():
        runner = Runner.from_cfg(cfg)
    return per_image(runner.test, len(runner.test_dataloader.dataset))


def prediction(ours: bool, labels: Path, exported: Path, their_batch: int) -> tuple[float, float]:
    paths = sorted(map(str, labels.with_suffix('').iterdir()))
    if ours:
        predictor = Predictor(exported)
        return per_image(lambda: list(predictor.each(paths)), len(paths))
    with quietly():
        inferencer = DetInferencer(str(exported / 'config.py'), str(exported / 'weights.pth'), show_progress=False)
    return per_image(lambda: inferencer(paths, batch_size=their_batch), len(paths))


def compare(title: str, work: Callable[..., tuple[float, float]], *arguments: Any) -> None:
    (stock, stock_gib), (ours, our_gib) = (apart(work, side, *arguments) for side in (False, True))
    row(title, f'{stock:.1f}', f'{ours:.1f}', f'{stock / ours:.2f}×', f'{stock_gib:.2f}', f'{our_gib:.2f}')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('presets', nargs='*', default=list(IMAGES))
    presets = parser.parse_args().presets
    print(hardware())
    heading('Work', "mmdet's ms / image", 'Ours', 'Speed-up', "mmdet's peak GiB", 'Ours')
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compare('Loading 2048×1024 PNGs', loading, write_photos(folder, 'large', 20, (2048, 1024), '.png'), folder)
        for preset in presets:
            labels = write_photos(folder, f'{preset}-photos', IMAGES[preset], SIZES[preset], '.jpg')
            apart(make_export, preset, folder)
            for batch in (
                (1, 8) if preset == 'tiny' else (1,)
            ):  # one is mmdet's default, and small images gain from more
                title = f"`{preset}`, mmdet's batch {batch}"
                compare(f'Validation, {title}', validation, labels, folder / preset, batch)
                compare(f'Prediction, {title}', prediction, labels, folder / preset, batch)


if __name__ == '__main__':
    main()
