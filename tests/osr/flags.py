"""Photos and a backbone that need no download: flags, whose two stripes are the class."""

import numpy as np
from PIL import Image

from activeview.osr import PhotoSource

COLOURS = {"red": (220, 30, 30), "green": (30, 220, 30), "blue": (30, 30, 220)}
KNOWN = ("blue over red", "green over blue", "red over green")
UNKNOWN = "red over blue"
SPLITS = {"train": 8, "val": 4, "test": 5}


class StripeBackbone:
    name, dim, size, precision, asked_precision = "stripes", 24, 4, "fp32", "auto"

    def encode_images(self, images):
        return images[:, [0, 3]].reshape(len(images), -1) / 255 - 0.4

    def encode_texts(self, texts):
        names = (text.removesuffix(".").split()[-3::2] for text in texts)
        return self.encode_images(np.stack([flag(top, bottom, 4) for top, bottom in names]))


def flag(top, bottom, size=32):
    return np.array([COLOURS[top], COLOURS[bottom]]).repeat(size // 2, 0)[:, None].repeat(size, 1)


def write_photos(folder, name, count, rng):
    folder.mkdir(parents=True, exist_ok=True)
    for at in range(count):
        pixels = flag(*name.split(" over ")) + rng.integers(-30, 30, (32, 32, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{at}.png")


def write_flags(folder):
    """flags/, whose unknown class has only test photos; plain/, to be out of distribution; and
    stripes.csv."""
    rng = np.random.default_rng(0)
    for name in KNOWN:
        for split, count in SPLITS.items():
            write_photos(folder / "flags" / split / name, name, count, rng)
    write_photos(folder / "flags/test" / UNKNOWN, UNKNOWN, 6, rng)
    write_photos(folder / "plain", "green over green", 7, rng)
    header = ["class", *(f"{colour} {side}" for side in ("top", "bottom") for colour in COLOURS)]
    rows = [
        [name, *(str(int(colour == its)) for its in name.split(" over ") for colour in COLOURS)]
        for name in reversed(KNOWN)
    ]
    (folder / "stripes.csv").write_text("\n".join(map(",".join, [header, *rows])))
    return PhotoSource(folder / "flags")


def use_stripes(monkeypatch):
    for module in ("training", "recogniser", "evaluation"):
        monkeypatch.setattr(f"activeview.osr.{module}.load_backbone", lambda *_: StripeBackbone())
