"""Small models, batches and data sets for the tests."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from PIL import Image, ImageDraw

import mmdet_da  # noqa: F401
from mmdet_da.apis import recipe, training
from mmdet_da.apis.configs import shipped
from mmdet_da.apis.runs import Run
from mmdet_da.config_tree import nodes
from mmdet_da.engine.hooks import StyleStatisticsHook
from mmdet_da.models import FeatureMap, Phase, Step
from mmdet_da.structures import SOURCE, TARGET
from mmdet_da_cli import main

ROOT = Path(__file__).parents[1]
DEMO = ROOT / 'configs/demo/ssa-da_faster-rcnn_r18_demo.py'
METHODS = ['da-faster', 'swda', 'htcn', 'ssa-da', 'swda-dadain', 'htcn-dadain', 'teacher', 'auto', 'ssa-da+teacher']
ON_VIT = [f'{method}@vit-small' for method in METHODS]
CLASSES = ['car', 'person']

NARROW = {
    'model.detector.backbone.base_channels': 8,
    'model.detector.backbone.init_cfg': None,
    'model.detector.neck.in_channels': [16, 32, 64],
    'model.detector.roi_head.bbox_head.fc_out_channels': 32,
    'model.detector.train_cfg.rcnn.sampler.num': 16,
    'model.detector.test_cfg.rpn.max_per_img': 20,
}
"""Options that make the tiny preset's detector narrow and free of downloads."""

NARROW_VIT = {
    **{key: value for key, value in NARROW.items() if 'backbone' not in key and 'neck' not in key},
    'model.detector.backbone.vit.weights': None,
    'model.detector.backbone.vit.blocks': [0, 1],
    'model.detector.backbone.vit.embed_dim': 24,
    'model.detector.backbone.vit.depth': 2,
    'model.detector.backbone.vit.img_size': 70,
    'model.detector.backbone.detail.base_channels': 4,
    'model.detector.backbone.channels': 16,
    'model.detector.neck.in_channels': [16, 16, 16],
    **{f'train_dataloader.dataset.views.{name}.side': 64 for name in ('source', 'target')},
}
"""The same for the ViT presets."""


def narrow_config(method, steps=4, domains=None, **options):
    """On the tiny preset, or on another for a method such as ``teacher@vit-small``."""
    method, _, preset = method.partition('@')
    cfg = recipe.compose(preset or 'tiny', method, CLASSES, None, steps, seed=3)
    cfg.merge_from_dict(NARROW_VIT if preset else NARROW)
    for node in nodes(cfg._cfg_dict):
        if node.get('type') == 'Resize':
            node['scale'] = (96, 96)
    cfg.train_dataloader.batch_size //= 2
    cfg.default_hooks.checkpoint.interval = steps
    if domains:
        source, target, test = (domains.get(name) for name in ('source', 'target', 'test'))
        test = test and dict(path=str(test), classes=CLASSES)
        recipe.set_data(cfg, dict(path=str(source), classes=CLASSES), dict(path=str(target)), test, workers=0)
    cfg.merge_from_dict(options)
    return cfg


def narrow_model(method, **options):
    """With the method's hook attached, if it has one; ``all_losses`` runs both."""
    cfg = narrow_config(method, **options)
    model = MODELS.build(cfg.model)
    model.hooks = [StyleStatisticsHook(loss_weight=hook.loss_weight) for hook in cfg.get('custom_hooks', [])]
    for hook in model.hooks:
        hook.attach(model)
    return model.train()


def train(name, cfg, resume=False):
    """Returns the last checkpoint's weights."""
    run = Run(name)
    training.train(cfg, run, run.checkpoint() if resume else None, quiet=True)
    return torch.load(run.checkpoint(), weights_only=True)['state_dict']


def in_burn_in(model):
    model.phases = {name: Phase(active=not adapter.waits) for name, adapter in model.adapters.items()}


def step_with(**rois):
    step = Step()
    step.rois.update(rois)
    return step


def fails(*arguments):
    """Runs a command that must end with a message, and returns that."""
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return str(stop.value)


def all_losses(model, data, forward=None):
    losses = (forward or model)(**model.data_preprocessor(data, True), mode='loss')
    for hook in getattr(model, 'hooks', ()):
        losses.update(hook.losses(model, model.last_step))
    return losses


