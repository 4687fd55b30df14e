"""A finished run, ready to score photos."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from torch import nn

from activeview.errors import RunError
from activeview.osr import runs
from activeview.osr.attribute_set import AttributeSet
from activeview.osr.backbones import Backbone, load_backbone
from activeview.osr.fitting import new_heads
from activeview.osr.heads import Heads
from activeview.osr.photo_features import photo_features
from activeview.osr.photos import Photos
from activeview.osr.runs import RunConfig
from activeview.osr.scores import Hierarchy, Outputs, Scored, all_scores
from activeview.osr.settings import Machine
from activeview.perception.encoders import unit
from activeview.run_files import WEIGHTS, load_tensors, reading, require_finished


@dataclass(frozen=True, eq=False)
class Recogniser:
    config: RunConfig
    encode: Callable[[Photos], np.ndarray]
    heads: Heads
    attributes: AttributeSet | None
    hierarchy: Hierarchy | None
    thresholds: dict[str, float]  # for each score, the least at which a photo is known

    def outputs(self, photos: Photos) -> Outputs:
        return self.heads.outputs(self.encode(photos))

    def scores(self, photos: Photos) -> dict[str, Scored]:
        return all_scores(self.outputs(photos), self.hierarchy)


def load_run(run: str | Path, machine: Machine | None = None) -> Recogniser:
    folder, machine = Path(run), machine or Machine()
    config = RunConfig.read(folder)
    require_finished(folder)
    settings, attributes, hierarchy = config.settings, None, None
    with reading(folder / runs.CALIBRATION):
        calibration = json.loads((folder / runs.CALIBRATION).read_bytes())
        thresholds = {name: float(at) for name, at in dict(calibration["thresholds"]).items()}
        groups = np.reshape(calibration["groups"], len(config.classes) * config.has_attributes)
    if config.has_attributes:
        attributes = AttributeSet.load(folder / runs.ATTRIBUTES)
        if runs.attribute_digest(attributes) != config.attribute_digest:
            raise RunError(
                f"{folder / runs.ATTRIBUTES} was changed after training: put it back, or train "
                "on it into a new folder"
            )
        hierarchy = Hierarchy(attributes.prototypes, groups, settings.shared)
    backbone, encode = _encoder(folder, config, machine)
    with reading(folder / WEIGHTS):
        weights = load_tensors(folder / WEIGHTS)
        prototypes = attributes.prototypes if attributes else None
        heads = new_heads(len(weights["heads.centre"]), len(config.classes), prototypes, settings)
        nn.ModuleDict({"backbone": backbone, "heads": heads}).load_state_dict(weights)
    return Recogniser(config, encode, heads, attributes, hierarchy, thresholds)


def frozen_features(backbone: Backbone, photos: Photos) -> np.ndarray:
    """At unit length, or an unknown photo with strong features would pass for a sure one."""
    return unit(photo_features(backbone, photos))


def _encoder(
    folder: Path, config: RunConfig, machine: Machine
) -> tuple[nn.Module, Callable[[Photos], np.ndarray]]:
    """The part of the backbone that the run's weights fill, and what makes features."""
    if config.settings.end_to_end:
        from activeview.osr.end_to_end import PhotoNetwork  # timm takes seconds to import

        network = PhotoNetwork(config.settings, machine, pretrained=False)
        return network, network.features
    frozen = load_backbone(config.settings.backbone, machine.precision, machine.device)
    if frozen.name != config.encoder:
        raise RunError(
            f"{folder} was trained on {config.encoder}, but {config.settings.backbone} now means "
            f"{frozen.name}: train it again"
        )
    return nn.Identity(), partial(frozen_features, frozen)
