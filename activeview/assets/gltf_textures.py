"""A glTF file's images and samplers, for renderers that only repeat and filter bilinearly."""

from dataclasses import replace
from functools import cache

import numpy as np

from activeview.assets.gltf_document import GltfDocument
from activeview.assets.mesh import Part, require_few_triangles
from activeview.assets.textures import decode_texture

NEAREST = 9728
CLAMP_TO_EDGE = 33071
MIRRORED_REPEAT = 33648
# A texture with nearest-neighbor magnification is enlarged, within these two limits.
_MAX_ENLARGEMENT = 8
_MAX_ENLARGED_SIDE = 512
_UV_TOLERANCE = 1e-3  # coordinates this close to [0, 1] need no wrapping
_CORNER_ARRAYS = ("positions", "uvs", "normals", "colours")


def get_image_entry(document: GltfDocument, texture_index: int) -> dict:
    """Return the element of `images` that a texture uses, or an empty one."""
    entry = document.json["textures"][texture_index]
    candidates = (entry, *entry.get("extensions", {}).values())  # WebP, KTX2 and the like
    image_index = next((each["source"] for each in candidates if "source" in each), None)
    return {} if image_index is None else document.json["images"][image_index]


def read_image(
    document: GltfDocument, texture_index: int, added: bool = False
) -> tuple[bytes | None, str]:
    """Return a texture's encoded image, or None if it is missing, and a name for messages."""
    image = get_image_entry(document, texture_index)
    uri = image.get("uri", "")
    data = None
    if "bufferView" in image:
        data = bytes(document.slice_buffer(document.json["bufferViews"][image["bufferView"]]))
    elif uri:
        data = document.read_uri(uri, added)
    is_file = uri and not uri.startswith("data:")
    return data, uri if is_file else f"embedded texture {texture_index}"


class TextureReader:
    """Decodes each texture once, and bakes its sampler into texels and coordinates."""

    def __init__(self, document: GltfDocument) -> None:
        self._document = document
        # The key has a texture's id, so the value keeps that texture alive.
        self._mirrored: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}
        self.decode = cache(self._decode)

    def _get_wrap_modes(self, texture_index: int) -> tuple[int | None, int | None]:
        """Return the wrap modes along u and v. None is glTF's default, which repeats."""
        sampler = self._get_sampler(texture_index)
        u_mode, v_mode = (
            sampler[key] if sampler.get(key) in (CLAMP_TO_EDGE, MIRRORED_REPEAT) else None
            for key in ("wrapS", "wrapT")
        )
        return u_mode, v_mode

    def apply_wrap_modes(self, part: Part, texture_index: int) -> Part:
        """Return a part that renders with a repeating texture as `part` does with its sampler.

        Both other modes use the texture joined to its mirror image, so that filtering never
        blends opposite edges. Clamping also cuts the triangles along the texture's edges.
        """
        for axis, mode in enumerate(self._get_wrap_modes(texture_index)):
            if mode is None or part.uvs is None or part.material.texture is None:
                continue
            if not (np.abs(part.uvs[..., axis] - 0.5) > 0.5 + _UV_TOLERANCE).any():
                continue
            self._document.source.mark_corrected()
            material = replace(part.material, texture=self._mirror(part.material.texture, axis))
            if mode == CLAMP_TO_EDGE:
                part = _cut_triangles(_cut_triangles(part, axis, 0), axis, 1)
            uvs = np.array(part.uvs)
            if mode == CLAMP_TO_EDGE:
                uvs[..., axis] = uvs[..., axis].clip(0, 1)
            uvs[..., axis] /= 2
            part = replace(part, material=material, uvs=uvs)
        return part

    def _get_sampler(self, texture_index: int) -> dict:
        entry = self._document.json["textures"][texture_index]
        return self._document.json["samplers"][entry["sampler"]] if "sampler" in entry else {}

    def _decode(
        self, texture_index: int, min_alpha: float | None, added: bool
    ) -> np.ndarray | None:
        """Return RGBA texels. With `min_alpha`, each becomes opaque or fully transparent."""
        source = self._document.source
        data, name = read_image(self._document, texture_index, added)
        texels = decode_texture(data, source, opaque=min_alpha == 0)
        if texels is None:
            source.missing.add(name)
            return None
        if min_alpha:
            texels[..., 3] = np.where(texels[..., 3] < min_alpha * 255, 0, 255)
        scale = min(_MAX_ENLARGEMENT, _MAX_ENLARGED_SIDE // max(texels.shape[:2]))
        if scale > 1 and self._get_sampler(texture_index).get("magFilter") == NEAREST:
            source.mark_corrected()
            source.hold(texels.nbytes * scale**2)
            texels = texels.repeat(scale, axis=0).repeat(scale, axis=1)
        return texels

    def _mirror(self, texels: np.ndarray, axis: int) -> np.ndarray:
        """Append the mirror image along u (`axis` 0) or v (`axis` 1), which runs up the rows."""
        key = (id(texels), axis)
        if key not in self._mirrored:
            self._document.source.hold(2 * texels.nbytes)
            if axis == 0:
                self._mirrored[key] = (texels, np.hstack([texels, texels[:, ::-1]]))
            else:
                self._mirrored[key] = (texels, np.vstack([texels[::-1], texels]))
        return self._mirrored[key][1]


def _cut_triangles(part: Part, axis: int, boundary: float) -> Part:
    """Split in three each triangle whose texture coordinate `axis` crosses `boundary`."""
    distances = np.asarray(part.uvs)[..., axis] - boundary
    crossing_mask = (distances.min(axis=1) < 0) & (distances.max(axis=1) > 0)
    require_few_triangles(len(distances) + 2 * int(crossing_mask.sum()))
    distances = distances[crossing_mask]
    # Rotate each triangle's corners so that the first is alone on its side of the boundary.
    is_above = distances > 0
    first_corners = (is_above == (is_above.sum(axis=1, keepdims=True) == 1)).argmax(axis=1)
    order = (first_corners[:, None] + np.arange(3)) % 3
    distances = np.take_along_axis(distances, order, axis=1)
    fractions = distances[:, :1] / (distances[:, :1] - distances[:, 1:])

    def cut_array(values: np.ndarray) -> np.ndarray:
        corners = np.take_along_axis(values[crossing_mask], order[..., None], axis=1)
        intersections = corners[:, :1] + fractions[..., None] * (corners[:, 1:] - corners[:, :1])
        points = np.concatenate([corners, intersections], axis=1)
        pieces = points[:, [[0, 3, 4], [3, 1, 2], [3, 2, 4]]]
        return np.concatenate([values[~crossing_mask], pieces.reshape(-1, *values.shape[1:])])

    arrays = {name: getattr(part, name) for name in _CORNER_ARRAYS}
    cut_arrays: dict = {
        name: cut_array(values) for name, values in arrays.items() if values is not None
    }
    return replace(part, **cut_arrays)
