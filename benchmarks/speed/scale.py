"""ShapeNet's size and a tenth of it, on synthetic data: tiny meshes and random features."""

import hashlib
import multiprocessing
import os
import re
import shutil
import time
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from activeview.assets.shapenet import SYNSETS
from benchmarks.speed.harness import ACTIVEVIEW, Row, Scope, Timing, command, isolated, status_mib

GRID = "activeview:ActiveView/ViewGrid-v0"
ENCODER = "import:benchmarks.speed.scale:RandomEncoder"
SIZE, WORKERS, GROUP = 16, 2, 500
_TETRAHEDRON = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 {}\nusemtl m\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


class RandomEncoder:
    """As wide as ViT-B/32 and nearly free, so that all else shows."""

    name, dim = "random", 512
    _table = np.random.default_rng(0).standard_normal((1024, dim), np.float32)

    def encode_images(self, images: np.ndarray) -> np.ndarray:
        return self._table[: len(images)]

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        return self._table[-len(texts) :]


def rows(scope: Scope) -> Iterator[Row]:
    prepare(write_models(scope.scratch / "first", 1), 1)  # Numba compiles once for an install
    for count in (scope.size(150, 2), scope.size(1500, 20)):
        ours = prepare(write_models(scope.scratch / f"empty{count}", count), count)
        size, note = f"{count:,} synthetic objects", f"{SIZE} px, an encoder that costs nothing"
        yield Row("prepare, empty cache", "CLI", size, ours, "objects", note=note)
    for count in (scope.size(5_000, 20), scope.size(50_000, 200)):
        folder = write_models(scope.scratch / f"full{count}", count)
        filled = isolated(fill_cache, folder)
        size = f"{count:,} synthetic objects, {filled.count / 1e9:.2g} GB"
        yield Row("Open, and a first step", "gym.make", size, isolated(first_step, folder))
        note = "checks every mesh's files and every block's checksum"
        yield Row("prepare, full cache", "CLI", size, prepare(folder, 1), note=note)
        yield stepping_row(folder, size, scope.size(1_000_000, 50_000))
        shutil.rmtree(folder)


def write_models(folder: Path, count: int) -> Path:
    """As ShapeNetCore.v2 is distributed: a zip for each class, and a material file a model."""
    (folder / "data").mkdir(parents=True)
    for first, synset in enumerate(SYNSETS):
        with zipfile.ZipFile(folder / "data" / f"{synset}.zip", "w") as archive:
            for at in range(first, count, len(SYNSETS)):
                stem = f"{synset}/{at:032x}/models/model_normalized"
                mesh = "mtllib model_normalized.mtl\n" + _TETRAHEDRON.format(1 + at / count)
                archive.writestr(f"{stem}.obj", mesh)
                archive.writestr(f"{stem}.mtl", "newmtl m\nKd 0.8 0.5 0.2\n")
    splits = "".join(f"{at:032x},train\n" for at in range(count))
    (folder / "data/all.csv").write_text(f"modelId,split\n{splits}")
    return folder


def keywords(folder: Path) -> dict[str, object]:
    os.environ["ACTIVEVIEW_CACHE"] = str(folder / "cache")
    return {"data": str(folder / "data"), "encoder": ENCODER, "size": SIZE}


def prepare(folder: Path, count: int) -> Timing:
    options = ("--data", folder / "data", "--encoder", ENCODER, "--size", SIZE)
    variables = {"ACTIVEVIEW_CACHE": folder / "cache", "PYTHONPATH": Path(__file__).parents[2]}
    return command(*ACTIVEVIEW, "prepare", *options, count=count, **variables)


def fill_cache(folder: Path) -> Timing:
    """What `prepare` would leave, without drawing anything. It counts the features' bytes."""
    from activeview.assets.files import MeshSource
    from activeview.assets.loading import get_reader_version
    from activeview.perception.cache import Block, Fingerprint
    from activeview.perception.outlines import OUTLINE_SIZE, outline_cache
    from activeview.perception.settings import ViewSettings
    from activeview.perception.views import ViewSource

    start, source = time.perf_counter(), ViewSource(ViewSettings(**keywords(folder)))
    features = source.image_features(np.empty(144)).astype(np.float16)
    items, outlines = source.catalogue.items, features[:, :OUTLINE_SIZE]
    for first in range(0, len(items), GROUP):
        prints = {}
        for item in items[first : first + GROUP]:
            references = [("model_normalized.mtl", item.file.name)]
            stamp = MeshSource(item.file).literal_stamp(references)
            digest = hashlib.sha256(item.key.encode()).hexdigest()[:32]
            prints[item.key] = Fingerprint(
                references, stamp, digest, reader_version=get_reader_version(item.file)
            )
        source.cache.remember_fingerprints(source.dataset, prints)
        for cache, values in ((source.cache, features), (outline_cache(source.cache), outlines)):
            cache.add_blocks([Block(one.digest, "clear", values) for one in prints.values()], "own")
    return Timing(len(items) * features.nbytes, time.perf_counter() - start)


def first_step(folder: Path) -> Timing:
    import gymnasium as gym

    start = time.perf_counter()
    env = gym.make(GRID, obs="features", split="all", **keywords(folder))
    env.reset(seed=0)
    env.step(0)
    return Timing(1, time.perf_counter() - start)


def stepping_row(folder: Path, size: str, steps: int) -> Row:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(WORKERS, context) as pool:
        together = manager.Barrier(WORKERS, timeout=600)
        jobs = [pool.submit(walk, folder, steps, seed, together) for seed in range(WORKERS)]
        seconds, early, late, mapped, shares = np.transpose([job.result() for job in jobs])
    note = (
        f"a worker's own memory: {early.max():,.0f} MiB after a tenth, {late.max():,.0f} at the "
        f"end; each maps {mapped.mean():,.0f} MiB of features, {shares.sum():,.0f} in all"
    )
    ours = Timing(WORKERS * steps, seconds.max(), late.max())
    work = f"{steps:,} steps in each of {WORKERS} processes"
    return Row(work, "make_vec", size, ours, "env steps", note=note)


def walk(folder: Path, steps: int, seed: int, together) -> list[float]:
    """Seconds, own memory early and late, mapped features, and its share of those."""
    import gymnasium as gym

    envs = gym.make_vec(GRID, 4096, obs="features", split="all", **keywords(folder))
    envs.action_space.seed(seed)
    together.wait()
    start, private = time.perf_counter(), []
    envs.reset(seed=seed)
    for _ in range(-(-steps // envs.num_envs)):
        envs.step(envs.action_space.sample())
        private.append(status_mib("RssAnon"))
    seconds = time.perf_counter() - start
    together.wait()
    pattern = r"features\.f16\n.*?^Rss: +(\d+).*?^Pss: +(\d+)"
    mappings = re.findall(pattern, Path("/proc/self/smaps").read_text(), re.DOTALL | re.MULTILINE)
    found = [seconds, private[len(private) // 10], private[-1], *np.int64(mappings).sum(0) / 1024]
    together.wait()  # a share grows once another process has gone
    return found
