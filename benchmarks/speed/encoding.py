"""`prepare` from an empty cache, beside open_clip alone on pictures that are ready."""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.harness import (
    ACTIVEVIEW,
    Row,
    Scope,
    Timing,
    command,
    in_new_process,
    isolated,
    repeated,
)
from benchmarks.speed.shapes import write_obj

UNIT, MODEL = "views encoded", ("ViT-B-32-quickgelu", "openai")
SHAPENET_OBJECTS, TRIANGLES = 41_500, 20_000
SCORED_VIEWS = 32  # of each object


def rows(scope: Scope) -> Iterator[Row]:
    from activeview.assets.datasets import load_catalogue

    on_gpu = scope.device == "cuda"
    peer = (
        "the bare fp16 encoder" if on_gpu else "fp32 open_clip alone",
        isolated(bare_encoder, scope.device, scope.size(2, 0)),
    )
    one = write_shapes(scope.scratch / "one", 1)
    prepare(one, "all", scope, 1)  # untimed: Numba compiles once for an install

    count = scope.size(1000 if on_gpu else 8)
    shapes = write_shapes(scope.scratch / "shapes", count)
    size = f"{count:,} generated OBJs of {TRIANGLES:,} triangles"
    ours, note = isolated(library, shapes, scope), "CLIP is loaded beforehand"
    if on_gpu:
        minutes = ours.seconds / count * SHAPENET_OBJECTS / 60
        note += f"; extrapolated to {SHAPENET_OBJECTS:,} such objects: {minutes:.1f} minutes"
    yield Row("prepare", "world.prepare()", size, ours, UNIT, *peer, note)
    ours = prepare(shapes, "all", scope, count)
    yield Row("prepare", "CLI", size, ours, UNIT, *peer, "with start-up")

    data, split = (one, "all") if scope.quick else ("starter:full", "all" if on_gpu else "val")
    count = len(load_catalogue(data).select(split).items)
    if not scope.quick:
        ours = prepare(data, split, scope, count)
        yield Row("prepare", "CLI", f"{count} starter objects", ours, UNIT, *peer, "with start-up")

    ours, exact, note = in_new_process(compare_with_fp32, data, split, scope)
    size, whole = f"{ours.count:,} views of those", "fp32 open_clip with its preprocessing"
    yield Row("Encoding alone", "encode_images", size, ours, UNIT, whole, exact, note)


def write_shapes(folder: Path, count: int) -> Path:
    """Eight shapes in turn. A comment makes each file a new one to the cache."""
    for at in range(count):
        path = folder / "chair" / str(at % 8) / f"{at}.obj"
        if at < 8:
            write_obj(path, TRIANGLES, textured=at % 2 == 0, seed=at)
        else:
            path.write_text(f"# {at}\n" + path.with_stem(str(at % 8)).read_text())
    return folder


def cache_for(data: object, scope: Scope) -> Path:
    return scope.scratch / "caches" / Path(str(data)).name.replace(":", "-")


def prepare(data: object, split: str, scope: Scope, objects: int) -> Timing:
    options = ("--data", data, "--split", split, "--device", scope.device)
    cache = cache_for(data, scope)
    return command(*ACTIVEVIEW, "prepare", *options, count=144 * objects, ACTIVEVIEW_CACHE=cache)


def grid_world(data: object, split: str, cache: Path, device: str):
    from activeview.envs.grid_world import GridWorld
    from activeview.envs.settings import EnvSettings

    os.environ["ACTIVEVIEW_CACHE"] = str(cache)
    return GridWorld(EnvSettings(data=str(data), device=device), split)


def library(data: Path, scope: Scope) -> Timing:
    world = grid_world(data, "all", cache_for("library", scope), scope.device)
    world.source.encoder.encode_images(np.zeros((1, 8, 8, 3), np.uint8))
    start = time.perf_counter()
    world.prepare()
    return Timing(world.objects.encoded_views, time.perf_counter() - start)


def load_open_clip(device: str):
    """Return the peer's fp32 model and its preprocessing."""
    import open_clip

    from activeview.hub import load_cache_first

    model, _, preprocess = load_cache_first(
        lambda: open_clip.create_model_and_transforms(*MODEL, device=device)
    )
    return model.eval(), preprocess


def bare_encoder(device: str, seconds: float) -> Timing:
    """At the best of several batches, on normalised tensors that are on the device already."""
    import torch

    on_gpu = device == "cuda"
    dtype = torch.float16 if on_gpu else torch.float32
    visual = load_open_clip(device)[0].visual.to(device, dtype)

    @torch.inference_mode()
    def encode(pixels: torch.Tensor) -> None:
        visual(pixels)
        torch.get_device_module(device).synchronize()

    def timed(batch: int) -> Timing:
        pixels = torch.randn(batch, 3, 224, 224, device=device, dtype=dtype)
        return repeated(partial(encode, pixels), batch, seconds)

    batches = (144, 576, 2304) if on_gpu else (8, 24, 48)
    return max(map(timed, batches if seconds else batches[:1]), key=lambda timing: timing.rate)


def compare_with_fp32(data: object, split: str, scope: Scope) -> tuple[Timing, Timing, str]:
    """Time ours and plain fp32 open_clip on the same random views, and describe their agreement.

    The two take turns, one object each, so that a change in the machine's speed affects both.
    """
    import torch
    from PIL import Image

    from activeview.perception.encoders import unit

    world = grid_world(data, split, cache_for(data, scope), scope.device)
    model, preprocess = load_open_clip(scope.device)

    @torch.inference_mode()
    def encode_in_fp32(images: np.ndarray) -> np.ndarray:
        pixels = torch.stack([preprocess(Image.fromarray(image)) for image in images])
        batches = pixels.to(scope.device).split(24)
        return torch.cat([model.encode_image(batch) for batch in batches]).cpu().numpy()

    encoders = (world.source.encoder.encode_images, encode_in_fp32)
    for encode in encoders:
        encode(np.zeros((1, 8, 8, 3), np.uint8))
    rng = np.random.default_rng(0)
    objects = np.flatnonzero(world.objects.check_meshes(np.arange(len(world.items))))
    view_count = scope.size(SCORED_VIEWS, 8)
    seconds = np.zeros(2)
    features = np.empty((2, len(objects), view_count, world.dim), np.float32)
    for position, object_index in enumerate(objects):
        views = rng.permutation(144)[:view_count]
        images = world.objects.images(np.full(view_count, object_index), views, views < 0)
        for side, encode in enumerate(encoders):
            start = time.perf_counter()
            features[side, position] = unit(encode(images))
            seconds[side] += time.perf_counter() - start

    predictions = (features @ world.texts.T).argmax(axis=-1)
    our_top1, fp32_top1 = 100 * (predictions == world.labels[objects, None]).mean(axis=-1)
    differences = our_top1 - fp32_top1
    margin = 1.96 * differences.std() / np.sqrt(len(objects))
    cosines = np.vecdot(*features)
    note = (
        f"{world.source.encoder.precision}: top-1 {our_top1.mean():.2f}%, and "
        f"{fp32_top1.mean():.2f}% in fp32; difference {differences.mean():+.2f} +- {margin:.2f} "
        f"(95%, by object); cosine {cosines.mean():.4f}, at least {cosines.min():.4f}"
    )
    return Timing(cosines.size, seconds[0]), Timing(cosines.size, seconds[1]), note
