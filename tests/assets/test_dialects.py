"""Less common OBJ, PLY, OFF and STL files, and whether their cached features are invalidated."""

import codecs
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from activeview.assets import load_mesh
from activeview.assets.files import MeshFile, MeshSource
from activeview.errors import MeshError
from activeview.perception.loaders import load
from tests.assets.samples import (
    QUADRANTS,
    SQUARE,
    SQUARE_FACE,
    SQUARE_OBJ,
    WEDGE,
    WEDGE_FACES,
    assert_same_look,
    encoded,
    hues,
    obj_text,
    off_text,
    rows,
    square_files,
    write,
    write_all,
    write_square,
)

QUAD_ELEMENT = "element face 1\nproperty list uchar int vertex_indices\n"
GAZEBO_FILES = square_files("map_Kd texture.png", "meshes/") | {
    "materials/textures/texture.png": encoded()
}


def is_corrected(path: Path) -> bool:
    return load(MeshFile(path.parent, path.name)).fingerprint.is_corrected


def make_ply(properties="", values="", element=QUAD_ELEMENT, faces="4 0 1 2 3", comments=""):
    """Return a square whose vertices all have `values` for `properties`, such as "uchar r"."""
    declarations = ["float x", "float y", "float z", *filter(None, properties.split(","))]
    header = "".join(f"property {declaration}\n" for declaration in declarations)
    vertices = "".join(f"{x} {y} {z} {values}\n" for x, y, z in SQUARE)
    return (
        f"ply\nformat ascii 1.0\n{comments}element vertex 4\n{header}{element}end_header\n"
        f"{vertices}{faces}\n"
    )


def make_binary_stl(declared_count=4):
    triangles = (struct.pack("<12x9f2x", *WEDGE[list(face)].ravel()) for face in WEDGE_FACES)
    return struct.pack("<80xI", declared_count) + b"".join(triangles)


def test_load_mesh_gazebo_layout(tmp_path):
    assert hues(write_all(tmp_path, GAZEBO_FILES) / "meshes/model.obj") == QUADRANTS


@pytest.mark.parametrize("root_name", ["scan", "scan.zip"])
def test_gazebo_texture_changes_feature_key_but_not_digest(tmp_path, root_name):
    file = MeshFile(write_all(tmp_path / root_name, GAZEBO_FILES), "meshes/model.obj")
    old_references = [("model.mtl", "meshes/model.obj"), ("texture.png", "meshes/model.mtl")]
    mesh, fingerprint = load(file)
    assert hues(mesh) == QUADRANTS
    assert fingerprint.digest == MeshSource(file).digest(old_references)
    assert fingerprint.feature_key != fingerprint.digest


def test_gazebo_texture_outside_root_is_not_read(tmp_path):
    directory = write_all(tmp_path, GAZEBO_FILES) / "meshes"
    assert load_mesh(directory / "model.obj", root=directory).missing == ("texture.png",)


@pytest.mark.parametrize("material", ["map_Kd t.png", "map_Kd t #1.png", "map_Kd absent.png", ""])
def test_obj_that_loaded_correctly_keeps_feature_key(tmp_path, material):
    path = write_square(tmp_path, material, {"t.png": encoded(), "t #1.png": encoded()})
    assert not is_corrected(path)
    assert load_mesh(path).warnings == ()


@pytest.mark.parametrize(
    "files",
    [
        {"model.obj": f"mtllib model.mtl\n{SQUARE_OBJ}{SQUARE_FACE}"},
        {"model.obj": f"mtllib model.mtl # a\n{SQUARE_OBJ}usemtl m # b\n{SQUARE_FACE}"},
        {"model.mtl": "newmtl m\nmap_Kd t.png # paint"},
        {"model.mtl": "newmtl m\nmap_Kd t.png -bm 1 -clamp on # paint"},
        {"model.mtl": "newmtl m\nmap_Kd t.png".encode("utf-16")},
    ],
)
def test_obj_dialect_is_textured(tmp_path, files):
    path = write_square(tmp_path, "map_Kd t.png", {"t.png": encoded()} | files)
    mesh, fingerprint = load(MeshFile(tmp_path, path.name))
    assert hues(mesh) == QUADRANTS
    assert mesh.missing == mesh.warnings == ()
    assert fingerprint.is_corrected
    assert not [reference for reference, _ in fingerprint.references if reference == "t.png"]


@pytest.mark.parametrize(("profile_size", "expected"), [(1 << 10, False), (2 << 20, True)])
def test_large_png_metadata_changes_feature_key(tmp_path, profile_size, expected):
    path = write_square(
        tmp_path, "map_Kd t.png", {"t.png": encoded(icc_profile=bytes(profile_size))}
    )
    assert hues(path) == QUADRANTS
    assert is_corrected(path) == expected


def test_obj_map_option_after_file_name(tmp_path):
    path = write_square(tmp_path, "map_Kd -s 1 1 t.png -o 0.5 0", {"t.png": encoded()})
    assert hues(path) == ["green", "red", "yellow", "blue"]


