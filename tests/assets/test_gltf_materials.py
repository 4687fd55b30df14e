"""glTF emission, specular-glossiness, transmission, samplers and KTX2 textures."""

import struct

import numpy as np
import pytest
from PIL import Image

from activeview.assets import load_mesh
from activeview.assets.textures import MAX_TEXTURE_SIDE, srgb_to_linear
from tests.assets.samples import QUADRANTS, encoded, hues, picture, quadrant_picture
from tests.assets.test_gltf import BLUE, RED, UVS, pbr
from tests.assets.test_gltf_geometry import read_parts

BLACK = [0, 0, 0, 1]
REPEAT = 10497
CLAMP = 33071
MIRROR = 33648


def add_texture(document, image, **usage):
    return document.texture({"bufferView": document.view(encoded(image))}, **usage)


def encode_ktx2(rgb):
    """Return a 4 x 4 KTX2 file with one solid UASTC block."""
    block = (0x17 | int.from_bytes(bytes([*rgb, 255]), "little") << 5).to_bytes(16, "little")
    descriptor = struct.pack("<IIHH8BB7x", 44, 0, 2, 40, 166, 1, 2, 0, 3, 3, 0, 0, 16)
    descriptor += struct.pack("<HBB4xII", 0, 127, 0, 0, 0xFFFFFFFF)
    header = b"\xabKTX 20\xbb\r\n\x1a\n" + struct.pack("<9I", 0, 1, 4, 4, 0, 0, 1, 1, 0)
    index = struct.pack("<4I2Q3Q", 104, 44, 0, 0, 0, 0, 160, 16, 16)
    return (header + index + descriptor).ljust(160, b"\0") + block


def test_texture_ktx2(document, glb):
    texture = document.texture({"bufferView": document.view(encode_ktx2((255, 0, 0)))})
    document["textures"][0] = {"extensions": {"KHR_texture_basisu": {"source": 0}}}
    document.primitive(pbr(texture=texture), TEXCOORD_0=UVS)
    assert hues(document.save(glb)) == ["red"] * 4


def test_texture_large_opaque_with_zero_alpha(document, glb):
    image = Image.new("RGBA", (MAX_TEXTURE_SIDE + 2, 4), (255, 0, 0, 0))
    document.primitive(pbr(texture=add_texture(document, image)), TEXCOORD_0=UVS)
    assert hues(document.save(glb)) == ["red"] * 4


@pytest.mark.parametrize(
    ("base", "emission", "strength", "expected"),
    [
        (BLACK, [1, 0, 0], 1, (1, 0, 0)),
        (RED, [0, 0.214, 0], 1, (1, 0.5, 0)),
        (BLACK, [1, 0.214, 0], 50, (1, 0.5, 0)),
        (BLUE, [1, 0, 0], 0, (0, 0, 1)),
    ],
)
def test_emission_factor(document, glb, base, emission, strength, expected):
    extensions = {"KHR_materials_emissive_strength": {"emissiveStrength": strength}}
    document.primitive(pbr(base, emissiveFactor=emission, extensions=extensions))
    actual = load_mesh(document.save(glb)).materials[0].colour
    assert actual == pytest.approx(expected, abs=0.001)


def test_emission_texture_with_own_uv_set(document, glb):
    material = pbr(BLACK, emissiveFactor=[1, 1, 1], emissiveTexture=document.texture(texCoord=1))
    document.primitive(material, TEXCOORD_0=UVS * 0, TEXCOORD_1=UVS)
    assert hues(document.save(glb)) == QUADRANTS


def test_emission_texture_adds_to_smaller_base_texture(document, glb):
    base = add_texture(document, Image.new("RGB", (2, 2), "red"))
    emission = add_texture(document, quadrant_picture([(0, 255, 0), *[(0, 0, 0)] * 3]))
    material = pbr(texture=base, emissiveFactor=[1, 1, 1], emissiveTexture=emission)
    document.primitive(material, TEXCOORD_0=UVS)
    assert hues(document.save(glb)) == ["yellow", "red", "red", "red"]


def test_emission_missing_texture_keeps_base_color(document, glb):
    texture = document.texture({"uri": "missing.png"})
    document.primitive(pbr(RED, emissiveFactor=[1, 1, 1], emissiveTexture=texture), TEXCOORD_0=UVS)
    mesh = load_mesh(document.save(glb))
    assert hues(mesh) == ["red"] * 4
    assert mesh.missing == ("missing.png",)


def test_emission_not_multiplied_by_vertex_colors(document, glb):
    document.primitive(pbr(emissiveFactor=[1, 0, 0]), COLOR_0=np.float32([(0, 1, 0)] * 4))
    assert hues(document.save(glb)) == ["yellow"] * 4


def test_emission_ignored_if_unlit(document, glb):
    document.primitive(pbr(BLUE, emissiveFactor=[1, 0, 0], extensions={"KHR_materials_unlit": {}}))
    assert hues(document.save(glb)) == ["blue"] * 4


@pytest.mark.parametrize(
    ("diffuse", "specular", "expected"), [(BLACK, [1, 0, 0], "red"), (BLUE, [1, 1, 1], "blue")]
)
def test_specular_glossiness_factors(document, glb, diffuse, specular, expected):
    extension = {"diffuseFactor": diffuse, "specularFactor": specular}
    document.primitive({"extensions": {"KHR_materials_pbrSpecularGlossiness": extension}})
    assert hues(document.save(glb)) == [expected] * 4


