"""glTF compression, sparse accessors, instances, visibility, morph targets and skins."""

import struct

import DracoPy
import meshopt
import numpy as np
import pytest

from activeview.assets import load_mesh
from activeview.assets.files import MeshFile, MeshSource
from activeview.assets.gltf import read_gltf
from activeview.errors import MeshError
from tests.assets.samples import BACK, QUADRANTS, SQUARE, WEDGE, WEDGE_FACES, hues, write
from tests.assets.test_gltf import BLUE, RED, UVS, pbr

SQUARE_FACES = np.array([(0, 1, 2), (0, 2, 3)])
QUARTER_TURN_Z = [0, 0, 0.5**0.5, 0.5**0.5]
CUBE = np.float32([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
CUBE_QUADS = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
CUBE_FACES = np.array(CUBE_QUADS)[:, SQUARE_FACES].reshape(-1, 3)


def read_parts(path):
    source = MeshSource(MeshFile(path.parent, path.name))
    return read_gltf(source.read(path.name), source)


def assert_vertices(path, *expected_vertices, faces=SQUARE_FACES):
    """Compare each part's world-space corners with `faces` of one of `expected_vertices`."""
    actual = [part.positions for part in read_parts(path)]
    expected = [np.asarray(vertices)[faces] for vertices in expected_vertices]
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def add_draco_square(document):
    primitive = document.primitive(pbr(texture=document.texture()), TEXCOORD_0=UVS)
    data = DracoPy.encode(SQUARE, SQUARE_FACES, tex_coord=np.float64(UVS))
    decoded = DracoPy.decode(data)
    kinds = {
        "POSITION": DracoPy.AttributeType.POSITION,
        "TEXCOORD_0": DracoPy.AttributeType.TEX_COORD,
    }
    ids = {name: decoded.get_attribute_by_type(kind)["unique_id"] for name, kind in kinds.items()}
    extension = {"bufferView": document.view(data), "attributes": ids}
    primitive["extensions"] = {"KHR_draco_mesh_compression": extension}
    for accessor in document["accessors"]:
        del accessor["bufferView"]
    return primitive


def compress_view(document, accessor_index, array, mode, name, **options):
    """Move an accessor's bufferView to a fallback buffer, with `array` as its meshopt data."""
    view = document["bufferViews"][document["accessors"][accessor_index]["bufferView"]]
    compressed = document["bufferViews"][document.view(meshopt.encode_gltf_buffer(array, mode))]
    extension = compressed | {"mode": mode, "count": len(array), "byteStride": array[0].nbytes}
    view.update(buffer=1, extensions={name: extension | options})
    document["buffers"] = [{"byteLength": 1000, "extensions": {name: {"fallback": True}}}]
    document["extensionsRequired"] = [name]
    return view["extensions"][name]


def test_draco_textured_primitive(document, glb):
    add_draco_square(document)
    assert hues(document.save(glb)) == QUADRANTS


@pytest.mark.parametrize(("count", "cause"), [(3, "declares 1"), (10**9, "over 10,000,000")])
def test_draco_wrong_triangle_count(document, glb, count, cause):
    primitive = add_draco_square(document)
    document["accessors"][primitive["indices"]]["count"] = count
    with pytest.raises(MeshError, match=cause):
        load_mesh(document.save(glb))


@pytest.mark.parametrize("name", ["EXT_meshopt_compression", "KHR_meshopt_compression"])
@pytest.mark.parametrize("index_mode", ["TRIANGLES", "INDICES"])
def test_meshopt_filtered_attributes(document, glb, name, index_mode):
    primitive = document.primitive()
    positions = meshopt.encode_filter_exp(SQUARE, bits=16)
    compress_view(document, 0, positions, "ATTRIBUTES", name, filter="EXPONENTIAL")
    compress_view(document, primitive["indices"], np.uint16(SQUARE_FACES).ravel(), index_mode, name)
    assert_vertices(document.save(glb), SQUARE)


def test_meshopt_count_over_memory_limit(document, glb):
    document.primitive()
    compress_view(
        document, 0, np.float32(SQUARE), "ATTRIBUTES", "EXT_meshopt_compression", count=10**9
    )
    with pytest.raises(MeshError, match="over 2 GiB"):
        load_mesh(document.save(glb))


@pytest.mark.parametrize("has_base", [False, True])
def test_accessor_sparse(document, glb, has_base):
    document.primitive()
    document["accessors"][0]["sparse"] = {
        "count": 2,
        "indices": {"bufferView": document.view(bytes([1, 3])), "componentType": 5121},
        "values": {"bufferView": document.view(np.float32([(5, 0, 0), (0, 7, 0)]).tobytes())},
    }
    expected = SQUARE.copy()
    if not has_base:
        del document["accessors"][0]["bufferView"]
        expected[:] = 0
    expected[[1, 3]] = (5, 0, 0), (0, 7, 0)
    assert_vertices(document.save(glb), expected)


def test_accessor_interleaved(document, glb):
    document.primitive(POSITION=np.float32(np.c_[np.full(4, 9), SQUARE]))
    document["accessors"][0].update(type="VEC3", byteOffset=4)
    document["bufferViews"][0]["byteStride"] = 16
    assert_vertices(document.save(glb), SQUARE)


def test_accessor_beyond_view(document, glb):
    document.primitive()
    document["accessors"][0]["count"] = 5
    with pytest.raises(MeshError, match="do not fit the 48 bytes of bufferView 0"):
        load_mesh(document.save(glb))


def test_primitive_triangle_fan(document, glb):
    document.primitive(faces=(0, 1, 2, 3))["mode"] = 6
    assert_vertices(document.save(glb), SQUARE)


def test_glb_json_padded_with_nul(document, glb):
    document.primitive()
    data = document.save(glb).read_bytes()
    total_length, json_length = struct.unpack_from("<2I", data, 8)
    header = data[:8] + struct.pack("<2I", total_length + 4, json_length + 4)
    write(glb, header + data[16 : 20 + json_length] + bytes(4) + data[20 + json_length :])
    assert_vertices(glb, SQUARE)


def test_document_without_scenes(document, glb):
    document.primitive()
    del document["scenes"]
    assert_vertices(document.save(glb), SQUARE)


def test_instancing_inside_node_transform(document, glb):
    document.primitive()
    attributes = {
        "TRANSLATION": document.accessor(np.float32([(0, 0, 0), (3, 0, 0)])),
        "ROTATION": document.accessor(np.int16([(0, 0, 0, 32767), (0, 0, 32767, 0)])),
        "SCALE": document.accessor(np.float32([(1, 1, 1), (1, 4, 1)])),
    }
    extensions = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    document["nodes"][0].update(scale=[2, 2, 2], extensions=extensions)
    assert_vertices(document.save(glb), 2 * SQUARE, 2 * (SQUARE * (-1, -4, 1) + (3, 0, 0)))


def test_instancing_over_part_limit(document, glb):
    document.primitive()
    accessor = document.add("accessors", {"componentType": 5126, "type": "VEC3", "count": 10**9})
    extension = {"attributes": {"TRANSLATION": accessor}}
    document["nodes"][0]["extensions"] = {"EXT_mesh_gpu_instancing": extension}
    with pytest.raises(MeshError, match="100,000 parts"):
        load_mesh(document.save(glb))


def test_visibility_hides_descendants(document, glb):
    document.primitive()
    document["nodes"] = [
        {"mesh": 0, "children": [1]},
        {"mesh": 0, "children": [2], "extensions": {"KHR_node_visibility": {"visible": False}}},
        {"mesh": 0, "extensions": {"KHR_node_visibility": {"visible": True}}},
    ]
    assert_vertices(document.save(glb), SQUARE)


def test_morph_node_weights_override_mesh_weights(document, glb):
    displacements = np.float32([[(2, 0, 0)] * 4, [(0, 4, 0)] * 4])
    targets = [{"POSITION": document.accessor(each)} for each in displacements]
    document.primitive()["targets"] = targets
    document["meshes"][0]["weights"] = [0.5, 0.25]
    document["nodes"] = [{"mesh": 0, "children": [1]}, {"mesh": 0, "weights": [0, 1]}]
    assert_vertices(document.save(glb), np.add(SQUARE, (1, 1, 0)), np.add(SQUARE, (0, 4, 0)))


def add_skin(document, joint_nodes, **attributes):
    document.primitive(**attributes)
    document["nodes"] = [{"mesh": 0, "skin": 0, "scale": [9, 9, 9]}, *joint_nodes]
    document["skins"] = [{"joints": list(range(1, 1 + len(joint_nodes)))}]


def test_skin_blends_joints_and_ignores_node_transform(document, glb):
    add_skin(
        document,
        [{"translation": [0, 0, 2], "children": [2]}, {"rotation": QUARTER_TURN_Z}],
        JOINTS_0=np.uint8([(0, 1, 99, 99)] * 4),
        WEIGHTS_0=np.float32([(1, 0, 0, 0), (0, 1, 0, 0), (0.5, 0.5, 0, 0), (2, 0, 0, 0)]),
        NORMAL=np.float32([(1, 0, 0)] * 4),
    )
    document["accessors"][1]["normalized"] = False
    inverse_binds = np.float32([np.eye(4), np.eye(4)])
    inverse_binds[1, 3, 0] = 1  # column-major: a translation along x
    accessor = document.accessor(inverse_binds.reshape(2, 16))
    document["accessors"][accessor]["type"] = "MAT4"
    document["skins"][0]["inverseBindMatrices"] = accessor
    assert_vertices(document.save(glb), [(-1, -1, 2), (1, 2, 2), (0, 1.5, 2), (-1, 1, 2)])
    np.testing.assert_allclose(read_parts(glb)[0].normals[0, 1], (0, 1, 0), atol=1e-6)


def test_skin_reflection_keeps_front_faces(document, glb):
    add_skin(
        document,
        [{"scale": [-1, 1, 1]}],
        POSITION=np.float32(WEDGE),
        faces=WEDGE_FACES,
        JOINTS_0=np.zeros((4, 4), np.uint8),
        WEIGHTS_0=np.uint8([(255, 0, 0, 0)] * 4),
    )
    assert_vertices(document.save(glb), WEDGE * (-1, 1, 1), faces=np.fliplr(WEDGE_FACES))


@pytest.mark.parametrize(
    ("double_sided", "shell_faces", "expected"),
    [
        (False, CUBE_FACES[:, ::-1], "red"),
        (True, CUBE_FACES[:, ::-1], "blue"),
        (False, CUBE_FACES, "blue"),
    ],
)
def test_shell_culled_if_inside_out_and_single_sided(
    document, glb, double_sided, shell_faces, expected
):
    document.primitive(pbr(RED), CUBE_FACES, POSITION=CUBE)
    document.primitive(pbr(BLUE, doubleSided=double_sided), shell_faces, POSITION=CUBE * 1.05)
    assert hues(document.save(glb)) + hues(glb, BACK) == [expected] * 8


def test_shell_enclosing_nothing_stays_two_sided(document, glb):
    document.primitive(pbr(RED), CUBE_FACES, POSITION=CUBE + 3)
    document.primitive(pbr(BLUE), CUBE_FACES[:, ::-1], POSITION=CUBE)
    assert not load_mesh(document.save(glb)).one_sided.any()
