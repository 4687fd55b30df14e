"""What a mesh may read, and the digest of what it did read."""

import json

import pytest

from activeview.assets import load_catalogue, load_mesh
from activeview.assets.files import MeshFile, MeshSource
from activeview.assets.loading import read_mesh
from activeview.errors import DataError, MeshError, SettingError
from tests.assets.samples import (
    QUADRANTS,
    SQUARE_FACE,
    SQUARE_OBJ,
    encoded,
    hues,
    quadrant_picture,
    square_files,
    write,
    write_all,
    write_square,
)


def only_mesh(root):
    (item,) = load_catalogue(root).items
    return read_mesh(MeshSource(item.file))


@pytest.mark.parametrize("root", ["data", "data.zip"])
@pytest.mark.parametrize(
    "reference",
    ["../../t.png", "..\\..\\t.png", "%2e%2e/%2e%2e/t.png", "../../data/../t.png", "{}/t.png"],
)
def test_a_texture_outside_the_data_set_is_not_read(tmp_path, root, reference):
    write(tmp_path / "t.png", encoded())
    reference = reference.format(tmp_path)
    files = square_files(f"Kd 0 1 0\nmap_Kd {reference}", "chair/")
    mesh = only_mesh(write_all(tmp_path / root, files))
    assert mesh.missing == (reference,) and hues(mesh) == ["green"] * 4


@pytest.mark.parametrize("root", ["data", "data.zip"])
def test_classes_may_share_textures(tmp_path, root):
    files = square_files("map_Kd ../shared/t.png", "chair/") | {"shared/t.png": encoded()}
    assert hues(only_mesh(write_all(tmp_path / root, files))) == QUADRANTS


@pytest.mark.parametrize(("link", "target"), [("maps", "private"), ("maps/t.png", "private/t.png")])
def test_links_do_not_lead_out(tmp_path, link, target):
    write(tmp_path / "private/t.png", encoded())
    write_square(tmp_path / "data/chair", "map_Kd maps/t.png")
    link = tmp_path / "data/chair" / link
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(tmp_path / target)
    assert only_mesh(tmp_path / "data").missing == ("maps/t.png",)


def test_a_linked_model_brings_its_own_textures(tmp_path):
    write_square(tmp_path / "store", "map_Kd t.png", {"t.png": encoded()})
    (tmp_path / "data/chair").mkdir(parents=True)
    (tmp_path / "data/chair/one").symlink_to(tmp_path / "store")
    (tmp_path / "data/chair/loop").symlink_to(tmp_path / "data")
    assert hues(only_mesh(tmp_path / "data")) == QUADRANTS


def test_libraries_and_buffers_outside_are_not_read(tmp_path):
    write_all(tmp_path, {"m.mtl": "newmtl m\nKd 1 0 0\n", "a.bin": b"1234"})
    text = f"mtllib ../m.mtl\n{SQUARE_OBJ}usemtl m\n{SQUARE_FACE}"
    assert hues(write(tmp_path / "model/a.obj", text)) == ["grey"] * 4
    document = {"asset": {"version": "2.0"}, "buffers": [{"uri": "../a.bin", "byteLength": 4}]}
    with pytest.raises(MeshError, match=r"a\.bin is missing"):
        load_mesh(write(tmp_path / "model/a.gltf", json.dumps(document)))


def test_root_widens_a_lone_mesh_s_reach(tmp_path):
    write(tmp_path / "t.png", encoded())
    path = write_square(tmp_path / "chair", "map_Kd ../t.png")
    assert load_mesh(path).missing == ("../t.png",)
    assert hues(load_mesh(path, root=tmp_path)) == QUADRANTS
    with pytest.raises(SettingError, match="root must be a folder above"):
        load_mesh(path, root=tmp_path / "elsewhere")


def digest(root, up="y"):
    source = MeshSource(MeshFile(root, "model.obj", up, "x"))
    read_mesh(source)
    return source.digest(source.references)


def test_the_digest_follows_content_and_not_place(tmp_path):
    bare = square_files("map_Kd t.png")
    files = bare | {"t.png": encoded()}
    original = digest(write_all(tmp_path / "a", files))
    assert digest(write_all(tmp_path / "b.zip", files | {"notes.txt": "unused"})) == original
    changed = [
        bare,
        files | {"t.png": encoded(quadrant_picture([0, 1, 2, 3]))},
        files | {"model.mtl": files["model.mtl"] + "d 0.5\n"},
        files | {"model.obj": files["model.obj"].replace("v 1 1 0", "v 1 2 0")},
    ]
    others = {digest(write_all(tmp_path / str(at), edit)) for at, edit in enumerate(changed)}
    assert len(others | {original, digest(tmp_path / "a", up="z")}) == 6


def test_a_zip_cut_short_is_named(tmp_path):
    path = write_all(tmp_path / "data.zip", square_files("", "chair/"))
    write(path, path.read_bytes()[:-30])
    with pytest.raises(DataError, match=r"data\.zip is not a whole zip"):
        load_catalogue(path)


def test_a_damaged_member_fails_alone(tmp_path):
    path = write_all(tmp_path / "data.zip", square_files("", "a/") | square_files("Kd 1 0 0", "b/"))
    data = bytearray(path.read_bytes())
    data[60] ^= 255
    first, second = load_catalogue(write(path, data)).items
    with pytest.raises(MeshError, match=r"cannot read a/model\.obj"):
        read_mesh(MeshSource(first.file))
    assert hues(read_mesh(MeshSource(second.file))) == ["red"] * 4
