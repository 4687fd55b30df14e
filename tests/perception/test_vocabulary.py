"""The prompts that class names become."""

import pytest

from activeview.assets.datasets import load_catalogue
from activeview.assets.shapenet import SYNSETS
from activeview.perception.vocabulary import prompt

SINGULAR_PROMPTS = (
    "a table, an airplane, an oven, an umbrella, an urn, a urinal, a unicycle, a utensil, "
    "a ukulele, a usb stick, a ewer, an hourglass, a house, an xbox, a xylophone, an Easel, "
    "an suv, an SUV, an lcd monitor, an led lamp, an mp3 player, an rv, an f-16, an x-ray, "
    "a tv stand, a t-shirt, a u-boat, a ufo, a uav, a st bernard, a shy dog, an ax, an 8 ball, "
    "an 18 wheeler, a 180 degree lens, a 3d printer, a bus, a glass, a cactus, an iris, a canvas, "
    "a gps, a chest of drawers, a pair of scissors, a glasses case, a water bottle, a trash can"
)


@pytest.mark.parametrize("expected", SINGULAR_PROMPTS.split(", "))
def test_prompt_singular_noun(expected):
    assert prompt(expected.split(" ", 1)[1]) == expected
    assert prompt(expected) == expected


@pytest.mark.parametrize("name", ["scissors", "headphones", "blue jeans", "glasses, round"])
def test_prompt_plural_only_noun(name):
    assert prompt(name) == prompt(f"a {name}") == f"a pair of {name}"


@pytest.mark.parametrize(
    "name",
    ["stairs", "clothes", "wine glasses", "skis", "gym equipment", "silverware", "the moon"],
)
def test_prompt_without_indefinite_article(name):
    assert prompt(name) == name


def test_prompt_built_in_classes():
    names = {*SYNSETS.values(), *(item.class_name for item in load_catalogue().items)}
    actual = {prompt(name) for name in names if prompt(name) != f"a {name}"}
    expected = {"an airplane", "an armchair", "an earphone", "an umbrella"}
    assert actual == expected | {"a pair of headphones", "a pair of scissors"}


def test_select_extra_class_with_article():
    vocabulary = load_catalogue().select("train", ["chair"], ["a chair", "an owl"]).vocabulary
    assert list(map(prompt, vocabulary)) == ["a chair", "an owl"]
