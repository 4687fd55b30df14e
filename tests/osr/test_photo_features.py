import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torchvision.transforms import functional

from activeview.errors import SettingError
from activeview.hub import load_cache_first
from activeview.osr import photo_features as module
from activeview.osr.backbones import load_backbone
from activeview.osr.photo_features import photo_features, text_features
from activeview.osr.photos import PhotoError, unlabelled
from tests.osr.albums import write_photo

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class MeanColour:
    name, dim, size = "mean colour", 3, 4

    def __init__(self, asked="auto", precision="fp32", stop_after=np.inf):
        self.asked_precision, self.precision, self.stop_after = asked, precision, stop_after
        self.encoded = 0

    def encode_images(self, images):
        if self.encoded >= self.stop_after:
            raise KeyboardInterrupt
        self.encoded += len(images)
        return images.mean((1, 2))

    def encode_texts(self, texts):
        self.encoded += len(texts)
        return np.array([[len(text), 0, 0] for text in texts])


@pytest.fixture
def reds(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "CHUNK", 3)
    for red in range(8):
        Image.new("RGB", (9, 30), (red, 0, 0)).save(tmp_path / f"{red}.png")
    return unlabelled(sorted(tmp_path.glob("*.png")))


def test_features_are_found_by_content(reds, tmp_path):
    backbone = MeanColour()
    assert photo_features(backbone, reds.take([5, 2, 5]))[:, 0].tolist() == [5, 2, 5]
    assert photo_features(backbone, reds)[:, 0].tolist() == list(range(8))
    copy = shutil.copy(reds.paths[7], tmp_path / "copy.png")
    features = photo_features(backbone, unlabelled([copy]))
    assert features.tolist() == [[7, 0, 0]] and features.dtype == np.float32
    assert backbone.encoded == 8
    Image.new("RGB", (9, 30), (99, 0, 0)).save(reds.paths[0])
    assert photo_features(backbone, reds)[0, 0] == 99
    photo_features(backbone, replace(reds, banner=20))
    assert backbone.encoded == 17
    assert photo_features(backbone, reds.take([])).shape == (0, 3)


def test_an_interrupted_extraction_resumes(reds):
    with pytest.raises(KeyboardInterrupt):
        photo_features(MeanColour(stop_after=6), reds)
    assert photo_features(backbone := MeanColour(), reds)[:, 0].tolist() == list(range(8))
    assert backbone.encoded == 2


def test_only_auto_takes_another_precision(reds):
    photo_features(MeanColour("bf16", "bf16"), reds)
    for asked, encoded in [("auto", 0), ("fp32", 8)]:
        photo_features(backbone := MeanColour(asked), reds)
        assert backbone.encoded == encoded


def test_broken_photos_are_named_together_and_the_rest_are_kept(reds, tmp_path):
    cut = [write_photo(tmp_path / f"cut{at}.jpg", (64, 64)) for at in range(2)]
    for path in cut:
        path.write_bytes(path.read_bytes()[:-400])
    backbone = MeanColour()
    (tmp_path / "empty.jpg").touch()
    with pytest.raises(PhotoError, match=r"empty\.jpg"):
        photo_features(backbone, unlabelled([*reds.paths, tmp_path / "empty.jpg"]))
    assert backbone.encoded == 0
    with pytest.raises(PhotoError, match=r"(?s)2 photos.*cut0.*cut1"):
        photo_features(backbone, unlabelled([*cut, *reds.paths]))
    photo_features(later := MeanColour(), reds)
    assert later.encoded == 0


def test_features_that_are_not_finite_are_not_cached(reds):
    broken = MeanColour()
    broken.encode_images = lambda images: np.full((len(images), 3), np.inf)
    with pytest.raises(SettingError, match="fp32"):
        photo_features(broken, reds)
    assert np.isfinite(photo_features(MeanColour(), reds)).all()


def test_texts_are_cached_and_need_clip():
    text_features(backbone := MeanColour(), ["ab"])
    assert text_features(backbone, ["abc", "ab", "abc"])[:, 0].tolist() == [3, 2, 3]
    assert backbone.encoded == 2
    with pytest.raises(SettingError, match="use clip"):
        text_features(load_backbone("resnet18"), ["a"])


def test_backbone_names():
    assert load_backbone("timm/resnet18.a1_in1k").name == load_backbone("ResNet-18").name
    assert load_backbone("facebook/dinov2-small").name == load_backbone().name
    assert load_backbone("ViT-B/32").name == load_backbone("clip").name
    assert load_backbone("clip").size == 224
    assert load_backbone("resnet34").name.startswith("resnet34.")
    with pytest.raises(SettingError, match="closest are dinov2-small"):
        load_backbone("dino-small")
    with pytest.raises(SettingError, match=r"it has .*resnet18\.a1_in1k"):
        load_backbone("resnet18.nothing")


def test_resnet_agrees_with_timm_and_a_warm_cache_needs_no_torch(tmp_path):
    path = write_photo(tmp_path / "a.png", (30, 20))
    pixels = functional.to_tensor(Image.open(path).resize((224, 224), Image.Resampling.BICUBIC))
    network = load_cache_first(
        lambda: timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    ).eval()
    expected = network(functional.normalize(pixels, *IMAGENET)[None]).detach()
    features = photo_features(load_backbone("resnet18", "fp32", "cpu"), unlabelled([path]))
    np.testing.assert_allclose(features, expected, atol=1e-3)
    script = (
        "import sys; from activeview.osr import backbones, photo_features, photo_sets;"
        "photos = photo_sets.load_ood(sys.argv[1]);"
        "photo_features.photo_features(backbones.load_backbone('resnet18'), photos);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_dinov2_gives_its_class_token(tmp_path):
    from transformers import AutoModel

    path = write_photo(tmp_path / "a.png", (224, 224))
    pixels = functional.normalize(functional.to_tensor(Image.open(path)), *IMAGENET)
    network = load_cache_first(lambda: AutoModel.from_pretrained("facebook/dinov2-small"))
    with torch.no_grad():
        output = network(pixels[None])
    expected = output.last_hidden_state[:, 0]
    features = photo_features(backbone := load_backbone("dinov2-small"), unlabelled([path]))
    assert features.shape == (1, backbone.dim)
    assert torch.cosine_similarity(torch.from_numpy(features), expected) > 0.998
