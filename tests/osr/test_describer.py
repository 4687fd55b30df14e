"""The real models, at their smallest."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from activeview.errors import ActiveViewError
from activeview.osr.describer import TEMPERATURE, Describer, _SeededSampler
from activeview.osr.questions import ModelSettings, Question
from activeview.osr.sentences import embed_sentences


def test_smolvlm_sees_each_picture_once_and_answers_about_it():
    describer = Describer(ModelSettings("HuggingFaceTB/SmolVLM-256M-Instruct", device="cpu"))
    tiles = []
    describer._model.model.connector.register_forward_pre_hook(lambda _, x: tiles.append(len(x[0])))
    answer = describer.looking_at([Image.new("RGB", (64, 48), name) for name in ("red", "blue")])
    short = Question("What colour is this?", 2, opening="The colour is")
    long = Question("Name the colour that fills this picture.", 2, ("Hello.", "Hello!"), "It is")
    for questions in ([short, long], [long, short]):
        first, second = answer(questions)
        assert "red" in first.lower() and "blue" in second.lower()
    assert tiles == [2]
    (blind,) = describer.looking_at([])([Question("Count to five.", 2, opening="1, 2, 3,")])
    assert blind == "1, 2, 3, 4"  # with no line break, as it was cut short


def test_sampling_follows_the_probabilities_whatever_the_batch():
    def sample(seeds):
        scores = torch.full((len(seeds), 50), -torch.inf)
        scores[:, [7, 3]] = TEMPERATURE * torch.tensor([0.75, 0.25]).log()
        return _SeededSampler(seeds)(None, scores).argmax(1).tolist()

    seeds = [str(number) for number in range(2000)]
    tokens = sample(seeds)
    assert set(tokens) == {3, 7} and tokens.count(7) == pytest.approx(1500, abs=60)
    assert sample(seeds[::-7]) == tokens[::-7]
    assert set(sample([None] * 50)) == {7}


def test_a_models_own_code_is_never_run(tmp_path):
    auto_map = {"AutoConfig": "own.Config", "AutoModelForImageTextToText": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": auto_map}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ActiveViewError, match="would run code"):
        Describer(ModelSettings(str(tmp_path)))
    assert not (tmp_path / "ran").exists()


def test_sentences_of_one_meaning_are_near_whatever_pads_them():
    texts = ["has a red beak", "its beak is red", "has four wooden legs and a very tall back"]
    points = embed_sentences(texts)
    assert points[0] @ points[1] > points[0] @ points[2] + 0.1
    np.testing.assert_allclose(embed_sentences(texts[:1])[0], points[0], atol=1e-5)
