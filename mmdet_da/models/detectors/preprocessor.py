"""Batches each stream on its own."""

from typing import Any

from mmengine.model import BaseDataPreprocessor
from mmengine.structures import InstanceData
from torch import nn

from ...structures import SOURCE


class StreamPreprocessor(BaseDataPreprocessor):
    """Runs a detector's own preprocessor once per stream, so that none is padded to another's size.

    In training, ``inputs`` and ``data_samples`` come back as dicts by the stream's name. Whatever labels the samples of
    an unlabelled stream had are dropped here.
    """

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        if not training:
            return self.stock(data, False)
        batches: dict[str, dict[str, list[Any]]] = {}
        for image, sample in zip(data['inputs'], data['data_samples'], strict=True):
            stream = sample.get('stream', SOURCE)
            if not stream.labelled:
                sample = type(sample)(metainfo=sample.metainfo)
                sample.gt_instances = InstanceData(
                    bboxes=image.new_zeros(0, 4).float(), labels=image.new_zeros(0).long()
                )
            batch = batches.setdefault(stream.name, dict(inputs=[], data_samples=[]))
            batch['inputs'].append(image)
            batch['data_samples'].append(sample)
        ready = {name: self.stock(batch, True) for name, batch in batches.items()}
        return {key: {name: batch[key] for name, batch in ready.items()} for key in ('inputs', 'data_samples')}
