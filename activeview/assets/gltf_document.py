"""A glTF or GLB file's JSON and binary data: buffer views, accessors and their compression."""

import base64
import json
import struct
from functools import cache

import DracoPy
import meshopt
import numpy as np

from activeview.assets.files import MeshSource
from activeview.errors import MeshError

MAX_JSON_VALUES = 10_000_000
_MESHOPT_EXTENSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression")
_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


class GltfDocument:
    """Reads binary data on demand, and counts it toward the memory limit of `source`."""

    def __init__(self, data: bytes, source: MeshSource) -> None:
        self.json, binary_chunk = _split_chunks(data)
        self.source = source
        self._buffers = [
            self._read_buffer(entry, binary_chunk) for entry in self.json.get("buffers", [])
        ]
        self.read_view = cache(self._read_view)

    def read_uri(self, uri: str, added: bool = False) -> bytes | None:
        """Return the bytes of a data URI or file, or None. See `MeshSource.find` for `added`."""
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        return self.source.fetch(uri, self.source.file.name, added)

    def get_count(self, accessor_index: int) -> int:
        """Return an accessor's declared element count, without reading it."""
        count = self.json["accessors"][accessor_index]["count"]
        if count < 0:
            raise MeshError(f"accessor {accessor_index} has count {count}: export it again")
        return count

    def read_accessor(self, index: int) -> np.ndarray:
        """Return (count, components) values in their stored type, with sparse values applied."""
        accessor = self.json["accessors"][index]
        shape = (self.get_count(index), _COMPONENT_COUNTS[accessor["type"]])
        dtype = np.dtype(_DTYPES[accessor["componentType"]])
        if "bufferView" in accessor:
            values = self._read_array(accessor, shape, dtype)
        else:
            values = np.broadcast_to(dtype.type(0), shape)
        if sparse := accessor.get("sparse"):
            self.source.hold(values.nbytes)
            index_dtype = np.dtype(_DTYPES[sparse["indices"]["componentType"]])
            rows = self._read_array(sparse["indices"], (sparse["count"], 1), index_dtype)[:, 0]
            values = values.copy()
            values[rows] = self._read_array(sparse["values"], (len(rows), shape[1]), dtype)
        return values

    def read_floats(self, index: int) -> np.ndarray:
        """Return an accessor's values, with normalized integers scaled to [-1, 1]."""
        return self.dequantize(self.read_accessor(index), index)

    def dequantize(self, values: np.ndarray, accessor_index: int) -> np.ndarray:
        """Scale integer `values` to [-1, 1] if the accessor is declared as normalized."""
        if self.json["accessors"][accessor_index].get("normalized"):
            return normalize_integers(values)
        return values

    def decode_draco(self, extension: dict) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the faces and the named attributes of a KHR_draco_mesh_compression object."""
        mesh = DracoPy.decode(bytes(self.read_view(extension["bufferView"])))
        arrays = {attribute["unique_id"]: attribute["data"] for attribute in mesh.attributes}
        self.source.hold(mesh.faces.nbytes + sum(array.nbytes for array in arrays.values()))
        return mesh.faces, {name: arrays[key] for name, key in extension["attributes"].items()}

    def _read_buffer(self, entry: dict, binary_chunk: memoryview) -> memoryview | None:
        """Return None for a meshopt fallback buffer that the file need not supply."""
        for name in _MESHOPT_EXTENSIONS:
            is_fallback = entry.get("extensions", {}).get(name, {}).get("fallback")
            is_placeholder = "uri" not in entry and entry is not self.json["buffers"][0]
            if name in self.json.get("extensionsRequired", []) and (is_fallback or is_placeholder):
                return None
        data = self.read_uri(entry["uri"]) if "uri" in entry else binary_chunk
        if data is None:
            raise MeshError(f"its buffer {entry['uri']} is missing")
        if len(data) < entry["byteLength"]:
            raise MeshError(
                f"a buffer has {len(data):,} bytes but its byteLength is "
                f"{entry['byteLength']:,}: the file is truncated"
            )
        return memoryview(data)

    def _read_view(self, index: int) -> memoryview:
        view = self.json["bufferViews"][index]
        if self._buffers[view["buffer"]] is None:
            for name in _MESHOPT_EXTENSIONS:
                if name in view.get("extensions", {}):
                    return self._decode_meshopt(view["extensions"][name])
        self.source.hold(abs(view["byteLength"]))
        return self.slice_buffer(view)

    def _decode_meshopt(self, extension: dict) -> memoryview:
        count = extension["count"]
        stride = extension["byteStride"]
        self.source.hold(abs(count * stride))
        decoded = meshopt.decode_gltf_buffer(
            self.slice_buffer(extension), count, stride, extension["mode"], extension.get("filter")
        )
        return decoded.data.cast("B")

    def slice_buffer(self, view: dict) -> memoryview:
        """Return the bytes at the `buffer`, `byteOffset` and `byteLength` of `view`."""
        buffer = self._buffers[view["buffer"]]
        if buffer is None:
            raise MeshError(f"buffer {view['buffer']} has no data: export it again")
        start = view.get("byteOffset", 0)
        return buffer[start : start + view["byteLength"]]

    def _read_array(self, entry: dict, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        """Return a view of the array at the `bufferView` and `byteOffset` of `entry`."""
        view_index = entry["bufferView"]
        data = self.read_view(view_index)
        row_size = shape[1] * dtype.itemsize
        stride = self.json["bufferViews"][view_index].get("byteStride") or row_size
        offset = entry.get("byteOffset", 0)
        end = offset + (shape[0] - 1) * stride + row_size
        if offset < 0 or stride < row_size or end > len(data):
            raise MeshError(
                f"{shape[0]:,} elements at byteOffset {offset:,} with byteStride {stride} do not "
                f"fit the {len(data):,} bytes of bufferView {view_index}: export it again"
            )
        return np.ndarray(shape, dtype, data, offset, (stride, dtype.itemsize))


def normalize_integers(values: np.ndarray) -> np.ndarray:
    """Scale integers to [-1, 1] by their type's maximum. Floats are returned unchanged."""
    if values.dtype.kind == "f":
        return values
    return np.maximum(values / np.iinfo(values.dtype).max, -1)


def _split_chunks(data: bytes) -> tuple[dict, memoryview]:
    """Return the parsed JSON, and a GLB's binary chunk."""
    binary_chunk = memoryview(b"")
    if data.startswith(b"glTF"):
        version, length, json_length = struct.unpack_from("<3I", data, 4)
        if version != 2:
            raise MeshError(f"it is glTF {version}: convert it to glTF 2")
        if len(data) < length:
            raise MeshError(
                f"it has {len(data):,} bytes but its header declares {length:,}: "
                "the file is truncated"
            )
        binary_chunk = memoryview(data)[28 + json_length :]
        data = data[20 : 20 + json_length].rstrip(b"\0")
    if data.count(b",") + data.count(b"[") > MAX_JSON_VALUES:
        raise MeshError(f"its JSON has over {MAX_JSON_VALUES:,} values: join its parts")
    document = json.loads(data.decode("utf-8-sig", "surrogateescape"))
    if not str(document.get("asset", {}).get("version")).startswith("2"):
        raise MeshError("it is not glTF 2: convert it to that")
    return document, binary_chunk
