import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import (
    CLASSES,
    save,
    scenes,
    voc_xml,
    write,
    write_cityscapes,
    write_coco,
    write_kitti,
    write_voc,
    write_yolo,
)

from mmdet_da import InputError
from mmdet_da.datasets import DomainDataset, read_images, read_labelled
from mmdet_da.datasets.decoding import decode

CLEAN = [[list(box) for box in boxes] for _, _, boxes in scenes()]


def contents(path, split=None):
    images = read_labelled(path, split)
    return [
        sorted(
            [images.classes[label].lower(), *np.round(box, 3).tolist()]
            for label, box in zip(
                images.labels[own][~images.ignored[own]], images.boxes[own][~images.ignored[own]], strict=True
            )
        )
        for own in map(images.boxes_of, range(len(images)))
    ]


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
    return path


def replace_in(folder, pattern, old, new):
    for file in folder.glob(pattern):
        file.write_text(file.read_text().replace(old, new))


def write_bdd(folder):
    frames = []
    for stem, picture, boxes in scenes():
        save(picture, folder / f'images/100k/train/{stem}.png')
        labels = [
            dict(
                category=name.replace('person', 'pedestrian'),
                box2d=dict(zip(('x1', 'y1', 'x2', 'y2'), box, strict=True)),
            )
            for name, *box in boxes
        ]
        others = [dict(category='lane', poly2d=[]), dict(category='other person', box2d=dict(x1=1, y1=1, x2=5, y2=5))]
        frames.append(dict(name=f'{stem}.jpg', labels=labels + others))
    return write(folder / 'labels/det_20/det_train.json', json.dumps(frames))


@pytest.mark.parametrize(
    ('format', 'make'),
    [
        ('coco', write_coco),
        ('coco', lambda folder: write_coco(folder, order=CLASSES[::-1], first_id=0).parent),
        ('voc', write_voc),
        ('voc', lambda folder: write_voc(folder) / 'Annotations'),
        ('voc', lambda folder: write_voc(folder, dict(all=slice(6))) / 'ImageSets/Main/all.txt'),
        ('yolo', write_yolo),
        ('yolo', lambda folder: write_yolo(folder, order=CLASSES[::-1]) / 'data.yaml'),
        ('yolo', lambda folder: write_yolo(folder) / 'images/train'),
        ('yolo', lambda folder: write_yolo(folder) / 'labels'),
        ('kitti', write_kitti),
        ('kitti', lambda folder: write_kitti(folder) / 'label_2'),
        ('bdd100k', write_bdd),
        ('cityscapes', lambda folder: write_cityscapes(folder, 6) / 'leftImg8bit/train'),
        ('cityscapes', lambda folder: write_cityscapes(folder, 6) / 'leftImg8bit_foggy/train'),
    ],
)
def test_every_format_is_recognised_and_gives_the_same_boxes(format, make, tmp_path):
    path = make(tmp_path / 'set')
    assert read_labelled(path).format == format
    assert contents(path) == CLEAN


def rename_images(change):
    return lambda document: [image.update(file_name=change(image['file_name'])) for image in document['images']]


@pytest.mark.parametrize(
    'change',
    [
        rename_images(lambda name: name.replace('/', '\\')),
        rename_images(lambda name: f'C:\\Users\\me\\{name}'),
        rename_images(lambda name: f'/data/upload/1/{name[7:]}'),
        rename_images(lambda name: name[7:].replace('.png', '.jpg')),
        lambda d: [image.update(width=None, height=0) for image in d['images']],
        lambda d: [(image.pop('width'), image.pop('height')) for image in d['images']],
        lambda d: [
            box.update(bbox=list(map(str, box['bbox'])), image_id=str(box['image_id'])) for box in d['annotations']
        ],
        lambda d: d['annotations'].append(dict(image_id=0, category_id=1, bbox=[5, 5, 0, 9])),
        lambda d: d['annotations'].append(dict(image_id=0, category_id=1, bbox=[5, 5, 9, 9], iscrowd=1)),
        lambda d: d.update(
            categories=[dict(id=0, name='set'), *(dict(c, supercategory='set') for c in d['categories'])]
        ),
    ],
)
def test_coco_as_tools_write_it(change, tmp_path):
    path = edit(write_coco(tmp_path / 'set'), change)
    assert contents(path) == CLEAN
    assert read_labelled(path).classes == tuple(CLASSES)


