"""A path as written beats a guess, and nothing is left out unsaid."""

import json
import os
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import CLASSES, save, voc_xml, write, write_cityscapes, write_coco, write_kitti, write_voc, write_yolo

from mmdet_da import InputError
from mmdet_da.datasets import DomainDataset, class_names, read_images, read_labelled

BLANK = Image.new('RGB', (200, 100))


def coco(path, names, **box):
    images = [dict(id=70 - 10 * number, file_name=name) for number, name in enumerate(names)]
    boxes = [{'image_id': 70, 'category_id': 5, 'bbox': [50, 40, 60, 20], **box}]
    return write(Path(path), json.dumps(dict(images=images, annotations=boxes, categories=[dict(id=5, name='x')])))


def yolo(path, text):
    return write(Path(path), f'{text}\nnames: [car, person]\n')


@pytest.fixture
def two_sets(tmp_path):
    for name, count in (('clear', 1), ('fog', 3)):
        for split in ('train', 'val'):
            write_yolo(tmp_path / name, split=split, count=count)


@pytest.mark.parametrize(
    'text',
    [
        'val: ../fog/images/val',
        'path: ../fog\nval: images/val',
        'val: {}/fog/images/val',
        'path: {}/fog\nval: images/val',
    ],
)
def test_a_yaml_file_leads_where_it_says_or_nowhere(text, two_sets, tmp_path):
    path = yolo('clear/data.yaml', text.format(tmp_path))
    for read in (read_labelled, read_images):
        assert read(path, 'test').path(2) == tmp_path / 'fog/images/val/02.png'
    shutil.rmtree('fog/labels')
    with pytest.raises(InputError, match='none of the 3 images has a YOLO label file'):
        read_labelled(path, 'test')
    shutil.rmtree('fog')
    with pytest.raises(InputError, match=r'data\.yaml .*there is no .*fog'):
        read_labelled(path, 'test')


@pytest.mark.parametrize(
    'text',
    [
        'val: ../images/val',
        'val: /content/set/images/val',
        'val: D:\\sets\\mine\\images\\val',
        'path: ../datasets/other\nval: images/val',
        'path: {}/old/fog\nval: images/val',
        'val: [images/val]\ntest:',
    ],
)
def test_a_set_from_another_machine_is_found_beside_its_yaml_file(text, two_sets, tmp_path):
    assert read_labelled(yolo('fog/data.yaml', text.format(tmp_path)), 'test').path(2).match('fog/images/val/02.png')


def test_a_missing_split_stops_only_what_needs_it(two_sets):
    path = yolo('fog/data.yaml', 'train: images/train\nval: images/val\ntest: images/test')
    assert len(read_labelled(path, 'train')) == 3
    assert "lists 'images/test'" in read_labelled(path).problems[0]
    with pytest.raises(InputError, match="lists 'images/test'"):
        read_labelled(path, 'test')


def test_a_folder_with_several_yaml_files_is_ambiguous(two_sets):
    Path('clear/data.yaml').rename('clear/a.yaml')
    yolo('clear/b.yaml', 'path: ../fog\ntrain: images/train')
    with pytest.raises(InputError, match='several YOLO files'):
        read_labelled('clear', 'train')


@pytest.mark.parametrize('labels', ['foggy_val.json', 'annotations/instances_foggy_val.json', 'foggy-val.json'])
def test_a_coco_file_never_leads_to_its_neighbours_images(labels):
    for folder in ('val', 'foggy_val'):
        save(BLANK, Path(folder, '1.png'))
    if labels == 'foggy-val.json':
        with pytest.raises(InputError, match='could be'):
            read_labelled(coco(labels, ['1.png']))
        return
    assert read_labelled(coco(labels, ['1.png'])).path(0).parent.name == 'foggy_val'
    Path('foggy_val/1.png').unlink()
    with pytest.raises(InputError, match='not where the labels say'):
        read_labelled(labels)


def test_names_of_several_kinds_and_with_decomposed_accents_are_found():
    files = [save(BLANK, Path('images', unicodedata.normalize('NFD', name))) for name in ('a.png', 'b.png', 'é.png')]
    images = read_labelled(coco('a.json', ['images\\a.png', '..\\..\\upload\\4\\b.png', 'images/é.png']))
    assert [images.path(index) for index in range(3)] == [file.absolute() for file in files]


def test_foggy_cityscapes_is_one_level_as_target_and_as_test(tmp_path):
    folder = write_cityscapes(tmp_path) / 'leftImg8bit_foggy'
    target, test = read_images(folder / 'val', 'train'), read_labelled(folder / 'val', 'test')
    assert target.paths.tolist() == test.paths.tolist()
    assert '6 image(s) are of another fog level' in target.problems[0]
    assert len(read_images(folder / 'val')) == 9


