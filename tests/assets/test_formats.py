"""One shape in every format and dialect, on any axes; and files that cannot be drawn."""

import itertools
import struct

import numpy as np
import pytest
import trimesh

from activeview.assets import load_mesh
from activeview.errors import MeshError, SettingError
from tests.assets.samples import (
    QUADRANTS,
    SQUARE,
    SQUARE_UVS,
    WEDGE,
    WEDGE_FACES,
    assert_same_look,
    encoded,
    hue,
    hues,
    obj_text,
    off_text,
    picture,
    rows,
    write,
)

ENCODINGS = ("ascii", "binary_little_endian", "binary_big_endian")
XYZ = ("float x", "float y", "float z")
RGB = ("uchar red", "uchar green", "uchar blue")
CODES = {"float": "f", "uchar": "B", "int": "i"}
# The square as two triangles on the left and a quad on the right.
HALVES = np.r_[SQUARE, [(0, -1, 0), (0, 1, 0)]]
MIXED = [(0, 4, 5), (4, 1, 2, 5), (0, 5, 3)]


def ply(encoding, vertices, faces, vertex_fields=XYZ, face_fields=(), extras=None, comment="é"):
    """`extras` holds, for each face, the values of `face_fields`."""
    face_fields = ("list uchar int vertex_indices", *face_fields)
    faces = [(face, *(extras[at] if extras else ())) for at, face in enumerate(faces)]
    header, body = f"ply\nformat {encoding} 1.0\ncomment {comment}\n", b""
    for name, fields, table in (("vertex", vertex_fields, vertices), ("face", face_fields, faces)):
        header += f"element {name} {len(table)}\n" + "".join(f"property {f}\n" for f in fields)
        for row in table:
            layout, values = ">" if "big" in encoding else "<", []
            for field, value in zip(fields, row, strict=True):
                code = CODES[field.split()[-2]]
                if field.startswith("list"):
                    layout, values = f"{layout}B{len(value)}{code}", [*values, len(value), *value]
                else:
                    layout, values = layout + code, [*values, value if code == "f" else int(value)]
            text = rows("", [values]).encode()
            body += text if encoding == "ascii" else struct.pack(layout, *values)
    return f"{header}end_header\n".encode("latin-1") + body


def exported(kind):
    data = trimesh.Trimesh(WEDGE, WEDGE_FACES).export(file_type=kind)
    return data.encode() if isinstance(data, str) else data


def crlf(text):
    return text.replace(b"\n", b"\r\n")


# Each face's indices count back from the vertices written so far.
RELATIVE = "".join(f"{rows('v ', WEDGE[list(face)])}f -3 -2 -1\n" for face in WEDGE_FACES)
WEDGES = {
    "negative.obj": RELATIVE,
    "crlf.obj": crlf(obj_text().encode()),
    "old mac.obj": obj_text().replace("\n", "\r"),
    "bom.OBJ": "\ufeff" + obj_text().replace(" ", " \t").replace("\n", " # note\n"),
    "continued.obj": obj_text().replace("f 1 ", "f 1 \\\n"),
    "millimetres.obj": obj_text(WEDGE * 1000),
    "tiny.obj": obj_text(WEDGE * 1e-9),
    "far.obj": obj_text(WEDGE + 5e6),
    "plain.off": off_text(),
    "modelnet.off": off_text(keyword="OFF"),
    "comments.off": crlf(off_text(keyword="# by me\nOFF\n\n# counts\n").encode()),
    "one colour.off": off_text().replace("3 0 2 1", "3 0 2 1 255 0 0"),
    "far.off": off_text(WEDGE + 5e7),
    **{f"{encoding}.ply": ply(encoding, WEDGE, WEDGE_FACES) for encoding in ENCODINGS},
    "crlf.ply": crlf(ply("ascii", WEDGE, WEDGE_FACES)),
    "blank.ply": ply("ascii", WEDGE, WEDGE_FACES).replace(b"\n3 ", b"\n\n3 "),
    "padded.ply": ply(ENCODINGS[1], WEDGE, WEDGE_FACES) + b"\n",
    "binary.stl": exported("stl"),
    "solid.STL": b"solid" + exported("stl")[5:],
    "ascii.stl": crlf(exported("stl_ascii")),
    "latin1.stl": exported("stl_ascii").replace(b"solid", b"solid pi\xe8ce"),
    "binary.glb": exported("glb"),
}


@pytest.fixture
def wedge(tmp_path):
    return load_mesh(write(tmp_path / "wedge.obj", obj_text()))


@pytest.mark.parametrize("name", WEDGES)
def test_every_spelling_gives_the_same_pictures(tmp_path, wedge, name):
    assert_same_look(write(tmp_path / name, WEDGES[name]), wedge)


