"""An open_clip model on its device."""

import pickle
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import numpy as np
import open_clip
import torch
from huggingface_hub.errors import HfHubHTTPError
from open_clip.constants import HF_SAFE_WEIGHTS_NAME, HF_WEIGHTS_NAME
from open_clip.tokenizer import HFTokenizer

from activeview.errors import ActiveViewError
from activeview.hub import check_tokenizer_vocabulary, load_cache_first
from activeview.perception.clip import ModelSpec
from activeview.perception.devices import choose_device, in_streams
from activeview.perception.tower import ImageTower
from activeview.perception.vit import (
    ClassTokenViT,
    has_plain_text,
    has_plain_vision,
    short_text_features,
)

_CPU_BATCH = 8  # for each core; larger ones fall out of its cache
_TEXT_BATCH = 32
_USUAL_FILES = (HF_SAFE_WEIGHTS_NAME, HF_WEIGHTS_NAME)


class ClipModel:
    def __init__(self, spec: ModelSpec, precision: str, device: str, tries_int8: bool) -> None:
        self._device = choose_device(device)
        model = _load_model(spec.architecture, spec.weights)
        self._tokenizer = _load_tokenizer(spec.architecture)
        config = open_clip.get_model_config(spec.architecture)
        model.eval().requires_grad_(False).to(self._device)
        self.logit_scale = float(model.logit_scale.exp())
        self._encode_tokens = model.encode_text
        if type(model) is open_clip.CLIP and has_plain_text(config):
            self._encode_tokens = partial(short_text_features, model)
        visual = _select_image_network(model, config)
        inputs = open_clip.get_model_preprocess_cfg(model)
        if spec.normalization is not None:
            inputs = inputs | spec.normalization._asdict()
        self.images = ImageTower(
            visual, inputs, precision, self._device, _CPU_BATCH, tries_int8=tries_int8
        )

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        batches = self._tokenizer(list(texts)).to(self._device).split(_TEXT_BATCH)
        return in_streams(self._encode_tokens, batches).cpu().numpy()


shared_model = lru_cache(maxsize=2)(ClipModel)


class _ImageEncoder(torch.nn.Module):
    """For models such as CoCa, whose `visual` returns tokens that `encode_image` has to pool."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model.encode_image(pixels)


def _select_image_network(model: Any, config: dict[str, Any]) -> torch.nn.Module:
    """Return the module that maps normalized pixels to features."""
    if type(model) not in (open_clip.CLIP, open_clip.CustomTextCLIP):
        return _ImageEncoder(model)
    return ClassTokenViT(model.visual) if has_plain_vision(config) else model.visual


def _load_tokenizer(architecture: str) -> Any:
    def load_from_hub() -> Any:
        tokenizer = open_clip.get_tokenizer(architecture)
        if isinstance(tokenizer, HFTokenizer):
            check_tokenizer_vocabulary(tokenizer.tokenizer)
        return tokenizer

    try:
        return load_cache_first(load_from_hub)
    except Exception as error:  # transformers raises unrelated exception types
        raise ActiveViewError(
            f"cannot load the tokenizer of {architecture}, which is not part of its weights: "
            f"install transformers and reach huggingface.co once ({_summarize_error(error)})"
        ) from error


def _load_model(architecture: str, weights: str) -> Any:
    def load_from_hub() -> Any:
        _require_hub_or_copy(open_clip.get_pretrained_cfg(architecture, weights).get("hf_hub", ""))
        # Building a model draws random weights first, which must not shift the user's seed.
        with torch.random.fork_rng(devices=[]):
            return open_clip.create_model(architecture, weights, weights_only=True)

    try:
        return load_cache_first(load_from_hub)
    except Exception as error:  # each format of weights fails in a way of its own
        cause = _summarize_error(error)
        if isinstance(error, pickle.UnpicklingError):  # torch's text advises running the pickles
            cause = "it is damaged, or holds pickled objects that could run code"
        remedy = f"reach huggingface.co once, or name a file as {architecture}:PATH"
        if Path(weights).is_absolute():
            remedy = "give a whole file of that model's tensors alone, best as *.safetensors"
        raise ActiveViewError(
            f"cannot load the weights {weights} of {architecture}: {remedy} ({cause})"
        ) from error


def _summarize_error(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


def _require_hub_or_copy(address: str) -> None:
    """Ask once, as without a network the download would retry for most of a minute."""
    repository, _, name = address.rpartition("/")
    files = [f"{Path(name).stem}.safetensors", name] if name else _USUAL_FILES
    copies = (hub.try_to_load_from_cache(repository, file) for file in files)
    if repository and not any(isinstance(copy, str) for copy in copies):
        with suppress(HfHubHTTPError):  # it answered
            url = hub.hf_hub_url(repository, files[0])
            hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
