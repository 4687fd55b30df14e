"""Your own reward, for a whole batch at once: one over the true class's rank in the new view."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO

from activeview.envs.sb3 import make_sb3_vec_env


class RankReward(gym.vector.VectorWrapper):
    def step(self, actions):
        obs, _, terminated, truncated, info = self.env.step(actions)
        cosines = obs["feature"] @ self.unwrapped.world.texts.T  # (envs, classes)
        true = np.take_along_axis(cosines, info["label"][:, None], axis=1)
        moved = obs["step"] > 0  # under gym.make_vec, the step after an episode only resets
        return obs, moved / (cosines >= true).sum(axis=1), terminated, truncated, info


envs = make_sb3_vec_env(
    "ActiveView/ViewGrid-v0", 256, wrapper=RankReward, obs="features", data="starter:small"
)
model = PPO("MultiInputPolicy", envs, n_steps=5, batch_size=640, seed=0).learn(50_000)
print(f"Return: {np.mean([episode['r'] for episode in model.ep_info_buffer]):.2f}")
