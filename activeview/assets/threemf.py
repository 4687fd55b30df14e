"""3MF packages. trimesh's reader drops colors and textures, and decompresses without a limit."""

import io
import zipfile
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np

from activeview.assets.archives import Archive
from activeview.assets.files import MAX_FILE_BYTES, MeshSource
from activeview.assets.mesh import (
    WHITE,
    Material,
    Part,
    require_few_parts,
    require_few_triangles,
)
from activeview.assets.textures import decode_texture
from activeview.assets.threemf_xml import NO_PROPERTY, ModelObject, ModelPart
from activeview.assets.transforms import transform_part
from activeview.errors import DataError, MeshError
from activeview.reading import MAX_TEXT_BYTES

_MODEL_RELATIONSHIP = "http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"
_TRIANGLE_COLUMNS = 7


def read_3mf(data: bytes, source: MeshSource) -> list[Part]:
    """Return the parts of all build items. Like a print, they are opaque."""
    package = _Package(data, source)
    parts: list[Part] = []
    for model, model_object, transform in list(_list_instances(package)):
        parts += (
            transform_part(part, transform) for part in _read_object(model_object, model, package)
        )
        require_few_parts(len(parts))
    return parts


class _Package:
    """The zip's members, each parsed once. Their names are case-insensitive and URL-encoded."""

    def __init__(self, data: bytes, source: MeshSource) -> None:
        self.source = source
        if not zipfile.is_zipfile(io.BytesIO(data)):
            raise MeshError("it is not a complete zip archive, as 3MF requires: get it again")
        try:
            self._archive = Archive(source.file.root / source.file.name, data)
        except DataError as error:
            raise MeshError(str(error)) from error
        self._names = {_normalize_path(name): name for name in self._archive.list_all_names()}
        self.load_model = cache(lambda path: ModelPart(self.read_member(path)))
        self.load_texture = cache(self._decode_texture)

    def read_member(self, path: str, limit: int = MAX_FILE_BYTES) -> bytes:
        if (name := self._names.get(_normalize_path(path))) is None:
            raise MeshError(f"the 3MF package has no {path}: export it again")
        if (size := self._archive.size(name)) > limit:
            raise MeshError(f"{name} is over the limit of {limit >> 20:,} MiB: simplify it")
        self.source.hold(size)
        return self._archive.read(name)

    def find_root_model(self) -> str:
        for entry in ElementTree.fromstring(self.read_member("_rels/.rels", MAX_TEXT_BYTES)):
            if entry.get("Type") == _MODEL_RELATIONSHIP:
                return entry.attrib["Target"]
        raise MeshError("_rels/.rels names no 3D model: export it again")

    def _decode_texture(self, path: str) -> np.ndarray | None:
        data = self.read_member(path) if _normalize_path(path) in self._names else None
        texture = decode_texture(data, self.source, opaque=True)
        if texture is None:
            self.source.missing.add(path)
        return texture


def _normalize_path(path: str) -> str:
    return unquote(path).lstrip("/").casefold()


def _list_instances(package: _Package) -> Iterator[tuple[ModelPart, ModelObject, np.ndarray]]:
    """Yield each instance of a mesh, with its model part and world transform."""
    root_path = package.find_root_model()
    stack = [(item, root_path, np.eye(4)) for item in package.load_model(root_path).build_items]
    instance_count = len(stack)
    triangle_count = 0
    while stack:
        component, parent_path, parent_transform = stack.pop()
        path = component.path or parent_path
        model = package.load_model(path)
        if (model_object := model.objects.get(component.object_id)) is None:
            raise MeshError(f"{path} does not define object {component.object_id}: export it again")
        instance_count += len(model_object.components)
        require_few_parts(instance_count)
        triangle_count += len(model_object.triangles) // _TRIANGLE_COLUMNS
        require_few_triangles(triangle_count)
        transform = parent_transform @ component.transform
        stack += [(child, path, transform) for child in model_object.components]
        if model_object.triangles:
            yield model, model_object, transform


def _read_object(model_object: ModelObject, model: ModelPart, package: _Package) -> Iterator[Part]:
    """Yield one part for the triangles of each property group."""
    vertices = np.asarray(model_object.vertices).reshape(-1, 3)
    triangles = np.asarray(model_object.triangles).reshape(-1, _TRIANGLE_COLUMNS)
    if triangles[:, :3].min() < 0 or triangles[:, :3].max() >= len(vertices):
        raise MeshError(f"a triangle has an index outside its object's {len(vertices):,} vertices")
    triangles = triangles[np.argsort(triangles[:, 3], kind="stable")]
    group_ids, starts = np.unique(triangles[:, 3], return_index=True)
    require_few_parts(len(group_ids))
    for group_id, rows in zip(group_ids.tolist(), np.split(triangles, starts[1:]), strict=True):
        positions = vertices[rows[:, :3]]
        group = model.property_groups.get(group_id)
        if group is None:
            if group_id != NO_PROPERTY:
                package.source.warnings.add(
                    f"property group {group_id} is undefined, composite or layered: it is gray"
                )
            yield Part(positions, Material())
        elif group.texture_id is None:
            rgb = np.asarray(group.values).reshape(-1, 3)[rows[:, 4:]]
            yield Part(positions, Material(WHITE), colours=np.insert(rgb, 3, 255, axis=-1))
        elif (texture := package.load_texture(model.texture_paths[group.texture_id])) is None:
            yield Part(positions, Material())
        else:
            uvs = np.asarray(group.values).reshape(-1, 2)[rows[:, 4:]]
            yield Part(positions, Material(WHITE, texture=texture), uvs)
