"""The streams that a run trains on, as one data set."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from mmdet.registry import DATASETS
from torch.utils.data import Dataset

from ..errors import InputError
from ..seeding import seeded
from ..structures import SOURCE, TARGET, Stream
from ..upstream.empty_datasets import build_dataset
from .fixed_views import FixedViews


@DATASETS.register_module()
class DualDomainDataset(Dataset):
    """Named streams of two domains, one after another. Each sample is marked with its ``stream`` and ``domain``.

    Args:
        source: The labelled stream of the source domain. Like the others, it may be any mmdet data set.
        target: The unlabelled stream of the target domain.
        streams: Others by name, each a dict of its ``dataset``, its ``domain`` and whether it is ``labelled``.
        classes: The detector's, if no stream is labelled.
        views: By a stream's name, the arguments of the ``FixedViews`` that are trained on in place of its images.

    Attributes:
        spans: The indices of each stream's images, by its name.
    """

    def __init__(
        self,
        source: Any = None,
        target: Any = None,
        streams: Mapping[str, Mapping[str, Any]] | None = None,
        classes: list[str] | None = None,
        views: Mapping[str, Mapping[str, Any] | None] | None = None,
    ) -> None:
        given = [(SOURCE, source), (TARGET, target), *(_named(*pair) for pair in sorted((streams or {}).items()))]
        self.streams, self.datasets, self.spans, self._items = {}, {}, {}, {}
        for stream, dataset in given:
            if dataset is not None:
                dataset, start = build_dataset(dataset) if isinstance(dataset, dict) else dataset, len(self)
                self.streams[stream.name], self.datasets[stream.name] = stream, dataset
                own = (views or {}).get(stream.name)
                self._items[stream.name] = FixedViews(dataset, **own) if own else dataset
                self.spans[stream.name] = range(start, start + len(self._items[stream.name]))

        metainfos = [self.datasets[name].metainfo for name, stream in self.streams.items() if stream.labelled]
        metainfos += [dict(classes=tuple(classes))] if classes else []
        if len(choices := {tuple(metainfo['classes']) for metainfo in metainfos}) != 1:
            raise InputError(
                f'The labelled streams must have the same classes in the same order, and have {sorted(choices)}. '
                'A run without any gives them as train_dataloader.dataset.classes.'
            )
        self.metainfo = metainfos[0]

    def __len__(self) -> int:
        return sum(map(len, self.spans.values()))

    def __getitem__(self, index: int) -> dict[str, Any]:
        name, span = next((name, span) for name, span in self.spans.items() if index < span.stop)
        seed = getattr(index, 'seed', None)
        with nullcontext() if seed is None else seeded(seed):
            item = self._items[name][index - span.start]
        item['data_samples'].set_metainfo(dict(stream=self.streams[name], domain=self.streams[name].domain))
        return item


def _named(name: str, config: Mapping[str, Any]) -> tuple[Stream, Any]:
    if name in ('source', 'target', 'test') or 'loss' in name or '.' in name:
        raise InputError(f'A stream cannot be named {name!r}: the name is taken, or has "loss" or a dot in it.')
    if set(config) != {'dataset', 'domain', 'labelled'} or config['domain'] not in ('source', 'target'):
        raise InputError(f'The stream {name!r} needs just a dataset, a domain (source or target) and labelled.')
    return Stream(name, config['domain'], bool(config['labelled'])), config['dataset']
