"""A frozen DINOv2 or timm model on its device."""

from functools import partial

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, resolve_model_data_config
from torch import nn

from activeview.errors import import_extra
from activeview.hub import load_cache_first
from activeview.osr.downloads import fetching
from activeview.perception.devices import choose_device
from activeview.perception.tower import ImageTower

_CPU_BATCH = 8  # larger batches fall out of the processor's cache
_DINOV2_INPUT = {
    "input_size": (3, 224, 224),
    "mean": IMAGENET_DEFAULT_MEAN,
    "std": IMAGENET_DEFAULT_STD,
}


class _Dinov2(nn.Module):
    def __init__(self, weights: str) -> None:
        super().__init__()
        kind = import_extra("transformers", "osr").Dinov2Model
        self.transformer = kind.from_pretrained(weights, use_safetensors=True)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        # The class token alone: with the mean patch beside it, held-out species passed more often.
        return self.transformer(pixels).pooler_output


def load_tower(library: str, weights: str, precision: str, device: str) -> ImageTower:
    place, layout = choose_device(device), torch.channels_last
    with fetching(f"the weights {weights}"):
        network, inputs = load_cache_first(partial(_load_network, library, weights))
    network.eval().to(place, memory_format=layout)  # type: ignore[call-overload]
    inputs = inputs | {"size": inputs["input_size"][-1]}
    return ImageTower(network, inputs, precision, place, _CPU_BATCH, layout)


def _load_network(library: str, weights: str) -> tuple[nn.Module, dict]:
    """The network, and the size, mean and deviation of its input."""
    # Building a model draws random weights first, which must not shift the user's seed.
    with torch.random.fork_rng(devices=[]):
        if library == "transformers":
            return _Dinov2(weights), _DINOV2_INPUT
        network = timm.create_model(weights, pretrained=True, num_classes=0)
    return network, resolve_model_data_config(network)
