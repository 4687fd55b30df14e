"""The triangles that a glTF scene draws, with morph targets and skins applied."""

from functools import cache
from typing import NamedTuple

import numpy as np
from trimesh.util import triangle_fans_to_faces, triangle_strips_to_faces

from activeview.assets.gltf_document import GltfDocument, normalize_integers
from activeview.assets.gltf_materials import GltfMaterial, parse_material
from activeview.assets.gltf_nodes import NodeTree
from activeview.assets.mesh import require_few_parts, require_few_triangles, require_few_vertices
from activeview.errors import MeshError

TRIANGLES = 4
TRIANGLE_STRIP = 5
TRIANGLE_FAN = 6


class Primitive(NamedTuple):
    """Indexed triangles of one material, and the (4, 4) world transform of each instance."""

    faces: np.ndarray
    attributes: dict[str, np.ndarray]  # (vertices, components), by glTF's attribute name
    material: GltfMaterial | None
    transforms: list[np.ndarray]


def read_primitives(document: GltfDocument) -> list[Primitive]:
    """Return the triangle primitives of the default scene's visible nodes, in draw order."""
    tree = NodeTree(document)
    meshes = document.json.get("meshes", [])
    entries_by_mesh = [list(filter(has_triangles, mesh["primitives"])) for mesh in meshes]
    node_indices = [
        index
        for index in tree.list_visible_mesh_nodes()
        if entries_by_mesh[tree.nodes[index]["mesh"]]
    ]
    _check_limits(document, tree, node_indices, entries_by_mesh)

    @cache
    def read_mesh(mesh_index: int) -> list[Primitive]:
        return [_read_primitive(document, entry) for entry in entries_by_mesh[mesh_index]]

    primitives = []
    for node_index in node_indices:
        node = tree.nodes[node_index]
        mesh_index = node["mesh"]
        weights = node.get("weights", meshes[mesh_index].get("weights", []))
        transforms = tree.compute_instance_transforms(node_index)
        for entry, primitive in zip(
            entries_by_mesh[mesh_index], read_mesh(mesh_index), strict=True
        ):
            attributes = _apply_morph_targets(document, primitive.attributes, entry, weights)
            primitive = primitive._replace(attributes=attributes, transforms=transforms)
            if "skin" in node and "JOINTS_0" in attributes:
                primitive = _apply_skin(document, tree, primitive, node["skin"])
            primitives.append(primitive)
    return primitives


def has_triangles(entry: dict) -> bool:
    """Return whether an element of a mesh's `primitives` is a surface, not points or lines."""
    is_surface = entry.get("mode", TRIANGLES) in (TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN)
    return is_surface and "POSITION" in entry["attributes"]


def _count_triangles(document: GltfDocument, entry: dict) -> int:
    index_count = document.get_count(entry.get("indices", entry["attributes"]["POSITION"]))
    if entry.get("mode", TRIANGLES) == TRIANGLES:
        return index_count // 3
    return max(index_count - 2, 0)


def _check_limits(
    document: GltfDocument, tree: NodeTree, node_indices: list[int], entries_by_mesh: list[list]
) -> None:
    """Check the declared counts, which instancing and compression make far exceed the file size."""
    part_count = 0
    triangle_count = 0
    vertex_count = 0
    for node_index in node_indices:
        instance_count = max(tree.count_instances(node_index), 1)
        for entry in entries_by_mesh[tree.nodes[node_index]["mesh"]]:
            part_count += instance_count
            triangle_count += instance_count * _count_triangles(document, entry)
            vertex_count += instance_count * max(
                map(document.get_count, entry["attributes"].values())
            )
        require_few_parts(part_count)
    require_few_vertices(vertex_count)
    require_few_triangles(triangle_count)


def _read_primitive(document: GltfDocument, entry: dict) -> Primitive:
    material = None
    names = {"POSITION", "NORMAL", "COLOR_0"}
    if "material" in entry:
        material = parse_material(document.json["materials"][entry["material"]])
        names |= {usage.attribute for usage in material.list_textures()}
    faces, decoded = _decompress(document, entry)
    attributes = {}
    for name, index in entry["attributes"].items():
        if name in names or name.startswith(("JOINTS_", "WEIGHTS_")):
            values = decoded[name] if name in decoded else document.read_accessor(index)
            if name == "COLOR_0":  # some exporters omit `normalized`
                attributes[name] = normalize_integers(values)
            else:
                attributes[name] = document.dequantize(values, index)
    if faces is None:
        faces = _read_faces(document, entry)
    vertex_count = min(map(len, attributes.values()))
    if faces.size and not 0 <= faces.min() <= faces.max() < vertex_count:
        raise MeshError(
            f"a face has a vertex that does not exist (indices {faces.min()} to {faces.max()}, "
            f"{vertex_count} vertices): export it again"
        )
    return Primitive(faces, attributes, material, [])


