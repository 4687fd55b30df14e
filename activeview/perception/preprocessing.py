"""The pixel normalization of an open_clip weights file, which the file itself does not record."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import open_clip

from activeview.errors import SettingError
from activeview.reading import read_json

CONFIG_NAME = "open_clip_config.json"


class Normalization(NamedTuple):
    """Per RGB channel, for pixel values from 0 to 1."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


OPENAI_NORMALIZATION = Normalization(open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
_EXAMPLE = json.dumps({"preprocess_cfg": OPENAI_NORMALIZATION._asdict()})


def resolve_weights_config(architecture: str, weights_path: Path) -> tuple[Normalization, bool]:
    """Return the normalization of the file, and whether its config asks for QuickGELU.

    open_clip's config file beside the weights takes precedence over the architecture's tags.
    """
    config_paths = (path.with_name(CONFIG_NAME) for path in (weights_path, weights_path.resolve()))
    config_path = next(filter(Path.is_file, config_paths), None)
    if config_path is not None:
        return _read_config(architecture, config_path)
    normalizations = {
        _parse_normalization(open_clip.get_pretrained_cfg(architecture, tag))
        for tag in open_clip.list_pretrained_tags_by_model(architecture)
    }
    if len(normalizations) != 1:
        cause = "pretrained tags that disagree" if normalizations else "no pretrained tag"
        raise SettingError(
            f"the pixel mean and std of {weights_path} are unknown, since {architecture} has "
            f"{cause}: put the model's {CONFIG_NAME} beside it. For OpenAI's values, which are "
            f"open_clip's default in training, that file is {_EXAMPLE}"
        )
    return normalizations.pop(), False


def _read_config(architecture: str, path: Path) -> tuple[Normalization, bool]:
    remedy = f"write it like {_EXAMPLE}"
    config = read_json(path, remedy)
    try:
        normalization = _parse_normalization(config["preprocess_cfg"])
        model_config = dict(config.get("model_cfg", {}))
    except (KeyError, TypeError, ValueError) as error:
        raise SettingError(
            f"{path} needs a preprocess_cfg with three finite values of mean and three positive "
            f"values of std: {remedy}"
        ) from error
    expected_dim = open_clip.get_model_config(architecture)["embed_dim"]
    if model_config.get("embed_dim", expected_dim) != expected_dim:
        raise SettingError(
            f"{path} has embed_dim {model_config['embed_dim']} and {architecture} has "
            f"{expected_dim}: name the right architecture, or give each model its own directory"
        )
    return normalization, bool(model_config.get("quick_gelu"))


def _parse_normalization(config: dict[str, Any]) -> Normalization:
    mean = tuple(map(float, config["mean"]))
    std = tuple(map(float, config["std"]))
    if len(mean) != 3 or len(std) != 3 or not all(map(math.isfinite, mean + std)) or min(std) <= 0:
        raise ValueError(f"invalid mean {mean} or std {std}")
    return Normalization(mean, std)
