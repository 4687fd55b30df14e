"""Which frozen backbone a name means. torch is imported only when something has to be encoded."""

import difflib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from activeview.errors import SettingError, require_choice
from activeview.perception.clip import PRECISIONS, Clip
from activeview.perception.encoders import DEFAULT_ENCODER

if TYPE_CHECKING:
    from activeview.perception.tower import ImageTower

DEFAULT_BACKBONE = "dinov2-small"
# Known here, so that a warm cache needs no import of timm or transformers.
_NAMED = {
    "dinov2-small": ("transformers", "facebook/dinov2-small", 384),
    "dinov2-base": ("transformers", "facebook/dinov2-base", 768),
    "dinov2-large": ("transformers", "facebook/dinov2-large", 1024),
    "resnet50": ("timm", "resnet50.a1_in1k", 2048),
    "resnet18": ("timm", "resnet18.a1_in1k", 512),
}
_POOLING = {"transformers": "class token", "timm": "pooled"}


class Backbone(Protocol):
    name: str  # keys the feature cache, so it must change whenever the features would
    asked_precision: str

    @property
    def dim(self) -> int: ...

    @property
    def size(self) -> int:
        """The side, in pixels, that photos are scaled to."""

    @property
    def precision(self) -> str:
        """The precision that images are encoded in on this machine."""

    def encode_images(self, images: np.ndarray) -> np.ndarray:
        """uint8 RGB (N, size, size, 3) to float32 (N, dim)."""


class ClipBackbone(Clip):
    """The only kind that also has `encode_texts`."""

    precisions = PRECISIONS  # int8 is calibrated for rendered views

    @cached_property
    def size(self) -> int:
        import open_clip

        side = open_clip.get_model_config(self.architecture)["vision_cfg"]["image_size"]
        return int(np.max(side))


class ImageBackbone:
    """DINOv2 from transformers, or any pretrained timm model."""

    def __init__(
        self, library: str, weights: str, dim: int | None, precision: str, device: str
    ) -> None:
        self.name = f"{weights} ({_POOLING[library]})"
        self.asked_precision = precision
        self._library, self._weights, self._dim, self._device = library, weights, dim, device

    @cached_property
    def dim(self) -> int:
        return self._dim or self.encode_images(np.zeros((1, 1, 1, 3), np.uint8)).shape[1]

    @property
    def size(self) -> int:
        return self.model.size

    @property
    def precision(self) -> str:
        return self.model.precision

    def encode_images(self, images: np.ndarray) -> np.ndarray:
        return self.model.encode_images(images)

    @cached_property
    def model(self) -> "ImageTower":
        from activeview.osr.backbone_model import load_tower

        return load_tower(self._library, self._weights, self.asked_precision, self._device)


def load_backbone(
    name: str = DEFAULT_BACKBONE, precision: str = "auto", device: str = "auto"
) -> Backbone:
    """dinov2-small, resnet50, resnet18, clip, or any name of timm or open_clip."""
    require_choice("precision", precision, PRECISIONS)
    short = name.strip().lower().removeprefix("facebook/").replace("resnet-", "resnet")
    if short in _NAMED:
        return ImageBackbone(*_NAMED[short], precision, device)
    if short == "clip":
        return ClipBackbone(DEFAULT_ENCODER, precision, device)
    weights = None if ":" in name else _timm_weights(name.removeprefix("timm/"))
    if weights:
        return ImageBackbone("timm", weights, None, precision, device)
    try:
        return ClipBackbone(name, precision, device)
    except SettingError as error:
        if ":" in name or name.replace("/", "-") in _open_clip_names():
            raise
        raise _no_such_backbone(name) from error


def _timm_weights(name: str) -> str | None:
    """The name with its tag, since timm's default tag may change under a cache."""
    import timm

    if not timm.is_model(name):
        return None
    architecture = name.partition(".")[0]
    tagged = timm.list_pretrained(f"{architecture}.*")
    if name == architecture and (default := timm.get_pretrained_cfg(name)):
        name = f"{architecture}.{default.tag}"
    if name not in tagged:
        raise SettingError(f"timm has no weights {name}; it has {', '.join(tagged) or 'none'}")
    return name


def _open_clip_names() -> Sequence[str]:
    import open_clip

    return open_clip.list_models()


def _no_such_backbone(name: str) -> SettingError:
    import timm

    names = dict.fromkeys([*_NAMED, "clip", *timm.list_models(), *_open_clip_names()])
    close = difflib.get_close_matches(name, names, cutoff=0)
    return SettingError(
        f"there is no backbone {name!r}: use {', '.join(_NAMED)}, clip, or a name of timm or "
        f"open_clip; the closest are {', '.join(close)}"
    )
