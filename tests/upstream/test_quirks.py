import os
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


@pytest.mark.skipif(torch.__version__ < '2.6', reason='older torch loads as mmengine always did')
def test_checkpoints_with_mmengines_log_history_load_without_running_code():
    stored = dict(state_dict=dict(w=torch.ones(2)), message_hub=dict(loss=HistoryBuffer([0.5], [1])))
    torch.save(stored, 'published.pth')
    assert CheckpointLoader.load_checkpoint('published.pth')['state_dict']['w'].tolist() == [1, 1]
    with pytest.raises(Exception, match='Weights only load failed'):
        torch.load('published.pth')

    torch.save(dict(stored, extra=MakesFolder()), 'code.pth')
    Path('short.pth').write_bytes(Path('published.pth').read_bytes()[:500])
    for name in ('code.pth', 'short.pth'):
        with pytest.raises(InputError, match=name):
            CheckpointLoader.load_checkpoint(name)
    assert not Path('ran').exists()


def test_names_in_a_dumped_config_stay_text(tmp_path):
    names = ['{{ fileDirname }}', '{{$HOME:x}}', '{{{_base_.a}}}', 'it\'s "so"\\\n', '猫']
    text = LiteralConfig(dict(data=dict(classes=names, path=names[3]))).pretty_text
    assert Config.fromfile(write(tmp_path / 'config.py', text)).data == dict(classes=names, path=names[3])
