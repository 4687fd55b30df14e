"""Gymnasium's AsyncVectorEnv, with workers that are forked and workers that are spawned."""

import gymnasium as gym

if __name__ == "__main__":
    for context in ("fork", "spawn"):
        envs = gym.make_vec(
            "activeview:ActiveView/ViewGrid-v0",
            num_envs=2,
            vectorization_mode="async",
            vector_kwargs={"context": context},
            data="starter:small",
        )
        obs, info = envs.reset(seed=0)
        envs.action_space.seed(0)
        returns = sum(envs.step(envs.action_space.sample())[1] for _ in range(5))
        print(f"{context}: pictures {obs['image'].shape}, returns {returns.round(3)}")
        envs.close()
