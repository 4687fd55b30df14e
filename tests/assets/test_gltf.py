"""glTF and GLB documents, written out in full by the tests."""

import base64
import json
import struct

import numpy as np
import pytest

from activeview.assets import load_mesh
from activeview.errors import MeshError
from tests.assets.samples import (
    BACK,
    QUADRANTS,
    SQUARE,
    SQUARE_UVS,
    WEDGE,
    WEDGE_FACES,
    assert_same_look,
    encoded,
    hues,
    obj_text,
    picture,
    quadrant_picture,
    quadrants,
    write,
    write_square,
)

UVS = np.float32(SQUARE_UVS * (1, -1) + (0, 1))  # glTF's v runs down
COMPONENTS = {"uint8": 5121, "int16": 5122, "uint16": 5123, "float32": 5126}
RED, BLUE = [1, 0, 0, 1], [0, 0, 1, 1]


class Document(dict):
    def __init__(self):
        super().__init__(asset={"version": "2.0"}, scenes=[{"nodes": [0]}], nodes=[{"mesh": 0}])
        self.update(meshes=[{"primitives": []}])
        self.binary = b""

    def add(self, table, entry):
        self.setdefault(table, []).append(entry)
        return len(self[table]) - 1

    def view(self, data):
        view = {"buffer": 0, "byteOffset": len(self.binary), "byteLength": len(data)}
        self.binary += data + bytes(-len(data) % 4)
        return self.add("bufferViews", view)

    def accessor(self, array):
        entry = {
            "bufferView": self.view(array.tobytes()),
            "componentType": COMPONENTS[array.dtype.name],
            "count": len(array),
            "type": "SCALAR" if array.ndim == 1 else f"VEC{array.shape[1]}",
            "normalized": array.ndim > 1 and array.dtype.kind != "f",
        }
        return self.add("accessors", entry)

    def texture(self, image=None, **usage):
        image = image or {"bufferView": self.view(encoded())}
        return {"index": self.add("textures", {"source": self.add("images", image)}), **usage}

    def primitive(self, material=None, faces=(0, 1, 2, 0, 2, 3), **attributes):
        attributes = {"POSITION": np.float32(SQUARE), **attributes}
        entry = {
            "attributes": {name: self.accessor(array) for name, array in attributes.items()},
            "indices": self.accessor(np.uint16(faces).ravel()),
        }
        if material is not None:
            entry["material"] = self.add("materials", material)
        self["meshes"][0]["primitives"].append(entry)
        return entry

    def save(self, path, uri=None):
        buffer = {"byteLength": len(self.binary)}
        if path.suffix == ".gltf":
            return write(path, json.dumps(self | {"buffers": [buffer | {"uri": uri}]}))
        text = json.dumps(self | {"buffers": [buffer, *self.get("buffers", [])]}).encode()
        text += b" " * (-len(text) % 4)
        chunks = struct.pack("<I4s", len(text), b"JSON") + text
        chunks += struct.pack("<I4s", len(self.binary), b"BIN") + self.binary
        return write(path, struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)


def pbr(factor=None, texture=None, **rest):
    values = {"baseColorFactor": factor, "baseColorTexture": texture}
    return {"pbrMetallicRoughness": {key: v for key, v in values.items() if v}, **rest}


def data_uri(data):
    return "data:application/octet-stream;base64," + base64.b64encode(data).decode()


def test_embedded_texture(document, glb):
    document.primitive(pbr(texture=document.texture()), TEXCOORD_0=UVS)
    assert hues(document.save(glb)) == QUADRANTS


def test_data_uris(document, tmp_path):
    document.primitive(pbr(texture=document.texture({"uri": data_uri(encoded())})), TEXCOORD_0=UVS)
    assert hues(document.save(tmp_path / "a.gltf", data_uri(document.binary))) == QUADRANTS


def test_files_beside_the_document(document, tmp_path):
    document.primitive(pbr(texture=document.texture({"uri": "Maps/a%20b.png"})), TEXCOORD_0=UVS)
    path = document.save(tmp_path / "a.gltf", "a%20b.bin")
    with pytest.raises(MeshError, match=r"a%20b\.bin is missing"):
        load_mesh(path)
    write(tmp_path / "a b.bin", document.binary[:-8])
    with pytest.raises(MeshError, match="truncated"):
        load_mesh(path)
    write(tmp_path / "a b.bin", document.binary)
    write(tmp_path / "maps/a b.png", encoded())
    assert hues(path) == QUADRANTS


@pytest.mark.parametrize("embedded", [False, True])
def test_lost_texture_gives_flat_colour_and_is_listed(document, glb, embedded):
    image = {"bufferView": document.view(b"KTX 20")} if embedded else {"uri": "lost.png"}
    unused = document.texture({"uri": "normals.png"})
    document.primitive(pbr(RED, document.texture(image), normalTexture=unused), TEXCOORD_0=UVS)
    mesh = load_mesh(document.save(glb))
    assert hues(mesh) == ["red"] * 4
    assert mesh.missing == ("embedded texture 1" if embedded else "lost.png",)


@pytest.mark.parametrize(
    ("placing", "expected"),
    [
        ({"offset": [0.5, 0]}, "green red yellow blue"),
        ({"scale": [1, 0.5]}, "red green red green"),
        ({"scale": [0.5, 0.5], "offset": [0, 0.5]}, "blue blue blue blue"),
        ({"rotation": np.pi / 2}, "blue red yellow green"),
    ],
)
def test_texture_transform(document, glb, placing, expected):
    texture = document.texture(extensions={"KHR_texture_transform": placing})
    document.primitive(pbr(texture=texture), TEXCOORD_0=UVS)
    assert hues(document.save(glb)) == expected.split()