def test_coco_ids_survive():
    for name in 'ba':
        save(BLANK, Path(f'{name}.png'))
    dataset = DomainDataset(str(coco('a.json', ['b.png', 'a.png'])), classes=['thing'], aliases=dict(x='thing'))
    assert [dataset.get_data_info(index)['img_id'] for index in range(2)] == [70, 60]
    assert dataset.images.category_ids == dict(thing=5)
    assert read_images('a.json').ids.tolist() == [60, 70]
    assert DomainDataset(['a.json', 'a.json'], classes=['x']).images.ids.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ('shape', 'keypoints'),
    [
        ('kpt_shape: [2, 2]', '.4 .4 .5 .5'),
        ('kpt_shape: [4, 3]', '.4 .4 1 ' * 4),
        ('', '.4 .4 2 0 0 0 ' * 2),
        ('', '.9'),
    ],
)
def test_a_pose_row_gives_its_box(shape, keypoints):
    save(BLANK, Path('images/a.png'))
    write(Path('labels/a.txt'), f'0 .5 .5 .2 .4 {keypoints}')
    assert read_labelled(yolo('data.yaml', shape)).boxes.tolist() == [[80, 30, 120, 70]]


@pytest.mark.parametrize(('degrees', 'expected'), [(90, [70, 20, 90, 80]), (-30, [49.02, 26.34, 110.98, 73.66])])
def test_a_turned_box_gives_the_one_around_it(degrees, expected):
    for folder in ('coco', 'cvat', 'rolabelimg'):
        save(BLANK, Path(folder, 'a.png'))
    coco('coco/a.json', ['a.png'], attributes=dict(rotation=degrees))
    turn = f'<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes></object>'
    write(Path('cvat/a.xml'), voc_xml('a', (200, 100), [('x', 49.0, 39.0, 110, 60)]).replace('</object>', turn))
    box = f'<robndbox><cx>80</cx><cy>50</cy><w>60</w><h>20</h><angle>{np.radians(degrees)}</angle></robndbox>'
    write(Path('rolabelimg/a.xml'), f'<annotation><object><name>x</name>{box}</object></annotation>')
    for folder in ('coco', 'cvat', 'rolabelimg'):
        assert read_labelled(folder).boxes[0].tolist() == pytest.approx(expected, abs=0.01)


def test_dont_care_is_a_region_that_every_choice_of_classes_keeps(tmp_path):
    instances = DomainDataset(str(write_kitti(tmp_path)), classes=['person']).get_data_info(0)['instances']
    assert [(box['bbox_label'], box['ignore_flag']) for box in instances] == [(0, False), (-1, True)]


def test_what_is_left_out_is_counted_and_named(tmp_path, monkeypatch):
    for name in ('train/a.png', 'val/b.png', 'train/closed/c.png'):
        save(BLANK, Path('photos', name))
    for name in ('raw.CR2', 'clip.qt', 'notes.txt'):
        write(Path('photos/train', name), '')
    BLANK.save('photos/train/film.gif', save_all=True, append_images=[Image.new('RGB', BLANK.size, 'red')])
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith('closed'):
            raise PermissionError(13, 'Permission denied', path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, 'scandir', refusing)
        said = read_images('photos', 'train').problems
    expected = ['closed', r'clip.qt, ' + str(tmp_path / 'photos/train/raw.CR2'), 'b.png', 'film.gif']
    assert [problem.endswith(f'{name}.') for name, problem in zip(expected, said, strict=True)] == [True] * 4

    write(write_voc(tmp_path / 'voc') / 'Annotations/03.xml', '')
    first, second = read_labelled('voc').problems
    assert ('1 XML file(s) are not VOC' in first, second.endswith('03.png.')) == (True, True)
    (write_kitti(tmp_path / 'kitti') / 'label_2/02.txt').unlink()
    assert '1 image(s) have no label file' in read_labelled('kitti').problems[0]
    dataset = DomainDataset(str(write_coco(tmp_path / 'coco')), classes=CLASSES[:1])
    assert dataset.images.problems[0].endswith('left out: 6 person.')


def test_numbered_classes_are_in_numerical_order():
    assert class_names.infer(['10', '2', '1', 'b10', 'B9'], {}) == ['1', '2', '10', 'B9', 'b10']


def test_a_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    before = read_labelled(write_coco(tmp_path / 'a')).fingerprint()
    shutil.move('a', 'b')
    assert read_labelled('b').fingerprint() == before
    assert read_labelled(write_coco(tmp_path / 'c', order=CLASSES[::-1])).fingerprint() != before
    Image.new('RGB', (80, 64)).save('b/images/00.png')
    assert read_labelled('b').fingerprint() != before
