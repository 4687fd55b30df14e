"""Stable-Baselines3's PPO on the batched VecEnv, then scored beside the baselines."""

from stable_baselines3 import PPO

from activeview.analysis.evaluation import evaluate
from activeview.analysis.results import table
from activeview.envs.sb3 import make_sb3_vec_env
from activeview.envs.settings import EnvSettings

DATA = "starter:small"

envs = make_sb3_vec_env("ActiveView/ViewGrid-v0", 256, seed=0, obs="features", data=DATA)
# An episode has five steps, so this trains on 256 whole episodes at a time.
model = PPO("MultiInputPolicy", envs, n_steps=5, batch_size=640, learning_rate=1e-3, verbose=1)
model.learn(100_000)
model.save("ppo.zip")

# The zip file holds pickles, which can run code: load only those that you trust.
print(table(evaluate(EnvSettings(data=DATA), methods=[PPO.load("ppo.zip")])))