def test_second_uv_set_and_quantised_attributes(document, glb):
    document.primitive(
        pbr(texture=document.texture(texCoord=1)),
        POSITION=np.int16(SQUARE * 32767),
        TEXCOORD_0=UVS * 0,
        TEXCOORD_1=np.uint16(UVS * 65535),
    )
    assert hues(document.save(glb)) == QUADRANTS


def test_specular_glossiness_and_webp(document, glb):
    texture = document.texture({"bufferView": document.view(encoded(kind="WEBP", lossless=True))})
    document["textures"][0] = {"extensions": {"EXT_texture_webp": {"source": 0}}}
    extensions = {"KHR_materials_pbrSpecularGlossiness": {"diffuseTexture": texture}}
    document.primitive({"extensions": extensions}, TEXCOORD_0=UVS)
    assert hues(document.save(glb)) == QUADRANTS


LINEAR, SRGB = np.array([0.214, 0.0509, 0.0015, 1]), "0.5 0.25 0.0194"


@pytest.mark.parametrize(
    ("material", "colour"),
    [
        (pbr(LINEAR.tolist()), None),
        (None, np.float32(LINEAR[:3])),
        (pbr(), np.uint16(LINEAR * 65535)),
    ],
)
def test_colours_are_linear(document, glb, tmp_path, material, colour):
    document.primitive(material, **({} if colour is None else {"COLOR_0": np.tile(colour, (4, 1))}))
    expected = picture(write_square(tmp_path, f"Kd {SRGB}"))
    assert np.abs(picture(document.save(glb)) - expected).max() <= 1


def test_a_texture_without_uvs_leaves_the_factor(document, glb):
    document.primitive(pbr(BLUE, document.texture()))
    assert hues(document.save(glb)) == ["blue"] * 4


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ({}, [1, 1, 1, 1]),
        ({"alphaMode": "BLEND"}, [0, 0.4, 0.6, 1]),
        ({"alphaMode": "MASK"}, [0, 0, 1, 1]),
        ({"alphaMode": "MASK", "alphaCutoff": 0.2}, [0, 1, 1, 1]),
        ({"extensions": {"KHR_materials_transmission": {"transmissionFactor": 1}}}, [0.3] * 4),
    ],
)
def test_alpha_modes(document, glb, mode, expected):
    fading = encoded(quadrant_picture([(255, 0, 0, alpha) for alpha in (0, 102, 153, 255)]))
    texture = document.texture({"bufferView": document.view(fading)})
    document.primitive(pbr(texture=texture, **mode), TEXCOORD_0=UVS)
    path = document.save(glb)
    shown = quadrants(picture(path, background="blue") - picture(path))[:, 2] / 255
    assert 1 - shown == pytest.approx(expected, abs=0.02)


def test_nested_transforms_and_instances(document, glb, tmp_path):
    document.primitive(faces=WEDGE_FACES, POSITION=np.float32(WEDGE))
    lifted = np.eye(4)
    lifted[3, :3] = (0, 5, 0)  # column-major
    document["nodes"] = [
        {"children": [1, 2], "rotation": [0, 0.5**0.5, 0, 0.5**0.5], "name": "world"},
        {"mesh": 0, "translation": [1, 0, 0], "scale": [2, 1, 1], "name": "twin", "camera": 0},
        {"mesh": 0, "matrix": lifted.ravel().tolist(), "name": "twin"},
        {"mesh": 0, "scale": [9, 9, 9], "name": "in no scene"},
    ]
    document["cameras"] = [{"type": "perspective", "perspective": {"yfov": 1, "znear": 1}}]
    x, y, z = np.r_[WEDGE * (2, 1, 1) + (1, 0, 0), WEDGE + np.array((0, 5, 0))].T
    expected = obj_text(np.c_[z, y, -x], np.r_[WEDGE_FACES, np.add(WEDGE_FACES, 4)])
    assert_same_look(document.save(glb), write(tmp_path / "a.obj", expected))


def test_a_mirror_keeps_the_front_in_front(document, glb):
    document.primitive(pbr(RED))
    document.primitive(pbr(BLUE), faces=(2, 1, 0, 3, 2, 0))
    document["nodes"][0]["scale"] = [-1, 1, 1]
    assert hues(document.save(glb)) + hues(glb, BACK) == ["red"] * 4 + ["blue"] * 4


def test_normals_follow_a_stretch(document, glb):
    document.primitive(NORMAL=np.float32([(0.6, 0, 0.8)] * 4))
    document["nodes"][0]["scale"] = [18 / 7, 1, 1]
    assert np.allclose(load_mesh(document.save(glb)).normals, (0.28, 0, 0.96), atol=1e-5)


def test_strips_are_drawn_and_lines_are_not(document, glb):
    document.primitive(pbr(RED), faces=(0, 1, 3, 2))["mode"] = 5
    document.primitive(faces=(0, 1), POSITION=np.float32(SQUARE * 50))["mode"] = 1
    assert hues(document.save(glb)) == ["red"] * 4


def test_compression_that_is_not_declared_is_refused_too(document, glb):
    document.primitive()
    del document["accessors"][document.primitive()["attributes"]["POSITION"]]["bufferView"]
    with pytest.raises(MeshError, match="compressed"):
        load_mesh(document.save(glb))


def test_gltf_1_is_refused(document, glb):
    document["asset"]["version"] = "1.0"
    with pytest.raises(MeshError, match="not glTF 2"):
        load_mesh(document.save(glb))
