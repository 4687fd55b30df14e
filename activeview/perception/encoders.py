"""What an encoder must do, and how a name becomes one."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from pkgutil import resolve_name
from typing import Protocol, runtime_checkable

import numpy as np

from activeview.errors import SettingError
from activeview.perception.clip import Clip
from activeview.perception.logits import get_logit_scale

DEFAULT_ENCODER = "ViT-B/32"
IMPORT_PREFIX = "import:"


@runtime_checkable
class Encoder(Protocol):
    """Puts pictures and texts into one space. Its vectors need not have unit length.

    An optional attribute `logit_scale`, 100 by default, is the factor from cosines to logits.
    """

    name: str  # keys the feature cache, so it must change whenever the features would
    dim: int

    def encode_images(self, images: np.ndarray) -> np.ndarray:
        """uint8 RGB (N, H, W, 3) to (N, dim)."""

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        """N prompts to (N, dim)."""


def load_encoder(
    encoder: str | Encoder = DEFAULT_ENCODER, precision: str = "auto", device: str = "auto"
) -> Encoder:
    """An open_clip model by name, `import:module:Class`, or an encoder as it is."""
    if isinstance(encoder, str):
        if not encoder.startswith(IMPORT_PREFIX):
            return Clip(encoder, precision, device)
        try:
            found = resolve_name(encoder.removeprefix(IMPORT_PREFIX))
        except (ImportError, AttributeError, ValueError) as error:
            raise SettingError(f"{encoder} fails: {error}. Is it on PYTHONPATH?") from error
        # A torch module is callable too, but may be the encoder itself.
        ready = isinstance(found, Encoder) and not isinstance(found, type)
        encoder = found() if callable(found) and not ready else found
    if isinstance(encoder, type):
        raise SettingError(f"encoder must be an instance, not the class {encoder.__name__}")
    if not isinstance(encoder, Encoder):
        raise SettingError("an encoder needs name, dim, encode_images and encode_texts")
    if not (isinstance(encoder.name, str) and encoder.name):
        raise SettingError(f"an encoder's name must be some text, not {encoder.name!r}")
    if not (isinstance(encoder.dim, Integral) and encoder.dim > 0):
        raise SettingError(f"an encoder's dim must be a whole number above 0, not {encoder.dim!r}")
    if not isinstance(encoder, Clip):  # which would load its weights
        scale = get_logit_scale(encoder)
        if not (isinstance(scale, Real) and 0 < float(scale) < math.inf):
            raise SettingError(f"an encoder's logit_scale must be a number above 0, not {scale!r}")
    return encoder


def unit_features(vectors: np.ndarray, count: int, encoder: Encoder) -> np.ndarray:
    """An encoder's output at unit length, checked before it can reach the cache."""
    shape = (count, int(encoder.dim))
    rule = f"encoder {encoder.name} must return an array of finite values with shape {shape}"
    try:
        vectors = np.asarray(vectors, np.float32)
    except (TypeError, ValueError, RuntimeError) as error:  # such as a tensor on a GPU
        raise SettingError(f"{rule}: {error}") from error
    if vectors.shape != shape:
        raise SettingError(f"{rule}, not {vectors.shape}")
    if not np.isfinite(vectors).all():
        raise SettingError(f"{rule}, but some are NaN or infinite")
    return unit(vectors)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def less_centre(features: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """At unit length again. The zeros of a target out of sight stay zeros."""
    return unit(features - centre) * features.any(axis=-1, keepdims=True)
