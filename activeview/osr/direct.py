"""The multimodal model as a classifier: shown a photo and every class's name, it picks one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from activeview.errors import require_range
from activeview.osr.questions import Interview, ModelSettings, Pictures, Question, ask
from activeview.perception.vocabulary import prompt

INSTRUCTION = (
    "Please complete the fine-grained image classification task. Below is a picture of {subject}; "
    "please select the label that best matches the image from the options below: {options}."
)
_OPENING = "The label is:"
_ANSWER_TOKENS = 24
# The list of classes makes each prompt long, and the answers are short.
_BATCH = 8


@dataclass(frozen=True, eq=False)
class DirectAnswers:
    """`predictions` index the classes, and are -1 where an answer names none or several."""

    answers: tuple[str, ...]
    predictions: np.ndarray
    labels: np.ndarray

    @property
    def in_vocabulary(self) -> float:
        """The share of answers that name one class."""
        return float(np.mean(self.predictions >= 0))

    @property
    def accuracy(self) -> float | None:
        """Among those answers only, as the paper scores it. None if there are none."""
        named = self.predictions >= 0
        return float(np.mean((self.predictions == self.labels)[named])) if named.any() else None

    @property
    def overall_accuracy(self) -> float:
        """With every other answer counted as wrong."""
        return self.in_vocabulary * (self.accuracy or 0.0)

    def figures(self) -> dict[str, float | None]:
        shares = ("accuracy", "in_vocabulary", "overall_accuracy")
        return {"photos": len(self.answers)} | {name: getattr(self, name) for name in shares}


def classify_directly(
    model_name: str,
    photos: Pictures,
    classes: Sequence[str],
    *,
    subject: str = "object",
    limit: int | None = None,
    seed: int = 0,
    precision: str = "auto",
    device: str = "auto",
) -> DirectAnswers:
    """Ask about every photo, or a seeded sample of `limit`. `subject` is a noun such as "bird"."""
    if limit is not None:
        require_range("limit", limit, 1, 1 << 30)
    chosen = np.random.default_rng(seed).permutation(len(photos.labels))[:limit]
    text = INSTRUCTION.format(subject=prompt(subject), options=", ".join(classes))
    question = Question(text, _ANSWER_TOKENS, opening=_OPENING)
    settings = ModelSettings(model_name, precision, device, _BATCH)
    replies = ask(settings, [Interview(at, (question,)) for at in chosen.tolist()], photos)
    answers = tuple(reply.removeprefix(_OPENING).strip() for (reply,) in replies)
    predictions = np.array([named_class(answer, classes) for answer in answers])
    return DirectAnswers(answers, predictions, np.asarray(photos.labels)[chosen])


def named_class(answer: str, classes: Sequence[str]) -> int:
    """The one class that an answer's first line names, or -1. A coffee table is no table."""
    rest, named = _words(answer.partition("\n")[0]), []
    for name, at in sorted(
        ((_words(name), at) for at, name in enumerate(classes)), key=lambda pair: -len(pair[0])
    ):
        if name in rest:
            rest = rest.replace(name, " | ")
            named.append(at)
    return named[0] if len(named) == 1 else -1


def _words(text: str) -> str:
    """Padded with spaces. "Brewer's Blackbird" is how models write CUB's Brewer_Blackbird."""
    words = re.findall(r"[^\W_]+", re.sub(r"['\u2019]s\b", "", text.casefold()))
    return f" {' '.join(words)} "
