"""Inputs past each limit, in a process whose memory and time are capped."""

import json
import struct
import sys
import zlib

import pytest
from support import run, voc_xml, write, write_coco, write_voc, write_yolo

from mmdet_da.datasets.readers import limits

CAPPED = """
import json, resource, signal, sys
from mmdet_da import InputError
from mmdet_da.datasets import read_labelled
used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
signal.alarm(60)
for path in sys.argv[1:]:
    try:
        print(json.dumps(len(read_labelled(path, 'train'))))
    except InputError as error:
        print(json.dumps(str(error)))
"""


def stretch(path, size):
    with path.open('ab') as file:
        file.truncate(size)


def claim_size(path, side):
    """A PNG's header says how much memory its pixels need."""
    stored = path.read_bytes()
    header = b'IHDR' + struct.pack('>II', side, side) + stored[24:29]
    path.write_bytes(stored[:12] + header + struct.pack('>I', zlib.crc32(header)) + stored[33:])


@pytest.mark.skipif(sys.platform != 'linux', reason='caps memory as Linux does')
def test_each_limit_refuses_quickly_and_names_the_file(tmp_path):
    cases = {}

    def case(make, name, message):
        folder = tmp_path / str(len(cases))
        make(folder)
        cases[folder] = (str(folder / name), message)
        return folder / name

    claim_size(case(write_coco, 'images/00.png', 'pixels'), 13_000)
    claim_size(case(write_coco, 'images/00.png', 'pixels'), 500_000)
    stretch(case(write_coco, 'labels.json', 'limit'), limits.SET_BYTES + 1)
    stretch(case(write_voc, 'Annotations/00.xml', 'limit'), limits.FILE_BYTES + 1)
    stretch(case(write_yolo, 'labels/train/00.txt', 'limit'), limits.FILE_BYTES + 1)
    write(case(write_coco, 'labels.json', 'nested'), '{"images": ' + '[' * 10**6)
    write(case(write_voc, 'Annotations/00.xml', 'nested'), '<annotation>' + '<a>' * 10**6)
    write(case(write_yolo, 'data.yaml', 'nested'), 'names: ' + '[' * 10**5)
    entities = ''.join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    laughs = f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{entities}]>' + voc_xml('&e10;', (80, 64), [])
    write(case(write_voc, 'Annotations/00.xml', 'not valid'), laughs)
    aliases = ''.join(f'a{n + 1}: &a{n + 1} [{f"*a{n}, " * 10}]\n' for n in range(12))
    write(case(write_yolo, 'data.yaml', 'not valid'), f'a0: &a0 x\n{aliases}train: *a12\nnames: *a12\n')

    answers = map(json.loads, run(sys.executable, '-c', CAPPED, *cases).stdout.splitlines())
    for answer, (path, message) in zip(answers, cases.values(), strict=True):
        assert path in answer
        assert message in answer
