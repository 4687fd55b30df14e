"""A glTF file's node hierarchy: visibility, world transforms and GPU instances."""

import numpy as np
from trimesh import transformations

from activeview.assets.gltf_document import GltfDocument
from activeview.assets.mesh import require_few_parts
from activeview.errors import MeshError

MAX_DEPTH = 500
_IDENTITY = np.eye(4)


class NodeTree:
    """The nodes of a document, checked to form a forest of limited size and depth."""

    def __init__(self, document: GltfDocument) -> None:
        self._document = document
        self.nodes: list[dict] = document.json.get("nodes", [])
        require_few_parts(len(self.nodes))
        children = [child for node in self.nodes for child in set(node.get("children", []))]
        if len(set(children)) < len(children):
            raise MeshError("a node has several parents, which glTF forbids: export it again")
        self._root_indices = sorted(set(range(len(self.nodes))) - set(children))
        self._world_transforms = self._compute_world_transforms()

    def _compute_world_transforms(self) -> dict[int, np.ndarray]:
        transforms = {}
        level = dict.fromkeys(self._root_indices, _IDENTITY)  # node index: parent's transform
        for _ in range(MAX_DEPTH + 1):
            for index, parent_transform in level.items():
                transforms[index] = parent_transform @ _compose_transform(self.nodes[index])
            level = {
                child: transforms[index]
                for index in level
                for child in self.nodes[index].get("children", [])
            }
        if len(transforms) < len(self.nodes):
            raise MeshError(f"its nodes form a loop, or nest over {MAX_DEPTH} deep: flatten them")
        return transforms

    def get_world_transform(self, index: int) -> np.ndarray:
        """Return a node's (4, 4) transform, with rounding error removed if it is nearly rigid."""
        return transformations.fix_rigid(self._world_transforms[index])

    def list_visible_mesh_nodes(self) -> list[int]:
        """Return the default scene's visible nodes that have a mesh, in draw order.

        The order, depth first from the last sibling, decides which coplanar face is in front.
        """
        stack = list(self._root_indices)
        if scenes := self._document.json.get("scenes"):
            stack = list(scenes[self._document.json.get("scene", 0)].get("nodes", []))
        visited: dict[int, dict] = {}
        while stack:
            index = stack.pop()
            node = self.nodes[index]
            visibility = node.get("extensions", {}).get("KHR_node_visibility", {})
            if not visibility.get("visible", True):
                self._document.source.mark_corrected()
            elif index not in visited:
                visited[index] = node
                stack.extend(node.get("children", []))
        return [index for index, node in visited.items() if "mesh" in node]

    def count_instances(self, index: int) -> int:
        """Return how many times a node draws its mesh, without reading any accessor."""
        return max(map(self._document.get_count, self._get_instancing(index).values()), default=1)

    def compute_instance_transforms(self, index: int) -> list[np.ndarray]:
        """Return the world transform of each instance of a node's mesh."""
        world_transform = self.get_world_transform(index)
        columns = {
            name.lower(): self._document.read_floats(accessor_index)
            for name, accessor_index in self._get_instancing(index).items()
        }
        if not columns:
            return [world_transform]
        return [
            world_transform @ _compose_transform(dict(zip(columns, row, strict=True)))
            for row in zip(*columns.values(), strict=True)
        ]

    def _get_instancing(self, index: int) -> dict[str, int]:
        extension = self.nodes[index].get("extensions", {}).get("EXT_mesh_gpu_instancing", {})
        return extension.get("attributes", {})


def _compose_transform(node: dict) -> np.ndarray:
    """Return the (4, 4) product of a node's matrix, translation, rotation and scale."""
    matrix = _IDENTITY
    if "matrix" in node:
        matrix = np.array(node["matrix"], np.float64).reshape(4, 4).T
    if "translation" in node:
        matrix = matrix @ transformations.translation_matrix(node["translation"])
    if "rotation" in node:
        matrix = matrix @ transformations.quaternion_matrix(np.roll(node["rotation"], 1))
    if "scale" in node:
        matrix = matrix @ np.diag([*node["scale"], 1.0])
    return matrix
