"""Convert a glTF or GLB file to parts in world space."""

from dataclasses import replace

import numpy as np

from activeview.assets.files import MeshSource
from activeview.assets.gltf_baking import MaterialBaker, combine_colors
from activeview.assets.gltf_document import GltfDocument
from activeview.assets.gltf_materials import parse_material
from activeview.assets.gltf_primitives import Primitive, has_triangles, read_primitives
from activeview.assets.gltf_shells import cull_enclosing_shells
from activeview.assets.gltf_textures import get_image_entry
from activeview.assets.mesh import LIGHT_GREY, WHITE, Material, Part, require_few_triangles
from activeview.assets.textures import linear_to_srgb
from activeview.assets.transforms import transform_part


def read_gltf(data: bytes, source: MeshSource) -> list[Part]:
    """Return one part for each instance of each primitive in the file's default scene."""
    document = GltfDocument(data, source)
    baker = MaterialBaker(document)
    parts = []
    single_sided_flags = []
    triangle_count = 0
    for primitive in read_primitives(document):
        if not len(primitive.faces):
            continue
        part = _build_part(primitive, baker)
        triangle_count += len(part.positions) * len(primitive.transforms)
        require_few_triangles(triangle_count)  # clamped textures add triangles
        for transform in primitive.transforms:
            parts.append(transform_part(part, transform))
            single_sided_flags.append(not (primitive.material and primitive.material.double_sided))
    _record_base_texture_references(document)
    parts = cull_enclosing_shells(parts, single_sided_flags)
    if any(part.one_sided for part in parts):
        source.mark_corrected()
    return parts


def _record_base_texture_references(document: GltfDocument) -> None:
    """Record every mesh's base texture file, drawn or not: the object's digest covers them."""
    material_indices = {
        entry["material"]
        for mesh in document.json.get("meshes", [])
        for entry in mesh["primitives"]
        if has_triangles(entry) and "material" in entry
    }
    for index in material_indices:
        if usage := parse_material(document.json["materials"][index]).base.texture:
            uri = get_image_entry(document, usage.texture_index).get("uri")
            if uri and not uri.startswith("data:"):
                document.source.find(uri, document.source.file.name)


def _build_part(primitive: Primitive, baker: MaterialBaker) -> Part:
    faces, attributes, gltf_material, _ = primitive

    def get_corners(name: str) -> np.ndarray:
        return attributes[name].take(faces, axis=0).astype(np.float64, copy=False)

    usage = None
    material = Material(WHITE if "COLOR_0" in attributes else LIGHT_GREY)
    if gltf_material:
        uv_attributes = frozenset(name for name in attributes if name.startswith("TEXCOORD_"))
        material, usage = baker.bake(gltf_material, uv_attributes)
    normals = get_corners("NORMAL") if "NORMAL" in attributes else None
    part = Part(get_corners("POSITION"), material, normals=normals)
    if "COLOR_0" in attributes:
        part = _add_vertex_colors(part, get_corners("COLOR_0"), primitive)
    if usage:
        uvs = usage.transform_uvs(get_corners(usage.attribute).reshape(-1, 2)).reshape(-1, 3, 2)
        part = baker.textures.apply_wrap_modes(replace(part, uvs=uvs), usage.texture_index)
    return part


def _add_vertex_colors(part: Part, corner_colors: np.ndarray, primitive: Primitive) -> Part:
    """Add linear (F, 3, 3 or 4) colors, which in glTF multiply the base color only."""
    corner_colors = np.nan_to_num(corner_colors).clip(0, 1)
    rgb = corner_colors[..., :3]
    material = part.material
    gltf_material = primitive.material
    if gltf_material and gltf_material.has_extra_color:
        if not gltf_material.list_textures():
            rgb = combine_colors(gltf_material, base=rgb * gltf_material.base.factor)
            material = replace(material, colour=WHITE)
        elif not any(gltf_material.base.factor):
            rgb = np.array(WHITE)
    colors = np.ones((len(corner_colors), 3, 4))
    colors[..., :3] = linear_to_srgb(rgb)
    if gltf_material and gltf_material.alpha_mode == "BLEND" and corner_colors.shape[2] == 4:
        colors[..., 3] = corner_colors[..., 3]
    return replace(part, material=material, colours=np.rint(colors * 255))
