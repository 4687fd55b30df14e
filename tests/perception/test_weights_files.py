"""`ARCHITECTURE:PATH` against plain open_clip, on tiny models with random weights."""

import hashlib
import json
import math

import numpy as np
import open_clip
import pytest
import torch
from safetensors.torch import save_file

from activeview.errors import ActiveViewError, SettingError
from activeview.perception.clip import Clip
from activeview.perception.logits import compute_class_probabilities
from activeview.perception.settings import ViewSettings
from activeview.perception.source import Source
from tests.perception import tiny_clip

IMAGES = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
PROMPTS = ["a chair", "an airplane", "a lamp"]
HALF = (0.5, 0.5, 0.5)


def normalize_images(mean=open_clip.OPENAI_DATASET_MEAN, std=open_clip.OPENAI_DATASET_STD):
    return torch.from_numpy((IMAGES / 255 - mean) / std).float().permute(0, 3, 1, 2)


def make_source(name):
    return Source(ViewSettings(encoder=name, precision="fp32", device="cpu"), {}, 1)


@pytest.fixture
def weights_path(tmp_path):
    """A file that is only hashed."""
    (tmp_path / "weights.pt").write_bytes(b"weights")
    return tmp_path / "weights.pt"


def test_probabilities_own_normalization_scale_and_bias(tmp_path, monkeypatch):
    name, model = tiny_clip.write(tmp_path, "TinySigmoid", model_config={"init_logit_bias": -10})
    model.logit_scale.fill_(math.log(30))
    save_file(model.state_dict(), tmp_path / "TinySigmoid.safetensors")
    tiny_clip.write_config(tmp_path, HALF, HALF)
    logits, _ = model.get_logits(normalize_images(HALF, HALF), open_clip.tokenize(PROMPTS))

    source = make_source(name)
    actual = compute_class_probabilities(
        source.image_features(IMAGES), source.text_features(PROMPTS)
    )
    np.testing.assert_allclose(actual, logits.softmax(dim=1), atol=1e-4)

    monkeypatch.delattr(Clip, "_model")  # a warm cache needs no model
    assert make_source(name).text_features(PROMPTS).logit_scale == pytest.approx(30)


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [
        ("ViT-B-32", ""),
        ("ViT-B-16-SigLIP", ", mean (0.5, 0.5, 0.5), std (0.5, 0.5, 0.5)"),
        ("MobileCLIP-S1", ", mean (0.0, 0.0, 0.0), std (1.0, 1.0, 1.0)"),
    ],
)
def test_cache_key_normalization_of_tags(weights_path, architecture, expected):
    digest = hashlib.sha256(b"weights").hexdigest()[:32]
    actual = Clip(f"{architecture}:{weights_path}").name
    assert actual == f"{architecture} {digest} (whole frame, bicubic{expected})"


@pytest.mark.parametrize(
    ("architecture", "cause"), [("ViT-L-14", "disagree"), ("ViT-S-32", "no pretrained tag")]
)
def test_clip_unknown_normalization(weights_path, architecture, cause):
    with pytest.raises(SettingError, match=f"{cause}.*open_clip_config.json") as raised:
        Clip(f"{architecture}:{weights_path}")
    example = str(raised.value).partition("that file is ")[2]
    weights_path.with_name("open_clip_config.json").write_text(example)
    assert Clip(f"{architecture}:{weights_path}").name.endswith("(whole frame, bicubic)")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ([], "needs a preprocess_cfg"),
        ({"preprocess_cfg": {"mean": 0.5, "std": HALF}}, "needs a preprocess_cfg"),
        ({"preprocess_cfg": {"mean": HALF, "std": [0, 0, 0]}}, "needs a preprocess_cfg"),
        ({"preprocess_cfg": {"mean": HALF, "std": HALF}, "model_cfg": {"embed_dim": 8}}, "dim 8"),
    ],
)
def test_clip_invalid_config(weights_path, config, cause):
    weights_path.with_name("open_clip_config.json").write_text(json.dumps(config))
    with pytest.raises(ActiveViewError, match=cause):
        Clip(f"ViT-B-32:{weights_path}")


def test_clip_quick_gelu_in_config(weights_path):
    config = {"preprocess_cfg": {"mean": HALF, "std": HALF}, "model_cfg": {"quick_gelu": True}}
    weights_path.with_name("open_clip_config.json").write_text(json.dumps(config))
    assert Clip(f"ViT-B-32:{weights_path}").architecture == "ViT-B-32-quickgelu"


def test_clip_audio_architecture(weights_path):
    with pytest.raises(SettingError, match="images and texts"):
        Clip(f"CLAP-HTSAT-tiny:{weights_path}")


def test_clip_symlink_to_blob_without_suffix(tmp_path):
    _, model = tiny_clip.write(tmp_path)
    blob_path = (tmp_path / "Tiny.safetensors").rename(tmp_path / "0123abcd")
    (tmp_path / "snapshot").mkdir()
    link_path = tmp_path / "snapshot/open_clip_model.safetensors"
    link_path.symlink_to(blob_path)
    tiny_clip.write_config(link_path.parent, HALF, HALF)
    actual = Clip(f"Tiny:{link_path}", "fp32", "cpu").encode_images(IMAGES)
    np.testing.assert_allclose(actual, model.encode_image(normalize_images(HALF, HALF)), atol=1e-4)


def test_clip_missing_tokenizer(tmp_path):
    (tmp_path / "empty").mkdir()
    text = {"hf_tokenizer_name": str(tmp_path / "empty")}
    name, _ = tiny_clip.write(tmp_path, "TinyTokenizer", text=text)
    with pytest.raises(ActiveViewError, match="cannot load the tokenizer of TinyTokenizer"):
        Clip(name).encode_texts(PROMPTS)


def test_clip_coca(tmp_path):
    vision = {"attentional_pool": True, "attn_pooler_heads": 2, "output_tokens": True}
    text = {"context_length": 76, "width": 32, "embed_cls": True, "output_tokens": True}
    decoder = tiny_clip.TEXT | {"context_length": 76, "width": 32}
    config = {"custom_text": True, "multimodal_cfg": decoder}
    name, model = tiny_clip.write(tmp_path, "coca_tiny", False, vision, text, config)
    assert isinstance(model, open_clip.CoCa)
    clip = Clip(name, "fp32", "cpu")
    expected_texts = model.encode_text(open_clip.get_tokenizer("coca_tiny")(PROMPTS))
    expected_images = model.encode_image(normalize_images())
    np.testing.assert_allclose(clip.encode_texts(PROMPTS), expected_texts, atol=1e-4)
    np.testing.assert_allclose(clip.encode_images(IMAGES), expected_images, atol=1e-4)
    bf16_images = Clip(name, "bf16", "cpu").encode_images(IMAGES)
    np.testing.assert_allclose(bf16_images, expected_images, atol=0.05)
