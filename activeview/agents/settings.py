"""The agent's sizes and training recipe, and the paper's values for them."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from activeview.errors import require_choice, require_range

Preset = Literal["default", "paper", "sb3-ppo", "sb3-recurrent", "sb3-maskable"]


@dataclass(frozen=True)
class AgentSettings:
    agent: Preset = "default"
    """The preset that the other settings start from. It depends on --env too. Those named sb3
    train with Stable-Baselines3's PPO, RecurrentPPO or MaskablePPO."""
    seed: int = 0
    """The same seed gives the same run."""
    updates: int = 400
    """How many batches to train on."""
    batch: int = 512
    """Episodes in a batch, which the processes share out under torchrun."""
    epochs: int = 2
    """Passes over each batch."""
    minibatches: int = 2
    """Gradient steps in each pass."""
    hidden: int = 64
    """The size of the GRU."""
    image_size: int = 0
    """The side of the picture that the policy's CNN reads. With 0 there is no CNN."""
    policy_reads_q: bool = True
    """Whether the policy reads the similarities in q_t, besides the move and the step."""
    pose_probe: bool = True
    """Add to q_t a guess at the view's elevation, made from its feature."""
    belief: bool = True
    """On the grid: keep a belief over elevation, updated with the known moves."""
    outlines: bool = True
    """Let the belief learn from how the object's outline changes between views."""
    centre: float = 0.8
    """The share of the mean training feature that is taken off each feature before naming it."""
    doubt: float = 1.0
    """How much a view's entropy lowers its weight, besides what the integration learns."""
    objective: Literal["reward", "answer"] = "answer"
    """What the policy seeks: the environment's reward for each view, or the gain in the fused
    answer's probability."""
    learning_rate: float = 2e-3
    """Of the policy's Adam."""
    adam_epsilon: float = 1e-5
    """Of the policy's Adam."""
    anneal: bool = True
    """Lower the learning rates linearly to zero."""
    gamma: float = 0.99
    """The discount."""
    gae_lambda: float = 0.95
    """Of generalised advantage estimation."""
    clip: float = 0.2
    """PPO's limit on the change in an action's probability."""
    value_weight: float = 0.5
    """Of the critic's loss."""
    entropy_weight: float = 0.1
    """Of the entropy bonus."""
    max_gradient_norm: float = 0.5
    """The policy's gradient is clipped to this."""
    integration_optimiser: Literal["adam", "sgd"] = "adam"
    """sgd has momentum 0.9. Both have weight decay 0.0005."""
    integration_rate: float = 1e-3
    """The learning rate of the evidence integration and of the pose probe."""
    integration_loss: Literal["cross-entropy", "probability"] = "probability"
    """On the fused feature: cross-entropy, or minus the true class's probability."""

    def __post_init__(self) -> None:
        require_choice("agent", self.agent, get_args(Preset))
        require_choice("objective", self.objective, ["reward", "answer"])
        require_choice("integration_optimiser", self.integration_optimiser, ["adam", "sgd"])
        require_choice("integration_loss", self.integration_loss, ["cross-entropy", "probability"])
        require_range("seed", self.seed, 0, 2**32 - 1)
        require_range("updates", self.updates, 1, 10**9)
        require_range("batch", self.batch, 2, 1 << 20)
        require_range("epochs", self.epochs, 1, 1000)
        require_range("minibatches", self.minibatches, 1, self.batch)
        require_range("hidden", self.hidden, 1, 8192)
        if self.image_size:
            require_range("image_size", self.image_size, 36, 1024)
        for name in ("learning_rate", "adam_epsilon", "integration_rate", "gamma", "gae_lambda"):
            require_range(name, getattr(self, name), 0.0, 1.0)
        require_range("centre", self.centre, 0.0, 1.0)
        for name in ("doubt", "clip", "value_weight", "entropy_weight", "max_gradient_norm"):
            require_range(name, getattr(self, name), 0.0, 1000.0)

    @property
    def needs_answers(self) -> bool:
        """Without them, training is PPO alone."""
        return self.objective == "answer" or self.integration_rate > 0

    @property
    def uses_sb3(self) -> bool:
        return self.agent.startswith("sb3")


# What the paper's agent does without.
PLAIN: dict[str, Any] = {"belief": False, "outlines": False, "centre": 0.0, "doubt": 0.0}
PRESETS = {
    "default": AgentSettings(),
    "paper": replace(
        AgentSettings(),
        agent="paper",
        updates=20_000,
        batch=16,
        epochs=4,
        minibatches=1,
        hidden=512,
        image_size=224,
        pose_probe=False,
        **PLAIN,
        objective="reward",
        learning_rate=2.5e-5,
        adam_epsilon=5e-5,
        anneal=False,
        gamma=0.99,
        gae_lambda=0.95,
        value_weight=0.5,
        entropy_weight=0.01,
        integration_optimiser="sgd",
        integration_rate=1e-5,
        integration_loss="cross-entropy",
    ),
}

# Centring did not help on the starter homes' val split.
_INDOORS = PLAIN | {"pose_probe": False, "entropy_weight": 0.03}
_BY_ENV: dict[tuple[str, str], dict[str, Any]] = {
    ("default", "orbit"): _INDOORS,
    # Every step is rendered and encoded, so there are few, and each is used more.
    ("default", "navigate"): _INDOORS | {"updates": 60, "batch": 32, "epochs": 8},
    ("paper", "orbit"): {"batch": 30},
    ("paper", "navigate"): {"batch": 30},
}

# SB3 learns only the moves, from the environment's reward. The answer is the best baseline's.
_SB3: dict[str, Any] = PLAIN | {
    "pose_probe": False,
    "objective": "reward",
    "updates": 200,
    "entropy_weight": 0.03,
}
_SB3_BY_ENV: dict[str, dict[str, Any]] = {
    "grid": {"centre": 0.6, "doubt": 10.0},
    "orbit": {"doubt": 2.0},
    "navigate": _BY_ENV["default", "navigate"] | {"doubt": 2.0},
}


def preset(agent: Preset, env: str) -> AgentSettings:
    if (plain := AgentSettings(agent)).uses_sb3:
        return replace(plain, **_SB3 | _SB3_BY_ENV[env])
    return replace(PRESETS[agent], **_BY_ENV.get((agent, env), {}))
