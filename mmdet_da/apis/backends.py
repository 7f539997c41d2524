"""What runs a stored detector on a picture: PyTorch for a run or its export, ONNX Runtime for an ONNX export."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from PIL import Image

from ..checkpoints import check_same_detector, classes_of, say_if_unfinished, weights_of
from ..config_tree import first
from ..datasets.decoding import decode
from ..datasets.pipelines import build_pipeline, load_one, without_labels
from ..datasets.tiles import Tiling
from ..deployment.onnx_model import OUTPUTS, PRODUCER
from ..devices import choose_device
from ..engine.acceleration import Loaded, accelerate, batch_is_full, computing_in, convert_weights, run_batched
from ..errors import InputError
from ..evaluation.stability import USUAL_THRESHOLD
from ..extras import require
from ..formats import ONNX, check_version
from ..models import DomainAdaptiveDetector
from ..models.detectors.passes import Pass
from ..seeding import restoring_generators
from ..structures import Detections, Stream
from ..upstream.pickled_checkpoints import load_file
from ..upstream.process_state import without_library_warnings
from .recipe import drop_pretraining
from .runs import Run


def inference_pipeline(cfg: Config) -> list[dict[str, Any]]:
    loader = cfg.test_dataloader[0] if isinstance(cfg.test_dataloader, list) else cfg.test_dataloader
    return without_labels(loader.dataset.pipeline)


def load_model(cfg: Config, checkpoint: str | Path) -> tuple[DomainAdaptiveDetector, dict[str, Any]]:
    """Returns the trained model on the CPU, around a stock detector too, and what else its checkpoint holds."""
    stored = load_file(checkpoint)
    say_if_unfinished(stored, checkpoint)
    drop_pretraining(cfg.model)
    config = cfg.model if 'detector' in cfg.model else dict(type='DomainAdaptiveDetector', detector=cfg.model)
    with DefaultScope.overwrite_default_scope('mmdet'), restoring_generators(), without_library_warnings():
        model = revert_sync_batchnorm(MODELS.build(config))
    weights = weights_of(stored, checkpoint)
    check_same_detector(weights, model, checkpoint)
    if missing := model.load_state_dict(weights, strict=False).missing_keys:
        raise InputError(f'{checkpoint} is not of the config beside it: it lacks the weight {missing[0]}.')
    return model.eval(), stored


class Inside(NamedTuple):
    """One image's detections, and how they came about."""

    found: Detections
    inference_pass: Pass
    factors: np.ndarray
    """From the image's pixels to the detector's, for a box's four numbers."""
    heat_maps: dict[str, np.ndarray]


class TorchBackend:
    """It takes the arguments of ``Predictor``. ``tuned=False`` leaves the model as mmdet builds it, in float32."""

    def __init__(
        self,
        run: str | Path,
        checkpoint: str | Path | None = None,
        precision: str | None = None,
        device: str | None = None,
        tuned: bool = True,
    ) -> None:
        self.cfg, self.device = Run(run).config(), choose_device(device)
        self.checkpoint = Path(checkpoint or Run(run).checkpoint())
        model, stored = load_model(self.cfg, self.checkpoint)
        self.model, self.classes = model.deploy()[0].to(self.device), classes_of(stored)
        self.threshold = Run(run).threshold() or (stored.get('meta') or {}).get('threshold') or USUAL_THRESHOLD
        self.aliases, self.tiling = dict(first(self.cfg.to_dict(), 'aliases') or ()), Tiling.of(self.cfg)
        self.precision = accelerate(self.model, precision) if tuned else 'float32'
        convert_weights(self.model, self.precision)
        self.identity = self.checkpoint, self.cfg.text, self.precision
        """What its detections depend on."""
        with DefaultScope.overwrite_default_scope('mmdet'):
            self.pipeline = build_pipeline(inference_pipeline(self.cfg))

    def load(self, image: Path | Image.Image) -> Loaded:
        """Returns a batch of this one image."""
        return load_one(self.pipeline, image)

    @torch.inference_mode()
    def detect(self, loaded: Loaded) -> list[Detections]:
        with computing_in(self.precision, self.model):
            return [Detections.of(sample.pred_instances) for sample in self.model.test_step(loaded)]

    @torch.inference_mode()
    def look_inside(self, path: Path, stream: Stream) -> Inside:
        """Predicts an image as one of this stream, since only the target's colours are matched."""
        model, loaded = self.model, self.load(path)
        loaded['data_samples'][0].set_metainfo(dict(stream=stream))
        ready = model.data_preprocessor(loaded)
        with computing_in(self.precision, model):
            inference_pass = model.inference_pass(ready['inputs'], ready['data_samples'])
            (sample,) = inference_pass.predict(ready['data_samples'], rescale=True, grow=model.caps_grow)
            maps = {name: own.heat_map(inference_pass.step) for name, own in model.adapters.items() if own.at_inference}
        heat_maps = {name: own.cropped(0)[0].float().cpu().numpy() for name, own in maps.items() if own}
        return Inside(Detections.of(sample.pred_instances), inference_pass, np.tile(sample.scale_factor, 2), heat_maps)

    def has_enough(self, waiting: Sequence[Loaded]) -> bool:
        return batch_is_full(waiting)

    def detect_each(self, waiting: Sequence[Loaded]) -> list[Detections]:
        return [found for (found,) in run_batched(self.detect, waiting, self.model)]


class OnnxBackend:
    """On the CPU, in float32."""

    def __init__(self, path: Path, precision: str | None = None, device: str | None = None) -> None:
        if precision not in (None, 'float32') or device not in (None, 'cpu'):
            raise InputError(f'{path} is run in float32 on the CPU. For anything else, give the run itself.')
        runtime = require('onnxruntime', 'onnx')
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        try:
            self.session = runtime.InferenceSession(str(path), options, providers=['CPUExecutionProvider'])
        except Exception as error:  # the runtime's have no other base in common
            raise InputError(f'{path} is damaged, or is no ONNX model: {error}') from None
        if self.session.get_modelmeta().producer_name != PRODUCER:
            raise InputError(f'{path} was not written by `mmdet-da export`, so its inputs and classes are unknown.')
        stored = self.session.get_modelmeta().custom_metadata_map
        check_version(dict(format_version=json.loads(stored['format_version'])), ONNX, path)
        metadata = {key: json.loads(stored[key]) for key in ('classes', 'threshold', 'aliases', 'tiling')}
        self.classes, self.threshold, self.aliases = metadata['classes'], metadata['threshold'], metadata['aliases']
        self.tiling, self.device, self.identity = Tiling.of(metadata), torch.device('cpu'), (path,)

    def load(self, image: Path | Image.Image) -> np.ndarray:
        return np.asarray(decode(image) if isinstance(image, Path) else image)

    def has_enough(self, waiting: Sequence[np.ndarray]) -> bool:
        return True

    def detect_each(self, waiting: Sequence[np.ndarray]) -> list[Detections]:
        return [Detections(*self.session.run(OUTPUTS, dict(image=image))) for image in waiting]
