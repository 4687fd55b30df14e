"""CLIPs small enough to build in a moment, with random weights in a file."""

import json
import os
from pathlib import Path

import open_clip
import torch
from safetensors.torch import save_file

from activeview.perception.clip import Clip

VISION = {"image_size": 32, "layers": 2, "width": 128, "patch_size": 8}
TEXT = {"context_length": 77, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 2}
FROM_ENVIRONMENT = "import:tests.perception.tiny_clip:from_environment"


def write_config(directory, mean=open_clip.OPENAI_DATASET_MEAN, std=open_clip.OPENAI_DATASET_STD):
    config = {"preprocess_cfg": {"mean": mean, "std": std}}
    (directory / "open_clip_config.json").write_text(json.dumps(config))


def write(folder, name="Tiny", quick_gelu=True, vision=None, text=None, model_config=None):
    """The encoder's name, and the same model in plain open_clip."""
    config = {"vision_cfg": VISION | (vision or {}), "text_cfg": TEXT | (text or {})}
    config |= {"embed_dim": 32, "quick_gelu": quick_gelu} | (model_config or {})
    write_config(folder)
    (folder / f"{name}.json").write_text(json.dumps(config))
    open_clip.add_model_config(folder / f"{name}.json")
    torch.manual_seed(0)
    model = open_clip.create_model(name).eval().requires_grad_(False)
    for weight in model.parameters():
        if weight.ndim == 1:  # biases start at 0 and gains at 1, which would hide their loss
            weight += 0.2 * torch.randn_like(weight)
    save_file(model.state_dict(), folder / f"{name}.safetensors")
    return f"{name}:{folder / name}.safetensors", model


def from_environment():
    name = os.environ["TINY_CLIP"]
    open_clip.add_model_config(Path(name.partition(":")[2]).with_suffix(".json"))
    return Clip(name, device="cpu")
