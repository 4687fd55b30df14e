"""Train an open-set model into a run folder, or carry on where that folder stopped."""

import json
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from activeview import run_files
from activeview.errors import SettingError
from activeview.osr import runs
from activeview.osr.attribute_set import AttributeSet, open_attributes
from activeview.osr.backbones import load_backbone
from activeview.osr.experts import expert_attributes
from activeview.osr.fitting import FeatureBatches, Trainer, head_trainer, new_heads
from activeview.osr.metrics import accept_threshold
from activeview.osr.photo_sets import load_photo_set
from activeview.osr.photos import Photos, PhotoSet, photo_digests
from activeview.osr.recogniser import Recogniser, frozen_features, load_run
from activeview.osr.runs import RunConfig
from activeview.osr.scores import Hierarchy, Outputs, all_scores
from activeview.osr.settings import END_TO_END_ONLY, Machine, PhotoSource, RunSettings
from activeview.writing import write_whole

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 30.0
_LAYOUTS_WITH_ATTRIBUTES = ("cub", "awa2", "lad")


def train(
    source: PhotoSource,
    out: str | Path,
    attributes: str | Path | None = None,
    settings: RunSettings | None = None,
    machine: Machine | None = None,
) -> Recogniser:
    """`attributes` is a file, "expert" or "none"; without it, the data set's own if it has any.

    A folder that holds this run, finished, is left as it is.
    """
    folder, settings, machine = Path(out), settings or RunSettings(), machine or Machine()
    unused = [name for name in END_TO_END_ONLY if name in settings.departures()]
    if unused and not settings.end_to_end:
        raise SettingError(f"a frozen backbone does not use {unused[0]}: add --end-to-end")
    photo_set = load_photo_set(source.data, source.splits, source.known)
    attribute_name, attribute_set = _attributes(attributes, photo_set)
    photos = _photo_lines(photo_set)
    config = RunConfig(
        settings,
        photo_set.classes,
        source,
        load_backbone(settings.backbone).name,
        attribute_name,
        runs.attribute_digest(attribute_set),
        runs.digest(photos),
    )
    _require_room(folder, config)  # before the encoding, which can take long
    if not (folder / run_files.WEIGHTS).exists():
        prototypes = attribute_set.prototypes if attribute_set else None
        trainer, encode = _trainer(photo_set, prototypes, settings, machine)
        with run_files.lock(folder):
            _require_room(folder, config)
            write_whole(folder / runs.CONFIG, config.to_json())
            write_whole(folder / runs.PHOTOS, photos)
            if attribute_set:
                attribute_set.save(folder / runs.ATTRIBUTES)
            _run_epochs(trainer, folder)
            val = trainer.heads.outputs(encode(photo_set.val))
            write_whole(folder / runs.CALIBRATION, _calibration(val, prototypes, settings))
            weights = trainer.network.state_dict()
            run_files.finish(folder, {name: kept.contiguous() for name, kept in weights.items()})
    return load_run(folder, machine)


def _attributes(asked: str | Path | None, photo_set: PhotoSet) -> tuple[str, AttributeSet | None]:
    """A name for tables, and the known classes' prototypes."""
    if asked is None and photo_set.layout not in _LAYOUTS_WITH_ATTRIBUTES:
        log.warning(
            "%s has no attributes of its own, so this run has no MCAS and gives no reasons: make "
            "some with `activeview osr attributes`, and pass them as --attributes",
            photo_set.name,
        )
        asked = "none"
    if asked == "none":
        return "none", None
    if asked is None or asked == "expert":
        return "expert", expert_attributes(photo_set).select(photo_set.classes)
    path = Path(asked).expanduser()
    return path.stem, open_attributes(path).select(photo_set.classes)


def _photo_lines(photo_set: PhotoSet) -> str:
    lines = (
        f"{digest} {label} {split}\n"
        for split, photos in (("train", photo_set.train), ("val", photo_set.val))
        for digest, label in zip(photo_digests(photos.paths), photos.labels, strict=True)
    )
    return "".join(sorted(lines))


def _require_room(folder: Path, config: RunConfig) -> None:
    if (folder / runs.CONFIG).exists():
        held = RunConfig.read(folder).identity()
        run_files.require_same_run(folder, run_files.differences(held, config.identity()))
    else:
        shared = (run_files.METRICS, run_files.CHECKPOINT, run_files.WEIGHTS, runs.AGENT_CONFIG)
        run_files.require_absent(folder, runs.ATTRIBUTES, runs.PHOTOS, runs.CALIBRATION, *shared)


def _trainer(
    photo_set: PhotoSet, prototypes: np.ndarray | None, settings: RunSettings, machine: Machine
) -> tuple[Trainer, Callable[[Photos], np.ndarray]]:
    """The trainer, and what makes the features that its heads read."""
    classes = len(photo_set.classes)
    if settings.end_to_end:
        from activeview.osr.end_to_end import PhotoNetwork  # timm takes seconds to import

        network = PhotoNetwork(settings, machine, settings.pretrained)
        heads = new_heads(network.dim, classes, prototypes, settings).to(network.device)
        batches = network.batches(photo_set.train, training=True), network.batches(photo_set.val)
        heads.standardise_on(network.sample_features(batches[0]))
        return Trainer(network, heads, prototypes, *batches), network.features
    backbone = load_backbone(settings.backbone, machine.precision, machine.device)
    encode = partial(frozen_features, backbone)
    train, val = (
        FeatureBatches(encode(photos), photos.labels, settings.batch)
        for photos in (photo_set.train, photo_set.val)
    )
    return head_trainer(train, val, classes, prototypes, settings), encode


def _run_epochs(trainer: Trainer, folder: Path) -> None:
    trainer.history = run_files.resume(folder, trainer.restore)
    saved_at, unsaved = time.monotonic(), run_files.Tensors()
    finished = list(trainer.history)

    def save() -> None:
        nonlocal saved_at
        if unsaved:
            run_files.save_checkpoint(folder, unsaved, finished)
            unsaved.clear()
        saved_at = time.monotonic()

    def after_epoch() -> None:
        # A copy, since Ctrl-C comes when the next epoch has already changed the weights.
        nonlocal unsaved, finished
        state = {name: tensor.to("cpu", copy=True) for name, tensor in trainer.state().items()}
        unsaved, finished = state, list(trainer.history)
        if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            save()

    try:
        trainer.fit(after_epoch)
    finally:
        save()


def _calibration(val: Outputs, prototypes: np.ndarray | None, settings: RunSettings) -> str:
    """The hierarchy's groups, and each score's threshold, as JSON."""
    if (count := len(val.logits)) * (1 - settings.accept) < 1 and settings.accept < 1:
        log.warning(
            "With only %d validation photos the thresholds are rough, and may reject %.0f%% of "
            "known photos: add photos",
            *(count, 100 / (count + 1)),
        )
    hierarchy = None
    if prototypes is not None:
        hierarchy = Hierarchy.build(prototypes, settings.groups, settings.shared)
    thresholds = {
        name: accept_threshold(scored.score, settings.accept)
        for name, scored in all_scores(val, hierarchy).items()
    }
    groups = hierarchy.groups.tolist() if hierarchy else []
    return json.dumps({"thresholds": thresholds, "groups": groups}) + "\n"
