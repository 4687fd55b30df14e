"""The sample of episodes, as the JSON and pictures that the page's browser steps through."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageOps
from tqdm import tqdm

from activeview.analysis.accounts import Account
from activeview.analysis.report.gathering import Gatherer, Kept, named
from activeview.analysis.report.heatmaps import answer_name
from activeview.analysis.rollout_maps import GridMap, HomeMap
from activeview.assets.catalogue import UNKNOWN
from activeview.envs.data_world import DataWorld
from activeview.envs.grid_moves import OBJECT, VIEW
from activeview.envs.indoor_world import IndoorWorld
from activeview.envs.on_demand_world import OnDemandGridWorld
from activeview.perception.logits import compute_class_probabilities
from activeview.render.camera import GRID_SIDE

# Views shrink as there are more of them, so that a page stays at a few megabytes.
_ALL_PIXELS, _LONGEST_SIDE, _PLAN_SIDE = 32_000_000, 480, 400
_SHOWN_CLASSES, _SHOWN_REASONS = 5, 5
_UNENCODED_GRAY = 128

Json = dict[str, Any]


def browser_episodes(found: Gatherer, runs: Sequence[str]) -> list[Json]:
    world, sample = found.world, found.sample()
    pixels = sum(int(kept.episodes.lengths[0]) for kept in sample) * math.prod(
        world.image_shape[:2]
    )
    scale = min(1, math.sqrt(_ALL_PIXELS / max(pixels, 1)))
    side = min(_LONGEST_SIDE, round(scale * max(world.image_shape[:2])))
    episodes = [
        _episode(world, kept, side) | {"run": runs[kept.run] if runs[1:] else None}
        for kept in tqdm(sample, "Drawing episodes", unit="episode", leave=False, delay=2)
    ]
    return sorted(episodes, key=lambda episode: (episode["class"], not episode["right"]))


def _episode(world: DataWorld, kept: Kept, side: int) -> Json:
    account = kept.account()
    steps = [_step(account, step) for step in range(account.length)]
    if world.has_pictures:
        images = world.images(kept.episodes.places[0, : account.length])
        for step, image in zip(steps, images, strict=True):
            step["picture"] = _data_url(image, side)
    if (boxes := kept.episodes.observations.get("box")) is not None:
        for step, box in zip(steps, boxes[0], strict=False):
            step["box"] = _rounded(box) if box.any() else None
    item, alone_right = world.items[kept.at], named(account.alone) == account.label
    return {
        "key": item.key,
        "class": item.class_name,
        "truth": account.truth,
        "answer": answer_name(world.vocabulary, kept.answer),
        "right": kept.right,
        "unknown": account.label == UNKNOWN,
        "firstRight": bool(alone_right[0]),
        "anyRight": bool(alone_right.any()),
        "steps": steps,
        "map": _map(world, kept, account),
    }


def _step(account: Account, step: int) -> Json:
    found = {
        "move": account.moves[step] if step < len(account.moves) else None,
        "weights": _rounded(account.weights[step]),
        "fused": _likeliest(account, account.fused[step]),
        "alone": _likeliest(account, account.alone[step]),
    }
    if not account.verdicts:
        return found
    verdict = account.verdicts[step]
    return found | {
        "verdict": {
            "known": bool(verdict.known),
            "right": bool(account.label == (verdict.nearest if verdict.known else UNKNOWN)),
            "nearest": account.vocabulary[verdict.nearest],
            "score": f"{verdict.score:.2f}",
            "threshold": f"{verdict.threshold:.2f}",
            "reasons": {
                kind: _pairs(names, _SHOWN_REASONS)
                for kind, names in verdict.reasons._asdict().items()
            },
        }
    }


def _pairs(shares: dict[str, float], most: int) -> list[tuple[str, float]]:
    return [(name, _rounded(share)) for name, share in list(shares.items())[:most]]


def _likeliest(account: Account, probabilities: np.ndarray) -> list[Json]:
    """The true class takes the last line if it is not among them. None, out of sight."""
    if not probabilities.any():
        return []
    order = np.argsort(-probabilities, kind="stable").tolist()
    shown = order[:_SHOWN_CLASSES]
    if account.label not in (*shown, UNKNOWN):
        shown[-1] = account.label
    return [
        {
            "name": account.vocabulary[label],
            "rank": order.index(label) + 1,
            "share": _rounded(probabilities[label]),
            "true": label == account.label,
        }
        for label in shown
    ]


def _map(world: DataWorld, kept: Kept, account: Account) -> Json | None:
    """Its coordinates run from `corner` to `corner` + `side` on both axes."""
    path: GridMap | HomeMap
    if isinstance(world, OnDemandGridWorld):
        path = GridMap.of(world, kept.episodes, _promise(world, kept, account.label))
        found = {"corner": -0.5, "side": GRID_SIDE, "picture": _data_url(path.mosaic)}
        found["cells"] = path.cells[:, ::-1].tolist()
    elif world.has_pictures:
        assert isinstance(world, IndoorWorld)
        path = HomeMap.of(world, kept.episodes)
        found = {"corner": _rounded(-path.reach), "side": _rounded(2 * path.reach)}
        found["picture"] = _data_url(path.plan, _PLAN_SIDE)
        for name in ("points", "yaws", "footprint", "viewpoints"):
            found[name] = _rounded(getattr(path, name))
    else:
        return None
    return found | {"arrows": [_rounded(path.arrows(step)) for step in range(account.length)]}


def _promise(world: OnDemandGridWorld, kept: Kept, label: int) -> np.ndarray:
    """A pixel for each view: plain CLIP's probability of the true class, or else of its best."""
    states = world.at_every_view(kept.episodes.places[0, 0])
    features = world.peek_features(states[:, OBJECT], states[:, VIEW], world.has_occluder(states))
    probabilities = compute_class_probabilities(features.astype(np.float32), world.texts)
    shares = probabilities.max(axis=1) if label == UNKNOWN else probabilities[:, label]
    colors = colormaps["viridis"](shares, bytes=True)[:, :3]
    colors[~features.any(axis=1)] = _UNENCODED_GRAY
    return colors.reshape(GRID_SIDE, GRID_SIDE, 3)


def _data_url(pixels: np.ndarray, side: int | None = None) -> str:
    """Fitted to `side`, or else exact."""
    picture, file = Image.fromarray(pixels), io.BytesIO()
    if side:
        picture = ImageOps.contain(picture, (side, side))
    picture.save(file, "WEBP", lossless=not side, quality=70, method=1)
    return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"


def _rounded(values: Any) -> Any:
    return np.nan_to_num(np.asarray(values, float)).round(3).tolist()
