"""Stable-Baselines3's PPO on single envs in worker processes, which share the feature cache."""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv

if __name__ == "__main__":
    envs = make_vec_env(
        "activeview:ActiveView/ViewGrid-v0",  # the prefix has each worker import activeview
        n_envs=2,
        env_kwargs={"obs": "features", "data": "starter:small"},
        vec_env_cls=SubprocVecEnv,
    )
    model = PPO("MultiInputPolicy", envs, n_steps=160, seed=0).learn(5_000)
    mean, spread = evaluate_policy(model, envs, n_eval_episodes=50)
    print(f"Return: {mean:.2f}, with a spread of {spread:.2f}")
    envs.close()