def narrow_detector_file(folder):
    """The same detector as an mmdet config, for ``--detector``."""
    path = Path(folder, 'narrow.py')
    path.write_text(f'model = {narrow_config("source-only").model.detector.to_dict()!r}\n')
    return path


def batch(source=1, target=1, boxes=2, seed=0, sizes=((64, 96), (90, 50), (70, 70))):
    """As a loader yields it, in mixed shapes."""
    generator = torch.Generator().manual_seed(seed)
    data = dict(inputs=[], data_samples=[])
    for place, stream in enumerate([SOURCE] * source + [TARGET] * target):
        size = sizes[place % len(sizes)]
        sample = DetDataSample(metainfo=dict(img_shape=size, ori_shape=size, scale_factor=(1.0, 1.0), stream=stream))
        corners = torch.rand(boxes, 2, generator=generator) * 20
        sample.gt_instances = InstanceData(bboxes=torch.cat([corners, corners + 25], 1), labels=torch.arange(boxes) % 2)
        data['inputs'].append(torch.randint(0, 256, (3, *size), generator=generator, dtype=torch.uint8))
        data['data_samples'].append(sample)
    return data


def padded(*images, fill=1e3, stride=1):
    """(C, H, W) tensors as one batch whose padding would wreck any statistic that counted it."""
    height, width = (max(image.shape[axis] for image in images) + 1 for axis in (1, 2))
    values = images[0].new_full((len(images), len(images[0]), height, width), fill)
    for slot, image in zip(values, images, strict=True):
        slot[:, : image.shape[1], : image.shape[2]] = image
    return FeatureMap(values, tuple(tuple(image.shape[1:]) for image in images), stride)


def scenes(count=6, seed=0):
    """Pictures with their (class, x1, y1, x2, y2) boxes: red cars and blue people."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        width, height = [(80, 64), (64, 80), (96, 48)][number % 3]
        picture = Image.fromarray(rng.integers(90, 130, (height, width, 3), dtype=np.uint8))
        boxes = []
        for place, name in enumerate(CLASSES):
            x, y = 2 + place * 32 + int(rng.integers(4)), 2 + int(rng.integers(16))
            boxes.append((name, x, y, x + 24, y + 28))
            ImageDraw.Draw(picture).rectangle((x, y, x + 23, y + 27), ['red', 'blue'][place])
        yield f'{number:02}', picture, boxes


def save(picture, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding='utf-8')
    return path


def write_coco(folder, order=CLASSES, first_id=1, **kwargs):
    images, annotations = [], []
    for number, (stem, picture, boxes) in enumerate(scenes(**kwargs)):
        save(picture, folder / 'images' / f'{stem}.png')
        images.append(dict(id=number, file_name=f'images/{stem}.png', width=picture.width, height=picture.height))
        for name, x1, y1, x2, y2 in boxes:
            box = dict(image_id=number, category_id=order.index(name) + first_id, bbox=[x1, y1, x2 - x1, y2 - y1])
            annotations.append(dict(id=len(annotations) + 1, area=(x2 - x1) * (y2 - y1), **box))
    categories = [dict(id=place + first_id, name=name) for place, name in enumerate(order)]
    return write(
        folder / 'labels.json', json.dumps(dict(images=images, annotations=annotations, categories=categories))
    )


def voc_xml(name, size, boxes, difficult=()):
    """Counted from 1, as in the devkit."""
    objects = ''.join(
        f'<object><name>{kind}</name><difficult>{int(kind in difficult)}</difficult><bndbox><xmin>{x1 + 1}</xmin>'
        f'<ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>'
        for kind, x1, y1, x2, y2 in boxes
    )
    stated = f'<size><width>{size[0]}</width><height>{size[1]}</height></size>'
    return f'<annotation><filename>{name}</filename>{stated}{objects}</annotation>'


def write_voc(folder, lists=None, suffix='.png', difficult=(), **kwargs):
    """``lists`` maps a list's name to the slice of the images that is in it."""
    stems = []
    for stem, picture, boxes in scenes(**kwargs):
        save(picture, folder / 'JPEGImages' / f'{stem}{suffix}')
        write(folder / 'Annotations' / f'{stem}.xml', voc_xml(f'{stem}.jpg', picture.size, boxes, difficult))
        stems.append(stem)
    for name, part in (lists or {}).items():
        write(folder / 'ImageSets' / 'Main' / f'{name}.txt', '\n'.join(stems[part]))
    return folder


