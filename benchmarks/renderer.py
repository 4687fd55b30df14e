"""Compare the rasteriser with pyrender: silhouettes, and what CLIP makes of the frames.

python -m benchmarks.renderer [--models 36] [--data PATH]
"""

import sys
from functools import partial

import numpy as np
import tyro
from tqdm import tqdm

from activeview.assets import Mesh, load_catalogue
from activeview.assets.files import MeshSource
from activeview.assets.loading import read_mesh
from activeview.errors import ActiveViewError, MeshError
from activeview.perception import Encoder, load_encoder
from activeview.perception.encoders import unit_features
from activeview.perception.vocabulary import prompt
from activeview.render import GRID_POSES, Cameras, render_grid
from activeview.render.camera import GRID_VIEWS
from activeview.render.views import RENDERERS, get_renderer
from benchmarks.speed.rendering import SIZE, spread

IOU_TARGET, TOP1_TARGET = 0.98, -1.0
progress = partial(tqdm, leave=False, disable=None)


def silhouette_iou(mesh: Mesh) -> float:
    """The mean over the grid's views."""
    cameras = Cameras(GRID_POSES, SIZE, SIZE)
    ours, theirs = (get_renderer(name).depth(mesh, cameras) > 0 for name in RENDERERS)
    shared, either = (ours & theirs).sum(axis=(1, 2)), (ours | theirs).sum(axis=(1, 2))
    return float((shared[either > 0] / either[either > 0]).mean())


def top1(mesh: Mesh, renderer: str, encoder: Encoder, texts: np.ndarray, label: int) -> float:
    """The percentage of the grid's views that CLIP names rightly."""
    images = render_grid(mesh, SIZE, renderer).reshape(GRID_VIEWS, SIZE, SIZE, 3)
    features = unit_features(encoder.encode_images(images), GRID_VIEWS, encoder)
    return 100 * float(((features @ texts.T).argmax(axis=1) == label).mean())


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def report_silhouettes(meshes: dict[str, Mesh]) -> None:
    ious = {key: silhouette_iou(meshes[key]) for key in progress(meshes, "Silhouettes")}
    mean, worst = np.mean(list(ious.values())), min(ious, key=ious.__getitem__)
    print(f"\nSilhouette IoU (target {IOU_TARGET})")
    print(f"  mean         {mean:.4f}  ({verdict(bool(mean >= IOU_TARGET))})")
    print(f"  worst model  {ious[worst]:.4f}  ({verdict(ious[worst] >= IOU_TARGET)}), {worst}")


def report_accuracy(
    meshes: list[Mesh], labels: list[int], vocabulary: tuple[str, ...], random: np.random.Generator
) -> None:
    encoder = load_encoder()
    prompts = [prompt(name) for name in vocabulary]
    texts = unit_features(encoder.encode_texts(prompts), len(prompts), encoder)
    pairs = progress(list(zip(meshes, labels, strict=True)), "CLIP")
    ours, theirs = np.transpose(
        [[top1(mesh, name, encoder, texts, label) for name in RENDERERS] for mesh, label in pairs]
    )
    gaps = ours - theirs
    low, high = np.percentile(random.choice(gaps, (10_000, len(gaps))).mean(axis=1), [2.5, 97.5])
    print(f"\nSingle-view top-1 among {len(prompts)} names, {encoder.name}")
    print(f"  pyrender    {theirs.mean():5.1f}")
    print(f"  ours        {ours.mean():5.1f}")
    print(
        f"  difference  {gaps.mean():+5.1f}  95% interval over models {low:+.1f} to {high:+.1f} "
        f"(target {TOP1_TARGET:+.0f}: {verdict(gaps.mean() >= TOP1_TARGET)})"
    )


def main(models: int = 36, data: str | None = None, split: str = "val", seed: int = 0) -> None:
    """Compare the two renderers on the same models.

    Args:
        models: How many objects to draw.
        data: A data set; without it, the starter data.
        split: Where the objects and the vocabulary come from.
        seed: Chooses the objects.
    """
    random, selection = np.random.default_rng(seed), load_catalogue(data).select(split)
    meshes, labels = {}, []
    for at in spread(selection.labels, max(models, 0), random):
        item = selection.items[at]
        assert item.file is not None
        try:
            meshes[item.key] = read_mesh(MeshSource(item.file))
            labels.append(selection.labels[at])
        except MeshError as error:
            print(f"left out {error}", file=sys.stderr)
    if not meshes:
        sys.exit("there is no model to draw")
    get_renderer("pyrender")
    faces = np.median([len(mesh.faces) for mesh in meshes.values()])
    print(f"{len(meshes)} models of the {split} split, median {faces:,.0f} triangles")
    report_silhouettes(meshes)
    report_accuracy(list(meshes.values()), labels, selection.vocabulary, random)


if __name__ == "__main__":
    try:
        tyro.cli(main)
    except ActiveViewError as error:
        sys.exit(str(error))
