"""Methods by name: POLICY+FUSION, then any of the tricks +centred and +turned180."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from activeview.agents import baselines
from activeview.agents.agent import Agent
from activeview.agents.episodes import Fusion, Policy
from activeview.agents.fusions import CENTRE_SHARE, CENTRED_FUSIONS, FUSIONS, centred, turned180
from activeview.analysis.scoring import Method, joint_obs
from activeview.envs.data_world import DataWorld
from activeview.envs.tasks import make_evaluation_world
from activeview.errors import DataError, SettingError

_POLICIES: dict[str, tuple[Callable[[Any], Policy], str]] = {
    "stay": (baselines.stay, "grid orbit"),
    "largest-step": (baselines.largest_step, "grid orbit"),
    "fixation": (baselines.fixation, "navigate"),
    "true-pose": (baselines.true_pose, "grid"),
    "best-view": (baselines.best_view, "grid orbit"),
}
_PRIVILEGED = {"true-pose", "best-view"}
_MEAN_OBJECTS, _MEAN_STARTS = 256, {"grid": 32, "orbit": 8, "navigate": 1}
# With a sample, the mean's views for each sampled object. The default methods visit up to 22 more.
_MEAN_VIEWS_PER_SAMPLED_OBJECT = 12


def best_baseline_name(world: DataWorld) -> str:
    return "fixation+entropy" if world.settings.env == "navigate" else "largest-step+entropy"


def sb3_method(model: Any, name: str = "", fusion: Fusion = FUSIONS["entropy"]) -> Method:
    """A Stable-Baselines3 model's moves, on whatever it observed in training."""
    policy, keys = baselines.sb3_policy(model), set(model.observation_space.keys())
    obs = joint_obs(["pixels" if "image" in keys else "features", *keys & {"outline", "turned"}])
    return Method(name or type(model).__name__, policy, fusion, obs)


