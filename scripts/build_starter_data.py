"""Rebuild the starter data from Debian's sweethome3d-furniture 1.8.

    apt-get download sweethome3d-furniture && dpkg -x sweethome3d-furniture_*.deb unpacked
    python scripts/build_starter_data.py unpacked/usr/share/sweethome3d/furniture

`furniture.csv`, beside this script, chooses the models and gives their classes and splits.
"""

import csv
import hashlib
import io
import re
import zipfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import tyro
from PIL import Image
from tqdm import tqdm

from activeview.assets.assembly import assemble
from activeview.assets.files import MeshFile, MeshSource
from activeview.assets.mesh import Mesh
from activeview.assets.packed import write_packed
from activeview.assets.wavefront import read_obj

OUT = Path(__file__).parents[1] / "activeview" / "assets" / "starter_data"
TEXTURE_SIDE = 512
CC_BY = "[CC BY 3.0](https://creativecommons.org/licenses/by/3.0/)"
CC_BY_US = "[CC BY 3.0 US](https://creativecommons.org/licenses/by/3.0/us/)"
LIBRARIES = {
    "BlendSwap-CC-0": (
        "[CC0 1.0](https://creativecommons.org/publicdomain/zero/1.0/)",
        "Blend Swap contributors (blendswap.com)",
    ),
    "BlendSwap-CC-BY": (CC_BY, "Blend Swap contributors (blendswap.com)"),
    "KatorLegaz": (CC_BY_US, "Andrew Kator & Jennifer Legaz"),
    "Reallusion": (CC_BY_US, "Reallusion (reallusion.com)"),
    "Scopia": (
        CC_BY,
        "Scopia Visual Interfaces Systems, s.l. (scopia.es) and Emmanuel Puybaret / eTeks",
    ),
}
CREDITS_INTRO = """# Credits for the starter data

The models come from the furniture libraries of Sweet Home 3D, prepared by Emmanuel Puybaret /
eTeks, as Debian packages them in `sweethome3d-furniture` 1.8. They keep their own licences, given
below. They were changed: turned upright, scaled, triangulated and rounded, with normals dropped and
textures reduced. The classes are model-labelled from the catalogues' names and icons.
"""


def read_entries(library: Path) -> dict[str, dict[str, str]]:
    """A library's catalogue entries, by model path."""
    with zipfile.ZipFile(library) as archive:
        text = archive.read("PluginFurnitureCatalog.properties").decode("unicode_escape")
    entries: dict[str, dict[str, str]] = defaultdict(dict)
    for key, number, value in re.findall(r"(?m)^(\w+)#(\d+)=(.*\S)", text):
        entries[number][key] = value
    return {entry["model"].lstrip("/"): entry for entry in entries.values()}


def convert(library: Path, model: str, entry: dict[str, str]) -> Mesh:
    """The model as Sweet Home 3D shows it: rotated, then stretched to the catalogue's size."""
    source = MeshSource(MeshFile(library, model))
    parts = read_obj(source.read(model), source)
    if source.missing:
        tqdm.write(f"{model} lacks {', '.join(source.missing)}")
    rotation = np.array(entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float)
    turned = [part.positions @ rotation.reshape(3, 3).T for part in parts]
    extent = np.ptp(np.concatenate(turned).reshape(-1, 3), axis=0)
    stretch = np.array([float(entry[side]) for side in ("width", "height", "depth")]) / extent
    pairs = zip(parts, turned, strict=True)
    return assemble([replace(part, positions=points * stretch) for part, points in pairs])


def credits_page(rows: list[dict[str, str]]) -> str:
    lines = [CREDITS_INTRO]
    for library, (licence, holder) in LIBRARIES.items():
        lines += [f"## {library}\n", f"By {holder}. Licence: {licence}.\n"]
        lines += ["| Model | Name | Author |", "|---|---|---|"]
        lines += [
            f"| {row['key']} | {row['name']} | {row['author']} |"
            for row in rows
            if row["key"].startswith(f"{library}/")
        ]
        lines.append("")
    return "\n".join(lines)


def main(libraries: Path, /) -> None:
    """Convert the chosen models in LIBRARIES, the folder of .sh3f files."""
    entries = {name: read_entries(libraries / f"{name}.sh3f") for name in LIBRARIES}
    with Path(__file__).with_name("furniture.csv").open(encoding="utf-8") as table:
        chosen = list(csv.DictReader(table))
    files: dict[str, bytes] = {}

    def name_texture(texels: np.ndarray) -> str:
        name = f"textures/{hashlib.sha256(texels.tobytes()).hexdigest()[:16]}.webp"
        if name not in files:
            picture, stream = Image.fromarray(texels), io.BytesIO()
            picture.thumbnail((TEXTURE_SIDE, TEXTURE_SIDE))
            picture.save(stream, "WEBP", quality=80, method=5)
            files[name] = stream.getvalue()
        return f"../{name}"

    rows = []
    for row in tqdm(chosen, unit="model"):
        entry = entries[row["library"]][row["model"]]
        key = f"{row['library']}/{PurePosixPath(row['model']).stem}"
        mesh = convert(libraries / f"{row['library']}.sh3f", row["model"], entry)
        files[f"{key}.packed"] = write_packed(mesh, name_texture)
        labels = {column: row[column] for column in ("name", "class", "group", "split")}
        size = {f"{side}_cm": entry[side] for side in ("width", "height", "depth")}
        rows.append({"key": key, **labels, **size, "author": entry["creator"]})

    with zipfile.ZipFile(OUT / "meshes.zip", "w") as archive:
        for name, data in sorted(files.items()):
            method = zipfile.ZIP_STORED if name.endswith(".webp") else zipfile.ZIP_LZMA
            archive.writestr(zipfile.ZipInfo(name), data, method)
    with (OUT / "objects.csv").open("w", encoding="utf-8", newline="") as table:
        writer = csv.DictWriter(table, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    (OUT / "CREDITS.md").write_text(credits_page(rows), encoding="utf-8")


if __name__ == "__main__":
    tyro.cli(main)
