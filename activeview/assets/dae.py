"""COLLADA (.dae) files, parsed by pycollada.

trimesh's wrapper of it drops the up axis and skinned meshes, and expands instances without limit.
"""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace

import collada
import numpy as np
from collada.material import Effect, Map
from collada.polylist import Polylist
from collada.scene import ControllerNode, GeometryNode, MaterialNode, Node
from collada.triangleset import TriangleSet

from activeview.assets.axes import axes_rotation
from activeview.assets.files import MeshSource
from activeview.assets.mesh import (
    LIGHT_GREY,
    WHITE,
    Material,
    Part,
    convert_shininess,
    require_few_parts,
    require_few_triangles,
)
from activeview.assets.surface import triangulate
from activeview.assets.texture_files import TextureLoader
from activeview.assets.transforms import transform_part
from activeview.errors import MeshError

MAX_XML_TAGS = 10_000_000
_UP_AND_FRONT = {"X_UP": ("x", "z"), "Y_UP": ("y", "z"), "Z_UP": ("z", "-y")}
_LUMINANCE_WEIGHTS = (0.212671, 0.715160, 0.072169)

type Primitive = TriangleSet | Polylist


def read_dae(data: bytes, source: MeshSource) -> list[Part]:
    """Return the default scene's parts. The declared up axis applies unless `up` overrides it."""
    if zipfile.is_zipfile(io.BytesIO(data)):  # pycollada would decompress it without a limit
        raise MeshError("it is a zip archive, not COLLADA XML: extract it")
    if data.count(b"<") > MAX_XML_TAGS:
        raise MeshError(
            f"its XML has over {MAX_XML_TAGS:,} tags: triangulate it and join its parts"
        )
    document = collada.Collada(io.BytesIO(data), ignore=[collada.DaeError])
    root_transform = np.eye(4)
    if source.file.up == "y":
        root_transform[:3, :3] = axes_rotation(*_UP_AND_FRONT[document.assetInfo.upaxis])
    scene = document.scene or next(iter(document.scenes), None)
    instances = list(_list_instances(scene.nodes, root_transform)) if scene else []
    if document.errors:
        message = f"it has an invalid or unsupported element ({document.errors[0]})"
        if not instances:
            raise MeshError(f"{message}: convert it to GLB")
        source.warnings.add(f"{message}, which is not drawn")
    textures = TextureLoader(source)
    return [
        transform_part(part, transform)
        for primitive, binding, transform in instances
        for part in _read_primitive(primitive, binding, textures)
    ]


def _list_instances(
    roots: list[Node], root_transform: np.ndarray
) -> Iterator[tuple[Primitive, MaterialNode | None, np.ndarray]]:
    """Yield each instance of a primitive, with its material binding and world transform."""
    stack = [(node, root_transform) for node in reversed(roots)]
    node_count = len(stack)
    triangle_count = 0
    while stack:
        node, transform = stack.pop()
        if isinstance(node, Node):
            node_count += len(node.children)
            require_few_parts(node_count)
            child_transform = transform @ node.matrix
            stack += [(child, child_transform) for child in reversed(node.children)]
            continue
        if isinstance(node, GeometryNode):
            geometry = node.geometry
        elif not isinstance(node, ControllerNode):
            continue
        elif isinstance(node.controller, collada.controller.Skin):
            geometry = node.controller.geometry
            transform = transform @ node.controller.bind_shape_matrix
        else:
            geometry = node.controller.source_geometry
        bindings = {binding.symbol: binding for binding in node.materials}
        node_count += len(geometry.primitives)
        require_few_parts(node_count)
        for primitive in geometry.primitives:
            if isinstance(primitive, TriangleSet | Polylist) and primitive.vertex is not None:
                triangle_count += (_count_corners(primitive) - 2).clip(0).sum()
                require_few_triangles(triangle_count)
                yield primitive, bindings.get(primitive.material), transform


def _count_corners(primitive: Primitive) -> np.ndarray:
    """Return the number of corners of each face."""
    if isinstance(primitive, TriangleSet):
        return np.broadcast_to(3, len(primitive))
    return np.asarray(primitive.vcounts, np.int64)


def _read_input(
    primitive: Primitive, semantic: str, set_name: str | None = None
) -> np.ndarray | None:
    """Return an input's value at each corner. The first set is the default."""
    if not (inputs := primitive.sources.get(semantic)):
        return None
    offset, *_, values = next((entry for entry in inputs if entry[3] == set_name), inputs[0])
    return values.data[primitive.index[..., offset].ravel()].astype(np.float64)


def _read_primitive(
    primitive: Primitive, binding: MaterialNode | None, textures: TextureLoader
) -> Iterator[Part]:
    """Yield one part for the faces of each corner count."""
    positions = _read_input(primitive, "VERTEX")
    if positions is None:
        return
    material = Material()
    uvs = None
    if binding is not None:
        material, uv_semantic = _read_effect(binding.target.effect, textures)
        if material.texture is not None:
            set_names = {semantic: set_name for semantic, _, set_name in binding.inputs}
            uvs = _read_input(primitive, "TEXCOORD", set_names.get(uv_semantic))
    colors = _read_input(primitive, "COLOR") if uvs is None else None
    if uvs is None:
        material = replace(material, texture=None)
    if uvs is not None or colors is not None:
        material = replace(material, colour=WHITE)
    if colors is not None:
        colors = (np.c_[colors[:, :3], np.ones(len(colors))] * 255).round().clip(0, 255)
    attributes = (uvs, _read_input(primitive, "NORMAL"), colors)
    corner_counts = _count_corners(primitive)
    first_corners = corner_counts.cumsum() - corner_counts
    for count in np.unique(corner_counts[corner_counts >= 3]):
        polygons = first_corners[corner_counts == count, None] + np.arange(count)
        triangles = triangulate(positions, polygons)[0]
        by_face = (None if values is None else values[triangles] for values in attributes)
        yield Part(positions[triangles], material, *by_face)


def _read_effect(effect: Effect, textures: TextureLoader) -> tuple[Material, str | None]:
    """Return the material, and the semantic by which its texture selects a UV set."""
    base = effect.emission if effect.shadingtype == "constant" else effect.diffuse
    is_glossy = isinstance(effect.specular, tuple) and any(effect.specular[:3])
    shininess = effect.shininess if is_glossy and isinstance(effect.shininess, float) else 0.0
    material = Material(LIGHT_GREY, _compute_opacity(effect), convert_shininess(shininess))
    if isinstance(base, Map):
        reference = (base.sampler.surface.image.path or "").strip().removeprefix("file://")
        texture = textures.load(reference, textures.source.file.name)
        return replace(material, texture=texture), base.texcoord
    if isinstance(base, tuple | list):
        material = replace(material, colour=tuple(np.clip(base[:3], 0, 1)))
    return material, None


def _compute_opacity(effect: Effect) -> float:
    """Apply COLLADA's blend equation to a constant `transparent` color."""
    if not isinstance(effect.transparent, tuple):
        return 1.0
    if effect.opaque_mode == "RGB_ZERO":
        opacity = 1 - np.dot(effect.transparent[:3], _LUMINANCE_WEIGHTS) * effect.transparency
    else:
        opacity = effect.transparent[3] * effect.transparency
    # Some exporters write a transparency of 0 for opaque, which the equation makes invisible.
    return float(np.clip(opacity, 0, 1)) or 1.0
