"""How an episode's object is judged known or unknown."""

from dataclasses import dataclass
from pathlib import Path

# For the shipped agent: a text score that about 95% of the starter data's val objects reach when
# their names are in the vocabulary.
TEXT_THRESHOLD = -2.0


@dataclass(frozen=True)
class JudgeSettings:
    attributes: Path | None = None
    """With --unknown-classes: the classes' attributes, from `activeview osr attributes` or a CSV
    table. Without them, they come from a built-in list."""
    heads: bool = True
    """With --unknown-classes: also learn from the train split, if it has every known class.
    Otherwise the unknown score comes from text alone."""