def test_obj_utf16(tmp_path):
    path = write(tmp_path / "a.obj", codecs.BOM_UTF16_BE + obj_text().encode("utf-16-be"))
    assert_same_look(path, write(tmp_path / "b.off", off_text()))


def test_obj_partial_vertex_colors(tmp_path):
    colored = rows("v ", [(*vertex, 1, 0, 0) for vertex in SQUARE[:3]])
    text = f"{colored}v -1 1 0\nv 0 0 1\nv 0 1 1\nf 1 2 3\nf 1 3 4\nf 4 5 6\n"
    path = write(tmp_path / "a.obj", text)
    actual = load_mesh(path).colours.reshape(-1, 4).tolist()
    assert actual == [[255, 0, 0, 255]] * 5 + [[204, 204, 204, 255]] * 4
    assert is_corrected(path)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"model.mtl": "newmtl M\nKd 1 0 0"}, "no newmtl statement defines the material 'm'"),
        ({"model.mtl": "newmtl m\nKd 200 10 10"}, "Kd 200 10 10 is clipped"),
        ({"model.mtl": "newmtl m\nmap_Ka t.png"}, "map_Ka t.png is not drawn"),
        (
            {"model.obj": f"mtllib model.mtl\n{SQUARE_OBJ}{SQUARE_FACE}"},
            "no usemtl statement selects one of its 2 materials",
        ),
    ],
)
def test_obj_ambiguous_material_warns(tmp_path, caplog, files, expected):
    path = write_square(tmp_path, "newmtl other", files)
    load_mesh(path)
    assert expected in caplog.text
    assert not is_corrected(path)


@pytest.mark.parametrize(
    ("properties", "values", "expected_correction"),
    [
        ("uchar red,uchar green,uchar blue", "255 51 0", False),
        ("ushort red,ushort green,ushort blue", "255 51 0", False),
        ("uchar diffuse_red,uchar diffuse_green,uchar diffuse_blue", "255 51 0", True),
        ("float r,float g,float b,float a", "1 0.2 0 1", True),
        ("ushort red,ushort green,ushort blue,ushort alpha", "65535 13107 0 65535", True),
        ("uchar red,uchar green,uchar blue,float alpha", "255 51 0 1", True),
        ("float red,float green,float blue,uchar alpha", "1 0.2 0 255", True),
    ],
)
def test_ply_color_names_and_depths(tmp_path, properties, values, expected_correction):
    path = write(tmp_path / "a.ply", make_ply(properties, values))
    assert (load_mesh(path).colours == (255, 51, 0, 255)).all()
    assert is_corrected(path) == expected_correction


def test_ply_several_textures(tmp_path):
    element = QUAD_ELEMENT.replace("1", "2")
    element += "property list uchar float texcoord\nproperty int texnumber\n"
    faces = "3 0 1 2 6 0 0 1 0 1 1 1\n3 0 2 3 6 0 0 1 1 0 1 0"
    comments = "comment TextureFile red.png\ncomment TextureFile blue.png\n"
    for color in ("red", "blue"):
        Image.new("RGB", (2, 2), color).save(tmp_path / f"{color}.png")
    path = write(tmp_path / "a.ply", make_ply("", "", element, faces, comments))
    assert hues(path)[::3] == ["red", "blue"]
    assert is_corrected(path)


@pytest.mark.parametrize("strip", ["4 0 1 3 2", "8 0 1 3 -1 3 1 2 -1"])
def test_ply_triangle_strips(tmp_path, strip):
    element = "element tristrips 1\nproperty list int int vertex_indices\n"
    mesh = load_mesh(write(tmp_path / "a.ply", make_ply("", "", element, strip)))
    first, second, third = mesh.vertices[mesh.faces].transpose(1, 0, 2)
    assert np.cross(second - first, third - first)[:, 2] == pytest.approx([2, 2], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "content"), [("a.off", off_text(keyword="")), ("a.stl", make_binary_stl() + b"\r\n")]
)
def test_geometry_dialects(tmp_path, name, content):
    assert_same_look(write(tmp_path / name, content), write(tmp_path / "b.obj", obj_text()))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.stl": make_binary_stl(0)}, r"declares 0 triangles \(84 bytes\), but it has 284"),
        ({"a.stl": make_binary_stl(5)}, "declares 5 triangles"),
        ({"a.stl": "solid a\nfacet normal 0 0 1\nendfacet\n"}, "no endsolid"),
        ({"a.obj": obj_text().replace(".", ",")}, "a coordinate contains a comma"),
        (
            {"a.ply": make_ply("uchar red,uchar green,uchar blue,uchar alpha", "255 0 0 1")},
            "no vertex or face color has an alpha above 1 of 255",
        ),
        (
            square_files("map_Kd t.png") | {"t.png": encoded(Image.new("RGBA", (2, 2)))},
            "every texel of its textures has alpha 0",
        ),
    ],
)
def test_invalid_file_error_names_cause(tmp_path, files, expected):
    with pytest.raises(MeshError, match=expected):
        load_mesh(write_all(tmp_path, files) / next(iter(files)))
