"""Small files that declare or unpack to very much, under a cap on memory."""

import json
import os
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest

from activeview.assets import load_catalogue, load_mesh
from activeview.assets.files import MeshSource
from activeview.assets.wavefront_scan import scan_obj
from activeview.errors import DataError, MeshError
from tests.assets.samples import encoded, obj_text, write, write_all, write_square
from tests.assets.test_gltf import Document

# Reads each data set's first mesh, with room for 400 MiB beyond what the libraries take.
CAPPED = """
import json, resource, sys
import activeview.assets.gltf, activeview.assets.polygons
from activeview.assets import load_catalogue
from activeview.assets.files import MeshSource
from activeview.assets.loading import read_mesh
from activeview.errors import DataError

def outcome(data):
    try:
        return f"{len(read_mesh(MeshSource(load_catalogue(data).items[0].file)).faces)} faces"
    except DataError as error:
        return str(error).replace(data, "")

outcome(sys.argv[1])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (400 << 20), -1))
print(json.dumps([outcome(data) for data in sys.argv[2:]]))
"""
PLY = "ply\nformat binary_little_endian 1.0\nelement vertex {}\nproperty float x\nelement face {}\n"


def png_of(side):
    """Its header says so, and the pixels are never reached."""
    data = bytearray(encoded())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


def gltf(change, faces=(0, 1, 2)):
    def make(root):
        document = Document()
        document.primitive(faces=faces)
        change(document)
        document.save(root / "c/a.glb")

    return make


def instances(count):
    return lambda it: it.update(nodes=[{"mesh": 0}] * count, scenes=[{"nodes": [*range(count)]}])


def overlapping_views(document):
    for _ in range(3000):
        view = document.add("bufferViews", document["bufferViews"][1])
        at = document.add("accessors", document["accessors"][0] | {"bufferView": view})
        document["meshes"][0]["primitives"].append({"attributes": {"POSITION": at}})


def chain(document):
    document["nodes"] = [*({"children": [at + 1]} for at in range(5000)), {"mesh": 0}]


def sparse_file(root):
    os.truncate(write(root / "c/a.obj", "v"), 2 << 30)


def zip_bomb(stated=None):
    def make(root):
        """Deflate's blocks repeat after a full flush, so 900 MiB cost the packing of one."""
        packer = zlib.compressobj(wbits=-15)
        block = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
        with zipfile.ZipFile(root, "w") as archive:
            archive.writestr("c/a.obj", block * 900 + packer.flush())
            member = archive.filelist[0]
            member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, stated or 900 << 20

    return make


def many_members(root):
    data = write_all(root, {"c/a.obj": obj_text()}).read_bytes()
    body, end = data[:-22], data[-22:]
    listing = struct.unpack("<II", end[12:20])
    record = struct.pack("<4sQHHIIQQQQ", b"PK\6\6", 44, 45, 45, 0, 0, 10**7, 10**7, *listing)
    write(root, body + record + struct.pack("<4sIQI", b"PK\6\7", 0, len(body), 1) + end)


def file_of(name, content):
    return lambda root: write(root / "c" / name, content() if callable(content) else content)


UNUSED = {"componentType": 5126, "type": "VEC3", "count": 10**10}
CASES = {
    "large file": (sparse_file, "over the limit of 1,024 MiB"),
    "obj faces": (file_of("a.obj", lambda: b"f" + b" 1" * 11_000_000), "triangles"),
    "one face": (file_of("a.obj", obj_text() + "f" + " 1 2" * 60_000 + "\n"), "corners"),
    "ply faces": (file_of("a.ply", PLY.format(3, 10**12) + "end_header\n"), "triangles"),
    "ply vertices": (file_of("a.ply", PLY.format(10**12, 3) + "end_header\n"), "vertices"),
    "off": (file_of("a.off", "OFF\n3 4000000000 0\n"), "triangles"),
    "stl": (file_of("a.stl", bytes(80) + b"\xff" * 54), "truncated"),
    "png": (lambda root: write_square(root / "c", "map_Kd t", {"t": png_of(60_000)}), "megapixels"),
    "instances": (gltf(instances(2000), (0, 1, 2) * 10_000), "triangles"),
    "nodes": (gltf(instances(100_001)), "parts"),
    "views": (gltf(overlapping_views, (0, 1, 2) * 200_000), "over 2 GiB"),
    "count": (gltf(lambda it: it["accessors"][0].update(count=10**10)), "vertices"),
    "unused": (gltf(lambda it: it.add("accessors", UNUSED)), "1 faces"),
    "loop": (gltf(lambda it: it["nodes"][0].update(children=[0])), "loop"),
    "chain": (gltf(chain), "deep"),
    "json": (file_of("a.gltf", lambda: b"[" + b"[]," * 6_000_000), "JSON has over"),
    "bomb.zip": (zip_bomb(), "200 times"),
    "lying.zip": (zip_bomb(stated=100), "CRC"),
    "members.zip": (many_members, "3,000,000 files"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_what_is_past_a_limit_is_refused_in_little_memory(tmp_path):
    for name, (make, _) in CASES.items():
        make(tmp_path / name)
    sound = write_all(tmp_path / "sound", {"c/a.obj": obj_text()})
    command = [sys.executable, "-c", CAPPED, sound, *(tmp_path / name for name in CASES)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (name, (_, cause)), outcome in zip(CASES.items(), json.loads(done.stdout), strict=True):
        assert cause in outcome, name


def test_textures_count_together(tmp_path, monkeypatch):
    path = write_square(tmp_path, "map_Kd a.png\nmap_d b.png", {"a.png": encoded()})
    monkeypatch.setattr("activeview.assets.files.MAX_MESH_BYTES", 6000)
    assert load_mesh(path).materials[0].texture.nbytes == 4096
    write(tmp_path / "b.png", encoded())
    with pytest.raises(MeshError, match="files and textures fill over"):
        load_mesh(path)


def test_postscript_is_never_run_as_a_texture(tmp_path, monkeypatch):
    monkeypatch.setattr("PIL.EpsImagePlugin.Ghostscript", lambda *_: pytest.fail("it was run"))
    script = b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 4 4\n%%EndComments\nshowpage\n"
    assert load_mesh(write_square(tmp_path, "map_Kd t.png", {"t.png": script})).missing


def test_a_pipe_named_like_a_mesh_is_not_waited_for(tmp_path):
    (tmp_path / "c").mkdir()
    os.mkfifo(tmp_path / "c/a.obj")
    with pytest.raises(DataError, match="not a plain file"):
        MeshSource(load_catalogue(tmp_path).items[0].file).read("c/a.obj")


def test_numbers_in_an_obj_are_read_as_python_reads_them():
    random = np.random.default_rng(0)
    values = random.normal(size=3000) * 10.0 ** random.integers(-30, 30, 3000)
    forms = random.choice(["{:.6f}", "{!r}", "{:+.9E}", "{:.15g}", "{:.0f}.", "{:.25f}"], 3000)
    words = [form.format(value) for form, value in zip(forms, values.tolist(), strict=True)]
    words += [".5", "-.5e1", "9007199254740993"]
    text = ("v {} {}\t{} # 1\n" * 1001).format(*words)
    assert scan_obj(text.encode()).tables[0].ravel().tolist() == list(map(float, words))