@pytest.mark.parametrize('make', [write_coco, write_voc, write_yolo, write_kitti])
def test_files_as_windows_and_macos_leave_them(make, tmp_path):
    make(tmp_path / 'set')
    for file in [file for file in (tmp_path / 'set').rglob('*') if file.is_file()]:
        if file.suffix == '.png':
            file.rename(file.with_suffix('.PNG'))
        else:
            file.write_bytes(b'\xef\xbb\xbf' + file.read_bytes().replace(b'\n', b'\r\n') + b'\r\n\r\n')
        file.with_name(f'._{file.name}').write_bytes(b'\0\5\26\7')
        file.with_name('Thumbs.db').write_bytes(b'\0')
    write(tmp_path / 'set/README.txt', 'Exported today.')
    write(tmp_path / 'set/notes.json', '{"year": 2020}')
    assert contents(tmp_path / 'set') == CLEAN


def test_voc_from_tools_that_measure_from_the_corner(tmp_path):
    for stem, picture, boxes in scenes():
        save(picture, tmp_path / f'set/{stem}.png')
        decimals = [(name, x1 - 1.0, y1 - 1.0, x2, y2) for name, x1, y1, x2, y2 in boxes]
        write(tmp_path / f'set/{stem}.xml', voc_xml('renamed.jpg', (0, 0), decimals))
    assert contents(tmp_path / 'set') == CLEAN


def test_voc_ignores_difficult_objects_in_a_test_set_only(tmp_path):
    folder = write_voc(tmp_path, difficult=['person'])
    assert [read_labelled(folder, split).counts()['person'] for split in ('train', 'test')] == [6, 0]


def test_yolo_names(tmp_path):
    folder = write_yolo(tmp_path / 'set')
    write(folder / 'labels/train/classes.txt', 'auto\nhuman\n')
    write(folder / 'data.yaml', 'train: images/train\nnames:\n  1: person\n  0: car\n')
    assert contents(folder) == CLEAN
    assert 'disagrees with data.yaml' in read_labelled(folder).problems[0]
    write(folder / 'data.yaml', 'names: [no, 1.50]')
    assert read_labelled(folder).classes == ('no', '1.50')
    (folder / 'data.yaml').unlink()
    assert read_labelled(folder).classes == ('auto', 'human')


def test_yolo_polygons_and_images_without_labels(tmp_path):
    folder = write_yolo(tmp_path / 'set', count=2)
    write(folder / 'labels/train/00.txt', '0 0.1 0.25 0.5 0.25 0.3 0.75')
    (folder / 'labels/train/01.txt').unlink()
    assert contents(folder) == [[['car', 8, 16, 40, 48]], []]


def two_coco_folders(folder):
    for name, count in (('train', 4), ('valid', 2)):
        write_coco(folder / name, count=count)
    return folder


@pytest.mark.parametrize(
    'make',
    [
        two_coco_folders,
        lambda folder: write_voc(folder, dict(train=slice(4), test=slice(4, 6))),
        lambda folder: write_yolo(write_yolo(folder, count=4), split='val', count=2),
    ],
)
def test_a_set_with_splits_keeps_them_apart(make, tmp_path):
    folder = make(tmp_path / 'set')
    assert [len(read_labelled(folder, split)) for split in ('train', 'test', None)] == [4, 2, 6]
    assert len(read_images(folder, 'train')) == 4


def test_a_missing_image_is_not_replaced_by_its_namesake(tmp_path):
    path = write_coco(tmp_path / 'set')
    shutil.copytree(tmp_path / 'set/images', tmp_path / 'set/other')
    (tmp_path / 'set/images/03.png').unlink()
    for change in (str, lambda name: f'D:/export/{name}', lambda name: name[-6:]):
        with pytest.raises(InputError, match=r'1 of 6 images are not where the labels say.*03\.png'):
            read_labelled(edit(path, rename_images(change)))