class Methods:
    """A name gives one method, or one for each agent if it uses their moves or their attention.

    `sample_size` is the number of objects in a limited evaluation, and bounds the training views
    of `mean_feature`. `notes` says which methods `usual` and `every` omit, and why.
    """

    def __init__(
        self,
        world: DataWorld,
        agents: Sequence[Agent] = (),
        seed: int = 0,
        sample_size: int | None = None,
    ) -> None:
        self._world, self._agents, self._seed = world, agents, seed
        self._sample_size = sample_size
        self.notes: list[str] = []
        self.encoded_view_count = 0  # for `mean_feature`
        self.precisions: set[str] = set()  # of the features in `mean_feature`
        self._actors = [agent.actor() for agent in agents]
        self._policies = {"random": baselines.random_moves(world, seed)} | {
            name: make(world)
            for name, (make, envs) in _POLICIES.items()
            if world.settings.env in envs
        }
        self._tricks = ["centred", *["turned180"] * ("turned" in world.optional_sizes)]

    def in_world(self, world: DataWorld) -> "Methods":
        """The same methods on another split."""
        moved = Methods(world, self._agents, self._seed)
        moved.mean_feature = self.mean_feature
        return moved

    def usual(self) -> list[str]:
        settings, best = self._world.settings, best_baseline_name(self._world)
        names = ["single", "random+mean", *["random+attention"] * bool(self._agents)]
        names += [*["fixation+mean"] * (settings.env == "navigate"), best]
        if settings.env == "grid" and self.mean_feature is not None:  # indoors it does not help
            names.append(f"{best}+centred")
            # With squares, the turned views would have to be encoded as well.
            if not settings.occlusion:
                names.append(f"{best}+centred+turned180")
        return names

    def every(self) -> list[str]:
        """Each policy with each fusion: plain, and with one more trick at a time."""
        policies = [*self._policies, *["agent"] * bool(self._agents)]
        tricks = self._tricks if self.mean_feature is not None else []
        names = [
            "+".join([policy, fusion, *tricks[:count]])
            for policy in policies
            for fusion in FUSIONS
            for count in range(len(tricks) + 1)
            if fusion != "first"
        ]
        return ["single", *names, *(f"{p}+attention" for p in self._policies if self._agents)]

    def named(self, name: str) -> list[Method]:
        whole = "agent+attention" if name == "agent" else re.sub("^single", "random+first", name)
        policy, _, rest = whole.partition("+")
        fusion, *tricks = rest.split("+")
        self._require_parts(name, policy, fusion, tricks)
        make = partial(self._method, name, policy, fusion, tricks)
        learnt = policy == "agent" or fusion == "attention"
        return [make(at) for at in (range(len(self._agents)) if learnt else [-1])]

    @cached_property
    def mean_feature(self) -> np.ndarray | None:
        """Of clear training views, whose labels play no part. None if there are none to be had."""
        try:
            return self._compute_mean_feature()
        except DataError as error:  # there is no train split, or only other splits were copied here
            self.notes.append(
                "The +centred methods are omitted, since they subtract the mean feature of the "
                f"train split, which is not available ({error})."
            )
            return None

    def _compute_mean_feature(self) -> np.ndarray:
        settings = replace(self._world.settings, occlusion=0.0, occluder="square")
        world = make_evaluation_world(settings, "train")
        rng = np.random.default_rng(0)
        object_count = min(_MEAN_OBJECTS, self._sample_size or _MEAN_OBJECTS)
        objects = np.sort(rng.permutation(len(world.labels))[:object_count])
        starts = _MEAN_STARTS[settings.env]
        if self._sample_size is not None:
            starts = min(starts, _MEAN_VIEWS_PER_SAMPLED_OBJECT * self._sample_size // len(objects))
        usable = objects[world.check_objects(objects)].repeat(starts)
        if not len(usable):
            raise DataError(f"no sampled object is usable: {world.objects.failures[objects[0]]}")
        features = world.features(world.start(rng, len(usable), {"object": usable}))
        self.encoded_view_count += world.objects.encoded_views
        self.precisions |= world.source.get_used_precisions()
        return features[features.any(axis=1)].mean(axis=0, dtype=np.float32)

    def _method(self, name: str, policy: str, fusion: str, tricks: list[str], at: int) -> Method:
        obs = ["features" if at < 0 else self._agents[at].obs]
        fusions = CENTRED_FUSIONS if "centred" in tricks else FUSIONS
        fuse = self._agents[at].fusion() if fusion == "attention" else fusions[fusion]
        if "turned180" in tricks:
            fuse, obs = turned180(fuse), [*obs, "turned"]
        if "centred" in tricks:
            if self.mean_feature is None:
                raise DataError(f"{name} needs the features of the train split: prepare them")
            fuse = centred(fuse, CENTRE_SHARE * self.mean_feature)
        make = partial(Method, name, fusion=fuse, one_view=fusion == "first")
        if policy == "agent":
            side = self._agents[at].settings.image_size
            return make(self._actors[at], obs=joint_obs(obs), image_size=side)
        obs = [wanted.replace("both", "features") for wanted in obs]  # a fusion reads no pictures
        return make(self._policies[policy], obs=joint_obs(obs), privileged=policy in _PRIVILEGED)

    def _require_parts(self, name: str, policy: str, fusion: str, tricks: list[str]) -> None:
        if not self._agents and (policy == "agent" or fusion == "attention"):
            raise SettingError(f"{name} needs a trained agent: name a run")
        if fusion == "attention" and tricks:
            raise SettingError(f"{name}: attention takes no trick, since it was trained without")
        policies, fusions = [*self._policies, "agent"], [*FUSIONS, "attention"]
        if policy not in policies or fusion not in fusions or set(tricks) - {*self._tricks}:
            raise SettingError(
                f"there is no method {name!r} in {self._world.settings.env}: join with + a policy "
                f"({', '.join(policies)}), a fusion ({', '.join(fusions)}) and any tricks "
                f"({', '.join(self._tricks)})"
            )
