"""The contract of a labeller."""

from collections.abc import Sequence
from typing import Any

from mmengine.structures import InstanceData
from torch import Tensor

from ..adapter import ImageAdapter
from ..step import Batch, Step


class Labeller(ImageAdapter):
    """Gives unlabelled streams pseudo-labels. The detector then trains on them, in its own view, as on true ones.

    Those losses are logged under the labeller's name, and its ``loss_weight`` multiplies them.

    Args:
        streams: The names of the streams that it labels. By default all that have no labels.
    """

    needs_target = waits = True

    def __init__(self, *, streams: Sequence[str] | None = None, **adapter: Any) -> None:
        super().__init__(**adapter)
        self.streams = streams

    def pseudo_labels(self, batch: Batch, step: Step) -> list[InstanceData]:
        """Returns each image's ``bboxes`` and ``labels``, in pixels of the batch as it was loaded."""
        raise NotImplementedError

    def logits(self, rois: Tensor, stream: str, step: Step) -> Tensor | None:
        """Returns (R, K + 1) class logits on regions of the batch that it has just labelled, if it has any to give."""
        return None

    def trust(self) -> Tensor | float:
        """Returns a factor for the losses on its labels; 0 to teach nothing for now."""
        return 1.0
