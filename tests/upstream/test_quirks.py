import os
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.logging import HistoryBuffer
from mmengine.runner import CheckpointLoader
from support import write

from mmdet_da import InputError
from mmdet_da.upstream.config_text import LiteralConfig


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ('ran',)


@pytest.mark.parametrize('zipped', [True, False])
def test_checkpoints_with_mmengines_log_history_load_without_running_code(zipped, monkeypatch):
    stored = dict(state_dict=dict(w=torch.ones(2)), message_hub=dict(loss=HistoryBuffer([0.5], [1])))
    stored['meta'] = dict(config='import os; os.mkdir("ran")')
    stored['milestones'] = Counter([8, 11])  # a stock run's scheduler
    torch.save(stored, 'published.pth', _use_new_zipfile_serialization=zipped)
    torch.save(dict(stored, extra=MakesFolder()), 'code.pth', _use_new_zipfile_serialization=zipped)
    loaded = CheckpointLoader.load_checkpoint('published.pth')
    assert (loaded['state_dict']['w'].tolist(), loaded['meta']) == ([1, 1], {})
    assert loaded['milestones'] == Counter([8, 11])

    monkeypatch.setenv('TORCH_HOME', 'hub')
    monkeypatch.setattr(torch.hub, 'download_url_to_file', lambda url, path, progress: shutil.copy('code.pth', path))
    for name in ('code.pth', 'https://example.invalid/code.pth'):
        with suppress(InputError):
            CheckpointLoader.load_checkpoint(name)
    assert Path('hub/hub/checkpoints/code.pth').is_file()
    assert not Path('ran').exists()

    Path('short.pth').write_bytes(Path('published.pth').read_bytes()[:500])
    torch.jit.script(torch.nn.ReLU()).save('script.pth')
    for name in ('short.pth', 'script.pth'):
        with pytest.raises(InputError, match=name):
            CheckpointLoader.load_checkpoint(name)


def test_names_in_a_dumped_config_stay_text(tmp_path):
    names = ['{{ fileDirname }}', '{{$HOME:x}}', '{{{_base_.a}}}', 'it\'s "so"\\\n', '猫']
    text = LiteralConfig(dict(data=dict(classes=names, path=names[3]))).pretty_text
    assert Config.fromfile(write(tmp_path / 'config.py', text)).data == dict(classes=names, path=names[3])
