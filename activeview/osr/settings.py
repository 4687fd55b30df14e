"""The open-set models' sizes and training recipes, and the paper's values for them."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from activeview.errors import require_choice, require_range


@dataclass(frozen=True)
class HeadSettings:
    seed: int = 0
    """The same seed gives the same run."""
    classifier: Literal["softmax", "arpl", "kpf"] = "softmax"
    """How the class head makes its logits."""
    epochs: int = 40
    """Passes over the training data. The one with the lowest validation loss is kept."""
    batch: int = 128
    """Samples in a gradient step."""
    optimiser: Literal["adam", "sgd"] = "adam"
    """sgd has momentum 0.9."""
    learning_rate: float = 3e-3
    """At the start. It falls to zero along a cosine."""
    weight_decay: float = 1e-4
    """On every parameter."""
    hidden: int = 512
    """The width of each head."""
    dropout: float = 0.5
    """On the feature that the heads read."""
    label_smoothing: float = 0.3
    """Of the class loss."""
    attribute_weight: float = 0.5
    """Of the attribute loss, which is summed over attributes: the paper's lambda."""

    def __post_init__(self) -> None:
        require_choice("classifier", self.classifier, ["softmax", "arpl", "kpf"])
        require_choice("optimiser", self.optimiser, ["adam", "sgd"])
        require_range("seed", self.seed, 0, 2**32 - 1)
        require_range("epochs", self.epochs, 1, 10**6)
        require_range("batch", self.batch, 2, 1 << 20)
        require_range("hidden", self.hidden, 1, 16384)
        require_range("learning_rate", self.learning_rate, 1e-9, 1.0)
        require_range("attribute_weight", self.attribute_weight, 1e-6, 1000.0)
        require_range("weight_decay", self.weight_decay, 0.0, 1.0)
        for name in ("dropout", "label_smoothing"):
            require_range(name, getattr(self, name), 0.0, 0.99)


@dataclass(frozen=True)
class RunSettings(HeadSettings):
    preset: Literal["default", "resnet50", "resnet18"] = "default"
    """What the other settings start from. The ResNets are the paper's recipes, for a GPU."""
    backbone: str = "dinov2-small"
    """dinov2-small, resnet50, resnet18, clip, or any name of timm or open_clip."""
    end_to_end: bool = False
    """Train the backbone too, which must be of timm. Otherwise its features are cached."""
    pretrained: bool = True
    """End to end: start from timm's weights rather than random ones."""
    size: int = 224
    """End to end: the side that photos are scaled to."""
    augment_count: int = 6
    """End to end: RandAugment's n, the changes made to each photo."""
    augment_magnitude: int = 30
    """End to end: RandAugment's m, out of 30."""
    groups: int = 5
    """How many groups of classes MCAS's hierarchy has."""
    shared: float = 0.9
    """MCAS masks an attribute that more than this share of a group's classes have."""
    accept: float = 0.95
    """The share of validation photos that the thresholds accept as known."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("preset", self.preset, ["default", "resnet50", "resnet18"])
        require_range("size", self.size, 32, 2048)
        require_range("augment_count", self.augment_count, 0, 100)
        require_range("augment_magnitude", self.augment_magnitude, 0, 30)
        require_range("groups", self.groups, 1, 10**6)
        require_range("shared", self.shared, 0.0, 1.0)
        require_range("accept", self.accept, 0.01, 1.0)

    def departures(self) -> dict[str, Any]:
        """The settings that are not the preset's."""
        usual = asdict(PRESETS[self.preset])
        return {name: value for name, value in asdict(self).items() if value != usual[name]}


END_TO_END_ONLY = ("pretrained", "size", "augment_count", "augment_magnitude")
_PAPER = RunSettings(
    end_to_end=True, epochs=200, optimiser="sgd", learning_rate=5e-4, weight_decay=1e-4, shared=0.75
)
PRESETS = {
    "default": RunSettings(),
    "resnet50": replace(_PAPER, preset="resnet50", backbone="resnet50", size=448, batch=32),
    "resnet18": replace(_PAPER, preset="resnet18", backbone="resnet18", size=224, batch=128),
}


@dataclass(frozen=True)
class Machine:
    """How the work is done. A run may be resumed or scored with other values."""

    device: str = "auto"
    """Where torch computes: auto, cpu, cuda or cuda:N."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """Of the backbone. auto takes the fastest."""
    workers: int | None = None
    """End to end: processes that read photos. Without it, up to 8 for a GPU and none for a CPU."""

    def __post_init__(self) -> None:
        require_choice("precision", self.precision, ["auto", "fp32", "bf16"])
        if self.workers is not None:
            require_range("workers", self.workers, 0, 256)


@dataclass(frozen=True)
class PhotoSource:
    data: Path
    """CUB, Stanford Cars, FGVC-Aircraft, AWA2, LAD, or a folder with a subfolder for each class."""
    splits: Path | None = None
    """A split file of the Semantic Shift Benchmark, which names the known and unknown classes."""
    known: str | None = None
    """In place of that: the known classes, with commas between. The others are unknown."""
