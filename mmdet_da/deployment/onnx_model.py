"""Writing a detector's ONNX file, with the check that it predicts what PyTorch does."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torchvision.ops import box_iou

from ..errors import InputError
from ..extras import require
from ..models import DomainAdaptiveDetector
from ..models.backbones.frozen_vit import STRIDE
from ..structures import Detections
from ..upstream.onnx_export import trace
from .graph import Graph

PRODUCER = 'mmdet_da'
OUTPUTS = ('boxes', 'scores', 'labels')

_TRACED_SIZE = 211, 347  # which needs padding at most scales
_CHECKED = 20  # detections of each image, of which a few may be decided by a rounding
_AGREEING, _OVERLAP, _RELATIVE = 0.8, 0.95, 0.01
_ON_BLANK = 0.05  # equal scores abound there, so which boxes are kept is arbitrary, and only the best score is compared


def samples() -> Iterator[tuple[str, Image.Image]]:
    """The images that an export is checked on."""
    rng = np.random.default_rng(0)
    for name, (width, height) in dict(wide=(731, 290), tall=(150, 233)).items():
        picture = Image.fromarray(rng.integers(0, 256, (24, 24, 3), dtype=np.uint8)).resize((width, height))
        for _ in range(12):
            corner = rng.random(2) * (width, height)
            box = [*corner, *corner + rng.uniform(0.05, 0.4, 2) * min(width, height)]
            ImageDraw.Draw(picture).rectangle(box, tuple(rng.integers(0, 256, 3).tolist()))
        yield name, picture
    yield 'blank', Image.new('RGB', (200, 200))


def convert(
    model: DomainAdaptiveDetector,
    resizing: Mapping[str, Any],
    detect: Callable[[Image.Image], Detections],
    metadata: Mapping[str, Any],
) -> bytes:
    """Returns the file, once it has been checked. The model is of no use afterwards.

    Args:
        detect: PyTorch's prediction with this model.
        metadata: Each value is stored as JSON.
    """
    onnx, runtime, settings = require('onnx', 'onnx'), require('onnxruntime', 'onnx'), model.detector.test_cfg.rcnn
    # The check counts every score, since a trained detector finds nothing in the samples.
    lowest_score, settings.score_thr, model.caps_grow = settings.score_thr, 0.0, False
    expected = {name: detect(picture) for name, picture in samples()}

    inputs = dict(image=torch.tensor(np.asarray(next(samples())[1].resize(_TRACED_SIZE))), lowest=torch.tensor(0.0))
    axes = dict(image={0: 'height', 1: 'width'}, **{name: {0: 'detections'} for name in OUTPUTS})
    padded = max(resizing['scale']) + model.detector.data_preprocessor.pad_size_divisor
    try:
        content = trace(Graph(model, resizing), inputs, OUTPUTS, axes, tokens=padded // STRIDE + 1)
        session = runtime.InferenceSession(content, providers=['CPUExecutionProvider'])
        found = {
            name: Detections(*session.run(OUTPUTS, dict(image=np.asarray(picture), lowest=np.zeros((), np.float32))))
            for name, picture in samples()
        }
    except Exception as error:  # from any layer of the user's, from the exporter or from the runtime
        raise InputError(f'This model cannot be written as ONNX: {str(error).strip().splitlines()[0][:300]}') from None
    for name in expected:
        if not agree(found[name], expected[name], by_place=name != 'blank'):
            raise InputError(
                f'The ONNX graph of this model and PyTorch disagree on a {name} image, so none is written.'
            )

    del session
    proto = onnx.load_from_string(content)
    proto.graph.input.pop()
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array(lowest_score, np.float32), 'lowest'))
    _state_shapes(proto.graph.output)
    proto.producer_name = PRODUCER
    onnx.helper.set_model_props(proto, {key: json.dumps(value) for key, value in metadata.items()})
    return proto.SerializeToString()


def agree(found: Detections, expected: Detections, by_place: bool = True) -> bool:
    """Whether the best detections of each are among the other's."""
    if not by_place or not (len(found) and len(expected)):
        return bool(abs(found.scores.max(initial=0) - expected.scores.max(initial=0)) <= _ON_BLANK)
    # Boxes are grown by a pixel, since one may have no area.
    boxes = (torch.from_numpy(own.boxes) + torch.tensor([0, 0, 1, 1]) for own in (found, expected))
    same = (box_iou(*boxes).numpy() > _OVERLAP) & (found.labels[:, None] == expected.labels)
    same &= np.isclose(found.scores[:, None], expected.scores, _RELATIVE, 1e-7)
    return all(same.any(axis)[:_CHECKED].mean() >= _AGREEING for axis in (0, 1))


def _state_shapes(outputs: Sequence[Any]) -> None:
    """The exporter cannot infer them through the operators of ``operators.py``."""
    for output in outputs:
        del output.type.tensor_type.shape.dim[:]
        output.type.tensor_type.shape.dim.add(dim_param='detections')
    outputs[0].type.tensor_type.shape.dim.add(dim_value=4)
