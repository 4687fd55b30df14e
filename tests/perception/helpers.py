"""Encoders that keep count, and child processes that fill a cache."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from activeview.envs.grid_world import GridWorld
from activeview.envs.on_demand_world import OnDemandGridWorld
from activeview.envs.settings import EnvSettings
from activeview.errors import CacheError
from activeview.perception import writer
from tests import toys

BLOCK_BYTES = 144 * toys.HueEncoder.dim * 2


class Counting(toys.HueEncoder):
    def __init__(self, name="hue"):
        self.name, self.calls, self.grids = name, 0, 0
        self.batch_sizes = []

    def encode_images(self, images):
        self.calls += 1
        self.batch_sizes.append(len(images))
        self.grids += len(images) == 144  # smaller batches only time the encoder
        return super().encode_images(images)

    def encode_texts(self, texts):
        self.calls += 1
        return super().encode_texts(texts)


def world(keywords, split="train", **changes):
    return GridWorld(EnvSettings(**keywords | {"encoder": Counting()} | changes), split)


def prepared(keywords, split="train", **changes):
    made = world(keywords, split, **changes)
    made.prepare()
    return made


def grids_encoded(keywords, split="train", **changes):
    return prepared(keywords, split, **changes).source.encoder.grids


def features(made):
    """(objects, variants, 144, dim), whatever their order in the file."""
    return np.array(made.objects.rows.reshape(-1, 144, made.dim)[made.objects.slots])


def start_child(job, keywords, *arguments):
    """Run one of the functions below in a new process."""
    code = f"from tests.perception.helpers import *; {job}(*json.loads(sys.argv[1]))"
    return subprocess.Popen(
        [sys.executable, "-c", code, json.dumps([keywords, *arguments])],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        text=True,
    )


def die_in_the_third_block(keywords):
    """At the worst moment: both locks are held, and half a block has no row."""
    writer._LARGEST_GROUP = 1
    features_file = world(keywords).source.cache.folder / "features.f16"

    def fsync(descriptor):
        if features_file.exists() and features_file.stat().st_size == 3 * BLOCK_BYTES:
            os.ftruncate(descriptor, BLOCK_BYTES * 5 // 2)
            os.kill(os.getpid(), signal.SIGKILL)

    os.fsync = fsync
    prepared(keywords)


class Wide(Counting):
    """Its blocks dwarf the index, so a limit on file size stops the features first."""

    dim = 600

    def encode_images(self, images):
        return np.tile(super().encode_images(images), 100)

    def encode_texts(self, texts):
        return np.tile(super().encode_texts(texts), 100)


def fill_a_small_disk(keywords, limit):
    writer._LARGEST_GROUP = 1
    made = world(keywords, encoder=Wide())
    made.objects.ensure(np.array([0]))  # Numba saves its own cache before the limit applies
    sys.stderr = sys.stdout  # a pipe, which the limit spares
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    try:
        made.prepare()
    except CacheError as error:
        print(error)


def fill_together(keywords, meeting_place, count):
    class Slow(Counting):
        def encode_images(self, images):
            time.sleep(0.05)
            return super().encode_images(images)

    def wait_for_all(stage):
        Path(meeting_place, f"{stage}-{os.getpid()}").touch()
        deadline = time.monotonic() + 120
        while len(list(Path(meeting_place).glob(f"{stage}-*"))) < count:
            assert time.monotonic() < deadline
            time.sleep(0.005)

    wait_for_all("imported")  # so that they race to create the index
    made = world(keywords, "all", encoder=Slow())
    made.objects.images(np.array([0]), np.array([0]), np.array([False]))
    wait_for_all("compiled")
    made.prepare()
    print(json.dumps([made.source.encoder.grids, features(made).tolist()]))


def encode_views_singly(keywords):
    grid = OnDemandGridWorld(EnvSettings(**keywords), "val")
    states = grid.at_every_view(grid.start(np.random.default_rng(0), 1, {"object": 0})[0])
    print([grid.features(state[None])[0].tolist() for state in states])


def encode_views_on_small_disk(keywords):
    """Commit views 0 to 9, and then request the others with no room for the database to grow."""
    grid = OnDemandGridWorld(EnvSettings(**keywords), "val")
    states = grid.at_every_view(grid.start(np.random.default_rng(0), 1, {"object": 0})[0])
    grid.features(states[:10])
    size = (grid.source.partial_cache.directory / "index.sqlite").stat().st_size
    sys.stderr = sys.stdout  # a pipe, which the limit does not apply to
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    try:
        grid.features(states)
    except CacheError as error:
        print(error)
