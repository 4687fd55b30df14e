"""A frozen backbone's features of photos and texts, computed once and kept in the cache."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from tqdm import tqdm

from activeview.errors import SettingError
from activeview.osr.backbones import Backbone
from activeview.osr.photos import PhotoError, Photos, opened_photo, photo_digests
from activeview.perception.cache import FeatureCache
from activeview.perception.clip import PRECISIONS

READING_VERSION = 1  # raise it whenever a photo would give other pixels
CHUNK = 144  # photos that are decoded ahead, and the most that an interruption loses
_DECODERS = min(os.cpu_count() or 1, 16)


def photo_features(backbone: Backbone, photos: Photos) -> np.ndarray:
    """float32 (N, dim), not normalised. A photo is found by its bytes, wherever it is kept."""
    if not len(photos):
        return np.empty((0, backbone.dim), np.float32)
    cache = _cache_of(backbone)
    keys = [f"photo {digest} {photos.banner}" for digest in photo_digests(photos.paths)]
    found: dict[str, np.ndarray] = {}
    # `auto` takes whatever is there, so a cache that was filled on a GPU serves a laptop.
    for precision in PRECISIONS[1:]:
        if backbone.asked_precision in (precision, "auto"):
            stored = cache.vectors({f"{key} {precision}" for key in keys if key not in found})
            found |= {key.rpartition(" ")[0]: feature for key, feature in stored.items()}
    missing = {key: at for at, key in enumerate(keys) if key not in found}
    for done, features in _encoded(backbone, photos, list(missing.values())):
        new = {keys[at]: feature for at, feature in zip(done, features, strict=True)}
        cache.remember_vectors({f"{key} {backbone.precision}": new[key] for key in new})
        found |= new
    return np.stack([found[key] for key in keys])


def text_features(backbone: Backbone, texts: Sequence[str]) -> np.ndarray:
    """float32 (N, dim), not normalised, in the space of the photos' features."""
    if not hasattr(backbone, "encode_texts"):
        raise SettingError(f"{backbone.name} cannot read text: use clip or an open_clip model")
    cache = _cache_of(backbone)
    keys = {text: f"text {text}" for text in texts}
    found = cache.vectors(keys.values())
    if missing := [text for text, key in keys.items() if key not in found]:
        features = _checked(backbone, backbone.encode_texts(missing))
        new = dict(zip(map(keys.__getitem__, missing), features, strict=True))
        cache.remember_vectors(new)
        found |= new
    return np.stack([found[keys[text]] for text in texts])


def _cache_of(backbone: Backbone) -> FeatureCache:
    """Only its table of named vectors is used: blocks cost a flush to disk each."""
    return FeatureCache({"encoder": backbone.name, "photos": READING_VERSION}, views=0, dim=0)


def _encoded(
    backbone: Backbone, photos: Photos, wanted: list[int]
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Indices and their features, by chunks. A photo that is cut short stops none of the rest."""
    if not wanted:
        return
    failures: list[str] = []
    for at in tqdm(wanted, "Opening photos", unit="photo", leave=False, delay=2):
        with _noting(failures), opened_photo(photos.paths[at]):
            pass
    _raise_together(failures)
    size = backbone.size

    def decode(at: int) -> np.ndarray | None:
        image = None
        with _noting(failures):
            image = np.asarray(photos.read(at, size))
        return image

    pool = ThreadPoolExecutor(_DECODERS)
    bar = tqdm(total=len(wanted), desc="Encoding photos", unit="photo", leave=False, delay=2)
    try:
        ahead = pool.map(decode, wanted[:CHUNK])
        for start in range(0, len(wanted), CHUNK):
            chunk = dict(zip(wanted[start : start + CHUNK], ahead, strict=True))
            ahead = pool.map(decode, wanted[start + CHUNK : start + 2 * CHUNK])
            if images := {at: image for at, image in chunk.items() if image is not None}:
                features = backbone.encode_images(np.stack(list(images.values())))
                yield list(images), _checked(backbone, features)
            bar.update(len(chunk))
    finally:
        bar.close()
        pool.shutdown(cancel_futures=True)
    _raise_together(failures)


@contextmanager
def _noting(failures: list[str]) -> Iterator[None]:
    try:
        yield
    except PhotoError as error:
        failures.append(str(error))


def _raise_together(failures: list[str]) -> None:
    if len(failures) == 1:
        raise PhotoError(failures[0])
    if failures:
        listed = "\n".join(sorted(failures)[:20])
        raise PhotoError(f"{len(failures)} photos cannot be read, among them:\n{listed}")


def _checked(backbone: Backbone, features: np.ndarray) -> np.ndarray:
    if not np.isfinite(features).all():
        raise SettingError(f"{backbone.name} gave NaN or infinite features: use precision fp32")
    return features.astype(np.float32)
