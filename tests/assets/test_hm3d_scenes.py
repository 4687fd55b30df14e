"""A scan's meshes, textures, labels and boxes."""

import struct
import sys
from binascii import crc_hqx

import numpy as np
import pytest

from activeview.assets import hm3d_mesh, load_scene, textures
from activeview.errors import ActiveViewError, MeshError
from tests.assets.samples import encoded, write
from tests.assets.scans import (
    BOXES,
    ROOM,
    box_triangles,
    label_colour,
    label_text,
    linear,
    textured,
    write_painted,
    write_scan,
    z_up,
)
from tests.assets.test_gltf import UVS, Document, pbr

# 4 m wide and 2 m high, facing +Z.
WALL = np.array([(0, 0, -1), (4, 0, -1), (4, 2, -1), (0, 2, -1)])
CELLS = np.uint8([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (250, 240, 10)]])
PALETTE = np.uint8([(0, 0, 0), *map(label_colour, range(1, 6))])  # the scan lists 1 to 4


@pytest.fixture
def scan(tmp_path):
    return write_scan(tmp_path / "00800-a")


def write_wall(path, picture, **attributes):
    document = Document()
    attributes = {"POSITION": z_up(WALL), "TEXCOORD_0": UVS} | attributes
    document.primitive(textured(document, picture), **attributes)
    return document.save(path)


def basis_file(cells, flipped):
    """UASTC, with a solid 4 x 4 block for each cell."""
    rows, columns, _ = cells.shape
    blocks = b"".join(
        (0x17 | int.from_bytes(bytes([*cell, 255]), "little") << 5).to_bytes(16, "little")
        for cell in (cells[::-1] if flipped else cells).reshape(-1, 3)
    )

    def crc(data):
        return crc_hqx(data, 0xFFFF) ^ 0xFFFF

    sizes = (4 * columns, 4 * rows, columns, rows)
    body = struct.pack("<5x4H2IH", *sizes, 100, len(blocks), crc(blocks)) + blocks
    header = struct.pack("<IHB2xB2xBH42xI8x", len(body), crc(body), 1, 1, 1, 2 * flipped, 77)
    return struct.pack("<2s3H", b"sB", 0x13, 77, crc(header)) + header + body


def write_basis_wall(path, data):
    document = Document()
    document.primitive(textured(document, data), POSITION=z_up(WALL), TEXCOORD_0=UVS)
    document["textures"] = [{"extensions": {"GOOGLE_texture_basis": {"source": 0}}}]
    document["extensionsRequired"] = ["GOOGLE_texture_basis"]
    return document.save(path)


def bounds(instance):
    return instance.centre + np.outer((-0.5, 0.5), instance.extent)


def boxes_of(scan, *pieces):
    """Bounds by id, from (id, low, high)."""
    corners = [box_triangles(low, high) for _, low, high in pieces]
    write_painted(scan / "a.semantic.glb", corners, PALETTE[[piece[0] for piece in pieces]])
    return {number: bounds(each) for number, each in load_scene(scan).instances.items()}


@pytest.mark.parametrize("label_textures", [True, False])
def test_a_scan_in_the_world_frame(tmp_path, label_textures):
    scene = load_scene(write_scan(tmp_path / "00800-a", label_textures=label_textures))
    assert (scene.name, list(scene.instances)) == ("00800-a", [1, 2, 3, 4])
    for instance, box in zip(scene.instances.values(), (*BOXES, ROOM), strict=True):
        assert instance.name == box.name
        np.testing.assert_allclose(bounds(instance), [box.low, box.high], atol=1e-4)
    corners = scene.mesh.vertices[scene.mesh.faces[:12]].reshape(-1, 3)
    np.testing.assert_array_equal(corners, box_triangles(BOXES[0].low, BOXES[0].high))
    assert scene.mesh.one_sided.all() and scene.labels.one_sided.all()
    np.testing.assert_allclose(scene.navmesh.snap(np.array([[3.0, 1, 3]]))[0], [[3, 0, 3]])


def test_nodes_move_and_mirrors_keep_the_front(scan):
    document = Document()
    document.primitive(pbr([0.5, 0.25, 1, 1]), POSITION=z_up(WALL))
    document["nodes"] = [{"mesh": 0, "scale": [-1, 1, 1], "translation": [0, 0, 5]}]
    mesh = load_scene(document.save(scan / "a.glb")).mesh
    np.testing.assert_array_equal(mesh.vertices, WALL * (-1, 1, 1) + (0, 5, 0))
    first, second, third = mesh.vertices[mesh.faces.T]
    assert (np.cross(second - first, third - first)[:, 2] > 0).all()
    assert mesh.materials[0].colour == (0.5, 0.25, 1)


