"""What users stored with a release opens in every later one. A sample is never made again; a new format adds one.

``format-1.tar.xz`` has a run of ``auto`` with a very narrow detector, at step 118 of 120 and at its end, its
export, its images, and in ``expected.json`` the float32 detections in one of them.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from jobs import Job

from mmdet_da import InputError
from mmdet_da.apis import Predictor, export, report
from mmdet_da.apis.runs import Run


@pytest.fixture(autouse=True, params=sorted(Path(__file__).parent.glob('format-*.xz')), ids=lambda path: path.stem)
def expected(request, isolated):
    shutil.unpack_archive(request.param, '.')
    return json.loads(Path('expected.json').read_text())


def test_the_run_its_export_and_a_new_export_detect_what_they_did(expected):
    export('run', 'again')
    for folder in ('run', 'export', 'again'):
        # Only the best: the narrow RPN gives equal scores, which each version of torch sorts in its own way.
        best, *_ = Predictor(folder, precision='float32')(expected['image'])
        assert best.name == expected['classes'][0]
        assert [best.score, *best.box] == pytest.approx(expected['detections'][0], rel=1e-3)


def test_the_results_are_reported(expected):
    assert Run('run').results()['ap50'] == expected['ap50']
    assert f'{expected["ap50"]:.1f}' in report(['run']).read_text()


@pytest.mark.xdist_group('jobs')
def test_the_checkpoint_resumes():
    ended = torch.load('run/iter_120.pth', weights_only=True)['state_dict']
    weights = Job(Run('run').config(), 'resumed', resume='run/iter_118.pth').weights()
    assert weights['adapters.teacher.thresholds.updates'] == 3
    for key in ('adapters.colours.gain', 'detector.roi_head.bbox_head.fc_cls.weight'):
        torch.testing.assert_close(weights[key], ended[key], atol=1e-4, rtol=0)
    # Two last steps hardly move the weights. The optimiser's own state shows whether it went on from the stored one.
    before, after = (
        torch.load(f'{own}/iter_120.pth', weights_only=True)['optimizer']['state'] for own in ('run', 'resumed')
    )
    assert {float(own['step']) for own in after.values()} == {120}
    total = [sum(own['exp_avg_sq'].sum() for own in state.values()) for state in (before, after)]
    assert total[1].item() == pytest.approx(total[0].item(), rel=0.05)


def test_a_later_version_is_refused():
    stored = torch.load('export/weights.pth', weights_only=True)
    stored['meta']['format_version'] = 99
    torch.save(stored, 'export/weights.pth')
    Path('run/results.json').write_text(json.dumps(dict(Run('run').results(), format_version=99)))
    for attempt in (lambda: Predictor('export'), Run('run').results):
        with pytest.raises(InputError, match=r'format version 99.*Upgrade'):
            attempt()
