"""Decoding and resizing each training image once."""

import os
import shutil
import struct
import tempfile
import zlib
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import numpy as np
from mmdet.datasets.transforms import LoadAnnotations

from ..upstream.thin_images import THINNEST, ThinImageResize
from .pipelines import DecodeImage

_HEADER = struct.Struct('16s4II')  # which file; height and width before and after; the pixels' checksum
_SHARE_OF_DISK = 0.25


class CachedResize(ThinImageResize):
    """``load`` and ``resize`` in one, with the same results, which are kept for the next pass.

    They lie in a sparse temporary file that has no name, in a slot per image. So it is this process's and its forked
    workers' alone, and is gone when they end, however they end. It stops growing at ``gib`` or a quarter of the free
    disk, shared among a machine's ranks. An image is read anew when its file has changed.
    """

    def __init__(self, load: DecodeImage, resize: ThinImageResize, gib: float) -> None:
        self.__dict__.update(vars(resize))
        self.load = load
        self.slot = _HEADER.size + 3 * (resize.scale[0] + 1) * (resize.scale[1] + 1)
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        ranks = int(os.environ.get('LOCAL_WORLD_SIZE') or os.environ.get('SLURM_NTASKS') or 1)
        self.bound = min(gib * 2**30, shutil.disk_usage(tempfile.gettempdir()).free * _SHARE_OF_DISK) / ranks

    def __reduce__(self) -> Any:
        """A worker that is spawned and not forked gets a cache of its own."""
        settings = {key: value for key, value in vars(self).items() if key != 'file'}
        return _reopened, (settings,)

    def resize_image(self, results: dict[str, Any]) -> None:
        status, offset = os.stat(results['img_path']), results['sample_idx'] * self.slot  # noqa: PTH116
        state = results['img_path'], status.st_size, status.st_mtime_ns, status.st_ctime_ns
        signature = blake2b(repr(state).encode(), digest_size=16).digest()
        if not self._read(offset, signature, results):
            self.load(results)
            super().resize_image(results)
            # A file much smaller than its pixels decodes about as fast as they would be read.
            if status.st_size * 8 > results['img'].nbytes:
                self._write(offset, signature, results)

    def _read(self, offset: int, signature: bytes, results: dict[str, Any]) -> bool:
        header = os.pread(self.file.fileno(), _HEADER.size, offset)
        if not header.startswith(signature) or len(header) < _HEADER.size:
            return False
        _, full_height, full_width, height, width, checksum = _HEADER.unpack(header)
        image = np.empty((height, width, 3), np.uint8)
        os.preadv(self.file.fileno(), [image.data], offset + _HEADER.size)
        if zlib.crc32(image.data) != checksum:  # another worker is writing it
            return False
        results.update(img=image, img_shape=(height, width), ori_shape=(full_height, full_width))
        results.update(scale_factor=(width / full_width, height / full_height), keep_ratio=self.keep_ratio)
        return True

    def _write(self, offset: int, signature: bytes, results: dict[str, Any]) -> None:
        image, descriptor = np.ascontiguousarray(results['img']), self.file.fileno()
        if os.fstat(descriptor).st_blocks * 512 + image.nbytes <= self.bound:
            header = _HEADER.pack(signature, *results['ori_shape'], *image.shape[:2], zlib.crc32(image.data))
            with suppress(OSError):  # a full disk only costs time
                os.pwritev(descriptor, [header, image.data], offset)


def _reopened(settings: dict[str, Any]) -> CachedResize:
    cache = CachedResize.__new__(CachedResize)
    cache.__dict__.update(settings, file=tempfile.TemporaryFile())  # noqa: SIM115
    return cache


def with_cache(transforms: list[Any], gib: float) -> list[Any]:
    """Adds the cache to a pipeline that starts by loading a colour image and its boxes and giving it a fixed size."""
    rest = transforms[1:]
    labels = [rest.pop(0)] if rest and type(rest[0]) is LoadAnnotations and not rest[0].with_mask else []
    if not (gib and rest and type(transforms[0]) is DecodeImage and type(rest[0]) is ThinImageResize):
        return transforms
    load, resize = transforms[0], rest[0]
    plain = not load.to_float32 and resize.scale and min(resize.scale) >= THINNEST
    return [*labels, CachedResize(load, resize, gib), *rest[1:]] if plain and hasattr(os, 'preadv') else transforms