def _decompress(
    document: GltfDocument, entry: dict
) -> tuple[np.ndarray | None, dict[str, np.ndarray]]:
    """Return a primitive's Draco faces and attributes, unless it has uncompressed positions."""
    accessor = document.json["accessors"][entry["attributes"]["POSITION"]]
    if "bufferView" in accessor or "sparse" in accessor:
        return None, {}
    extension = entry.get("extensions", {}).get("KHR_draco_mesh_compression")
    if extension is None:
        raise MeshError(
            "a POSITION accessor has no bufferView, so it is empty or compressed with an "
            "unsupported extension: export it again"
        )
    faces, attributes = document.decode_draco(extension)
    if "indices" in entry and len(faces) > (declared_count := _count_triangles(document, entry)):
        raise MeshError(
            f"a Draco primitive has {len(faces):,} triangles but declares {declared_count:,}: "
            "export it again"
        )
    return faces, attributes


def _read_faces(document: GltfDocument, entry: dict) -> np.ndarray:
    triangle_count = _count_triangles(document, entry)
    if not triangle_count:
        return np.empty((0, 3), np.int64)
    if "indices" in entry:
        indices = document.read_accessor(entry["indices"])[:, 0].astype(np.int64)
    else:
        indices = np.arange(document.get_count(entry["attributes"]["POSITION"]))
    if entry.get("mode") == TRIANGLE_STRIP:
        return triangle_strips_to_faces([indices])
    if entry.get("mode") == TRIANGLE_FAN:
        return triangle_fans_to_faces([indices])
    return indices[: 3 * triangle_count].reshape(-1, 3)


def _apply_morph_targets(
    document: GltfDocument, attributes: dict[str, np.ndarray], entry: dict, weights: list[float]
) -> dict[str, np.ndarray]:
    attributes = dict(attributes)
    for weight, target in zip(weights, entry.get("targets", []), strict=False):
        if not weight:
            continue
        for name in sorted(target.keys() & attributes.keys()):
            document.source.mark_corrected()
            document.source.hold(attributes[name].nbytes)
            require_few_vertices(document.get_count(target[name]))
            displacements = document.read_floats(target[name])
            morphed = attributes[name].astype(np.float64)
            morphed[:, : displacements.shape[1]] += np.float64(weight) * displacements
            attributes[name] = morphed
    return attributes


def _apply_skin(
    document: GltfDocument, tree: NodeTree, primitive: Primitive, skin_index: int
) -> Primitive:
    """Pose a primitive in world space by linear blend skinning. Its node's transform is ignored."""
    document.source.mark_corrected()
    skin = document.json["skins"][skin_index]
    document.source.hold(len(skin["joints"]) * np.eye(4).nbytes)
    joint_matrices = np.array([tree.get_world_transform(index) for index in skin["joints"]])
    if "inverseBindMatrices" in skin:
        inverse_binds = document.read_accessor(skin["inverseBindMatrices"])[: len(joint_matrices)]
        joint_matrices = joint_matrices @ inverse_binds.reshape(-1, 4, 4).transpose(0, 2, 1)

    attributes = dict(primitive.attributes)
    set_indices = range(sum(name.startswith("JOINTS_") for name in attributes))
    joints = np.hstack([attributes[f"JOINTS_{index}"] for index in set_indices]).astype(np.intp)
    weights = np.hstack([attributes[f"WEIGHTS_{index}"] for index in set_indices], dtype=float)
    weights[weights.sum(axis=1) == 0, 0] = 1
    weights /= weights.sum(axis=1, keepdims=True)
    joints[weights == 0] = 0  # an unused influence may have any joint index
    matrices = np.zeros((len(joints), 3, 4))
    for joint_column, weight_column in zip(joints.T, weights.T, strict=True):
        matrices += weight_column[:, None, None] * joint_matrices[joint_column, :3]

    linear = matrices[..., :3]
    attributes["POSITION"] = np.matvec(linear, attributes["POSITION"]) + matrices[..., 3]
    if "NORMAL" in attributes:
        attributes["NORMAL"] = np.matvec(linear, attributes["NORMAL"])
    faces = primitive.faces
    is_mirrored = np.linalg.det(linear)[faces[:, :1]] < 0
    faces = np.where(is_mirrored, faces[:, ::-1], faces)
    return Primitive(faces, attributes, primitive.material, [np.eye(4)])
