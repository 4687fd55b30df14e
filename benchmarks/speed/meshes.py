"""Loading meshes beside trimesh, and listing large data sets."""

import time
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.speed.harness import Row, Scope, Timing, isolated, peak_mib, repeated
from benchmarks.speed.shapes import written_meshes

OBJECTS = (5_000, 50_000)
_CLASSES = 50
_LARGE_FILE = 10 << 20  # bytes; such a file is timed once


def rows(scope: Scope) -> Iterator[Row]:
    meshes = written_meshes(scope)
    # A process for each format, small files first, so that each peak is that file's own.
    for suffix in dict.fromkeys(path.suffix for path in meshes.values()):
        labels = [label for label, path in meshes.items() if path.suffix == suffix]
        paths = [meshes[label] for label in labels]
        sides = (isolated(_loads, paths, peer, scope.quick) for peer in (False, True))
        for label, ours, theirs in zip(labels, *sides, strict=True):
            if ours.count:  # one of the user's files may be unreadable
                peer = ("trimesh.load", theirs) if theirs.count else ()
                note = "trimesh decodes no texture" * ("textured" in label)
                note = "trimesh only maps the buffers" if suffix == ".glb" else note
                yield Row("Load a mesh", "load_mesh", label, ours, "meshes", *peer, note=note)
    for count in (50, 500) if scope.quick else OBJECTS:
        for layout, root in _data_sets(scope.scratch / f"listed{count}", count).items():
            size = f"{count:,} objects, {layout}"
            yield Row("List a data set", "load_catalogue", size, isolated(_listing, root, count))


def _loads(paths: list[Path], peer: bool, quick: bool) -> list[Timing]:
    if peer:
        from trimesh import load
    else:
        from activeview.assets import load_mesh as load

    def timed(path: Path) -> Timing:
        if path.stat().st_size < _LARGE_FILE:
            return repeated(partial(load, path), 1, 0.05 if quick else 0.4)
        start = time.perf_counter()
        load(path)
        return Timing(1, time.perf_counter() - start)

    timings = []
    for path in paths:
        try:
            timings.append(timed(path)._replace(peak_mib=peak_mib()))
        except ValueError:
            timings.append(Timing(0, 1))
    return timings


def _data_sets(folder: Path, count: int) -> dict[str, Path]:
    """Empty files, since listing reads none. Each zipped model has ShapeNet's other files too."""
    from activeview.assets.shapenet import SYNSETS

    folders, zips = folder / "folders", folder / "zips"
    zips.mkdir(parents=True)
    lines = ["id,synsetId,subSynsetId,modelId,split"]
    for at, synset in enumerate(list(SYNSETS)[:_CLASSES]):
        (folders / f"class{at}").mkdir(parents=True)
        with zipfile.ZipFile(zips / f"{synset}.zip", "w") as archive:
            for number in range(at, count, _CLASSES):
                (folders / f"class{at}/{number}.obj").touch()
                lines.append(f"{number},{synset},{synset},{number:032x},train")
                for ending in ("obj", "mtl", "json", "solid.binvox", "surface.binvox"):
                    archive.writestr(f"{synset}/{number:032x}/models/model_normalized.{ending}", "")
    (zips / "all.csv").write_text("\n".join(lines))
    return {"class folders": folders, "ShapeNet's zips": zips}


def _listing(root: Path, count: int) -> Timing:
    from activeview.assets import load_catalogue

    start = time.perf_counter()
    assert len(load_catalogue(root).select("all").items) == count
    return Timing(count, time.perf_counter() - start)
