"""The peer of the training section: sb3-contrib's RecurrentPPO, with networks of our sizes."""

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.vec_env import VecEnvWrapper
from torch import nn

from activeview.agents.baselines import sb3_policy
from activeview.agents.networks import Standardise, shrink
from activeview.agents.ppo import quick_products
from activeview.agents.settings import AgentSettings
from activeview.envs.sb3 import make_sb3_vec_env

CUES = ("move", "step", "concept", "frames")
EVERYTHING = (*CUES, "feature", "outline")


class _Only(VecEnvWrapper):
    """So that its buffer copies nothing that it does not read, and pictures at the CNN's size."""

    def __init__(self, envs, keys, side):
        kept, self._side = {key: envs.observation_space[key] for key in keys}, side
        if side:
            kept["image"] = spaces.Box(0, 255, (side, side, 3), np.uint8)
        super().__init__(envs, spaces.Dict(kept))

    def reset(self):
        return self._read(self.venv.reset())

    def step_wait(self):
        observation, *rest = self.venv.step_wait()
        return self._read(observation), *rest

    def _read(self, observation):
        if self._side:
            observation["image"] = shrink(torch.tensor(observation["image"]), self._side).numpy()
        return {key: observation[key] for key in self.observation_space}


class _Encoder(CombinedExtractor):
    """Standardised inputs and one layer, as our policy has."""

    def __init__(self, space, hidden):
        super().__init__(space)
        self.standardise = Standardise(self._features_dim)
        self.layer = nn.Sequential(nn.Linear(self._features_dim, hidden), nn.ReLU())
        self._features_dim = hidden

    def forward(self, observation):
        return self.layer(self.standardise(super().forward(observation)))


class Peer:
    """`settings.batch` envs each play `episodes` for an update. One LSTM serves actor and critic,
    which is its quickest form, unless `own_critic`."""

    def __init__(self, settings: AgentSettings, device, episodes=1, keys=CUES, own_critic=False):
        side, self.steps = settings.image_size, settings.batch * 5 * episodes
        obs = "pixels" if side else "features" + "+outline" * ("outline" in keys)
        options = {"obs": obs, "device": device}
        envs = make_sb3_vec_env("ActiveView/ViewGrid-v0", settings.batch, settings.seed, **options)
        policy = {"net_arch": [], "lstm_hidden_size": settings.hidden}
        policy |= {"shared_lstm": not own_critic, "enable_critic_lstm": own_critic}
        if side:
            policy["features_extractor_kwargs"] = {"cnn_output_dim": settings.hidden}
        else:
            policy["features_extractor_class"] = _Encoder
            policy["features_extractor_kwargs"] = {"hidden": settings.hidden}
        self.model = RecurrentPPO(
            "MultiInputLstmPolicy",
            _Only(envs, ["move", "step"] if side else keys, side),
            settings.learning_rate,
            n_steps=5 * episodes,
            batch_size=self.steps // settings.minibatches,
            n_epochs=settings.epochs,
            ent_coef=settings.entropy_weight,
            policy_kwargs=policy,
            seed=settings.seed,
            device=device,
        )
        self.model.set_logger(Logger(None, []))
        if not side:
            self._calibrate()

    @quick_products()  # as ours has
    def update(self, number=0):
        self.model.learn(self.steps, log_interval=None, reset_num_timesteps=False)

    def actor(self):
        return sb3_policy(self.model)

    def _calibrate(self):
        envs, policy, inputs = self.model.env, self.model.policy, []
        envs.reset()
        for _ in range(5):
            seen, *_ = envs.step(torch.randint(25, (envs.num_envs,)).numpy())
            seen = preprocess_obs(policy.obs_to_tensor(seen)[0], envs.observation_space)
            inputs.append(CombinedExtractor.forward(policy.features_extractor, seen))
        policy.features_extractor.standardise.fit(torch.cat(inputs))
