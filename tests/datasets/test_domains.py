import json

import numpy as np
import pytest
from PIL import Image
from support import CLASSES, save, scenes, write_benchmarks, write_coco, write_kitti

from mmdet_da import InputError
from mmdet_da.datasets import BenchmarkDomain, DomainDataset, class_names, demo


def labels(dataset, image=0):
    return [instance['bbox_label'] for instance in dataset.get_data_info(image)['instances']]


def test_classes_are_matched_by_name_across_several_sets(tmp_path):
    paths = [str(write_coco(tmp_path / 'a', order=CLASSES[::-1], first_id=7)), str(write_kitti(tmp_path / 'b'))]
    both = DomainDataset(paths, classes=['person', 'car'])
    assert (len(both), labels(both, 0), labels(both, 6)) == (12, [1, 0], [1, 0, -1])
    assert labels(DomainDataset(paths, classes=['person'])) == [0]
    assert labels(DomainDataset(paths, classes=['thing'], aliases=dict(car='thing', person='thing'))) == [0, 0]
    assert class_names.infer(['person', 'Car', 'car', 'van'], dict(Van='car')) == ['Car', 'person']


def test_names_that_differ_are_refused_with_both_lists_and_the_near_match(domains):
    with pytest.raises(
        InputError, match=r"\['car', 'person'\].*\['car', 'persons'\].*Is 'person' the same as 'persons'"
    ):
        DomainDataset(str(domains['test']), classes=['car', 'persons'])


def test_an_image_that_is_cut_short_is_named(tmp_path):
    image = write_coco(tmp_path).parent / 'images/02.png'
    image.write_bytes(image.read_bytes()[:2000])
    with pytest.raises(InputError, match=r'02\.png cannot be decoded'):
        DomainDataset('images', pipeline=[dict(type='LoadImageFromFile')])[2]


def test_translated_images_join_the_originals_with_their_boxes_scaled(domains, tmp_path):
    for stem, picture, _ in scenes():
        for kind in ('fake_B', 'real_A'):
            save(picture.resize((160, 128)), tmp_path / f'cyclegan/{stem}_{kind}.png')
    dataset = DomainDataset(str(domains['source']), classes=CLASSES, translated='cyclegan')
    original, translation = dataset.get_data_info(0), dataset.get_data_info(6)
    assert (len(dataset), dataset.describe()['translated_images']) == (12, 6)
    assert translation['img_path'].endswith('00_fake_B.png')
    assert translation['instances'][0]['bbox'] == [2 * side for side in original['instances'][0]['bbox']]
    (tmp_path / 'cyclegan/04_fake_B.png').unlink()
    with pytest.raises(InputError, match="one translation of '04'"):
        DomainDataset(str(domains['source']), translated='cyclegan')


@pytest.fixture
def data(tmp_path):
    return write_benchmarks(tmp_path / 'data')


@pytest.mark.parametrize('classes', [None, ['car']])
@pytest.mark.parametrize(('level', 'found', 'official'), [(0.02, 3, 500), (0.005, 3, 500), ('all', 9, 1500)])
def test_fog_levels_and_official_counts(classes, level, found, official, data):
    dataset = BenchmarkDomain('foggy-cityscapes', 'val', fog_level=level, classes=classes)
    assert dataset.describe().items() >= dict(fog_level=level, images=found, images_official=official).items()
    assert level == 'all' or dataset.images.path(1).name.endswith(f'beta_{level}.png')


@pytest.mark.parametrize(
    ('groups', 'flags'), [('ignore', [True, False]), ('object', [False, False]), ('drop', [False])]
)
def test_group_regions(groups, flags, data):
    instances = BenchmarkDomain('cityscapes', 'train', groups=groups, classes=['car']).get_data_info(0)['instances']
    assert [instance['ignore_flag'] for instance in instances] == flags
    assert groups == 'drop' or instances[0]['bbox'] == [0, 0, 5, 2]


def test_a_changed_instance_map_is_measured_again(data):
    def cars():
        return BenchmarkDomain('cityscapes', 'train', classes=['car']).images.counts()['car']

    assert cars() == cars() == 3
    save(Image.new('I;16', (80, 64)), data / 'cityscapes/gtFine/train/ulm/ulm_00_gtFine_instanceIds.png')
    assert cars() == 2


def test_drawn_sets_are_read_through_their_lists_and_voc_trains_on_difficult_objects(data):
    assert [len(BenchmarkDomain('clipart', split, classes=CLASSES)) for split in ('train', 'test', 'all')] == [2, 2, 4]
    assert BenchmarkDomain('voc', 'trainval', classes=CLASSES).images.counts() == dict(car=4, person=4)
    with pytest.raises(InputError, match='Unpack kitti there'):
        BenchmarkDomain('kitti', 'train', data_root='elsewhere')


def test_demo_fog_thickens_with_distance_and_no_scene_is_shared(tmp_path, monkeypatch):
    black, distances = np.zeros((1, 2, 3)), np.array([[10.0, 20.0]])
    np.testing.assert_allclose(demo.add_fog(black, distances, 0.1, 200)[0, :, 0], [126.424, 172.933], atol=1e-3)
    monkeypatch.setattr(demo, 'SPLITS', {name: (5, foggy) for name, (_, foggy) in demo.SPLITS.items()})
    documents = [json.loads(demo.write_split(tmp_path, split).read_text()) for split in demo.SPLITS]
    layouts = [str([b['bbox'] for b in d['annotations'] if b['image_id'] == n]) for d in documents for n in range(5)]
    assert len(set(layouts)) == 15
