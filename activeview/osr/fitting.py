"""One training loop, for heads on frozen features and for a backbone end to end."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from activeview.errors import DataError, SettingError, require_indices
from activeview.osr.heads import Heads
from activeview.osr.settings import HeadSettings
from activeview.run_files import History

Batches = Iterable[tuple[Tensor, Tensor]]

_MOMENTUM = 0.9
_COLUMNS = ("epoch", "loss", "accuracy", "val_loss", "val_accuracy")


@contextmanager
def seeded(*keys: int) -> Iterator[None]:
    """Torch draws from `keys` alone, and the caller's own stream is left as it was."""
    with torch.random.fork_rng():
        torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))
        yield


class Trainer:
    """Trains `heads` on what `backbone` makes of the inputs, and keeps the best epoch on val."""

    def __init__(
        self,
        backbone: nn.Module,
        heads: Heads,
        prototypes: np.ndarray | None,
        train: Batches,
        val: Batches,
    ) -> None:
        self._train, self._val = train, val
        self.backbone, self.heads, self.settings = backbone, heads, heads.settings
        self.network = nn.ModuleDict({"backbone": backbone, "heads": heads})
        self.device = heads.centre.device
        self.history: History = []
        self._best: dict[str, Tensor] = {}
        self._prototypes = (
            None if prototypes is None else torch.tensor(prototypes).float().to(self.device)
        )
        parameters, rate = self.network.parameters(), self.settings.learning_rate
        decay = self.settings.weight_decay
        self._optimiser = (
            torch.optim.SGD(parameters, rate, _MOMENTUM, weight_decay=decay)
            if self.settings.optimiser == "sgd"
            else torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)
        )

    def fit(self, after_epoch: Callable[[], None] = lambda: None) -> None:
        """Run the epochs that remain, and leave the network as it was in the best."""
        epochs, done = self.settings.epochs, len(self.history)
        with tqdm(total=epochs, initial=done, desc="Training", unit="epoch", delay=2) as bar:
            for number in range(done, epochs):
                # Seeded by the epoch, so that a resumed run is the same as an unbroken one.
                with seeded(self.settings.seed, number + 1):
                    self._run_epoch(number)
                after_epoch()
                bar.set_postfix_str(f"val {self.history[-1]['val_accuracy']:.1%}", refresh=False)
                bar.update()
        self.network.load_state_dict(self._best)
        self.network.eval()

    def state(self) -> dict[str, Tensor]:
        parts = {"network": self.network.state_dict(), "best": self._best}
        for at, moments in self._optimiser.state_dict()["state"].items():
            parts[f"optimiser{at}"] = moments
        return {
            f"{part}/{name}": tensor.contiguous()
            for part, tensors in parts.items()
            for name, tensor in tensors.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in state.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = tensor
        self.network.load_state_dict(parts.pop("network"))
        self._best = parts.pop("best")
        moments = {int(part.removeprefix("optimiser")): kept for part, kept in parts.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})

    def _run_epoch(self, number: int) -> None:
        remaining = (1 + math.cos(math.pi * number / self.settings.epochs)) / 2
        self._optimiser.param_groups[0]["lr"] = self.settings.learning_rate * remaining
        figures = [
            number + 1,
            *self._run_pass(self._train, True),
            *self._run_pass(self._val, False),
        ]
        if not np.isfinite(figures).all():
            raise SettingError(f"the loss diverged in epoch {number + 1}: lower learning_rate")
        epoch = dict(zip(_COLUMNS, figures, strict=True))
        if all(epoch["val_loss"] < earlier["val_loss"] for earlier in self.history):
            self._best = {name: value.clone() for name, value in self.network.state_dict().items()}
        self.history.append(epoch)

    def _run_pass(self, batches: Batches, learn: bool) -> list[float]:
        """The mean loss and the accuracy."""
        self.network.train(learn)
        sums, count = torch.zeros(2, device=self.device), 0
        with torch.set_grad_enabled(learn):
            for inputs, labels in batches:
                features = self.backbone(inputs.to(self.device))
                loss, right = self.heads.loss(features, labels.to(self.device), self._prototypes)
                if learn:
                    self._optimiser.zero_grad()
                    loss.backward()
                    self._optimiser.step()
                sums += len(labels) * torch.stack([loss.detach(), right])
                count += len(labels)
        return (sums / count).tolist()


class FeatureBatches:
    """Shuffled anew each time that it is gone through."""

    def __init__(self, features: np.ndarray, labels: np.ndarray, batch: int) -> None:
        self.features = torch.tensor(features, dtype=torch.float32)
        self.labels, self._batch = torch.tensor(labels, dtype=torch.int64), batch

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for chosen in torch.randperm(len(self.labels)).split(self._batch):
            yield self.features[chosen], self.labels[chosen]


def new_heads(
    dim: int, classes: int, prototypes: np.ndarray | None, settings: HeadSettings
) -> Heads:
    with seeded(settings.seed, 0):
        return Heads(dim, classes, 0 if prototypes is None else prototypes.shape[1], settings)


def head_trainer(
    train: FeatureBatches,
    val: FeatureBatches,
    classes: int,
    prototypes: np.ndarray | None,
    settings: HeadSettings,
) -> Trainer:
    heads = new_heads(train.features.shape[1], classes, prototypes, settings)
    heads.standardise_on(train.features)
    return Trainer(nn.Identity(), heads, prototypes, train, val)


def train_heads(
    features: np.ndarray,
    labels: np.ndarray,
    val_features: np.ndarray,
    val_labels: np.ndarray,
    prototypes: np.ndarray | None = None,
    settings: HeadSettings | None = None,
) -> Heads:
    """Heads for features (N, dim) of known classes. `prototypes` is bool (classes, attributes)."""
    settings = settings or HeadSettings()
    classes = int(np.max(labels, initial=0)) + 1 if prototypes is None else len(prototypes)
    dim = np.shape(features)[-1]
    for prefix, rows, answers in (("", features, labels), ("val_", val_features, val_labels)):
        if np.shape(rows) != (len(answers), dim) or not len(rows) or not np.isfinite(rows).all():
            raise DataError(
                f"{prefix}features must hold a finite row of {dim} numbers for each of the "
                f"{len(answers)} {prefix}labels, and at least one; their shape is {np.shape(rows)}"
            )
        require_indices(f"{prefix}labels", answers, classes, len(rows))
    train = FeatureBatches(features, labels, settings.batch)
    val = FeatureBatches(val_features, val_labels, settings.batch)
    trainer = head_trainer(train, val, classes, prototypes, settings)
    trainer.fit()
    return trainer.heads
