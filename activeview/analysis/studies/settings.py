"""What a study looks at, besides the environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from activeview.errors import require_range


@dataclass(frozen=True)
class StudySettings:
    split: Literal["train", "val", "test", "all"] = "test"
    """Where the objects come from."""
    classes: str | Sequence[str] = ""
    """Study only the objects of these classes, with commas between. The vocabulary stays whole."""
    per_class: int | None = None
    """Study at most this many objects of each class: always the same ones."""
    encoders: str | Sequence[str] = ""
    """The encoders that viewpoints, best-view and occlusion compare, with commas between.
    Without it, --encoder."""
    starts: int | None = None
    """Episodes for each object. Without it 24, or 1 to navigate."""
    seed: int = 0
    """Of the episodes."""

    def __post_init__(self) -> None:
        if self.per_class is not None:
            require_range("per_class", self.per_class, 1, 10**9)
        if self.starts is not None:
            require_range("starts", self.starts, 1, 10_000)
        require_range("seed", self.seed, 0, 2**32 - 1)


def listed(names: str | Sequence[str]) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))
