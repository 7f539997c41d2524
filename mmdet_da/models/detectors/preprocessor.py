"""Batches each domain on its own."""

from typing import Any

from mmengine.model import BaseDataPreprocessor
from mmengine.structures import InstanceData
from torch import nn


class DualDomainPreprocessor(BaseDataPreprocessor):
    """Runs a detector's own preprocessor once per domain, so that neither is padded to the other's size.

    In training, ``inputs`` and ``data_samples`` come back as dicts by domain. Whatever labels a target sample had are
    dropped here.
    """

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        if not training:
            return self.stock(data, False)
        batches: dict[str, dict[str, list[Any]]] = {}
        for image, sample in zip(data['inputs'], data['data_samples'], strict=True):
            domain = sample.get('domain', 'source')
            if domain == 'target':
                sample = type(sample)(metainfo=sample.metainfo)
                sample.gt_instances = InstanceData(
                    bboxes=image.new_zeros(0, 4).float(), labels=image.new_zeros(0).long()
                )
            batch = batches.setdefault(domain, dict(inputs=[], data_samples=[]))
            batch['inputs'].append(image)
            batch['data_samples'].append(sample)
        ready = {domain: self.stock(batch, True) for domain, batch in batches.items()}
        return {key: {domain: batch[key] for domain, batch in ready.items()} for key in ('inputs', 'data_samples')}
