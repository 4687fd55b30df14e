"""Record episodes, and save their pictures as a GIF or MP4."""

import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from activeview.agents.answers import compute_answers
from activeview.agents.episodes import Episodes, play
from activeview.agents.runs import load_agent
from activeview.analysis.accounts import Account, account_of, copy_episode
from activeview.analysis.methods import Methods, best_baseline_name
from activeview.analysis.open_set import Examples, StepJudge
from activeview.analysis.rollout_maps import episode_map
from activeview.analysis.rollout_picture import Map, Rollout, draw_step
from activeview.analysis.scoring import Method, joint_obs
from activeview.assets.catalogue import class_name
from activeview.envs.data_world import DataWorld
from activeview.envs.walks import Walks
from activeview.envs.world import Starts
from activeview.errors import DataError, SettingError, import_extra, require_range
from activeview.osr.judge_settings import JudgeSettings
from activeview.outputs import IMAGE, check_overwritable, write_output

MAX_EPISODES = 100
_GRID_BATCH_SIZE = 25
_STEP_SECONDS, _ANSWER_STEPS = 1, 2  # the last picture stays up longer


def method_and_judge(
    world: DataWorld, split: str, run: Path | None, judging: JudgeSettings, seed: int
) -> tuple[Method, StepJudge | None]:
    """To be drawn: the run's agent or the best baseline, and a judge if objects may be unknown."""
    if not world.has_pictures:
        source = world.source.catalogue.source
        raise DataError(f"only the features of {source} are here: for pictures, copy the data too")
    agents = [load_agent(run, world)] if run else []
    methods, name = Methods(world, agents), "agent" if agents else best_baseline_name(world)
    judge = None
    if world.settings.unknown_classes:
        judge = Examples(world, split, judging).ready_judge(
            lambda other: methods.in_world(other).named(name)[0],
            methods.mean_feature,
            agents[0].settings.seed if agents else seed,
        )
    return methods.named(name)[0], judge


def record(
    world: DataWorld,
    method: Method,
    rng: np.random.Generator,
    starts: Starts,
    judge: StepJudge | None = None,
) -> Rollout:
    return next(record_batch(world, method, rng, starts, 1, judge))


def record_batch(
    world: DataWorld,
    method: Method,
    rng: np.random.Generator,
    starts: Starts,
    episode_count: int,
    judge: StepJudge | None = None,
) -> Iterator[Rollout]:
    """Play the episodes together, so that each step encodes one batch, and yield them in order."""
    walks = Walks(world, episode_count, joint_obs(["both", method.obs]))
    walks.start(rng, starts)
    batch = play(walks, method.policy, privileged=method.privileged)
    for index in range(episode_count):
        episodes = copy_episode(batch, index)
        answers = compute_answers(method.fusion, episodes, world.texts)
        yield illustrated(world, episodes, account_of(world, method.name, episodes, answers, judge))


def illustrated(
    world: DataWorld, episodes: Episodes, account: Account, earlier: Map | None = None
) -> Rollout:
    """The account of a batch of one episode, with its pictures."""
    count = episodes.lengths[0]
    if (kept := episodes.observations.get("image")) is None:
        kept = world.images(episodes.places[0, :count])[None]
    path = episode_map(world, episodes, earlier)
    return Rollout(**vars(account), map=path, images=kept[0, :count])


def write_rollouts(
    world: DataWorld,
    method: Method,
    out: str | Path,
    episodes: int = 4,
    seed: int = 0,
    objects: Sequence[str] = (),
    view: int | None = None,
    judge: StepJudge | None = None,
) -> None:
    """An episode for each of `objects` (a number, a key or a class), or `episodes` random ones."""
    path = Path(out)
    require_range("episodes", len(objects) or episodes, 1, MAX_EPISODES)
    require_range("seed", seed, 0, 2**32 - 1)
    if path.suffix.lower() not in _ENCODERS:
        raise SettingError(f"a rollout is a .gif or an .mp4 file, not {path}")
    check_overwritable(path, IMAGE)
    rng = np.random.default_rng(seed)
    object_indices = [find_object(world, name, rng) for name in objects]
    episode_count = len(objects) or episodes
    # Indoors, a batch would need all of its homes in memory.
    batch_size = _GRID_BATCH_SIZE if world.settings.env == "grid" else 1

    def record_all() -> Iterator[Rollout]:
        for first in range(0, episode_count, batch_size):
            count = min(batch_size, episode_count - first)
            starts = {"object": object_indices[first : first + count] or None, "view": view}
            yield from record_batch(world, method, rng, starts, count, judge)

    rollouts = tqdm(record_all(), "Drawing", episode_count, unit="episode", delay=2)
    write_output(path, film(rollouts, path.suffix.lower()), IMAGE)


def film(rollouts: Iterable[Rollout], suffix: str = ".gif") -> bytes:
    def pictures() -> Iterator[Image.Image]:
        for rollout in rollouts:
            for step in range(rollout.length):
                picture = draw_step(rollout, step)
                yield from [picture] * (_ANSWER_STEPS if step + 1 == rollout.length else 1)

    return _ENCODERS[suffix](pictures())


def find_object(world: DataWorld, wanted: str, rng: np.random.Generator) -> int:
    """From its number, its key or its class."""
    items = world.items
    matches = [
        at
        for at, item in enumerate(items)
        if wanted == item.key or class_name(wanted) == item.class_name
    ]
    if matches:
        candidates = rng.permutation(matches)
        return next((at for at in candidates if world.check_objects(np.array([at]))), matches[0])
    if wanted.isdecimal():
        return int(wanted)
    classes = ", ".join(sorted({item.class_name for item in items}))
    raise SettingError(f"this split has no object or class {wanted!r}; its classes are {classes}")


def _gif(pictures: Iterator[Image.Image]) -> bytes:
    file, paletted = io.BytesIO(), (picture.quantize() for picture in pictures)
    options = {"save_all": True, "duration": 1000 * _STEP_SECONDS, "loop": 0}
    next(paletted).save(file, "GIF", append_images=paletted, **options)
    return file.getvalue()


def _mp4(pictures: Iterator[Image.Image]) -> bytes:
    import_extra("imageio_ffmpeg", "video")
    imageio, frames = import_extra("imageio.v3", "video"), [np.asarray(p) for p in pictures]
    options = {"fps": 1 / _STEP_SECONDS}
    return imageio.imwrite("<bytes>", frames, extension=".mp4", plugin="FFMPEG", **options)


_ENCODERS = {".gif": _gif, ".mp4": _mp4}
