"""Training's walks, on tensors: stepped on the host, or wholly on a device from tables."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import trange

from activeview.envs.grid_moves import OBJECT, VIEW
from activeview.envs.grid_world import OCCLUSION_SEED, SCRAMBLERS, GridWorld
from activeview.envs.orbit_world import OrbitWorld
from activeview.envs.walks import Walks
from activeview.envs.world import World
from activeview.perception.logits import get_logit_scale
from activeview.render.transfer import to_device

Tensors = dict[str, Tensor]
Tabular = GridWorld | OrbitWorld
_CHUNK = 256  # objects in one copy to the device


class HostWalks:
    """Any world's, in step: `draw`, `start`, then `move` until the last view.

    A walk that has stopped stays where it is and earns nothing.
    """

    def __init__(self, world: World, count: int, obs: str, device: torch.device) -> None:
        self._walks, self._device = Walks(world, count, obs), device

    @property
    def places(self) -> np.ndarray:
        return self._walks.places

    def draw(self, rng: np.random.Generator) -> Tensors:
        """The starts, with their `labels` and `poses`."""
        self._walks.start(rng)
        return _starts(self._walks.world, self.places, self._device)

    def start(self, starts: Tensors) -> Tensors:
        self._step = 0
        return self._observe()

    def move(self, actions: Tensor) -> tuple[Tensors, Tensor]:
        """The new observation and the rewards."""
        rewards, going = np.zeros(len(actions), np.float32), np.flatnonzero(~self._walks.ended)
        rewards[going] = self._walks.move(actions.cpu().numpy()[going], going)
        self._step += 1
        return self._observe(), to_device(rewards, self._device)

    def _observe(self) -> Tensors:
        seen = self._walks.observe() | {"step": np.full(self._walks.count, self._step)}
        return {key: to_device(values, self._device) for key, values in seen.items()}


class DeviceWalks:
    """The same for the grid and orbits. `start` and `move` never wait for the device, and their
    shapes are fixed, so a CUDA graph can hold whole episodes."""

    def __init__(self, world: Tabular, count: int, obs: str, device: torch.device) -> None:
        self._world, self._count, self._device = world, count, device
        self._settings, self._variants = world.settings, _variants(world)
        self._texts, self._next, self._moves = (
            to_device(array, device) for array in (world.texts, world.next, world.moves)
        )
        self._logit_scale = get_logit_scale(world.texts)
        views = np.arange(len(world.next))
        poses = world.proprioception(np.column_stack([views] * 3), None)
        self._poses = to_device(poses.astype(np.float32), device)
        self._tables: Tensors = {}  # each (objects, variants, views, size)
        usable = world.prepare()
        for name in obs.split("+")[1:]:
            world.prepare_optional(name, usable)
        for first in trange(0, len(usable), _CHUNK, desc="Loading features", leave=False, delay=2):
            objects = usable[first : first + _CHUNK]
            for name, values in _columns(world, objects, obs):
                block = to_device(values, device).view(len(objects), self._variants, len(views), -1)
                if name not in self._tables:
                    self._tables[name] = block.new_zeros(len(world.labels), *block.shape[1:])
                self._tables[name][to_device(objects, device)] = block

    @staticmethod
    def table_bytes(world: Tabular) -> int:
        """Of the features, beside which the rest is small."""
        return len(world.labels) * _variants(world) * len(world.next) * world.dim * 2

    @property
    def places(self) -> np.ndarray:
        """The grid's, for its pictures. This does wait for the device."""
        return torch.stack([self._objects, self._views, self._seeds], dim=1).cpu().numpy()

    def draw(self, rng: np.random.Generator) -> Tensors:
        places = self._world.start(rng, self._count, {})
        starts = _starts(self._world, places, self._device)
        return starts | {"places": to_device(places, self._device)}

    def start(self, starts: Tensors) -> Tensors:
        places, self._labels = starts["places"], starts["labels"]
        self._objects, self._views = places[:, OBJECT], places[:, VIEW]
        self._seeds = places[:, OCCLUSION_SEED]
        self._going = torch.ones_like(self._labels, dtype=torch.bool)
        self._step = 0
        history_shape = (len(places), self._settings.views, self._world.dim)
        self._feature_history = self._texts.new_empty(history_shape)
        self._seen, self._worth = self._look(self._moves.new_zeros(len(places), len(self._moves.T)))
        return self._seen

    def move(self, actions: Tensor) -> tuple[Tensors, Tensor]:
        before, worth_before = self._seen, self._worth
        going = self._going = self._going & (actions < len(self._moves))
        actions, moving = actions.clamp(max=len(self._moves) - 1), going
        if "action_mask" in before:
            moving = going & (before["action_mask"].gather(1, actions[:, None])[:, 0] > 0)
        self._views = torch.where(moving, self._next[self._views, actions], self._views)
        self._step += 1
        self._seen, self._worth = self._look(self._moves[actions] * moving[:, None])
        if not self._settings.stop:
            return self._seen, self._worth
        for key in ("move", "frames"):  # the rest follows from the place
            self._seen[key] = torch.where(going[:, None], self._seen[key], before[key])
        return self._seen, (self._worth - worth_before - self._settings.view_cost) * going

    def _look(self, moves: Tensor) -> tuple[Tensors, Tensor]:
        """The observation, and what the view is worth."""
        settings, step = self._settings, self._step
        index = (self._objects, self._has_occluder().long(), self._views)
        seen = {name: table[index] for name, table in self._tables.items()}
        seen = {key: v.float() if v.is_floating_point() else v for key, v in seen.items()}
        feature = seen["feature"]
        self._feature_history[:, step] = feature
        frames = (self._feature_history[:, :step] @ feature[..., None])[..., 0].clamp(-1, 1)
        seen["frames"] = functional.pad(frames, (0, settings.views - 1 - step))
        cosines = (feature @ self._texts.T).clamp(-1, 1)
        top = cosines.topk(min(settings.top_k, len(self._texts))).values
        padding = top[:, -1:] * (settings.padding == "lowest")
        seen["concept"] = torch.cat([top, padding.expand(-1, settings.top_k - len(top.T))], dim=1)
        seen["move"] = self._poses[self._views] if settings.proprioception == "pose" else moves
        seen["step"] = torch.full_like(self._labels, step)
        if settings.reward == "correct":
            return seen, (cosines.argmax(dim=1) == self._labels).float()
        chances = functional.softmax(self._logit_scale * cosines, dim=1)
        return seen, chances.gather(1, self._labels[:, None])[:, 0]

    def _has_occluder(self) -> Tensor:
        """`GridWorld`'s hash, on signed integers."""
        if self._variants == 1:
            return torch.zeros_like(self._going)
        mixed = self._seeds + self._views * (self._settings.occluder != "solid")
        for multiplier in SCRAMBLERS:
            mixed = (mixed ^ _shifted(mixed, 31)) * (multiplier - (1 << 64))
        return _shifted(mixed, 11) < int(self._settings.occlusion * 2**53)


def _shifted(bits: Tensor, by: int) -> Tensor:
    """To the right, with zeros coming in."""
    return (bits >> by) & ((1 << 64 - by) - 1)


def _variants(world: World) -> int:
    return 1 + (world.settings.occlusion > 0)


def _starts(world: World, places: np.ndarray, device: torch.device) -> Tensors:
    info = world.describe(places)
    truths = {"labels": world.labels[info["object"]], "poses": world.poses(info)}
    return {key: to_device(values, device) for key, values in truths.items()}


def _columns(world: Tabular, objects: np.ndarray, obs: str) -> Iterator[tuple[str, np.ndarray]]:
    """What is observed at every (object, variant, view), in that order."""
    grids = np.meshgrid(objects, range(_variants(world)), range(len(world.next)), indexing="ij")
    owners, variants, views = (grid.ravel() for grid in grids)
    if isinstance(world, OrbitWorld):
        places = np.column_stack([owners, views, variants])
        yield from (world.extras(places) | {"feature": world.features(places)}).items()
        return
    yield "feature", world.cached_features(owners, views, variants > 0)
    if "outline" in obs:
        yield "outline", world.outlines.of(owners, views, variants > 0).astype(np.float16)