def test_the_object_is_centred_in_the_unit_sphere(wedge):
    centred = WEDGE - (2, 1.5, 1)
    expected = centred[WEDGE_FACES] / np.linalg.norm(centred, axis=1).max()
    assert np.allclose(wedge.vertices[wedge.faces], expected, atol=1e-5)


@pytest.mark.parametrize("start", range(6))
@pytest.mark.parametrize("suffix", ["obj", "off", "ply"])
def test_a_concave_polygon_keeps_its_notch(tmp_path, suffix, start):
    outline = [(-1, -1, 0), (1, -1, 0), (1, 0, 0), (0, 0, 0), (0, 1, 0), (-1, 1, 0)]
    writer = {"obj": obj_text, "off": off_text, "ply": lambda *mesh: ply(ENCODINGS[1], *mesh)}
    data = writer[suffix](outline, [np.roll(range(6), start)])
    image = picture(write(tmp_path / f"l.{suffix}", data))
    assert not image[:31, 33:].any()
    assert image[33:52, 12:52].all() and image[12:52, 12:31].all()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_with_triangles_quads_and_face_colours(tmp_path, encoding):
    colours = [(255, 0, 0), (0, 0, 255), (255, 0, 0)]
    path = write(tmp_path / "a.ply", ply(encoding, HALVES, MIXED, XYZ, RGB, colours))
    assert hues(path) == ["red", "blue"] * 2


@pytest.mark.parametrize("colours", [["255 0 0", "0 0 255"], ["1.0 0 0 1", "0 0 0.9 1"]])
def test_off_face_colours(tmp_path, colours):
    faces = [f"{len(f)} {' '.join(map(str, f))} {colours[len(f) - 3]}\n" for f in MIXED]
    path = write(tmp_path / "a.off", f"OFF\n6 3 0\n{rows('', HALVES)}{''.join(faces)}")
    assert hues(path) == ["red", "blue"] * 2


CORNERS = np.array([(0, 0, 255), (255, 255, 0), (0, 255, 0), (255, 0, 0)])
QUAD = [(0, 1, 2, 3)]
COLOURED = {
    "bytes.ply": ply(ENCODINGS[1], np.c_[SQUARE, CORNERS], QUAD, XYZ + RGB),
    "floats.ply": ply(
        "ascii",
        np.c_[SQUARE, CORNERS / 255],
        QUAD,
        (*XYZ, "float red", "float green", "float blue"),
    ),
    "no alpha.ply": ply(
        "ascii", np.c_[SQUARE, CORNERS, [0] * 4], QUAD, (*XYZ, *RGB, "uchar alpha")
    ),
    "coff.off": off_text(np.c_[SQUARE, CORNERS, [255] * 4], QUAD, "COFF\n"),
}


@pytest.mark.parametrize("name", COLOURED)
def test_vertex_colours(tmp_path, name):
    image = picture(write(tmp_path / name, COLOURED[name]))
    assert [hue(pixel) for pixel in image[[12, 12, 51, 51], [12, 51, 12, 51]]] == QUADRANTS


@pytest.mark.parametrize("encoding", ENCODINGS[:2])
@pytest.mark.parametrize("uvs_on", ["vertices", "corners"])
@pytest.mark.parametrize("faces", [QUAD, MIXED, [(0, 1, 2), (0, 2, 3)]])
def test_textured_ply(tmp_path, encoding, uvs_on, faces):
    uvs, named = np.r_[SQUARE_UVS, [(0.5, 0), (0.5, 1)]], "TextureFile   my wood.png"
    if uvs_on == "vertices":
        data = ply(encoding, np.c_[HALVES, uvs], faces, (*XYZ, "float s", "float t"), comment=named)
    else:
        lists = [(uvs[list(face)].ravel(),) for face in faces]
        data = ply(encoding, HALVES, faces, XYZ, ("list uchar float texcoord",), lists, named)
    path = write(tmp_path / "a.ply", data)
    bare = load_mesh(path)
    assert bare.missing == ("my wood.png",) and hues(bare) == ["grey"] * 4
    write(tmp_path / "my wood.png", encoded())
    assert hues(path) == QUADRANTS


X, Y, Z = WEDGE.T
Z_UP = np.c_[X, -Z, Y]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("03001627/abc/models/model_normalized.obj", obj_text(np.c_[-X, Y, -Z])),
        ("03001627/abc/model.obj", obj_text(np.c_[Z, Y, -X])),
        ("ModelNet10/chair/train/chair_0001.off", off_text(Z_UP)),
        ("mine/chair/model.obj", obj_text()),
    ],
    ids=["v2", "v1", "modelnet", "own"],
)
def test_known_layouts_set_the_axes(tmp_path, wedge, name, text):
    assert_same_look(write(tmp_path / name, text), wedge)


