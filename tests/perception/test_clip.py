"""CLIP's names, and its real weights against plain open_clip."""

import os
import pickle
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image

from activeview.assets.datasets import load_catalogue
from activeview.assets.files import MeshSource
from activeview.assets.loading import read_mesh
from activeview.errors import ActiveViewError, SettingError
from activeview.hub import load_cache_first
from activeview.perception import clip_model, tower
from activeview.perception.clip import Clip
from activeview.render import render_views
from tests.perception import tiny_clip


@pytest.mark.parametrize(
    ("name", "architecture", "weights"),
    [
        ("ViT-B/32", "ViT-B-32-quickgelu", "openai"),
        ("ViT-B-32:openai", "ViT-B-32-quickgelu", "openai"),
        ("ViT-B-32-quickgelu", "ViT-B-32-quickgelu", "openai"),
        ("ViT-B/16", "ViT-B-16-quickgelu", "openai"),
        ("ViT-L/14", "ViT-L-14-quickgelu", "openai"),
        ("RN50x64", "RN50x64-quickgelu", "openai"),
        ("MetaCLIP", "ViT-B-32-quickgelu", "metaclip_400m"),
        ("ViT-B/32:metaclip_fullcc", "ViT-B-32-quickgelu", "metaclip_fullcc"),
        ("ViT-B/32:laion2b_s34b_b79k", "ViT-B-32", "laion2b_s34b_b79k"),
    ],
)
def test_a_name_gets_the_activation_that_its_weights_were_trained_with(name, architecture, weights):
    clip = Clip(name)
    assert (clip.architecture, clip.weights) == (architecture, weights)
    assert clip.dim == open_clip.get_model_config(architecture)["embed_dim"]
    assert weights in open_clip.list_pretrained_tags_by_model(architecture)


def test_the_default_name_is_fixed_since_it_keys_every_cache():
    assert Clip("ViT-B/32").name == "ViT-B-32-quickgelu openai (whole frame, bicubic)"


@pytest.mark.parametrize(
    ("name", "message"),
    [("ViT-B32", "closest are ViT-B-32"), ("ViT-B/32:opnai", "openai"), ("ViT-H-14", ":TAG")],
)
def test_a_wrong_name_gets_suggestions(name, message):
    with pytest.raises(SettingError, match=message):
        Clip(name)


def test_a_weights_file_is_known_by_its_bytes(tmp_path):
    path = tmp_path / "a.pt"
    path.write_bytes(b"one")
    first = Clip(f"ViT-B-32:{path}").name
    assert Clip(f"ViT-B-32:{shutil.copy(path, tmp_path / 'b.pt')}").name == first
    path.write_bytes(b"two")
    assert Clip(f"ViT-B-32:{path}").name != first
    tiny_clip.write_config(tmp_path)
    with pytest.raises(ActiveViewError, match=r"cannot load the weights .*a\.pt"):
        Clip(f"ViT-S-32-alt:{path}").encode_texts(["a table"])


def test_a_missing_device_is_explained():
    with pytest.raises(SettingError, match="use auto or cpu"):
        Clip("ViT-B/32", device="cuda:99").encode_texts(["a table"])


def test_real_weights_agree_with_plain_open_clip(monkeypatch):
    chair = next(item for item in load_catalogue().items if item.class_name == "chair")
    images = render_views(read_mesh(MeshSource(chair.file)), [37, 49, 100])
    prompts = ["a chair", "an airplane", "a lamp"]
    model, _, preprocess = load_cache_first(
        lambda: open_clip.create_model_and_transforms("ViT-B-32-quickgelu", "openai")
    )
    with torch.no_grad():
        pixels = torch.stack([preprocess(Image.fromarray(image)) for image in images])
        plain_images = model.eval().encode_image(pixels)
        plain_texts = model.encode_text(open_clip.get_tokenizer("ViT-B-32")(prompts))
    del model

    def agreement(ours, plain):
        return torch.cosine_similarity(torch.from_numpy(ours), plain).min()

    clip_model.shared_model.cache_clear()
    clip, state = Clip("ViT-B/32", device="cpu"), torch.get_rng_state()
    found, texts = clip.encode_images(images), clip.encode_texts(prompts)
    assert torch.equal(torch.get_rng_state(), state)
    assert (clip.precision == "int8") == bool(tower.get_int8_isa())
    assert agreement(found, plain_images) > (0.999 if tower.get_int8_isa() == "vnni" else 0.998)
    assert agreement(texts, plain_texts) > 0.99999
    assert np.argmax(texts @ found[1] / np.linalg.norm(texts, axis=1)) == 0

    # Whatever this processor prefers, the rounded path and its fallback both run.
    monkeypatch.setattr(tower, "get_int8_isa", lambda: None)
    monkeypatch.setattr(tower, "select_float_precision", lambda device: "bf16")
    for bar, precision, least in [(0.998, "bf16", 0.998), (1.1, "fp32", 0.9999)]:
        monkeypatch.setattr(tower, "_SOUND_COSINE", bar)
        del clip.tower._chosen
        assert clip.precision == precision
        assert agreement(clip.encode_images(images), plain_images) > least
    clip_model.shared_model.cache_clear()


@pytest.mark.parametrize("suffix", [".pt", ".bin", ".npz", ".npy", ".safetensors"])
def test_a_weights_file_never_runs_its_pickles(tmp_path, suffix):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    tiny_clip.write(tmp_path)
    path, arrays = tmp_path / f"trap{suffix}", np.array([Trap()])
    if suffix == ".npz":
        np.savez(path, **{"params/img/embedding/kernel": arrays})
    elif suffix == ".npy":
        np.save(path, arrays)
    elif suffix == ".bin":
        path.write_bytes(pickle.dumps(Trap(), 2))
    else:
        torch.save({"state_dict": Trap()}, path)
    with pytest.raises(ActiveViewError, match="cannot load the weights") as raised:
        Clip(f"Tiny:{path}").encode_texts(["a table"])
    assert not (tmp_path / "ran").exists()
    assert "\n" not in str(raised.value) and "huggingface" not in str(raised.value)


def test_no_network_and_no_weights_end_in_one_line(tmp_path):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{refusing.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path),
            "no_proxy": "127.0.0.1",
        }
        command = [Path(sys.executable).with_name("activeview"), "prepare"]
        ended = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1
    assert "reach huggingface.co once, or name a file" in line
