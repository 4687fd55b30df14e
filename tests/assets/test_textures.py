"""Finding and decoding an OBJ's textures."""

import numpy as np
import pytest
from PIL import Image

from activeview.assets import load_mesh
from activeview.assets.textures import MAX_TEXTURE_SIDE
from tests.assets.samples import (
    QUADRANTS,
    SQUARE_FACE,
    SQUARE_OBJ,
    encoded,
    hues,
    picture,
    quadrant_picture,
    quadrants,
    square_files,
    write,
    write_all,
    write_square,
)


def test_shapenet_keeps_images_beside_models(tmp_path):
    files = square_files("map_Kd ../images/t.jpg", "models/") | {"images/t.jpg": encoded()}
    assert hues(write_all(tmp_path, files) / "models/model.obj") == QUADRANTS


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("maps\\wood.png", "maps/wood.png"),
        (".\\maps\\wood.png", "maps/wood.png"),
        ("MAPS/Wood.PNG", "maps/wood.png"),
        ("my maps/old wood.png", "my maps/old wood.png"),
        ('"old wood.png"', "old wood.png"),
        ("old%20wood.png", "old wood.png"),
        ("-s 1 1 1 wood.png", "wood.png"),
        ("-o 0 0 -bm 0.5 -clamp off 2 old wood.png", "2 old wood.png"),
        ("C:\\Users\\ann\\maps\\wood.png", "maps/wood.png"),
        ("/home/ann/wood.png", "wood.png"),
        ("chêne.png", "che\u0302ne.png"),
    ],
)
def test_texture_paths_as_exporters_write_them(tmp_path, written, stored):
    mesh = load_mesh(write_square(tmp_path, f"map_Kd {written}", {stored: encoded()}))
    assert hues(mesh) == QUADRANTS
    assert not mesh.missing


def test_exact_letter_case_wins(tmp_path):
    files = {"T.png": encoded(Image.new("RGB", (1, 1), "blue")), "t.png": encoded()}
    assert hues(write_square(tmp_path, "map_Kd t.png", files)) == QUADRANTS


def test_latin1_names_and_crlf(tmp_path):
    text = f"mtllib modèle.mtl\n{SQUARE_OBJ}o chaise é\nusemtl hêtre\n{SQUARE_FACE}"
    files = {"a.obj": text, "modèle.mtl": "newmtl hêtre\nmap_Kd hêtre.png\n"}
    files = {name: text.replace("\n", "\r\n").encode("latin-1") for name, text in files.items()}
    write_all(tmp_path, files | {"hêtre.png": encoded()})
    assert hues(tmp_path / "a.obj") == QUADRANTS


GREYS = np.array([0, 85, 170, 255])
GREY = quadrant_picture(GREYS)
BLACK_WHITE = quadrant_picture([0, 255, 255, 0])


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        pytest.param(encoded(), quadrant_picture(), id="png named jpg"),
        pytest.param(encoded(GREY), GREY, id="grey"),
        pytest.param(encoded(GREY.convert("LA")), GREY, id="grey-alpha"),
        pytest.param(encoded(quadrant_picture().quantize(4)), quadrant_picture(), id="palette"),
        pytest.param(encoded(BLACK_WHITE.convert("1")), BLACK_WHITE, id="1-bit"),
        pytest.param(encoded(quadrant_picture(GREYS * 257, np.uint16)), GREY, id="16-bit"),
        pytest.param(
            encoded(quadrant_picture().convert("CMYK"), "JPEG"), quadrant_picture(), id="cmyk"
        ),
        pytest.param(encoded(kind="TGA"), quadrant_picture(), id="tga"),
    ],
)
def test_picture_modes_look_like_plain_rgb(tmp_path, data, expected):
    odd = write_square(tmp_path / "odd", "map_Kd t.jpg", {"t.jpg": data})
    plain = {"t.png": encoded(expected.convert("RGB"))}
    wanted = quadrants(picture(write_square(tmp_path / "plain", "map_Kd t.png", plain)))
    assert np.ptp(wanted) > 150
    assert np.abs(quadrants(picture(odd)) - wanted).max() <= 3


def test_huge_texture_is_scaled_down(tmp_path):
    wide = quadrant_picture().resize((2 * MAX_TEXTURE_SIDE, 32), Image.Resampling.NEAREST)
    mesh = load_mesh(write_square(tmp_path, "map_Kd t.png", {"t.png": encoded(wide)}))
    assert mesh.materials[0].texture.shape == (16, MAX_TEXTURE_SIDE, 4)


@pytest.mark.parametrize("files", [{}, {"t.png": b"not a picture"}, {"t.png": encoded()[:60]}])
def test_lost_texture_gives_flat_colour_and_one_warning(tmp_path, caplog, files):
    mesh = load_mesh(write_square(tmp_path, "Kd 0 1 0\nmap_Kd t.png\nmap_d t.png", files))
    assert hues(mesh) == ["green"] * 4
    assert mesh.missing == ("t.png",)
    (warning,) = caplog.messages
    assert "1 file(s)" in warning and "t.png" in warning


def test_lost_library_gives_grey_and_one_warning(tmp_path, caplog):
    text = f"mtllib a.mtl b.mtl\n{SQUARE_OBJ}usemtl m\n{SQUARE_FACE}"
    assert hues(write(tmp_path / "model.obj", text)) == ["grey"] * 4
    (warning,) = caplog.messages
    assert "2 file(s)" in warning


def test_library_renamed_with_its_mesh(tmp_path):
    files = square_files("Kd 1 0 0", stem="old")
    write_all(tmp_path, {"new.obj": files["old.obj"], "new.mtl": files["old.mtl"]})
    assert hues(tmp_path / "new.obj") == ["red"] * 4


@pytest.mark.parametrize("shift", [-3, 1, 40])
def test_uvs_wrap(tmp_path, shift):
    path = write_square(tmp_path, "map_Kd t.png", {"t.png": encoded()})
    uvs = "".join(
        f"vt {u + shift + 0.5} {v - shift}\n" for u, v in [(0, 0), (1, 0), (1, 1), (0, 1)]
    )
    write(path, uvs + path.read_text())
    assert hues(path) == ["green", "red", "yellow", "blue"]


def test_scale_and_offset_options_move_the_texture(tmp_path):
    path = write_square(tmp_path, "map_Kd -s 0.5 1 1 -o 0.5 0 0 t.png", {"t.png": encoded()})
    assert hues(path) == ["green", "green", "yellow", "yellow"]


def test_texture_replaces_a_black_kd(tmp_path):
    path = write_square(tmp_path, "Kd 0 0 0\nmap_Kd t.png", {"t.png": encoded()})
    assert hues(path) == QUADRANTS


@pytest.mark.parametrize("plain_material", ["plain", "m"])
def test_textured_and_plain_parts_together(tmp_path, plain_material):
    text = (
        "mtllib model.mtl\nv -1 0 0\nv 1 0 0\nv 1 1 0\nv -1 1 0\nv -1 -1 0\nv 1 -1 0\n"
        "vt 0 0.5\nvt 1 0.5\nvt 1 1\nvt 0 1\n"
        f"usemtl m\n{SQUARE_FACE}usemtl {plain_material}\nf 5 6 2 1\n"
    )
    library = "Kd 0 0 1\nmap_Kd t.png\nnewmtl plain\nKd 0 0 1"
    path = write_square(tmp_path, library, {"t.png": encoded(), "model.obj": text})
    assert hues(path) == ["red", "green", "blue", "blue"]