def test_any_axes_can_be_named(tmp_path, wedge):
    axes = dict(zip(["x", "Y", "+z", "-x", "-y", "-z"], [*np.eye(3), *-np.eye(3)], strict=True))
    for up, front in itertools.permutations(axes, 2):
        if not axes[up] @ axes[front]:
            points = WEDGE @ [np.cross(axes[up], axes[front]), axes[up], axes[front]]
            mesh = load_mesh(write(tmp_path / "a.obj", obj_text(points)), up, front)
            assert np.allclose(mesh.vertices[mesh.faces], wedge.vertices[wedge.faces], atol=1e-5)


def test_z_up_alone_faces_minus_y(tmp_path, wedge):
    assert_same_look(load_mesh(write(tmp_path / "a.obj", obj_text(Z_UP)), up="z"), wedge)


@pytest.mark.parametrize(
    ("up", "front", "cause"), [("w", None, "up must"), ("z", "-z", "one axis")]
)
def test_impossible_axes(tmp_path, up, front, cause):
    with pytest.raises(SettingError, match=cause):
        load_mesh(write(tmp_path / "a.obj", obj_text()), up, front)


WITH_NAN = np.where(WEDGE == 4, np.nan, WEDGE)
BROKEN = {
    **{f"empty.{suffix}": (b"", "empty") for suffix in ("obj", "off", "ply", "stl", "glb", "gltf")},
    "cut in a face.obj": (obj_text()[:-3], "cut short"),
    "cut in vertices.obj": (obj_text()[:30], "cut short"),
    "cut.off": (off_text()[:-9], "cut short"),
    "cut in a face.off": (off_text()[:-3], "cut short"),
    "cut in vertices.ply": (ply("ascii", WEDGE, WEDGE_FACES)[:-50], "cut short"),
    "cut ascii.ply": (ply("ascii", WEDGE, WEDGE_FACES)[:-3], "cut short"),
    "cut binary.ply": (ply(ENCODINGS[1], WEDGE, WEDGE_FACES)[:-3], "cut short"),
    "cut header.ply": (b"ply\nformat ascii", "header"),
    "cut.stl": (exported("stl")[:-20], "truncated"),
    "cut ascii.stl": (exported("stl_ascii")[:-80], "truncated"),
    "cut.glb": (exported("glb")[:-20], "truncated"),
    "cut.gltf": ('{"asset": {"vers', "cut short"),
    "nan.obj": (obj_text(WITH_NAN), "NaN"),
    "nan.off": (off_text(WITH_NAN), "NaN"),
    "nan.ply": (ply(ENCODINGS[1], WITH_NAN, WEDGE_FACES), "NaN"),
    "infinite.obj": (obj_text(np.nan_to_num(WITH_NAN, nan=np.inf)), "infinite"),
    "point.obj": (obj_text(WEDGE * 0), "zero size"),
    "line.obj": (obj_text(WEDGE * (1, 0, 0)), "zero size"),
    "cloud.obj": (obj_text(faces=[]), "point cloud"),
    "cloud.off": (off_text(faces=[]), "point cloud"),
    "cloud.ply": (ply("ascii", WEDGE, []), "point cloud"),
    "cloud.glb": (trimesh.PointCloud(WEDGE).export(file_type="glb"), "point cloud"),
    "past the end.obj": (obj_text(faces=[(0, 1, 9)]), "damaged"),
    "before the start.obj": (obj_text() + "f -1 -2 -9\n", "before the start"),
    "negative.off": (off_text(faces=[(0, 1, -1)]), "negative"),
    "page.off": ("<html>404</html>", "no OFF header"),
    "pointer.glb": ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "other.fbx": ("Kaydara", "not an OBJ"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_errors_name_the_file_and_the_cause(tmp_path, name):
    data, cause = BROKEN[name]
    path = write(tmp_path / name, data)
    with pytest.raises(MeshError) as raised:
        load_mesh(path)
    assert str(raised.value).startswith(f"{path}: ")
    assert cause in str(raised.value).removeprefix(str(path))


def test_no_such_file(tmp_path):
    with pytest.raises(MeshError, match=r"lost\.obj: there is no such file"):
        load_mesh(tmp_path / "lost.obj")


def test_too_many_triangles(tmp_path, monkeypatch):
    monkeypatch.setattr("activeview.assets.mesh.MAX_TRIANGLES", 3)
    with pytest.raises(MeshError, match="decimate"):
        load_mesh(write(tmp_path / "a.obj", obj_text()))
