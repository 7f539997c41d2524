"""torch's tracing exporter, which both stacks have, and timm's position embeddings in operators that it can write.

timm resizes those with an antialiased bicubic filter, which that exporter lacks and ONNX defines in another way.
"""

import inspect
import io
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

OPSET = 17


def trace(model: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], axes: Any, tokens: int) -> bytes:
    """Returns the ONNX file. A ViT in it takes up to this many ``tokens`` along a side."""
    file, options = io.BytesIO(), dict(input_names=list(inputs), output_names=list(outputs), dynamic_axes=axes)
    if 'dynamo' in inspect.signature(torch.onnx.export).parameters:
        options['dynamo'] = False
    resampling = patch('timm.models.vision_transformer.resample_abs_pos_embed', partial(_resampled, most=tokens))
    silence = patch('torch._C._jit_onnx_log')  # after an error it would print the whole graph
    with resampling, silence, torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter('ignore')  # they tell of what might go wrong, and the export is checked
        torch.onnx.export(model.eval(), tuple(inputs.values()), file, opset_version=OPSET, **options)  # type: ignore[arg-type]
    return file.getvalue()


def _resampled(embeddings: Tensor, new_size: Any, old_size: Any, num_prefix_tokens: int, most: int) -> Tensor:
    """The filter is a matrix product along each axis, and the matrix for every length is worked out here."""
    grid = embeddings[0, num_prefix_tokens:].reshape(*old_size, -1).permute(2, 0, 1)
    down, across = (_filters(old, most)[new - 1, :new] for old, new in zip(old_size, new_size, strict=True))
    return torch.cat([embeddings[:, :num_prefix_tokens], (down @ grid @ across.T).flatten(1).T[None]], 1)


def _filters(old: int, most: int) -> Tensor:
    """(``most``, ``most``, ``old``): at n - 1, the n rows that resize to the length n."""
    core: Any = torch._C
    state = core._get_tracing_state()
    core._set_tracing_state(None)  # so that the table is a constant
    try:
        table, identity = torch.zeros(most, most, old), torch.eye(old)[None, None]
        for new in range(1, most + 1):
            table[new - 1, :new] = interpolate(identity, (new, old), mode='bicubic', antialias=True)[0, 0]
        return table
    finally:
        core._set_tracing_state(state)
