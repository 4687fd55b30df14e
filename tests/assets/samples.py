"""Tiny mesh files, and the means to read colours back from their pictures."""

import io
import zipfile

import numpy as np
from PIL import Image

from activeview.assets import load_mesh
from activeview.render import render_views

SIZE = 64
FRONT, BACK = 36, 42
QUADRANTS = ["red", "green", "blue", "yellow"]  # in reading order
SQUARE = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], float)
SQUARE_UVS = (SQUARE[:, :2] + 1) / 2
SQUARE_OBJ = "v -1 -1 0\nv 1 -1 0\nv 1 1 0\nv -1 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
SQUARE_FACE = "f 1/1 2/2 3/3 4/4\n"
# No turn or mirror maps it onto itself. Y is up and +Z its front.
WEDGE = np.array([(0, 0, 0), (4, 0, 0), (0, 3, 0), (1, 1, 2)], float)
WEDGE_FACES = [(0, 2, 1), (0, 1, 3), (1, 2, 3), (2, 0, 3)]
_HUES = {
    (1, 0, 0): "red",
    (0, 1, 0): "green",
    (0, 0, 1): "blue",
    (1, 1, 0): "yellow",
    (1, 1, 1): "grey",
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_all(root, files):
    """A folder, or a zip if the name says so."""
    if root.suffix == ".zip":
        root.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(root, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    else:
        for name, content in files.items():
            write(root / name, content)
    return root


def quadrant_picture(cells=((255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)), dtype=np.uint8):
    cells = np.array(cells, dtype)
    return Image.fromarray(cells.reshape(2, 2, *cells.shape[1:]).repeat(16, 0).repeat(16, 1))


def encoded(picture=None, kind="PNG", **options):
    stream = io.BytesIO()
    (picture or quadrant_picture()).save(stream, kind, **options)
    return stream.getvalue()


def rows(prefix, table):
    return "".join(f"{prefix}{' '.join(map(str, row))}\n" for row in table)


def obj_text(vertices=WEDGE, faces=WEDGE_FACES):
    return rows("v ", vertices) + rows("f ", [[at + 1 for at in face] for face in faces])


def off_text(vertices=WEDGE, faces=WEDGE_FACES, keyword="OFF\n"):
    polygons = rows("", [(len(face), *face) for face in faces])
    return f"{keyword}{len(vertices)} {len(faces)} 0\n{rows('', vertices)}{polygons}"


def square_files(material, prefix="", stem="model"):
    """A square facing the front, with one material."""
    return {
        f"{prefix}{stem}.obj": f"mtllib {stem}.mtl\n{SQUARE_OBJ}usemtl m\n{SQUARE_FACE}",
        f"{prefix}{stem}.mtl": f"newmtl m\n{material}\n",
    }


def write_square(folder, material, files=None):
    return write_all(folder, square_files(material) | (files or {})) / "model.obj"


def picture(mesh, view=FRONT, background="black"):
    mesh = mesh if hasattr(mesh, "faces") else load_mesh(mesh)
    return render_views(mesh, [view], SIZE, background=background)[0].astype(int)


def hue(pixel):
    """The name of a colour, whatever the light did to it."""
    if max(pixel) < 50:
        return "black"
    return _HUES.get(tuple(int(value > 0.5 * max(pixel)) for value in pixel), "other")


def quadrants(image):
    """The middle pixel of each quarter of the square, in reading order."""
    return image[[22, 22, 42, 42], [22, 42, 22, 42]]


def hues(mesh, view=FRONT, background="black"):
    return [hue(pixel) for pixel in quadrants(picture(mesh, view, background))]


def assert_same_look(mesh, expected):
    for view in (FRONT, 51, 20, 103):
        wanted = picture(expected, view)
        assert wanted.any()
        assert np.abs(picture(mesh, view) - wanted).mean() < 0.1, f"view {view} differs"
