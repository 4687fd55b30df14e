"""HM3D as it is downloaded: its scenes as `Home`s, and the loading of one."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from activeview.assets.datasets import NoMeshesError
from activeview.assets.files import Folder
from activeview.assets.hm3d_classes import (
    BASE_COUNT,
    CLASSES,
    DEFAULT_CLASS_TABLE,
    read_class_table,
)
from activeview.assets.hm3d_files import (
    ENDINGS,
    Found,
    find_scenes,
    name_and_ending,
    reading,
    require_content,
)
from activeview.assets.hm3d_text import Annotation, read_annotations
from activeview.assets.scene import Homes, Instance, Scene
from activeview.errors import DataError, MeshError

log = logging.getLogger(__name__)

_SEMANTICS = (
    "no semantics (.semantic.glb and .semantic.txt): HM3D annotates only some of its scenes, "
    "in the hm3d-<split>-semantic-annots archives"
)
_ABSENT = {
    "semantic_file": _SEMANTICS,
    "semantic_text": _SEMANTICS,
    "colour_file": "no mesh (.basis.glb or .glb): unpack hm3d-<split>-habitat too",
    "navmesh_file": "no navmesh (.basis.navmesh): unpack hm3d-<split>-habitat too",
}


@dataclass(frozen=True, eq=False)
class ScanHome:
    key: str
    split: str
    targets: dict[int, str] = field(repr=False)
    annotations: dict[int, Annotation] = field(repr=False)
    colour_file: Path
    semantic_file: Path
    semantic_text: Path
    navmesh_file: Path

    @property
    def folder(self) -> Path:
        """That of the colour mesh. The other files may lie elsewhere."""
        return self.colour_file.parent

    @property
    def models(self) -> dict[int, str]:
        return {}

    def stamp(self) -> str:
        return repr(self._each_file(lambda path: (str(path), Folder(path.parent).stamp(path.name))))

    def digest(self) -> str:
        return hashlib.sha256(" ".join(self._each_file(_file_digest)).encode()).hexdigest()[:32]

    def _each_file(self, look: Callable[[Path], object]) -> list[str]:
        try:
            return [str(look(getattr(self, part))) for part in ENDINGS]
        except OSError as error:
            raise MeshError(f"{error.filename}: it cannot be read ({error.strerror})") from error

    def load(self) -> Scene:
        # Imported here because trimesh takes a second to load, and listing does not need it.
        from activeview.assets.detour import read_navmesh
        from activeview.assets.hm3d_boxes import instance_boxes
        from activeview.assets.hm3d_labels import read_labels
        from activeview.assets.hm3d_mesh import read_scan_mesh

        with reading(self.navmesh_file) as (data, _):
            navmesh = read_navmesh(data)
        labels = read_labels(self.semantic_file, self.annotations)
        instances = {
            number: Instance(self.annotations[number].name, (low + high) / 2, high - low)
            for number, (low, high) in instance_boxes(labels).items()
        }
        if not instances:
            raise MeshError(
                f"{self.semantic_file}: it has none of the colours in {self.semantic_text.name}: "
                "take both from one version of HM3D's semantics, unconverted"
            )
        read_mesh = partial(read_scan_mesh, self.colour_file, labels.vertices, labels.faces)
        return Scene(self.key, labels, instances, navmesh, read_mesh)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load_scene(path: str | Path) -> Scene:
    """Load an HM3D scene from its folder or from one of its files.

    Of a plain and a Basis mesh the plain one is drawn, unless `path` names the other.
    """
    path = _absolute(path)
    if not path.exists():
        raise MeshError(f"{path}: there is no such file or folder")
    scenes = find_scenes(path if path.is_dir() else path.parent, depth=0)
    if not path.is_dir():
        name, ending = name_and_ending(path) or ("", "")
        scenes = [scene for scene in scenes if scene.name == name]
        if scenes and ending in ENDINGS["colour_file"]:
            scenes[0].files["colour_file"] = path
    if len(scenes) != 1:
        raise MeshError(
            f"{path}: it holds {len(scenes)} HM3D scenes: name one scene's folder, "
            "such as 00800-TEEsavR23oF, or one of its files"
        )
    if absent := _absent(scenes[0]):
        raise MeshError(f"{path}: it has {absent}")
    return _home(scenes[0], read_class_table(DEFAULT_CLASS_TABLE)).load()


def hm3d_homes(root: Path, class_table: Path | None = None) -> Homes:
    """List the scenes under `root`. `class_table` replaces HM3D's official table of names."""
    root = _absolute(root)
    if not root.exists():
        raise NoMeshesError(f"{root} does not exist")
    if not root.is_dir():
        raise DataError(f"{root} is one file: data must be a folder of HM3D scenes, unpacked")
    scenes = find_scenes(root)
    if not scenes:
        raise NoMeshesError(
            f"{root} holds no HM3D scene, such as 00800-TEEsavR23oF/TEEsavR23oF.basis.glb: "
            "unpack the hm3d-<split>-habitat and hm3d-<split>-semantic-annots archives there"
        )
    class_of = read_class_table(_absolute(class_table or DEFAULT_CLASS_TABLE))
    homes, lacking, damaged = [], defaultdict(list), []
    for scene in scenes:
        if absent := _absent(scene):
            lacking[absent].append(scene.key)
            continue
        try:
            homes.append(_home(scene, class_of))
        except MeshError as error:
            damaged.append(error)
    causes = [f"{len(keys)}, such as {keys[0]}, with {what}" for what, keys in lacking.items()]
    causes += [f"{len(damaged)} unreadable, such as {error}" for error in damaged[:1]]
    if not homes:
        raise DataError(f"{root} has no scene that can be used. It has {'; '.join(causes)}")
    if causes:
        log.warning(
            "%d of the %d scenes in %s are left out: %s",
            *(len(scenes) - len(homes), len(scenes), root, "; ".join(causes)),
        )
    if not any(home.targets for home in homes):
        raise DataError(
            f"no object in {root} is of the {len(CLASSES)} classes: check the names in "
            f"{homes[0].semantic_text.name} against {class_table or DEFAULT_CLASS_TABLE}"
        )
    return Homes(tuple(homes), CLASSES, BASE_COUNT)


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))


def _absent(scene: Found) -> str | None:
    return next((what for part, what in _ABSENT.items() if part not in scene.files), None)


def _home(scene: Found, class_of: Callable[[str], str | None]) -> ScanHome:
    for path in scene.files.values():
        require_content(path)
    annotations = read_annotations(scene.files["semantic_text"])
    classes = {number: class_of(each.name) for number, each in annotations.items()}
    targets = {number: name for number, name in classes.items() if name}
    return ScanHome(scene.key, scene.split, targets, annotations, **scene.files)
