"""A stand-in for the multimodal model, which names the colour that it is shown."""

import random
from typing import NamedTuple

import numpy as np
from PIL import Image

PARTS = ("lid", "leg", "arm", "knob", "rim", "side", "top", "foot", "door", "hinge", "seam", "tip")
COLOURS = ("red", "green", "blue")


class Swatches(NamedTuple):
    colours: list[tuple[int, int, int]]
    labels: np.ndarray

    def read(self, at):
        return Image.new("RGB", (8, 8), self.colours[at])


def install(monkeypatch, fail_after=None, reply=None):
    """Returns the list that gets each (colour, question) asked."""
    asked = []

    def answer(images, questions):
        if fail_after is not None and len(asked) >= fail_after:
            raise KeyboardInterrupt
        colours = [COLOURS[np.mean(image, axis=(0, 1)).argmax()] for image in images]
        pairs = list(zip(colours or ["plain"] * len(questions), questions, strict=True))
        asked.extend(pairs)
        return [(reply or _listing)(*pair) for pair in pairs]

    class Painter:
        def __init__(self, settings):
            pass

        def looking_at(self, images):
            return lambda questions: answer(images, questions)

    monkeypatch.setattr("activeview.osr.describer.Describer", Painter)
    return asked


def _listing(colour, question):
    parts = random.Random(question.seed).sample(PARTS, 6)
    return "".join(f"{number}. has a {colour} {part}\n" for number, part in enumerate(parts, 1))
