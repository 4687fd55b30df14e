"""The shortened towers and int8, against plain open_clip and float64."""

import numpy as np
import open_clip
import pytest
import torch

from activeview.errors import SettingError
from activeview.perception import tower
from activeview.perception.clip import Clip
from activeview.perception.devices import choose_device
from activeview.perception.token_merging import MergingViT
from tests.perception import tiny_clip
from tests.perception.instruction_sets import INT8_ISAS, needs_avx2

IMAGES = np.random.default_rng(0).integers(256, size=(19, 32, 32, 3), dtype=np.uint8)


def plain_features(model):
    mean, std = torch.tensor([open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD])
    pixels = (torch.from_numpy(IMAGES) / 255 - mean) / std
    return model.encode_image(pixels.permute(0, 3, 1, 2)).numpy()


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("name", "changes", "plain"),
    [
        ("Tiny", {}, True),
        ("Gelu", {"quick_gelu": False, "vision": {"head_width": 32, "mlp_ratio": 2.5}}, True),
        ("Pooled", {"vision": {"pool_type": "avg"}, "text": {"no_causal_mask": True}}, False),
        ("Scaled", {"vision": {"ls_init_value": 0.1}, "text": {"pool_type": "last"}}, False),
        ("Convolutions", {"vision": {"layers": [1, 1, 1, 1], "width": 8}}, False),
    ],
)
def test_every_architecture_gives_open_clips_features(tmp_path, name, changes, plain):
    encoder, model = tiny_clip.write(tmp_path, name, **changes)
    expected, exact = plain_features(model), Clip(encoder, "fp32", "cpu")
    assert exact.encode_images(IMAGES) == pytest.approx(expected, abs=1e-4)
    prompts = ["a table", "a chest of drawers with a lamp", "word " * 100]
    for texts in (prompts[:2], prompts):
        wanted = model.encode_text(open_clip.tokenize(texts)).numpy()
        assert exact.encode_texts(texts) == pytest.approx(wanted, abs=1e-4)

    auto = Clip(encoder, "auto", "cpu")
    assert (auto.precision == "int8") == (plain and bool(tower.get_int8_isa()))
    errors = np.linalg.norm(auto.encode_images(IMAGES) - expected, axis=1)
    assert (errors < 0.04 * np.linalg.norm(expected, axis=1)).all()
    if not plain:
        with pytest.raises(SettingError, match="int8 needs a plain ViT"):
            Clip(encoder, "int8", "cpu").encode_images(IMAGES)


@pytest.mark.parametrize("isa", INT8_ISAS)
def test_int8_with_uniform_background_matches_fp32(tmp_path, monkeypatch, isa):
    monkeypatch.setattr(tower, "get_int8_isa", lambda: isa)
    encoder, _ = tiny_clip.write(tmp_path)
    images = IMAGES.copy()
    images[:, :16] = images[:, :1, :1]
    expected = Clip(encoder, "fp32", "cpu").encode_images(images)
    errors = np.linalg.norm(Clip(encoder, "int8", "cpu").encode_images(images) - expected, axis=1)
    assert (errors < 0.04 * np.linalg.norm(expected, axis=1)).all()


@pytest.mark.parametrize("isa", INT8_ISAS)
def test_int8_depends_on_neither_the_batch_nor_the_threads(tmp_path, threads, monkeypatch, isa):
    monkeypatch.setattr(tower, "get_int8_isa", lambda: isa)
    clip = Clip(tiny_clip.write(tmp_path)[0], "int8", "cpu")
    threads(1)
    singly = np.concatenate([clip.encode_images(image[None]) for image in IMAGES])
    for count in (2, 7):
        threads(count)
        del clip.tower._chosen  # calibrate again too
        assert np.array_equal(clip.encode_images(IMAGES), singly)
        assert torch.get_num_threads() == count


@needs_avx2
@pytest.mark.parametrize(("min_cosine", "expected"), [(0.9, True), (1.1, False)])
def test_avx2_int8_merges_tokens_only_if_accurate(tmp_path, monkeypatch, min_cosine, expected):
    monkeypatch.setattr(tower, "get_int8_isa", lambda: "avx2")
    monkeypatch.setattr(tower, "_SOUND_COSINE", min_cosine)
    network = Clip(tiny_clip.write(tmp_path)[0], "int8", "cpu").tower.network
    assert isinstance(network, MergingViT) == expected


def test_each_local_rank_takes_its_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert [str(choose_device(name)) for name in ("auto", "cuda", "cpu")] == ["cuda:3"] * 2 + [
        "cpu"
    ]