def test_specular_glossiness_texture_marks_metal(document, glb):
    extension = {
        "diffuseTexture": add_texture(document, quadrant_picture([(0, 0, 0), (0, 0, 255)] * 2)),
        "specularGlossinessTexture": add_texture(
            document, quadrant_picture([(255, 0, 0, 0), (56, 56, 56, 0)] * 2)
        ),
    }
    material = {"extensions": {"KHR_materials_pbrSpecularGlossiness": extension}}
    document.primitive(material, TEXCOORD_0=UVS)
    assert hues(document.save(glb)) == ["red", "blue"] * 2


@pytest.mark.parametrize(("red", "expected"), [(2, 0), (13, 0.5)])
def test_specular_extension_colors_only_beyond_highlight(document, glb, red, expected):
    extensions = {"KHR_materials_specular": {"specularColorFactor": [red, 1, 1]}}
    document.primitive(pbr(BLACK, extensions=extensions))
    actual = srgb_to_linear(np.array(load_mesh(document.save(glb)).materials[0].colour))
    assert actual == pytest.approx((expected, 0, 0), abs=0.001)


def test_sheen_colors_black_fabric(document, glb):
    sheen = {"sheenColorFactor": [0, 0, 1], "sheenRoughnessFactor": 0.6}
    document.primitive(pbr(BLACK, extensions={"KHR_materials_sheen": sheen}))
    assert hues(document.save(glb)) == ["blue"] * 4


@pytest.mark.parametrize(
    ("transmission", "thickness", "scatter", "expected"),
    [
        (1, 0, 0, (1, 1, 1)),
        (0, 2, 0, (1, 1, 1)),
        (1, 2, 0, (1, 0.25, 0.25)),
        (1, 1000, 0, (1, 0.1, 0.1)),
        (1, 2, 1, (0, 0, 1)),
    ],
)
def test_volume_tints_glass(document, glb, transmission, thickness, scatter, expected):
    extensions = {
        "KHR_materials_transmission": {"transmissionFactor": transmission},
        "KHR_materials_volume": {
            "attenuationColor": [1, 0.5, 0.5],
            "attenuationDistance": 1,
            "thicknessFactor": thickness,
        },
        "KHR_materials_scatter": {
            "scatterStrengthFactor": scatter,
            "multiscatterColorFactor": [0, 0, 1],
        },
    }
    document.primitive(pbr(extensions=extensions))
    actual = srgb_to_linear(np.array(load_mesh(document.save(glb)).materials[0].colour))
    assert actual == pytest.approx(expected, abs=0.001)


def test_transmission_texture_sets_alpha(document, glb):
    texture = add_texture(document, quadrant_picture([(255, 0, 0), (0, 255, 255)] * 2))
    extension = {"transmissionFactor": 1, "transmissionTexture": texture}
    document.primitive(
        pbr(RED, extensions={"KHR_materials_transmission": extension}), TEXCOORD_0=UVS
    )
    mesh = load_mesh(document.save(glb))
    assert mesh.materials[0].texture[0, [0, -1], 3] / 255 == pytest.approx([0.3, 1], abs=0.01)
    assert hues(mesh) == ["red"] * 4


@pytest.mark.parametrize(
    ("wrap_s", "wrap_t", "offset", "expected"),
    [
        (REPEAT, REPEAT, (1, 1), "red green blue yellow"),
        (MIRROR, REPEAT, (1, 1), "green red yellow blue"),
        (REPEAT, MIRROR, (1, -1), "blue yellow red green"),
        (MIRROR, MIRROR, (2, -2), "red green blue yellow"),
        (CLAMP, REPEAT, (1, 1), "green green yellow yellow"),
        (CLAMP, CLAMP, (-7, 9), "blue blue blue blue"),
    ],
)
def test_sampler_wrap_modes(document, glb, wrap_s, wrap_t, offset, expected):
    document.primitive(pbr(texture=document.texture()), TEXCOORD_0=UVS + np.float32(offset))
    document["textures"][0]["sampler"] = document.add(
        "samplers", {"wrapS": wrap_s, "wrapT": wrap_t}
    )
    assert hues(document.save(glb)) == expected.split()


def test_sampler_clamp_inside_triangle(document, glb):
    document.primitive(pbr(texture=document.texture()), TEXCOORD_0=UVS * 2 - 0.5)
    document["textures"][0]["sampler"] = document.add("samplers", {"wrapS": CLAMP, "wrapT": CLAMP})
    (part,) = read_parts(document.save(glb))
    edges = part.positions[:, 1:] - part.positions[:, :1]
    signed_areas = np.cross(edges[:, 0], edges[:, 1])[:, 2] / 2
    assert signed_areas.min() >= 0
    assert signed_areas.sum() == pytest.approx(4)
    barycentrics = np.array([*np.eye(3), (0.2, 0.3, 0.5)])
    # The texture is the lower left quarter of its mirrored copy.
    expected = ((barycentrics @ part.positions)[..., :2] + 0.5).clip(0, 1) / 2
    np.testing.assert_allclose(barycentrics @ part.uvs, expected, atol=1e-9)


def test_sampler_unused_inside_unit_square(document, glb):
    document.primitive(pbr(texture=document.texture()), TEXCOORD_0=UVS)
    expected = picture(document.save(glb))
    document["textures"][0]["sampler"] = document.add("samplers", {"wrapS": CLAMP, "wrapT": MIRROR})
    np.testing.assert_array_equal(picture(document.save(glb)), expected)


def test_sampler_nearest_keeps_texels_sharp(document, glb):
    texture = add_texture(document, quadrant_picture().resize((2, 2), Image.Resampling.NEAREST))
    document.primitive(pbr(texture=texture), TEXCOORD_0=UVS)
    document["textures"][0]["sampler"] = document.add("samplers", {"magFilter": 9728})
    actual = picture(document.save(glb))[29, 29]
    assert actual[0] > 200
    assert actual[1:].max() < 50
