"""Short visual descriptions of each class, from a multimodal model that is shown its pictures."""

import logging
import math
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, zip_longest

import numpy as np

from activeview.errors import DataError, require_choice, require_range
from activeview.osr.questions import Interview, ModelSettings, Pictures, Question, ask

log = logging.getLogger(__name__)

TEMPLATES = (
    "Describe the visual features for the {} in the photo, list 6 pieces.",
    "Describe what the {} looks like in the photo, list 6 pieces.",
    "Visually describe the {} in the photo, list 6 pieces.",
    "Describe the visual attributes for the {} in the photo, list 6 pieces.",
)
# Far from any likely class, so that a line copied from it can be told from one that was seen.
EXAMPLE_CLASS = "pineapple"
EXAMPLE = (
    "has spiky leaves",
    "has a golden rind",
    "has an oval body",
    "has a diamond pattern",
    "has a rough surface",
    "has a flat base",
)
MAX_DESCRIPTORS = 100
MAX_CLASSES = 5000
_PIECES = len(EXAMPLE)
_ANSWER_TOKENS = 72
_OPENING = "1. has"  # left to start by itself, a small model writes a paragraph
_MAX_WORDS = 12
_MARKER = re.compile(r"^\s*(?:\d+\s*[.):](?!\d)|[-*\u2022](?!\*))\s*")
_NOT_A_FEATURE = re.compile(r"\b(?:not|no|cannot|\w+n't|background|photo|image|picture)\b")
_FILLER = frozenset({"a", "an", "the", "this", "has", "have", "is", "are", "of", "and"})


@dataclass(frozen=True)
class DescriptorSettings(ModelSettings):
    descriptors: int = MAX_DESCRIPTORS
    """The most descriptors that a class gets, up to 100. Each picture gives up to 24."""
    prompts: int = len(TEMPLATES)
    """How many of the four templates to use. Each picture is asked about four times either way."""
    seed: int = 0
    """Decides the pictures, the answers and the clusters."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("descriptors", self.descriptors, 1, MAX_DESCRIPTORS)
        require_choice("prompts", self.prompts, range(1, len(TEMPLATES) + 1))
        require_range("seed", self.seed, 0, 2**32 - 1)


def describe_classes(
    classes: Sequence[str], pictures: Pictures | None, settings: DescriptorSettings
) -> dict[str, list[str]]:
    """Each class's descriptors, repeats included. Without pictures, from its name alone."""
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise DataError(
            f"attributes tell classes apart: give 2 to {MAX_CLASSES:,}, not {len(classes):,}"
        )
    rounds = math.ceil(settings.descriptors / (_PIECES * len(TEMPLATES)))
    shown: dict[str, Sequence[int | None]] = {}
    for label, name in enumerate(classes):
        if pictures is not None and label in pictures.labels:
            shown[name] = _choose_pictures(pictures, label, name, rounds, settings.seed)
    unseen = {name: [None] * rounds for name in classes if name not in shown}
    if unseen and pictures is not None:  # indoors, a base class may be in no training home
        log.warning("described by name alone, for want of pictures: %s", ", ".join(unseen))
    described = _describe(shown, pictures, settings) | _describe(unseen, None, settings)
    return {name: described[name] for name in classes}


def _describe(
    shown: Mapping[str, Sequence[int | None]],
    pictures: Pictures | None,
    settings: DescriptorSettings,
) -> dict[str, list[str]]:
    interviews = [
        _interview(name, at, turn, settings)
        for name in shown
        for turn, at in enumerate(shown[name])
    ]
    replies, described = iter(ask(settings, interviews, pictures)), {}
    for name, own in shown.items():
        lists = [clean(answer, name) for answers in islice(replies, len(own)) for answer in answers]
        # Every answer's first piece, then every second one: a cut costs no template or picture.
        pieces = [piece for rank in zip_longest(*lists) for piece in rank if piece]
        if not pieces:
            raise DataError(
                f"{settings.model} wrote no usable descriptor for {name}: ask for more "
                "descriptors, or name a larger model"
            )
        described[name] = pieces[: settings.descriptors]
    return described


def clean(answer: str, name: str) -> list[str]:
    """An answer's distinct descriptors, without the class's name or lines from the example."""
    spelling = r"(?:'s)?[\W_]*".join(re.findall(r"[^\W_]+", name.lower())) or re.escape(name)
    naming = rf"(?<![\w-])(?:the )?{spelling}(?:'s|e?s)?(?![\w-])"
    # What follows the last line break was cut short.
    lines = answer.lower().replace("\u2019", "'").split("\n")[:-1]
    found = [_descriptor(_MARKER.sub("", line), naming) for line in lines if _MARKER.match(line)]
    if EXAMPLE_CLASS not in name.lower():
        found = [text for text in found if text not in EXAMPLE and EXAMPLE_CLASS not in text]
    return list(dict.fromkeys(filter(None, found)))[:_PIECES]


def _descriptor(line: str, naming: str) -> str:
    """Empty if the line says nothing about how the class looks. `naming` is a pattern."""
    text = re.sub(r'[*_"`]|\(.*?\)', "", line).rpartition(": ")[2]
    text = " ".join(re.split(r"[.;!](?:\s|$)", text)[0].split()).strip(",:")
    text = re.sub(rf" (?:of|on|in|to|for|with|around) (?:an? |this )?{naming}$", "", text)
    if re.search(rf"{naming}$", text):  # "has a wooden chair" would leave "has a wooden"
        return ""
    words = re.sub(rf"^it |{naming}", "", text).split()
    useless = len(words) > _MAX_WORDS or _FILLER.issuperset(words) or _NOT_A_FEATURE.search(text)
    return "" if useless else " ".join(words)


def _interview(
    name: str, picture: int | None, turn: int, settings: DescriptorSettings
) -> Interview:
    """A question's seed leaves out the number of templates, so runs share their cached answers."""
    listed = "\n".join(f"{number}. {text}" for number, text in enumerate(EXAMPLE, 1))
    questions = []
    for slot in range(len(TEMPLATES)):
        repeat, which = divmod(slot, settings.prompts)
        template = TEMPLATES[which]
        if picture is None:
            template = template.replace(" in the photo", "")
        example = (template.format(EXAMPLE_CLASS), listed)
        seed = f"{settings.seed} {name} {turn} {which} {repeat}"
        questions.append(Question(template.format(name), _ANSWER_TOKENS, example, _OPENING, seed))
    return Interview(picture, tuple(questions))


def _choose_pictures(pictures: Pictures, label: int, name: str, count: int, seed: int) -> list[int]:
    """A larger count adds to a smaller one's choice. Too few pictures are shown again."""
    members = np.flatnonzero(pictures.labels == label).tolist()
    random.Random(f"{seed} {name}").shuffle(members)
    readable = list(islice((at for at in members if _is_readable(pictures, at)), count))
    if not readable:
        raise DataError(f"{name} has no readable training picture: add some, or use --text-only")
    return list(islice(cycle(readable), count))


def _is_readable(pictures: Pictures, at: int) -> bool:
    try:
        pictures.read(at)
    except DataError as error:
        log.warning("left out %s", error)
        return False
    return True