def test_colour_textures_are_upright_and_opaque(scan):
    mesh = load_scene(write_wall(scan / "a.glb", np.dstack([CELLS, np.zeros((2, 2))]))).mesh
    np.testing.assert_array_equal(mesh.materials[0].texture[..., :3], CELLS)
    assert (mesh.materials[0].texture[..., 3] == 255).all()
    np.testing.assert_array_equal(mesh.uvs, mesh.vertices[mesh.faces][..., :2] / (4, 2))


@pytest.mark.parametrize("flipped", [False, True])
def test_basis_textures(scan, flipped):
    pytest.importorskip("opengl_basisu")
    (scan / "a.glb").unlink()
    write_basis_wall(scan / "a.basis.glb", basis_file(CELLS, flipped))
    texture = load_scene(scan).mesh.materials[0].texture
    np.testing.assert_array_equal(texture[..., :3], CELLS.repeat(4, 0).repeat(4, 1))


def test_large_basis_textures_shrink_and_cut_ones_are_refused(scan, monkeypatch):
    pytest.importorskip("opengl_basisu")
    monkeypatch.setattr(textures, "MAX_TEXTURE_SIDE", 4)
    path = write_basis_wall(scan / "a.basis.glb", basis_file(CELLS, True))
    assert load_scene(path).mesh.materials[0].texture.shape == (4, 4, 4)
    write_basis_wall(path, basis_file(CELLS, True)[:-20])
    with pytest.raises(MeshError, match="texture 0 cannot be decoded"):
        load_scene(path).read_mesh()


def test_only_drawing_a_basis_mesh_needs_the_extra(scan, monkeypatch):
    monkeypatch.setitem(sys.modules, "opengl_basisu", None)
    path = write_basis_wall(scan / "a.basis.glb", basis_file(CELLS, True))
    assert len(load_scene(scan).mesh.faces) == len(load_scene(scan / "a.semantic.txt").mesh.faces)
    scene = load_scene(path)
    with pytest.raises(ActiveViewError, match=r"pip install '\.\[basis\]'") as caught:
        scene.read_mesh()
    assert not isinstance(caught.value, MeshError)  # a long job must stop, not skip every scene


def test_label_textures_are_exact_and_beat_vertex_colours(scan):
    ids = np.arange(2 * 2100).reshape(2, -1) % 6  # wider than a colour texture may be
    picture = PALETTE[ids]
    picture[0, 1, 2] += 1
    ids[0, 1] = ids[ids == 5] = 0
    write_wall(scan / "a.semantic.glb", picture, COLOR_0=np.float32(linear(PALETTE[[1] * 4])))
    labels = load_scene(scan).labels
    np.testing.assert_array_equal(labels.textures[0], ids)
    assert labels.face_texture.tolist() == [0, 0]


@pytest.mark.parametrize(
    "written",
    [
        lambda colours: np.float32(linear(colours)),
        lambda colours: np.uint16(np.rint(linear(colours) * 65535)),
        lambda colours: np.uint8(np.rint(linear(colours) * 255)),
        lambda colours: colours,
    ],
    ids=["linear", "linear 16-bit", "linear 8-bit", "sRGB"],
)
def test_vertex_labels(scan, written):
    document = Document()
    for ids in ([1, 2, 3, 5], [4, 4, 0, 1]):
        colours = written(np.uint8(np.c_[PALETTE[ids], [255] * 4]))
        document.primitive(POSITION=z_up(WALL), COLOR_0=colours)
    labels = load_scene(document.save(scan / "a.semantic.glb")).labels
    assert labels.corner_ids.tolist() == [[1, 2, 3], [1, 3, 0], [4, 4, 0], [4, 0, 1]]


