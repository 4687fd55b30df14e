"""Stable-Baselines3's PPO in place of ours, an update at a time, so that runs are kept alike."""

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import TransformObservation

from activeview import ranks
from activeview.agents.agent import Sizes
from activeview.agents.ppo import calibrate
from activeview.agents.sb3_agent import Sb3Agent, sb3_recipe
from activeview.agents.settings import AgentSettings, preset
from activeview.envs.sb3 import WalkVecEnv
from activeview.envs.vector import WalkVectorEnv
from activeview.envs.world import World
from activeview.errors import SettingError, import_extra
from activeview.perception.devices import choose_device
from activeview.run_files import Tensors, restore_state, state_of

_ONLY_OURS = (
    *("image_size", "pose_probe", "belief", "outlines", "objective"),
    *("integration_optimiser", "integration_rate", "integration_loss"),
)
_METRICS = {"policy_loss": "policy_gradient_loss", "value_loss": "value_loss", "kl": "approx_kl"}


def require_trainable(world: World, settings: AgentSettings) -> None:
    """Refuse what SB3 would ignore or fail on, before anything is encoded or written."""
    sb3_recipe(settings)
    usual = preset(settings.agent, world.settings.env)
    for name in _ONLY_OURS:
        if getattr(settings, name) != getattr(usual, name):
            raise SettingError(f"{name} is for our own PPO: with {settings.agent}, leave it out")
    if settings.agent == "sb3-maskable" and "action_mask" not in world.extra_spaces:
        raise SettingError(f"{world.settings.env} masks no actions: use sb3-ppo, or env orbit")
    if settings.batch % settings.minibatches or settings.batch < 2 * settings.minibatches:
        raise SettingError("SB3 needs a batch that minibatches divides into twos or more")
    if ranks.size() > 1:
        raise SettingError("SB3 trains in one process: run the command without torchrun")


class Sb3Trainer:
    """An update draws on nothing but the seed, its number and `state`, so a run resumes exactly."""

    def __init__(self, world: World, settings: AgentSettings) -> None:
        self.world, self.settings = world, settings
        device, steps = choose_device(world.settings.device), world.settings.views - 1
        self.agent = Sb3Agent(settings, Sizes.of(world)).to(device)
        calibrate(self.agent, world)

        envs = WalkVectorEnv(world, settings.batch, "features", None, AutoresetMode.DISABLED, None)
        cues = TransformObservation(
            envs, self.agent.for_policy, single_observation_space=self.agent.observation_space
        )
        algorithm, policy, keywords = sb3_recipe(settings)
        self._model = algorithm(
            policy,
            WalkVecEnv(cues),
            n_steps=steps,
            batch_size=settings.batch * steps // settings.minibatches,
            n_epochs=settings.epochs,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip,
            ent_coef=settings.entropy_weight,
            vf_coef=settings.value_weight,
            max_grad_norm=settings.max_gradient_norm,
            policy_kwargs=keywords,
            seed=settings.seed,
            device=device,
        )
        # Its default logger would make a temporary folder at every update.
        logger = import_extra("stable_baselines3.common.logger", "sb3")
        self._model.set_logger(logger.Logger(None, []))
        self.agent.policy = self._model.policy

    def update(self, number: int) -> dict[str, float]:
        """Play a batch and learn from it. `number` counts from 0."""
        settings, model = self.settings, self._model
        share = 1 - number / settings.updates if settings.anneal else 1
        model.lr_schedule = lambda _: settings.learning_rate * share
        model.set_random_seed(int(np.random.default_rng([settings.seed, number]).integers(1 << 31)))
        model.learn(settings.batch * model.n_steps, log_interval=None)
        logged = model.logger.name_to_value
        return {
            "reward": float(model.rollout_buffer.rewards.mean()),
            "entropy": -float(logged["train/entropy_loss"]),
            **{ours: float(logged[f"train/{theirs}"]) for ours, theirs in _METRICS.items()},
        }

    def state(self) -> Tensors:
        return state_of(self.agent, [self._model.policy.optimizer])

    def restore(self, tensors: Tensors) -> None:
        restore_state(self.agent, [self._model.policy.optimizer], tensors)