def write_yolo(folder, order=CLASSES, split='train', **kwargs):
    for stem, picture, boxes in scenes(**kwargs):
        save(picture, folder / 'images' / split / f'{stem}.png')
        w, h = picture.size
        lines = [
            f'{order.index(name)} {(x1 + x2) / 2 / w} {(y1 + y2) / 2 / h} {(x2 - x1) / w} {(y2 - y1) / h}'
            for name, x1, y1, x2, y2 in boxes
        ]
        write(folder / 'labels' / split / f'{stem}.txt', '\n'.join(lines))
    held_out = 'val: images/val\n' * (folder / 'images/val').is_dir()
    write(folder / 'data.yaml', f'path: /elsewhere/set\ntrain: ../images/train\n{held_out}names: {list(order)}\n')
    return folder


def write_kitti(folder, **kwargs):
    for stem, picture, boxes in scenes(**kwargs):
        save(picture, folder / 'image_2' / f'{stem}.png')
        rows = [(name.title(), *corners) for name, *corners in boxes] + [('DontCare', 1, 1, 9, 9)]
        lines = [f'{name} 0.00 0 -1.5 {x1} {y1} {x2} {y2} 1 1 1 -1 1 9 0' for name, x1, y1, x2, y2 in rows]
        write(folder / 'label_2' / f'{stem}.txt', '\n'.join(lines))
        write(folder / 'calib' / f'{stem}.txt', 'P0: ' + '1.0 ' * 12)
    return folder


def write_cityscapes(folder, count=3):
    """Each scene has a car, a person, a group of cars in its top left corner, and a caravan, which is no class."""
    for seed, split in enumerate(['train', 'val']):
        for stem, picture, boxes in scenes(count, seed):
            ids = np.full(picture.size[::-1], 7, np.uint16)
            ids[:2, :5], ids[-2:, -2:] = 26, 29000
            for name, x1, y1, x2, y2 in boxes:
                ids[y1:y2, x1:x2] = dict(car=26001, person=24000)[name]
            name = f'{split}/ulm/ulm_{stem}'
            save(Image.fromarray(ids), folder / f'gtFine/{name}_gtFine_instanceIds.png')
            save(picture, folder / f'leftImg8bit/{name}_leftImg8bit.png')
            for level in (0.005, 0.01, 0.02):
                foggy = Image.blend(picture, Image.new('RGB', picture.size, 'white'), level * 30)
                save(foggy, folder / f'leftImg8bit_foggy/{name}_leftImg8bit_foggy_beta_{level}.png')
    return folder


def write_benchmarks(root):
    """Miniature trees in the official layouts."""
    write_cityscapes(root / 'cityscapes')
    write_kitti(root / 'kitti/training', count=3)
    write_voc(root / 'sim10k/VOC2012', suffix='.jpg', count=3)
    for year in (2007, 2012):
        write_voc(root / f'VOCdevkit/VOC{year}', dict(trainval=slice(2)), '.jpg', ['person'], count=3, seed=year)
    for seed, name in enumerate(['clipart', 'watercolor', 'comic']):
        lists = dict(train=slice(2), test=slice(2, 4), extra=slice(4, 5))
        write_voc(root / name, lists, '.jpg', count=5, seed=10 + seed)
    return root


def options(values):
    return ['--cfg-options', *(f'{key}={value}'.replace(' ', '') for key, value in values.items())]


def free_port():
    with socket.socket() as server:
        server.bind(('127.0.0.1', 0))
        return server.getsockname()[1]


def run(*command, check=True, cwd=None, **variables):
    """With this interpreter's commands first on the path."""
    path = f'{Path(sys.executable).parent}{os.pathsep}{os.environ["PATH"]}'
    environment = {**os.environ, 'PATH': path, **{key: str(value) for key, value in variables.items()}}
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=environment, cwd=cwd, timeout=500
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def method_adapters(method):
    if '@' in method:
        return narrow_config(method).model.adapters
    return {name: own for part in method.split('+') for name, own in shipped('method', part).adapters.items()}


def assert_identical(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def whole(values):
    """Maps without padding."""
    return FeatureMap(values, (tuple(values.shape[2:]),) * len(values))