@pytest.mark.parametrize(
    ('make', 'damage', 'message'),
    [
        (
            write_coco,
            lambda f: write(f / 'labels.json', (f / 'labels.json').read_text()[:200]),
            r'labels\.json.*cut short',
        ),
        (write_coco, lambda f: replace_in(f, '*.json', '"categories"', '"kinds"'), "'categories' is missing"),
        (write_coco, lambda f: replace_in(f, '*.json', '"category_id": 2', '"category_id": 9'), 'category 9'),
        (write_coco, lambda f: replace_in(f, '*.json', '"width": 80', '"width": 160'), r'00\.png is 80×64.*160×64'),
        (write_coco, lambda f: write(f / 'images/02.png', 'text'), r'02\.png: not a readable image'),
        (write_coco, lambda f: shutil.copy(f / 'labels.json', f / 'copy.json'), 'several label files'),
        (write_coco, lambda f: replace_in(f, '*.json', '"car"', 'null'), 'category 1 has no name'),
        (write_voc, lambda f: replace_in(f, '*/01.xml', '</annotation>', ''), r'01\.xml.*cut short'),
        (write_voc, lambda f: replace_in(f, '*/01.xml', 'xmax', 'right'), r'01\.xml.*xmax'),
        (write_yolo, lambda f: write(f / 'labels/train/01.txt', '2 .5 .5 .1 .1'), r'01\.txt has a box of class 2'),
        (write_yolo, lambda f: write(f / 'labels/train/01.txt', '0 0,5 0,5 0,1 0,1'), r'01\.txt: the line'),
        (write_yolo, lambda f: write(f / 'labels/train/01.txt', '0 30 30 10 10'), 'is in pixels'),
        (write_yolo, lambda f: (f / 'data.yaml').unlink(), 'need a data.yaml'),
        (write_kitti, lambda f: write(f / 'label_2/01.txt', 'Car 0 0'), r'01\.txt: not valid KITTI'),
    ],
)
def test_a_broken_set_gets_a_message_that_names_the_file_and_the_cause(make, damage, message, tmp_path):
    make(tmp_path / 'set')
    damage(tmp_path / 'set')
    with pytest.raises(InputError, match=message):
        read_labelled(tmp_path / 'set', 'train')


def test_missing_and_empty_folders(tmp_path):
    with pytest.raises(InputError, match='no such file or folder'):
        read_images('absent')
    with pytest.raises(InputError, match='no images'):
        read_images(tmp_path)


@pytest.mark.parametrize('orientation', range(1, 9))
@pytest.mark.parametrize('labelled_upright', [True, False])
@pytest.mark.parametrize('suffix', ['.jpg', '.png'])
def test_boxes_lie_on_their_objects_in_rotated_photographs(orientation, labelled_upright, suffix, tmp_path):
    pixels, exif = np.zeros((40, 64, 3), np.uint8), Image.Exif()
    pixels[8:16, 8:32], exif[0x0112] = 255, orientation
    Image.fromarray(pixels).save(tmp_path / f'a{suffix}', exif=exif)
    seen = decode(tmp_path / f'a{suffix}')
    expected = seen.convert('L').point(lambda value: value > 128).getbbox()
    size, box = (seen.size, expected) if labelled_upright or orientation < 5 else ((64, 40), (8, 8, 32, 16))
    write(tmp_path / 'a.xml', voc_xml('a', size, [('car', *box)]))
    images = read_labelled(tmp_path)
    assert (tuple(images.sizes[0]), tuple(images.boxes[0])) == (seen.size, expected)


def test_grey_transparent_and_16_bit_images_load_as_their_plain_form(tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (9, 7), dtype=np.uint8)
    for name, picture in {
        'a/grey.PNG': Image.fromarray(grey),
        'a/b/alpha.png': Image.fromarray(grey).convert('RGBA'),
        'deep.png': Image.fromarray(grey.astype(np.uint16) * 257),
        'deep.tif': Image.fromarray(grey.astype(np.uint16) * 257),
        'palette.bmp': Image.fromarray(grey).convert('P'),
    }.items():
        save(picture, tmp_path / name)
    loaded = DomainDataset(str(tmp_path), pipeline=[dict(type='LoadImageFromFile')])
    assert len(loaded) == 5
    for place in range(5):
        np.testing.assert_array_equal(loaded[place]['img'], np.dstack([grey] * 3))


box = st.tuples(
    st.sampled_from(['a', 'B c', 'é<&']), *[st.floats(-20, 60, width=16)] * 2, *[st.floats(0, 50, width=16)] * 2
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(box, max_size=6))
def test_any_coco_box_comes_back_cut_to_its_image_or_is_reported(boxes):
    with tempfile.TemporaryDirectory() as folder:
        save(Image.new('L', (40, 30)), Path(folder, 'a.png'))
        document = dict(
            images=[dict(id=0, file_name='a.png')],
            categories=[dict(id=place, name=box[0]) for place, box in enumerate(boxes)],
            annotations=[dict(image_id=0, category_id=place, bbox=box[1:]) for place, box in enumerate(boxes)],
        )
        images = read_labelled(write(Path(folder, 'a.json'), json.dumps(document)))
    cut = [(name, max(x, 0), max(y, 0), min(x + w, 40), min(y + h, 30)) for name, x, y, w, h in boxes]
    kept = [box for box in cut if box[3] > box[1] and box[4] > box[2]]
    assert [images.classes[label] for label in images.labels] == [box[0] for box in kept]
    np.testing.assert_allclose(images.boxes, np.reshape([box[1:] for box in kept], (-1, 4)), atol=1e-5)
    assert any('left out' in problem for problem in images.problems) == (len(kept) < len(boxes))
