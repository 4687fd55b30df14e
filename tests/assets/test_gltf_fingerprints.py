"""Which glTF files invalidate the features that reader version 0 cached."""

import numpy as np
import pytest
from PIL import Image

from activeview.assets.files import MeshFile
from activeview.perception.loaders import load
from tests.assets.samples import encoded, write
from tests.assets.test_gltf import UVS, Document, pbr
from tests.assets.test_gltf_geometry import CUBE, CUBE_FACES, add_skin
from tests.assets.test_gltf_materials import MIRROR, add_texture, encode_ktx2


def load_fingerprint(document, directory):
    document.save(directory / "a.glb")
    return load(MeshFile(directory, "a.glb")).fingerprint


def add_textured_square(document, data=None, sampler=None, uvs=UVS):
    texture = document.texture({"bufferView": document.view(data or encoded())})
    document["textures"][0]["sampler"] = document.add("samplers", sampler or {})
    document.primitive(pbr(texture=texture), TEXCOORD_0=uvs)


def add_hidden_node(document):
    document.primitive()
    hidden_node = {"mesh": 0, "extensions": {"KHR_node_visibility": {"visible": False}}}
    document["nodes"][0]["children"] = [document.add("nodes", hidden_node)]


def add_morph_target(document, weight):
    document.primitive()["targets"] = [{"POSITION": 0}]
    document["meshes"][0]["weights"] = [weight]


def add_shell(document):
    document.primitive(faces=CUBE_FACES, POSITION=CUBE)
    document.primitive(faces=CUBE_FACES[:, ::-1], POSITION=2 * CUBE)


def add_black_emission(document):
    texture = add_texture(document, Image.new("RGB", (2, 2)))
    document.primitive(pbr(emissiveFactor=[1, 1, 1], emissiveTexture=texture), TEXCOORD_0=UVS)


def add_large_texture(document, alpha):
    add_textured_square(document, encoded(Image.new("RGBA", (2050, 2), (255, 0, 0, alpha))))


CORRECTED_CASES = {
    "hidden node": add_hidden_node,
    "morph": lambda document: add_morph_target(document, 0.5),
    "skin": lambda document: add_skin(
        document, [{}], JOINTS_0=np.zeros((4, 4), np.uint8), WEIGHTS_0=np.ones((4, 4), np.float32)
    ),
    "shell": add_shell,
    "emission": lambda document: document.primitive(pbr(emissiveFactor=[1, 0, 0])),
    "wrap": lambda document: add_textured_square(document, sampler={"wrapS": MIRROR}, uvs=2 * UVS),
    "nearest": lambda document: add_textured_square(document, sampler={"magFilter": 9728}),
    "ktx2": lambda document: add_textured_square(document, encode_ktx2((255, 0, 0))),
    "large transparent texture": lambda document: add_large_texture(document, 0),
}
UNCHANGED_CASES = {
    "texture": add_textured_square,
    "zero morph weight": lambda document: add_morph_target(document, 0),
    "black emission": add_black_emission,
    "unused wrap": lambda document: add_textured_square(document, sampler={"wrapS": MIRROR}),
    "large opaque texture": lambda document: add_large_texture(document, 255),
}


@pytest.mark.parametrize("name", [*CORRECTED_CASES, *UNCHANGED_CASES])
def test_fingerprint_is_corrected_only_if_mesh_changed(tmp_path, name):
    document = Document()
    (CORRECTED_CASES | UNCHANGED_CASES)[name](document)
    assert load_fingerprint(document, tmp_path).is_corrected == (name in CORRECTED_CASES)


def test_fingerprint_references_are_base_textures_of_all_meshes(tmp_path):
    document = Document()
    textures = {}
    for name in ("base.png", "emission.png", "undrawn.png"):
        write(tmp_path / name, encoded())
        textures[name] = document.texture({"uri": name})
    material = pbr(
        texture=textures["base.png"],
        emissiveFactor=[1, 1, 1],
        emissiveTexture=textures["emission.png"],
    )
    primitive = document.primitive(material, TEXCOORD_0=UVS)
    undrawn_material = document.add("materials", pbr(texture=textures["undrawn.png"]))
    document.add("meshes", {"primitives": [primitive | {"material": undrawn_material}]})
    actual = load_fingerprint(document, tmp_path)
    assert actual.references == [("base.png", "a.glb"), ("undrawn.png", "a.glb")]
    assert actual.added_references == [("emission.png", "a.glb")]
