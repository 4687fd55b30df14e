"""A run's folder: JSON, text and safetensors, so that opening one runs no code."""

import json
import os
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from activeview.agents.agent import Agent, Sizes
from activeview.agents.networks import ImageEncoder
from activeview.agents.sb3_agent import Sb3Agent
from activeview.agents.settings import PLAIN, AgentSettings
from activeview.assets.datasets import data_source
from activeview.assets.starter import FULL, SMALL
from activeview.envs.data_world import DataWorld
from activeview.envs.mesh_world import MeshWorld
from activeview.envs.settings import EnvSettings
from activeview.errors import RunError, require_range
from activeview.perception.devices import choose_device
from activeview.perception.encoders import DEFAULT_ENCODER, IMPORT_PREFIX
from activeview.render.camera import GRID_SIDE
from activeview.run_files import WEIGHTS, differences, load_tensors, reading, require_finished

FORMAT_VERSION = 2
CONFIG, OBJECTS = "config.json", "objects.txt"
SHIPPED = Path(__file__).with_name("shipped")  # the default agent, trained on the starter data
_OF_THIS_MACHINE: dict[str, Any] = {
    name: getattr(EnvSettings, name) for name in ("device", "habitat_python", "scene_memory")
}


@dataclass(frozen=True)
class RunConfig:
    env: EnvSettings
    agent: AgentSettings
    encoder_name: str
    vocabulary: tuple[str, ...]
    sizes: Sizes

    @classmethod
    def of(cls, world: DataWorld, agent: AgentSettings) -> "RunConfig":
        name, env = world.source.encoder.name, world.settings
        # An encoder that was passed as an object has to be passed again.
        encoder = env.encoder if isinstance(env.encoder, str) else f"{IMPORT_PREFIX}MODULE:CLASS"
        table = env.class_table and os.path.abspath(os.path.expanduser(env.class_table))
        env = replace(env, data=data_source(env.data), class_table=table, encoder=encoder)
        env = replace(env, **_OF_THIS_MACHINE)
        return cls(env, agent, name, world.vocabulary, Sizes.of(world))

    @classmethod
    def read(cls, folder: Path) -> "RunConfig":
        if folder.suffix.lower() == ".zip" and not folder.is_dir():
            raise RunError(
                f"{folder} is not opened, since SB3's zip files hold pickles, which can run code: "
                "load it yourself, and call evaluate(EnvSettings(), methods=[model]) in Python"
            )
        if not (folder / CONFIG).is_file():
            raise RunError(f"{folder} is not a run: it has no {CONFIG}")
        with reading(folder / CONFIG):
            stored = json.loads((folder / CONFIG).read_bytes())
            if stored["format"] == 1:
                stored["agent"] |= PLAIN
            elif stored["format"] != FORMAT_VERSION:
                raise RunError(f"{folder} has run format {stored['format']}: upgrade activeview")
            texts = [stored["encoder_name"], *stored["vocabulary"], stored["env"]["encoder"]]
            texts += [stored["env"].get(path) or "" for path in ("data", "class_table")]
            if wrong := [text for text in texts if not isinstance(text, str)]:
                raise TypeError(f"{wrong[0]!r} is not text")
            is_grid = stored["env"].get("env", "grid") == "grid"
            if is_grid and stored["env"].get("data") not in (None, FULL, SMALL):
                stored["env"].setdefault("split_version", 1)
            return cls(
                EnvSettings(**stored["env"]),
                AgentSettings(**stored["agent"]),
                stored["encoder_name"],
                tuple(stored["vocabulary"]),
                Sizes(**stored["sizes"]),
            )

    def to_json(self) -> str:
        stored = {"format": FORMAT_VERSION, **asdict(self), "sizes": self.sizes._asdict()}
        return json.dumps(stored, indent=2) + "\n"

    def differences(self, other: "RunConfig") -> dict[str, str]:
        """What makes `other` a different experiment. Its data may have moved."""
        return differences(self.identity(), other.identity())

    def safe_env(self) -> EnvSettings:
        """Its settings, less any code to import or run: only the user may name that."""
        imports = self.env.encoder.startswith(IMPORT_PREFIX)
        encoder = DEFAULT_ENCODER if imports else self.env.encoder
        return replace(self.env, encoder=encoder, **_OF_THIS_MACHINE)

    def identity(self) -> dict[str, Any]:
        stored = json.loads(self.to_json())
        identity = stored["env"] | stored["agent"] | {"encoder": self.encoder_name}
        del identity["split_version"]  # `trained_objects` shows whether it made a difference
        return identity | {"data": None, "class_table": None, "base_classes": stored["vocabulary"]}


def run_folder(run: str | Path) -> Path:
    """`shipped` is the package's own trained agent, unless a folder has that name."""
    return SHIPPED if str(run) == "shipped" and not Path(run).exists() else Path(run)


def inherit_split_version(settings: EnvSettings, run_directory: Path) -> EnvSettings:
    """Return `settings` with the `split_version` of the run, if there is one and that is older."""
    if settings.env != "grid" or not (run_directory / CONFIG).is_file():
        return settings
    stored_version = RunConfig.read(run_directory).env.split_version
    return replace(settings, split_version=min(settings.split_version, stored_version))


def trained_objects(folder: Path) -> list[str]:
    """Sorted lines, each of a digest and its label."""
    with reading(folder / OBJECTS):
        text = (folder / OBJECTS).read_text()
        if not re.fullmatch(r"(?:\w+ \d+\n)++", text):
            raise ValueError("each line should be a digest and a label")
    return text.splitlines()


def load_agent(run: str | Path, world: DataWorld | MeshWorld) -> Agent:
    """A finished run's agent, ready to act in `world`, whose vocabulary may be any."""
    folder = run_folder(run)
    config = RunConfig.read(folder)
    require_finished(folder)
    if config.encoder_name != world.source.encoder.name:
        raise RunError(
            f"{folder} was trained on {config.encoder_name}, not {world.source.encoder.name}: "
            f"pass --encoder {config.env.encoder}"
        )
    fixed = ["env", "views", "max_move", "top_k", "padding", "proprioception"]
    if config.agent.belief and config.sizes.first_rows:
        fixed += ["wrap", "upright"]
    for name in [*fixed, "stop"]:
        trained, asked = getattr(config.env, name), getattr(world.settings, name)
        if trained != asked:
            raise RunError(f"{folder} was trained with {name} {trained}, and cannot use {asked}")
    weights = load_tensors(folder / WEIGHTS)
    with reading(folder / CONFIG):
        _require_plausible(config, Sizes.of(world), weights)
    agent = (Sb3Agent if config.agent.uses_sb3 else Agent)(config.agent, config.sizes)
    with reading(folder / WEIGHTS):
        agent.load_state_dict(weights)
    return agent.to(choose_device(world.settings.device))


def _require_plausible(config: RunConfig, of_world: Sizes, weights: dict[str, Tensor]) -> None:
    """Before any network is built, since a wrong size could take all the memory there is."""
    sizes, hidden, side = config.sizes, config.agent.hidden, config.agent.image_size
    require_range("first_rows", sizes.first_rows, 0, GRID_SIDE)
    for name, size in of_world._replace(first_rows=sizes.first_rows)._asdict().items():
        if repr(stored := getattr(sizes, name)) != str(size):
            raise ValueError(f"its {name} is {stored!r}, where this environment's is {size}")
    largest = max((tensor.numel() for tensor in weights.values()), default=0)
    if hidden * max(hidden, side and ImageEncoder.flat_size(side)) > largest:
        raise ValueError(f"{WEIGHTS} is too small for hidden {hidden} and image_size {side}")
