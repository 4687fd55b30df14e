"""Repeated faces, winding, glass, colours and normals, on OBJ files."""

import itertools

import numpy as np
import pytest
import trimesh

from activeview.assets import load_mesh
from activeview.render import render_grid
from tests.assets.samples import (
    BACK,
    QUADRANTS,
    SIZE,
    SQUARE,
    SQUARE_FACE,
    SQUARE_OBJ,
    assert_same_look,
    encoded,
    hue,
    hues,
    obj_text,
    picture,
    quadrant_picture,
    quadrants,
    rows,
    write,
    write_square,
)

RED_AND_BLUE = "Kd 1 0 0\nnewmtl other\nKd 0 0 1"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("back", ["3 2 1\nf 4 3 1", "4 2 1\nf 4 3 2", "7 6 5\nf 8 7 5"])
def test_the_side_facing_the_camera_wins_without_speckle(tmp_path, order, back):
    sides = ["usemtl m\nf 1 2 3\nf 1 3 4\n", f"usemtl other\nf {back}\n"][::order]
    text = f"mtllib model.mtl\n{SQUARE_OBJ}{SQUARE_OBJ}{''.join(sides)}"
    grid = render_grid(load_mesh(write_square(tmp_path, RED_AND_BLUE, {"model.obj": text})), SIZE)
    redness = grid[..., 0].astype(int) - grid[..., 2]
    for row, column in itertools.product(range(1, 6), (0, 1, 2, 10, 11)):
        front, behind = redness[row, column], redness[row, (column + 6) % 12]
        assert front.min() == 0 and front.max() > 80
        assert behind.max() == 0 and behind.min() < -80


def test_of_two_faces_wound_alike_the_later_shows(tmp_path):
    text = f"mtllib model.mtl\n{SQUARE_OBJ}usemtl m\nf 1 2 3 4\nusemtl other\nf 2 3 4 1\n"
    image = picture(write_square(tmp_path, RED_AND_BLUE, {"model.obj": text}), 49)
    assert image.any() and (image[..., 2] >= image[..., 0]).all()


def test_faces_wound_the_wrong_way_leave_no_holes(tmp_path):
    ball = trimesh.creation.icosphere(2)
    flipped = np.random.default_rng(0).random(len(ball.faces)) < 0.4
    faces = np.where(flipped[:, None], ball.faces[:, ::-1], ball.faces)
    assert_same_look(
        write(tmp_path / "mixed.obj", obj_text(ball.vertices, faces)),
        write(tmp_path / "right.obj", obj_text(ball.vertices, ball.faces)),
    )


def pane_before_wall(folder, material, files=None):
    """A square of the material, just in front of a blue one."""
    text = (
        f"mtllib model.mtl\n{SQUARE_OBJ}{rows('v ', SQUARE - (0, 0, 0.01))}"
        f"usemtl m\n{SQUARE_FACE}usemtl wall\nf 5 6 7 8\n"
    )
    files = {"model.obj": text} | (files or {})
    return write_square(folder, f"{material}\nnewmtl wall\nKd 0 0 1", files)


@pytest.mark.parametrize(
    ("lines", "opacity"),
    [
        ("d 0.3", 0.3),
        ("Tr 0.7", 0.3),
        ("d 0,3", 0.3),
        ("d 1\nTr 0", 1),
        ("d 1\nTr 1", 1),
        ("Tr 0\nd 0.3", 0.3),
        ("d 0.3\nTr 0", 0.3),
        ("d 0", 0),
    ],
)
def test_glass_shows_what_lies_behind(tmp_path, lines, opacity):
    red, dark, blue = quadrants(picture(pane_before_wall(tmp_path, f"Kd 1 0 0\n{lines}")))[0]
    assert (red - dark) / (red + blue - 2 * dark) == pytest.approx(opacity, abs=0.02)


def test_an_object_that_is_all_invisible_is_drawn_solid(tmp_path):
    assert hues(write_square(tmp_path, "Kd 1 0 0\nTr 1")) == ["red"] * 4


HOLES = quadrant_picture([(255, 0, 0, alpha) for alpha in (255, 0, 0, 255)])


