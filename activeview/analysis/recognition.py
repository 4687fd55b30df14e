"""Name meshes from any vocabulary, with an agent that is already trained."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from activeview.agents.answers import compute_final_answer
from activeview.agents.episodes import fused_feature, play
from activeview.agents.runs import SHIPPED, RunConfig, load_agent
from activeview.assets.catalogue import class_names
from activeview.assets.mesh import Mesh
from activeview.envs.mesh_world import MeshWorld
from activeview.envs.walks import Walks
from activeview.errors import SettingError
from activeview.osr.attribute_set import AttributeSet
from activeview.osr.judge import Judge, Verdict
from activeview.osr.judge_settings import TEXT_THRESHOLD
from activeview.osr.scores import softmax
from activeview.perception.source import Source
from activeview.perception.views import grid_look
from activeview.render.camera import GRID_VIEWS

_FIRST_VIEW = 4 * 12 + 1  # from the front, a little above and to one side
_BATCH = 12


class Recognition(NamedTuple):
    nearest: str
    confidence: float  # the nearest name's probability, among the names given
    verdict: Verdict
    view: int  # the one that counted most
    image: np.ndarray

    @property
    def name(self) -> str:
        return self.nearest if self.verdict.known else "unknown"


def recognize(
    meshes: Iterable[Mesh],
    classes: Sequence[str],
    attributes: AttributeSet | None = None,
    threshold: float = TEXT_THRESHOLD,
    device: str = "auto",
    precision: str = "auto",
) -> Iterator[Recognition]:
    """The shipped agent looks at each mesh. Below `threshold`, its unknown score says unknown."""
    names = class_names(classes)
    settings = replace(RunConfig.read(SHIPPED).safe_env(), device=device, precision=precision)
    if not names or "unknown" in names:
        raise SettingError('classes must be names such as "chair, sofa", and not unknown')
    source = Source(settings, grid_look(settings), GRID_VIEWS)
    empty = MeshWorld(settings, source, names, [])
    agent, texts = load_agent(SHIPPED, empty), empty.texts
    mean = agent.mean_feature.cpu().numpy()
    judge, waiting = Judge(names, texts, source.prompt_features, mean, attributes), iter(meshes)
    while batch := list(islice(waiting, _BATCH)):
        world = MeshWorld(settings, source, names, batch)
        walks = Walks(world, len(batch), agent.obs)
        walks.start(np.random.default_rng(0), {"view": _FIRST_VIEW})
        episodes = play(walks, agent.actor())
        weights, logits = compute_final_answer(agent.fusion(), episodes, texts)
        fused = fused_feature(episodes.observations["feature"], weights)
        for at, probabilities in enumerate(softmax(logits)):
            label = int(probabilities.argmax())
            view = int(episodes.info["view"][at, weights[at].argmax()])
            (image,) = world.images(np.array([[at, view]]))
            verdict = judge.verdict(fused[at], threshold, label)
            yield Recognition(names[label], float(probabilities[label]), verdict, view, image)
