import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, features
from support import save, write_coco

from mmdet_da import InputError
from mmdet_da.datasets import DomainDataset, read_images
from mmdet_da.datasets.decoding import decode, read_header, to_8_bits

AVIF = pytest.param('a.avif', marks=pytest.mark.skipif(not features.check('avif'), reason="conda's Pillow lacks it"))
LOAD = [dict(type='LoadImageFromFile')]
SPOT = np.pad(np.ones((4, 8), bool), ((2, 10), (4, 12)))
COLOURS = np.random.default_rng(0).integers(0, 256, (16, 24, 3), dtype=np.uint8)


def seen(name):
    """The pixels as training loads them, which must be what ``decode`` and the header say too."""
    loaded = DomainDataset(name, LOAD)[0]['img'][..., ::-1]
    np.testing.assert_array_equal(loaded, decode(Path(name)))
    assert read_header(Path(name)).size == loaded.shape[1::-1]
    return loaded


@pytest.mark.parametrize('bands', [1, 3])
@pytest.mark.parametrize(
    ('name', 'kind', 'ground', 'spot'),
    [
        ('a.png', np.uint16, 7000, 7100),
        ('a.tif', np.uint16, 200, 4095),
        ('a.tif', np.int16, -40, 30),
        ('a.tif', np.float32, 20.5, 21.0),
        ('a.tif', np.float64, 1e9, 1e9 + 1),
    ],
)
def test_deep_images_are_stretched_over_their_own_range(name, kind, ground, spot, bands):
    samples = np.dstack([np.where(SPOT, spot, ground).astype(kind)] * bands).squeeze()
    if name == 'a.png':
        cv2.imwrite(name, samples)
    else:
        tifffile.imwrite(name, samples, photometric='rgb' if bands == 3 else None, compression='lzw')
    np.testing.assert_array_equal(seen(name), np.dstack([SPOT * 255] * 3))


def test_a_hot_pixel_and_gaps_take_no_contrast_away():
    samples = np.tile(np.linspace(100, 355, 256, dtype=np.float32), (200, 1))
    samples[0, :2] = 60000, np.nan
    stretched = to_8_bits(samples)
    assert (stretched[0, :2].tolist(), stretched[1].tolist()) == ([255, 0], list(range(256)))


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(arrays(np.int32, 12, elements=st.integers(-(2**30), 2**30)))
def test_stretching_keeps_the_order_of_any_samples(samples):
    stretched = to_8_bits(samples)[np.argsort(samples)].astype(int)
    assert (np.diff(stretched) >= 0).all()
    assert stretched[-1] - stretched[0] == (255 if np.ptp(samples.astype(int)) else 0)


@pytest.mark.parametrize('form', ['RGBA.png', 'LA.png', 'P.png', 'RGBA.tif', 'RGBA.webp', 'deep.png', 'P.gif'])
def test_a_black_drawing_on_a_transparent_ground_lies_on_white(form):
    rgba = np.dstack([np.zeros((*SPOT.shape, 3), np.uint8), SPOT.astype(np.uint8) * 255])
    if form == 'deep.png':
        cv2.imwrite(form, rgba.astype(np.uint16) * 257)
    elif form.startswith('P'):
        picture = Image.fromarray(SPOT.astype(np.uint8)).convert('P')
        picture.putpalette([0, 0, 0, 0, 0, 0])
        picture.save(form, transparency=0, optimize=False)
    else:
        Image.fromarray(rgba).convert(form.partition('.')[0]).save(form, lossless=True)
    np.testing.assert_array_equal(seen(form), np.dstack([~SPOT * 255] * 3))


@pytest.mark.parametrize('layout', [dict(photometric='rgb', extrasamples=[0]), dict(photometric='minisblack')])
@pytest.mark.parametrize('planar', [False, True])
def test_a_fourth_band_is_not_alpha_unless_the_file_says_so(layout, planar):
    bands = np.dstack([COLOURS, np.zeros_like(COLOURS[..., 0])])
    stored = bands.transpose(2, 0, 1) if planar else bands
    tifffile.imwrite('a.tif', stored, planarconfig='separate' if planar else 'contig', **layout)
    np.testing.assert_array_equal(seen('a.tif'), COLOURS)


@pytest.mark.parametrize('name', ['a.HEIC', AVIF, 'a.gif', 'a.jp2', 'a.ppm'])
def test_phone_and_web_formats_open(name):
    picture = Image.fromarray(SPOT.astype(np.uint8) * 200).convert('RGB')
    (pillow_heif.from_pillow(picture) if name == 'a.HEIC' else picture).save(name, quality=95)
    np.testing.assert_allclose(seen(name), picture, atol=12)
    assert len(read_images('.')) == 1


@pytest.mark.parametrize('name', ['a.tif', 'palette.tif', 'a.webp', AVIF, 'a.heic'])
@pytest.mark.parametrize('orientation', [3, 6, 8])
def test_each_format_is_turned_once(name, orientation):
    picture, exif = Image.fromarray(SPOT.astype(np.uint8) * 200).convert('P' if 'pal' in name else 'RGB'), Image.Exif()
    exif[0x0112] = orientation
    (pillow_heif.from_pillow(picture) if name == 'a.heic' else picture).save(name, exif=exif.tobytes(), quality=95)
    np.testing.assert_array_equal(seen(name)[..., 0] > 100, np.rot90(SPOT, {3: 2, 6: -1, 8: 1}[orientation]))


def test_orientations_that_browsers_pass_over_turn_neither_the_size_nor_the_pixels():
    exif = Image.Exif()
    exif[0x0112] = 6
    stored, chunk = save(Image.fromarray(COLOURS), Path('a.png')).read_bytes(), b'eXIf' + exif.tobytes()[6:]
    late = struct.pack('>I', len(chunk) - 4) + chunk + struct.pack('>I', zlib.crc32(chunk))
    Path('a.png').write_bytes(stored[:-12] + late + stored[-12:])
    np.testing.assert_array_equal(seen('a.png'), COLOURS)
    Image.fromarray(COLOURS).save('a.jpg', xmp=b'<x tiff:Orientation="6"/>')
    assert seen('a.jpg').shape == COLOURS.shape


@pytest.mark.parametrize('name', ['a.jpg', 'a.png', 'a.tif', 'a.webp', AVIF, 'a.gif'])
def test_a_file_that_is_cut_short_anywhere_is_named(name):
    whole = save(Image.fromarray(COLOURS), Path(name)).read_bytes()
    for length in (0, 3, 9, 40, len(whole) // 2, len(whole) * 3 // 4):
        Path(name).write_bytes(whole[:length])
        with pytest.raises(InputError, match=name):
            decode(Path(name))


def test_an_image_that_is_resized_during_a_run_is_named(tmp_path):
    dataset = DomainDataset(str(write_coco(tmp_path)), LOAD, ['car', 'person'])
    Image.new('RGB', (40, 32)).save('images/00.png')
    with pytest.raises(InputError, match=r'00\.png is 40×32, but its labels are for 80×64'):
        dataset[0]


def test_a_thin_strip_keeps_enough_pixels_for_a_backbone():
    save(Image.new('RGB', (4, 3000)), Path('strip.png'))
    loaded = DomainDataset('strip.png', [*LOAD, dict(type='Resize', scale=(256, 256), keep_ratio=True)])[0]
    assert (loaded['img_shape'], loaded['scale_factor']) == ((256, 16), (4, 256 / 3000))
