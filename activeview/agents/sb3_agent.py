"""An agent whose moves are chosen by a Stable-Baselines3 policy."""

from typing import Any

import numpy as np
from gymnasium import spaces
from torch import nn

from activeview.agents.agent import Agent, Sizes
from activeview.agents.baselines import sb3_policy
from activeview.agents.episodes import Policy
from activeview.agents.settings import AgentSettings
from activeview.envs.walks import Observation
from activeview.errors import import_extra

# Each preset's package, algorithm and policy. A run's folder only picks among these.
_ALGORITHMS = {
    "sb3-ppo": ("stable_baselines3", "PPO", "MultiInputPolicy"),
    "sb3-recurrent": ("sb3_contrib", "RecurrentPPO", "MultiInputLstmPolicy"),
    "sb3-maskable": ("sb3_contrib", "MaskablePPO", "MultiInputPolicy"),
}


def sb3_recipe(settings: AgentSettings) -> tuple[Any, Any, dict[str, Any]]:
    """SB3's algorithm, its policy's class, and that policy's keywords."""
    package, name, policy = _ALGORITHMS[settings.agent]
    algorithm = getattr(import_extra(package, "sb3"), name)
    keywords: dict[str, Any] = {
        "net_arch": [settings.hidden] * 2,
        "optimizer_kwargs": {"eps": settings.adam_epsilon},
    }
    if name == "RecurrentPPO":
        keywords |= {"net_arch": [settings.hidden], "lstm_hidden_size": settings.hidden}
    return algorithm, algorithm.policy_aliases[policy], keywords


class Sb3Agent(Agent):
    """It reads q_t as our own does. Its integration is not trained, so doubt alone weighs views."""

    def __init__(self, settings: AgentSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        for parameter in self.integration.parameters():
            nn.init.zeros_(parameter)
        cues = spaces.Box(-np.inf, np.inf, (self._policy_size,), np.float32)
        self.observation_space = spaces.Dict({"cues": cues})
        actions = spaces.Discrete(sizes.actions + sizes.stops)
        _, policy, keywords = sb3_recipe(settings)
        self.policy = policy(self.observation_space, actions, lambda _: 0.0, **keywords)

    def for_policy(self, observation: Observation) -> Observation:
        seen = self.tensors({key: values[:, None] for key, values in observation.items()})
        return {"cues": self.read(seen).for_policy()[:, 0, : self._policy_size].cpu().numpy()}

    def actor(self) -> Policy:
        act = sb3_policy(self.policy)
        return lambda observation: act(observation | self.for_policy(observation))
