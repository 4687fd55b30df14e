"""Gymnasium's RecordVideo and RecordEpisodeStatistics.

RecordVideo needs: pip install 'moviepy<2'
"""

import gymnasium as gym
from gymnasium.wrappers import RecordEpisodeStatistics, RecordVideo

env = gym.make("activeview:ActiveView/ViewGrid-v0", render_mode="rgb_array", data="starter:small")
env = RecordEpisodeStatistics(RecordVideo(env, "videos", episode_trigger=lambda episode: True))
for seed in range(2):
    env.reset(seed=seed)
    terminated = False
    while not terminated:
        obs, reward, terminated, truncated, info = env.step(env.action_space.sample())
    name, episode = env.unwrapped.vocabulary[info["label"]], info["episode"]
    print(f"{name}: return {episode['r']:.2f} in {episode['l']} steps")
env.close()
