"""A timm backbone that learns with the heads, and the augmented photos that it learns from."""

import os
from collections.abc import Iterator
from itertools import islice

import numpy as np
import timm
import torch
from timm.data import resolve_model_data_config
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from activeview.errors import SettingError
from activeview.hub import load_cache_first
from activeview.osr.augmentation import rand_augment
from activeview.osr.backbones import ImageBackbone, load_backbone
from activeview.osr.downloads import fetching
from activeview.osr.fitting import seeded
from activeview.osr.photos import PhotoError, Photos
from activeview.osr.settings import Machine, RunSettings
from activeview.perception.devices import choose_device
from activeview.perception.tower import select_float_precision

_MOST_WORKERS, _SAMPLE_BATCHES = 8, 4
_CPU = torch.device("cpu")


class PhotoNetwork(nn.Module):
    """uint8 photos (N, size, size, 3) to features (N, dim)."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: RunSettings, machine: Machine, pretrained: bool) -> None:
        super().__init__()
        self._settings, self.device = settings, choose_device(machine.device)
        self.body = _timm_model(settings, pretrained)
        inputs = resolve_model_data_config(self.body)
        self.register_buffer("mean", 255 * torch.tensor(inputs["mean"]).view(3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(inputs["std"]).view(3, 1, 1))
        self.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        asked = machine.precision
        self._rounded = (
            select_float_precision(self.device) if asked == "auto" else asked
        ) != "fp32"
        usual = 0 if self.device == _CPU else min(_MOST_WORKERS, os.cpu_count() or 0)
        self._workers = usual if machine.workers is None else machine.workers
        self.dim = self._measure_dim()

    def forward(self, photos: Tensor) -> Tensor:
        pixels = (photos.permute(0, 3, 1, 2) - self.mean) / self.deviation
        # bf16 rather than fp16, whose gradients would need scaling.
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._rounded):
            return self.body(pixels).float()

    def batches(self, photos: Photos, training: bool = False) -> "PhotoBatches":
        return PhotoBatches(photos, self._settings, self._workers, training)

    @torch.inference_mode()
    def features(self, photos: Photos) -> np.ndarray:
        self.eval()
        encoded = [self(pixels.to(self.device)).cpu() for pixels, _ in self.batches(photos)]
        return torch.cat(encoded).numpy()

    @torch.no_grad()
    def sample_features(self, batches: "PhotoBatches") -> Tensor:
        """Those of a few batches, as the heads will meet them in training."""
        self.train()
        with seeded(self._settings.seed):
            sample = islice(batches, _SAMPLE_BATCHES)
            return torch.cat([self(pixels.to(self.device)) for pixels, _ in sample])

    @torch.no_grad()
    def _measure_dim(self) -> int:
        name, size = self._settings.backbone, self._settings.size
        try:
            return int(self.eval()(torch.zeros(1, size, size, 3, device=self.device)).shape[1])
        except (AssertionError, RuntimeError) as error:
            raise SettingError(f"{name} cannot take size {size}: change it ({error})") from error


def _timm_model(settings: RunSettings, pretrained: bool) -> nn.Module:
    backbone = load_backbone(settings.backbone)
    weights = backbone.name.partition(" ")[0]
    if not (isinstance(backbone, ImageBackbone) and timm.is_model(weights)):
        raise SettingError(
            f"only timm's backbones, such as resnet18, train end to end, not {settings.backbone}"
        )

    def create_model() -> nn.Module:
        with seeded(settings.seed):
            return timm.create_model(weights, pretrained=pretrained, num_classes=0)

    with fetching(f"the weights {weights}"):
        return load_cache_first(create_model)


class PhotoBatches(Dataset):
    """In order; or for training, shuffled and augmented anew each time that it is gone through."""

    def __init__(self, photos: Photos, settings: RunSettings, workers: int, training: bool) -> None:
        self._photos, self._settings = photos, settings
        self._workers, self._training = workers, training

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        order = (torch.randperm if self._training else torch.arange)(len(self._photos))
        batches = [batch.tolist() for batch in order.split(self._settings.batch)]
        if self._training and len(batches) > 1 and len(batches[-1]) == 1:
            batches[-2:] = [batches[-2] + batches[-1]]  # batch norm cannot learn from one photo
        # Each batch has its own seed, so that the number of workers changes nothing.
        jobs = list(zip(batches, torch.randint(1 << 62, (len(batches),)).tolist(), strict=True))
        loader = DataLoader(
            self, None, sampler=jobs, num_workers=self._workers, generator=torch.Generator()
        )
        for batch in tqdm(loader, "Photos", unit="batch", leave=False, delay=5):
            if isinstance(batch, PhotoError):
                raise batch
            yield batch

    def __getitem__(self, job: tuple[list[int], int]) -> tuple[Tensor, Tensor] | PhotoError:
        chosen, seed = job
        try:
            photos = [self._photos.read(at, self._settings.size) for at in chosen]
        except PhotoError as error:
            return error  # raised in a worker, it would reach the user wrapped in a traceback
        if self._training:
            count, magnitude = self._settings.augment_count, self._settings.augment_magnitude
            rng = np.random.default_rng(seed)
            photos = [rand_augment(photo, count, magnitude, rng) for photo in photos]
        pixels = np.stack(list(map(np.asarray, photos)))
        return torch.from_numpy(pixels), torch.from_numpy(self._photos.labels[chosen]).long()