def test_the_same_triangles_in_another_order_share_arrays(scan):
    random = np.random.default_rng(0)
    points = np.float32(random.uniform(0, 1, (60, 3)))
    document = Document()
    for part in np.split(points, 2):  # each attribute tells where its vertex is
        material = pbr([float(part[0, 0]), 0, 0, 1], document.texture())
        attributes = {"TEXCOORD_0": part[:, :2].copy(), "COLOR_0": part}
        document.primitive(material, range(30), POSITION=z_up(part), **attributes)
    document.save(scan / "a.glb")
    order = random.permutation(20)
    triangles = np.roll(points.reshape(20, 3, 3)[order], 1, axis=1)

    def loaded(labelled):
        write_painted(scan / "a.semantic.glb", [labelled.reshape(-1, 3)], PALETTE[[1]])
        return load_scene(scan)

    scene = loaded(triangles)
    mesh = scene.mesh
    assert mesh.faces is scene.labels.faces and mesh.vertices is scene.labels.vertices
    np.testing.assert_allclose(mesh.uvs, triangles[..., :2] * (1, -1) + (0, 1), atol=1e-6)
    np.testing.assert_allclose(mesh.colours[..., :3], triangles * 255, atol=0.51)
    reds = [mesh.materials[at].colour[0] for at in mesh.face_material]
    np.testing.assert_array_equal(reds, points[order // 10 * 30, 0])
    for other in (triangles[:, ::-1], triangles + 0.001, triangles[1:]):
        mesh = loaded(other).mesh
        np.testing.assert_array_equal(mesh.vertices[mesh.faces].reshape(-1, 3), points)


@pytest.mark.parametrize("shift", [0, -2])
def test_box_of_a_label_that_touches_no_vertex(scan, shift):
    ids = np.zeros((100, 200), int)  # 2 cm texels
    ids[10:40, 50:100] = 1
    ids[90:93, 180:183] = 1
    write_wall(scan / "a.semantic.glb", PALETTE[ids], TEXCOORD_0=UVS + shift)
    (instance,) = load_scene(scan).instances.values()
    np.testing.assert_allclose(bounds(instance), [(1, 1.2, -1), (2, 1.8, -1)], atol=0.02)


def test_specks_and_far_pieces_are_left_out_of_a_box(scan):
    places = np.random.default_rng(0).uniform((1.5, -1, -3), (6, 3, 3), (150, 3))
    specks = [(1, place, place + 0.02) for place in places]
    found = boxes_of(scan, *specks, (1, (0, 0, 0), (1, 1, 1)), (1, (-9, 0, 0), (-8.2, 1, 1)))
    np.testing.assert_allclose(found[1], [(0, 0, 0), (1, 1, 1)], atol=1e-4)


def test_thin_parts_and_near_halves_stay_in_a_box(scan):
    lamp = (1, (0, 1.5, 0), (0.5, 2, 0.5)), (1, (0.25, 0, 0.25), (0.26, 1.5, 0.26))
    curtains = (2, (0, 0, 0.3), (0.5, 2.5, 0.4)), (2, (2, 0, 0.3), (2.4, 2.5, 0.4))
    found = boxes_of(scan, *lamp, *curtains)
    np.testing.assert_allclose(found[1], [(0, 0, 0), (0.5, 2, 0.5)], atol=1e-4)
    np.testing.assert_allclose(found[2], [(0, 0, 0.3), (2.4, 2.5, 0.4)], atol=1e-4)


def spoil(path, fault):
    document = Document()
    match fault:
        case "truncated":
            write(path, path.read_bytes()[:-10])
        case "damaged":
            write(path, "<html>Unauthorized</html>")
        case "cannot be decoded":
            write_wall(path, encoded()[:60])
        case "in metres":
            write_wall(path, CELLS, POSITION=z_up(WALL * 1000))
        case "NaN":
            write_wall(path, CELLS, POSITION=z_up(WALL * np.nan))
        case "no texture coordinates":
            document.primitive(textured(document, CELLS))
        case "does not exist":
            document.primitive(faces=(0, 1, 4))
        case "no faces":
            document.primitive()["mode"] = 0
        case "one GLB file":
            write(path.with_name("t.png"), encoded())
            document.primitive(pbr(texture=document.texture({"uri": "t.png"})), TEXCOORD_0=UVS)
    if document.binary:
        document.save(path)


@pytest.mark.parametrize("name", ["a.glb", "a.semantic.glb"])
@pytest.mark.parametrize(
    "fault",
    [
        *("truncated", "damaged", "cannot be decoded", "in metres", "NaN", "no faces"),
        *("no texture coordinates", "does not exist", "one GLB file"),
    ],
)
def test_faults_name_the_file_and_the_cause(scan, name, fault):
    spoil(scan / name, fault)
    with pytest.raises(MeshError, match=f"{name}: .*{fault}"):
        load_scene(scan).read_mesh()


def test_a_mesh_without_colour_is_refused(scan):
    document = Document()
    document.primitive()
    with pytest.raises(MeshError, match="no textures or colours"):
        load_scene(document.save(scan / "a.glb")).read_mesh()


def test_labels_of_another_version_are_refused(scan):
    write(scan / "a.semantic.txt", label_text([]) + '1,010203,"chair",0')
    with pytest.raises(MeshError, match="none of the colours"):
        load_scene(scan)


def test_a_damaged_navmesh_is_named(scan):
    with pytest.raises(MeshError, match=r"a\.basis\.navmesh: "):
        load_scene(write(scan / "a.basis.navmesh", "TESM"))


def test_too_many_texels(scan, monkeypatch):
    monkeypatch.setattr(hm3d_mesh, "MAX_TEXTURE_BYTES", 10)
    with pytest.raises(MeshError, match="textures fill over"):
        load_scene(scan)