@pytest.mark.parametrize(
    ("lines", "mask"),
    [
        ("map_Kd t.png", HOLES),
        ("map_Kd t.png\nmap_d t.png", HOLES),
        ("Kd 1 0 0\nmap_d t.png", HOLES.getchannel("A")),
        ("map_Kd t.png", HOLES.quantize(2)),
    ],
)
def test_cut_outs_have_holes(tmp_path, lines, mask):
    path = pane_before_wall(tmp_path, lines, {"t.png": encoded(mask)})
    assert hues(path) == ["red", "blue", "blue", "red"]


def test_black_in_a_texture_is_not_a_hole(tmp_path):
    files = {"t.png": encoded(HOLES.getchannel("A"))}
    path = pane_before_wall(tmp_path, "map_Kd t.png", files)
    assert hues(path) == ["grey", "black", "black", "grey"]


@pytest.mark.parametrize("top", [1, 255])
def test_vertex_colours(tmp_path, top):
    colours = np.array([(0, 0, 1), (1, 1, 0), (0, 1, 0), (1, 0, 0)]) * top
    image = picture(write(tmp_path / "a.obj", obj_text(np.c_[SQUARE, colours], [(0, 1, 2, 3)])))
    assert [hue(pixel) for pixel in image[[12, 12, 51, 51], [12, 51, 12, 51]]] == QUADRANTS


@pytest.mark.parametrize("background", ["black", "white"])
def test_no_material_is_a_grey_that_shows(tmp_path, background):
    image = picture(write(tmp_path / "a.obj", SQUARE_OBJ + SQUARE_FACE), background=background)
    seen = quadrants(image)
    assert not np.ptp(seen, axis=1).any()
    assert np.abs(seen - image[0, 0]).min() > 60


def test_a_texture_shows_mirrored_from_behind(tmp_path):
    path = write_square(tmp_path, "map_Kd t.png", {"t.png": encoded()})
    assert hues(path, BACK) == [QUADRANTS[at] for at in (1, 0, 3, 2)]


def largest_step(image):
    """Between neighbouring pixels, well inside the outline."""
    return np.abs(np.diff(image[32, 16:48, 0])).max()


@pytest.mark.parametrize("averaged_normals", [False, True])
def test_a_box_with_eight_vertices_has_flat_faces(tmp_path, averaged_normals):
    box = trimesh.creation.box()
    text = obj_text(box.vertices, box.faces)
    if averaged_normals:
        corners = [[f"{at}//{at}" for at in face] for face in box.faces + 1]
        text = rows("v ", box.vertices) + rows("vn ", box.vertices) + rows("f ", corners)
    mesh = load_mesh(write(tmp_path / "box.obj", text))
    assert np.allclose(mesh.normals, box.face_normals[:, None], atol=1e-6)
    assert largest_step(picture(mesh, 37)) > 15


def test_a_curved_surface_stays_smooth(tmp_path):
    drum = trimesh.creation.cylinder(1, 1, sections=12)
    mesh = load_mesh(write(tmp_path / "drum.obj", obj_text(drum.vertices, drum.faces)), up="z")
    corners = mesh.vertices[mesh.faces]
    side = np.ptp(corners[..., 1], axis=1) > 0
    outwards = corners[side] * (1, 0, 1)
    outwards /= np.linalg.norm(outwards, axis=2, keepdims=True)
    assert np.allclose(mesh.normals[side], outwards, atol=1e-3)
    assert np.allclose(np.abs(mesh.normals[~side]), (0, 1, 0), atol=1e-6)
    assert largest_step(picture(mesh)) <= 6


def test_plausible_normals_in_the_file_are_kept(tmp_path):
    mesh = load_mesh(write(tmp_path / "a.obj", f"{SQUARE_OBJ}vn 0 7 24\nf 1//1 2//1 3//1\n"))
    assert np.allclose(mesh.normals, (0, 0.28, 0.96))


def test_stray_vertices_and_faces_without_area_set_no_bounds(tmp_path):
    stray = obj_text() + "v 90 0 0\nv 91 0 0\nv 92 0 0\nv 0 500 0\nf 5 6 7\nl 1 8\n"
    clean = write(tmp_path / "clean.obj", obj_text())
    assert_same_look(write(tmp_path / "stray.obj", stray), clean)
