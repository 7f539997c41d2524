"""Videos, to predict on and as a target."""

import json
import os
import signal
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import NARROW, fails, run, save, scenes, write

from mmdet_da.apis import Predictor, adapt, inspect, predict
from mmdet_da.apis.backends import TorchBackend
from mmdet_da.datasets import read_images
from mmdet_da.datasets.decoding import decode
from mmdet_da.datasets.readers import videos
from mmdet_da.datasets.video import Video

av = pytest.importorskip('av')
pytestmark = pytest.mark.xdist_group('video')


@pytest.fixture(scope='module')
def trained(domains, tmp_path_factory):
    folder = tmp_path_factory.mktemp('video') / 'run'
    adapt(
        domains['source'],
        domains['target'],
        folder,
        preset='tiny',
        method='source-only',
        iters=1,
        image_size=96,
        cfg_options=NARROW,
    )
    return folder


def shots(count, repeats=1, size=(80, 64)):
    """Scenes that differ, each held for some frames under a little noise."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        scene = np.asarray(Image.fromarray(rng.integers(20, 230, (4, 5, 3), dtype=np.uint8)).resize(size)).astype(int)
        for _ in range(repeats):
            yield Image.fromarray((scene + rng.integers(-3, 4, scene.shape)).clip(0, 255).astype(np.uint8))


def film(path, pictures, codec='libx264', milliseconds=None, **options):
    path, pictures = Path(path), list(pictures)
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), 'w', options=options) as file:
        stream = file.add_stream(codec, 10)
        (stream.width, stream.height), stream.pix_fmt = pictures[0].size, 'bgr0' if codec == 'ffv1' else 'yuv420p'
        if milliseconds:
            stream.codec_context.time_base = Fraction(1, 1000)
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_image(picture)
            if milliseconds:
                frame.pts, frame.time_base = milliseconds[number], Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def test_each_frame_has_a_record_at_its_time_and_is_drawn(trained):
    pictures, times = list(shots(4, size=(81, 63))), [0, 40, 500, 620]
    records = predict(trained, film('in.mkv', pictures, 'ffv1', times), 'out', score=0, precision='float32')
    assert [(own['frame'], own['time'], own['width']) for own in records] == [
        (n, times[n] / 1000, 81) for n in range(4)
    ]
    for record, expected in zip(records, Predictor(trained, precision='float32')(pictures), strict=True):
        assert record['detections'][0]['box'] == pytest.approx(expected[0].box, abs=0.01)
    drawn = list(Video(Path('out', records[0]['picture'])).frames())
    assert [round(own.time * 1000) for own in drawn] == times
    assert abs(np.asarray(drawn[0].picture.resize((81, 63)), int) - pictures[0]).mean() > 10


def test_a_turned_video_is_read_upright():
    path, (upright,) = film('turned.mp4', [next(shots(1)).rotate(90, expand=True)] * 2), shots(1)
    content, one = bytearray(path.read_bytes()), 1 << 16
    matrix = content.index(b'tkhd') + 44  # as a phone that is held upright writes it
    content[matrix : matrix + 20] = np.array([0, one, 0, -one, 0], '>i4').tobytes()
    path.write_bytes(content)
    assert abs(np.asarray(next(Video(path).frames()).picture, int) - upright).mean() < 8


def test_a_folder_has_both_and_drawn_videos_never_become_input(trained):
    film('in/a.mp4', shots(3))
    save(next(scenes())[1], Path('in/a.png'))
    for _ in range(2):
        assert [own['picture'] for own in predict(trained, 'in', 'in')] == ['pictures/a.jpg', *['pictures/a-2.mp4'] * 3]
    write(Path('in/empty.mov'), '')
    found = read_images('in')
    assert (len(found), 'empty.mov is cut short' in found.problems[-1]) == (4, True)
    film('in/pictures/a-2.mp4', shots(1)).rename('theirs.mp4')
    Path('out/pictures').mkdir(parents=True)
    Path('theirs.mp4').rename('out/pictures/a.mp4')
    assert 'would be overwritten' in fails('predict', trained, 'in/a.mp4', '--out', 'out')


@pytest.mark.parametrize(('name', 'options'), [('in.mp4', dict(movflags='faststart')), ('in.mkv', {})])
def test_what_a_damaged_video_has_is_kept(name, options, trained):
    path = film(name, shots(40), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert f'{name} is cut short or damaged' in fails('predict', trained, path, '--out', 'out')
    records = json.loads(Path('out/predictions.json').read_text())
    assert 10 < len(records) == len(list(Video(Path('out/pictures/in.mp4')).frames())) < 40
    found = read_images(path)
    assert (len(found) > 10, 'cut short' in found.problems[0]) == (True, True)


@pytest.mark.parametrize('text', ['', 'no video', "ffconcat version 1.0\nfile 'real.mp4'\n"])
def test_what_is_no_video_is_named_and_leads_to_no_other_file(text, trained):
    film('real.mp4', shots(2))
    assert 'in.mp4 is cut short, damaged or no video' in fails(
        'predict', trained, write(Path('in.mp4'), text), '--out', 'out'
    )


def test_an_interrupted_video_plays_and_goes_on(trained, monkeypatch):
    expected, seen, detect = (
        predict(trained, film('in.mp4', shots(30)), 'whole', precision='float32'),
        [],
        TorchBackend.detect,
    )

    def counted(backend, loaded):
        seen.extend(loaded['inputs'])
        if len(seen) == 16:
            os.kill(os.getpid(), signal.SIGTERM)
        return detect(backend, loaded)

    monkeypatch.setattr(TorchBackend, 'detect', counted)
    with pytest.raises(KeyboardInterrupt, match=r'SIGTERM and saved 0 of 1 file\(s\), with 9 frame'):
        predict(trained, 'in.mp4', 'out', precision='float32')
    assert (
        len(list(Video(Path('out/pictures/in.mp4')).frames()))
        == len(json.loads(Path('out/predictions.json').read_text()))
        == 9
    )
    records = predict(trained, 'in.mp4', 'out', precision='float32')
    assert [own['detections'][0]['score'] for own in records] == pytest.approx(
        [own['detections'][0]['score'] for own in expected], abs=2e-4
    )
    assert (len(seen), len(list(Video(Path('out/pictures/in.mp4')).frames()))) == (16 + 21, 30)


def test_a_full_disk_is_named_and_keeps_the_records(trained):
    film('in.mp4', shots(150, size=(400, 300)))
    command = f'ulimit -f 200; {sys.executable} -m mmdet_da_cli predict {trained} in.mp4 --out out --score 0'
    done = run('bash', '-c', command, check=False)
    assert (done.returncode, 'Traceback' in done.stderr, 'File too large' in done.stderr, 'in.mp4' in done.stderr) == (
        1,
        False,
        True,
        True,
    )
    assert 0 < len(json.loads(Path('out/predictions.json').read_text())) < 150


def test_a_target_has_each_scene_once_and_is_spread_over_the_length(domains, monkeypatch):
    path = film('target.mp4', shots(6, repeats=10))
    found = read_images(path)
    for index, scene in zip(range(len(found)), list(shots(6, repeats=10))[::10], strict=True):
        assert abs(np.asarray(decode(found.path(index)), int) - scene).mean() < 8
    results = adapt(domains['source'], path, 'run', preset='tiny', iters=1, image_size=96, cfg_options=NARROW)
    assert results['protocol']['splits']['target']['images'] == 6
    monkeypatch.setattr(videos, '_MOST', 3)
    assert [path.stem[-2:] for path in map(read_images(path).path, range(3))] == ['00', '20', '40']


def test_pre_labels_of_a_video_are_of_its_distinct_frames(trained):
    records = predict(trained, film('in.mp4', shots(3, repeats=4)), 'set', score=0, format='yolo', pictures=False)
    assert sorted(path.name for path in Path('set/images').iterdir()) == [f'in_000000{n}.png' for n in (0, 4, 8)]
    assert sum(inspect('set')['boxes'].values()) == sum(len(own['detections']) for own in records[::4])


def test_a_missing_extra_gives_its_install_line(trained, monkeypatch, domains):
    film('in.mp4', shots(1))
    for name in ('av', 'onnx', 'mlflow'):
        monkeypatch.setitem(sys.modules, name, None)
    assert "pip install 'mmdet_da[video]'" in fails('predict', trained, 'in.mp4', '--out', 'out')
    assert "pip install 'mmdet_da[onnx]'" in fails('export', trained, '--out', 'out', '--format', 'onnx')
    save(next(scenes())[1], Path('a.png'))
    assert "pip install 'mmdet_da[video]'" in read_images('.').problems[0]
    data = '--source', domains['source'], '--target', domains['target']
    assert "pip install 'mmdet_da[mlflow]'" in fails('adapt', *data, '--work-dir', 'run', '--logger', 'mlflow')
