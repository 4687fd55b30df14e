"""Which CLIP a name means. torch is imported only when something has to be encoded."""

import difflib
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from activeview.errors import SettingError, require_choice
from activeview.perception.logits import DEFAULT_LOGIT_SCALE

if TYPE_CHECKING:
    from activeview.perception.clip_model import ClipModel
    from activeview.perception.preprocessing import Normalization
    from activeview.perception.tower import ImageTower

PRECISIONS = ("auto", "fp32", "bf16", "fp16")
VIEW_PRECISIONS = (*PRECISIONS, "int8")
_PREPROCESSING = "whole frame, bicubic"
_FIRST_PROCESS = os.getpid()
# Known here, so that a warm cache needs no import of open_clip.
_PAPER_MODELS = {
    "ViT-B-32": ("ViT-B-32-quickgelu", "openai", 512),
    "ViT-L-14": ("ViT-L-14-quickgelu", "openai", 768),
    "RN50x64": ("RN50x64-quickgelu", "openai", 1024),
    "MetaCLIP": ("ViT-B-32-quickgelu", "metaclip_400m", 512),
}


class ModelSpec(NamedTuple):
    """Everything that determines a model's features."""

    architecture: str
    weights: str  # a pretrained tag, or an absolute path
    dim: int
    digest: str | None = None  # of a weights file
    normalization: "Normalization | None" = None  # of a weights file, unless it is OpenAI's

    def format_name(self) -> str:
        """Return the name that keys the feature cache."""
        preprocessing = _PREPROCESSING
        if self.normalization is not None:
            preprocessing += f", mean {self.normalization.mean}, std {self.normalization.std}"
        return f"{self.architecture} {self.digest or self.weights} ({preprocessing})"


class Clip:
    """An open_clip model: `ARCHITECTURE`, `ARCHITECTURE:TAG` or `ARCHITECTURE:WEIGHTS_FILE`."""

    precisions: Sequence[str] = VIEW_PRECISIONS

    def __init__(self, name: str, precision: str = "auto", device: str = "auto") -> None:
        require_choice("precision", precision, self.precisions)
        self._spec = _resolve_model(name)
        self.architecture = self._spec.architecture
        self.weights = self._spec.weights
        self.dim = self._spec.dim
        self.name = self._spec.format_name()
        self.asked_precision = precision
        self._device = device

    @property
    def precision(self) -> str:
        """The precision that images are encoded in on this machine."""
        return self.tower.precision

    @property
    def has_default_logit_scale(self) -> bool:
        """Whether `logit_scale` is known without loading the weights."""
        return self.weights == "openai"

    @property
    def logit_scale(self) -> float:
        """The learned factor from cosines to logits."""
        return DEFAULT_LOGIT_SCALE if self.has_default_logit_scale else self._model().logit_scale

    @property
    def tower(self) -> "ImageTower":
        return self._model().images

    def encode_images(self, images: np.ndarray) -> np.ndarray:
        return self.tower.encode_images(images)

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._model().encode_texts(texts)

    def _model(self) -> "ClipModel":
        import torch

        from activeview.perception.clip_model import shared_model

        if os.getpid() != _FIRST_PROCESS:
            torch.set_num_threads(1)  # OpenMP's threads hang after a fork
        choices = (self.asked_precision, self._device, "int8" in self.precisions)
        return shared_model(self._spec, *choices)


def _resolve_model(name: str) -> ModelSpec:
    architecture, _, weights = name.partition(":")
    architecture = architecture.replace("/", "-")
    if not weights and architecture in _PAPER_MODELS:
        return ModelSpec(*_PAPER_MODELS[architecture])

    import open_clip

    if architecture not in open_clip.list_models():
        known = [*_PAPER_MODELS, *open_clip.list_models()]
        close = difflib.get_close_matches(architecture, dict.fromkeys(known), cutoff=0)
        raise SettingError(f"open_clip has no model {name!r}; the closest are {', '.join(close)}")
    config = open_clip.get_model_config(architecture)
    if not config.keys() >= {"vision_cfg", "embed_dim"}:
        raise SettingError(f"{architecture} is not a model that embeds both images and texts")
    tags = open_clip.list_pretrained_tags_by_model(architecture)
    weights = weights or "openai"
    if weights in tags:
        # open_clip would only warn, and run these weights with the wrong activation.
        if open_clip.get_pretrained_cfg(architecture, weights).get("quick_gelu"):
            architecture = _get_quick_gelu_variant(architecture)
        return ModelSpec(architecture, weights, config["embed_dim"])
    path = Path(weights).expanduser().absolute()
    if path.is_file():
        return _resolve_weights_file(architecture, path, config["embed_dim"])
    raise SettingError(
        f"name the weights as {architecture}:TAG, a file or one of {', '.join(tags)}"
    )


def _resolve_weights_file(architecture: str, path: Path, dim: int) -> ModelSpec:
    from activeview.perception.preprocessing import OPENAI_NORMALIZATION, resolve_weights_config

    normalization, uses_quick_gelu = resolve_weights_config(architecture, path)
    if uses_quick_gelu:
        architecture = _get_quick_gelu_variant(architecture)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    # The suffix selects the loader, and the Hugging Face cache links to blobs that have none.
    if path.resolve().suffix:
        path = path.resolve()
    spec = ModelSpec(architecture, str(path), dim, digest)
    if normalization == OPENAI_NORMALIZATION:
        return spec
    return spec._replace(normalization=normalization)


def _get_quick_gelu_variant(architecture: str) -> str:
    import open_clip

    variant = architecture.removesuffix("-quickgelu") + "-quickgelu"
    return variant if variant in open_clip.list_models() else architecture
