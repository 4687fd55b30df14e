"""A data set and an encoder that need no download: grey cubes, whose painted top is the class."""

import numpy as np
import trimesh

COLOURS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "yellow": (255, 255, 0),
}
FURNITURE = {"chair": COLOURS["red"], "table": COLOURS["green"], "sofa": COLOURS["blue"]}
ENCODER = "import:tests.toys:HueEncoder"


class HueEncoder:
    """The more paint a view shows, the surer it is. Without any, it leans to red."""

    name, dim = "hue", 6

    def encode_images(self, images):
        pixels = images.reshape(len(images), -1, 3) / 255
        hue = (pixels - pixels.mean(axis=2, keepdims=True)).mean(axis=1)
        upper_and_lower = pixels.reshape(len(images), 2, -1).mean(axis=2)
        return np.column_stack([hue + np.array([0.01, 0, 0]), upper_and_lower, np.ones(len(hue))])

    def encode_texts(self, texts):
        known = COLOURS | FURNITURE
        colours = np.array([known.get(text.split(" ", 1)[-1], (0, 255, 255)) for text in texts])
        return np.pad(colours - colours.mean(axis=1, keepdims=True), ((0, 0), (0, 3)))


def write_cube(path, colour, height=1.0):
    cube = trimesh.creation.box((1, height, 1))
    painted = cube.face_normals[:, 1] > 0.5
    cube.visual.face_colors = np.where(painted[:, None], colour, (128, 128, 128))
    path.parent.mkdir(parents=True, exist_ok=True)
    cube.export(path)


def write_cubes(folder):
    """Each colour has two cubes to train on, one for val and one for test."""
    for name, colour in COLOURS.items():
        for at, split in enumerate(["train", "train", "val", "test"]):
            write_cube(folder / name / split / f"{at}.ply", colour, 0.7 + at / 10)
    return folder
